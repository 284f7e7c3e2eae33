"""Scoring a phase's networks on all of dev, and choosing which scored weights to hold on to."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtl.config.schema import Config
from mtl.core.objectives.objective import Scores
from mtl.core.task import example
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.model import predictor
from mtl.ops.tracing import tensors
from mtl.planning.phases import JOINT, Network, Phase, is_preliminary, shares
from mtl.training.progress import Evaluation, Progress
from mtl.training.stopping import ranked

SAMPLES = 3


def dev_logits(network: Network, snapshot: Arrays, records: Records) -> np.ndarray:
    return network.over_rows(predictor.logits, snapshot, records.rows(network.task.name, "dev"))


class Validator:
    def __init__(self, phase: Phase, records: Records) -> None:
        self._phase, self._records = phase, records
        self._texts = {task: records.texts(task, "dev", SAMPLES) for task in phase.tasks}

    def __call__(self, snapshot: Arrays) -> tuple[dict[str, Scores], dict[str, Any]]:
        """Each task's scores, and its first dev rows with their predictions."""
        tables = {group.name: snapshot[group.name] for group in self._phase.groups if group.by_rows}
        scores, samples, snapshot = {}, {}, snapshot | tensors(tables)  # copied once for all tasks
        for name, network in self._phase.networks.items():
            task, truth = network.task, self._records.rows(name, "dev").labels
            with np.errstate(invalid="ignore", over="ignore"):
                prob = task.objective.link(dev_logits(network, snapshot, self._records))
            objective = task.objective.tuned(prob, truth)
            scores[name] = objective.score(prob, truth)
            samples[name] = [
                example(
                    objective, task.labels, [text[:200] for text in texts], truth[row], prob[row]
                )
                for row, texts in enumerate(self._texts[name])
            ]
        return scores, samples


def rivals(evaluations: Sequence[Evaluation], task: str) -> list[list[Evaluation]]:
    """The task's evaluations with sharing, then those alone; whichever it has."""
    scored = [e for e in evaluations if task in e.scores]
    groups = [[e for e in scored if shares(e.phase) == shared] for shared in (True, False)]
    # Whoever asks for fine-tuning gets it: a few dev rows could not tell the better one.
    return [[e for e in g if not is_preliminary(e.phase)] or g for g in groups if g]


def to_average(config: Config, progress: Progress) -> list[Evaluation]:
    train, scored = config.train, progress.scored()
    if train.average_of == "best":
        return ranked(scored, train.metric, config.target)[: int(train.average)]
    return scored[-int(train.average) :]


def still_wanted(config: Config, progress: Progress) -> Iterator[Evaluation]:
    """Every evaluation that could yet be kept or averaged, whatever scores come next."""
    yield from to_average(config, progress)
    yield from [e for e in progress.evaluations if e.phase == JOINT][-1:]  # for the probe
    for task in {task for e in progress.evaluations for task in e.scores}:
        for group in rivals(progress.evaluations, task):
            for metric in (config.train.metric, *config.train.also_keep):
                yield ranked(group, metric, task)[0]
                if config.target is None:
                    yield ranked(group, metric, None)[0]
