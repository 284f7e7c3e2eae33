"""For each task of a new run: the earlier run's task that it continues, or is most like."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtl.core.labels import LabelMap
from mtl.core.objectives.kinds import can_match_labels
from mtl.core.task import TaskSpec
from mtl.data.records.store import Records
from mtl.model.header import KeptHeader
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.warm_start.matching import LEAST_KAPPA, kappa, match

SAMPLE_ROWS = 500


class Donor(NamedTuple):
    """An earlier task, whose weights a new one starts from."""

    task: str
    labels: LabelMap  # from the new task's classes to the donor's


def find_donor(
    task: TaskSpec,
    records: Records,
    headers: dict[str, KeptHeader],
    load: Callable[[str], KeptModel],
) -> Donor | None:
    """Return the earlier task of the same name, else that which best predicts the rows, if any."""
    spelled = {
        name: LabelMap.by_name(task.labels, header.output.labels)
        for name, header in headers.items()
        if header.input.pair == task.input.pair
    }
    if task.name in spelled:
        return Donor(task.name, spelled[task.name])
    texts = records.texts(task.name, "train", SAMPLE_ROWS)
    targets = records.rows(task.name, "train", SAMPLE_ROWS).labels
    offers: list[tuple[float, Donor]] = []  # each with its kappa
    for name, by_name in spelled.items():
        objective = headers[name].objective
        matchable = can_match_labels(objective, task.objective)
        may_be_renamed = matchable and by_name.others == len(task.labels)
        if not may_be_renamed and max(by_name.classes) < 0:
            continue
        prob = TrainedModel.with_store(load(name)).predict_proba(texts)
        predicted = objective.decide(prob)
        if matchable:
            agreement = kappa(by_name.send(targets), predicted)
        else:  # for each row and common label: whether it is present
            common = np.array(by_name.classes) >= 0
            given = by_name.fetch(objective.as_probabilities(predicted, by_name.others))[:, common]
            agreement = kappa(task.presence(targets)[:, common].ravel() > 0, given.ravel() > 0)
        offers.append((agreement, Donor(name, by_name)))
        if may_be_renamed:
            renaming, agreement = match(np.log(prob.clip(1e-9)), targets)
            offers.append((agreement, Donor(name, renaming)))
    agreement, best = max(offers, key=lambda offer: offer[0], default=(0.0, None))
    return best if agreement >= LEAST_KAPPA else None
