"""For each output of a new run: the earlier run's output that it continues, or is most like."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mtl.core.labels import LabelMap, Pool
from mtl.core.objectives.kinds import can_match_labels
from mtl.core.objectives.objective import Answer
from mtl.core.outline import StoredOutput
from mtl.core.task import output_name
from mtl.data.records.store import Records
from mtl.model.header import KeptHeader
from mtl.model.kept import KeptModel
from mtl.model.trained import TrainedModel
from mtl.planning.tasks import TrainingOutput
from mtl.warm_start.matching import LEAST_KAPPA, kappa, match

SAMPLE_ROWS = 500


class Earlier(NamedTuple):
    """One output of an earlier run's task."""

    task: str
    number: int
    stored: StoredOutput


class Donor(NamedTuple):
    """An earlier output, whose weights a new one starts from."""

    name: str
    labels: LabelMap  # from the new output's classes to the donor's


def earlier_outputs(headers: dict[str, KeptHeader]) -> dict[str, Earlier]:
    """Return the outputs of these tasks, by name."""
    return {
        output_name(task, stored.name): Earlier(task, number, stored)
        for task, header in headers.items()
        for number, stored in enumerate(header.outline.outputs)
    }


def find_donor(
    output: TrainingOutput,
    records: Records,
    headers: dict[str, KeptHeader],
    load: Callable[[str], KeptModel],
) -> Donor | None:
    """Return the earlier output of the same name, else that which best predicts the rows, if any.

    A number, or a combination of outputs, only continues one of its own column's name.
    """
    alike = {
        name: earlier
        for name, earlier in earlier_outputs(headers).items()
        if headers[earlier.task].input.pair == output.input.pair
        and bool(earlier.stored.labels) == bool(output.labels)
    }
    by_name = output.name if output.name in alike else None
    if by_name is None and (output.hidden or not output.labels):
        by_name = next((k for k, x in alike.items() if x.stored.name == output.stored.name), None)
        alike = {name: x for name, x in alike.items() if name == by_name}
    if by_name is not None:
        same = Pool.alone(by_name, output.classes).maps[by_name]
        spelled = LabelMap.by_name(output.labels, alike[by_name].stored.labels)
        return Donor(by_name, spelled if output.labels else same)

    cells = records.cells(output.name, "train", SAMPLE_ROWS)
    targets = records.rows(output.name, "train", SAMPLE_ROWS).labels
    answers: dict[str, list[Answer]] = {}  # by task
    offers: list[tuple[float, Donor]] = []  # each with its kappa
    for name, (task, number, stored) in alike.items():
        spelled = LabelMap.by_name(output.labels, stored.labels)
        matchable = can_match_labels(stored.objective, output.objective)
        may_be_renamed = matchable and spelled.others == len(output.labels)
        if stored.hidden or (not may_be_renamed and max(spelled.classes) < 0):
            continue
        if task not in answers:
            model = TrainedModel.with_store(load(task))
            answers[task] = model.answers(model.cells_of(cells, output.stored.feature_names))
        prob, predicted = answers[task][number]
        if matchable:
            agreement = kappa(spelled.send(targets), predicted)
        else:  # for each row and common label: whether it is present
            common = np.array(spelled.classes) >= 0
            given = spelled.fetch(stored.objective.as_probabilities(predicted, spelled.others))
            present = output.presence(targets)
            agreement = kappa(present[:, common].ravel() > 0, given[:, common].ravel() > 0)
        offers.append((agreement, Donor(name, spelled)))
        if may_be_renamed:
            renaming, agreement = match(np.log(prob.clip(1e-9)), targets)
            offers.append((agreement, Donor(name, renaming)))
    agreement, best = max(offers, key=lambda offer: offer[0], default=(0.0, None))
    return best if agreement >= LEAST_KAPPA else None
