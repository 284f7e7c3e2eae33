"""Scoring a phase's networks on all of dev, and choosing which scored weights to hold on to."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from mtl.config.schema import Train
from mtl.core.scores import Scores
from mtl.core.task import example
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.ops.tracing import tensors
from mtl.parts.network import network_logits
from mtl.planning.phases import JOINT, Phase
from mtl.planning.plan import Plan
from mtl.training.progress import Evaluation, Progress
from mtl.training.stopping import ranked

SAMPLES = 3


class Validator:
    """Scores the networks of one phase."""

    def __init__(self, phase: Phase, records: Records) -> None:
        self._phase = phase
        self._records = records
        self._texts = {task: records.texts(task, "dev", SAMPLES) for task in phase.tasks}

    def __call__(self, snapshot: Arrays) -> tuple[dict[str, Scores], dict[str, Any]]:
        """Return each task's scores, and its first dev rows with their predictions."""
        tables = {group.name: snapshot[group.name] for group in self._phase.groups if group.by_rows}
        snapshot = snapshot | tensors(tables)  # so they are copied once for all tasks
        scores = {}
        samples: dict[str, list[Any]] = {}
        for name, network in self._phase.networks.items():
            task = network.task
            dev = self._records.rows(name, "dev")
            of_outputs = []
            samples[name] = []
            for output, logits in zip(
                task.asked, network_logits(network, snapshot, dev), strict=False
            ):
                filled = dev.filled(output.number)
                truth = dev.of_output(output.number).labels[filled]
                with np.errstate(invalid="ignore", over="ignore"):
                    objective = output.objective.tuned(output.objective.link(logits[filled]), truth)
                    prob = objective.link(logits[filled])
                    of_outputs.append(objective.score(prob, truth))
                for row, texts in enumerate(compress(self._texts[name], filled)):
                    shown = [text[:200] for text in texts]
                    answer = objective.answer(prob[row : row + 1])
                    samples[name].append(
                        example(objective, output.labels, shown, truth[row], answer)
                    )
            scores[name] = task.scores(of_outputs, len(dev))
        return scores, samples


def rivals(
    evaluations: Sequence[Evaluation], task: str, phases: Sequence[Phase]
) -> list[list[Evaluation]]:
    """Return the task's evaluations with sharing, and then those alone; whichever it has."""
    by_name = {phase.name: phase for phase in phases}
    groups = []
    for sharing in (True, False):
        group = [e for e in evaluations if task in e.scores and by_name[e.phase].sharing == sharing]
        # Whoever asks for fine-tuning gets it: a few dev rows could not tell the better one.
        final = [e for e in group if not by_name[e.phase].preliminary]
        if group:
            groups.append(final or group)
    return groups


def to_average(train: Train, target: str | None, progress: Progress) -> list[Evaluation]:
    """Return the current phase's evaluations whose weights would be averaged if it ended now."""
    if train.average_of == "best":
        return ranked(progress.scored(), train.metric, target)[: int(train.average)]
    return progress.scored()[-int(train.average) :]


def still_wanted(plan: Plan, progress: Progress) -> Iterator[Evaluation]:
    """Yield every evaluation that could yet be kept or averaged, whatever scores come next."""
    train, target = plan.config.train, plan.config.target
    yield from to_average(train, target, progress)
    yield from [e for e in progress.evaluations if e.phase == JOINT][-1:]  # for the probe
    for task in plan.tasks:
        for group in rivals(progress.evaluations, task, plan.phases):
            for metric in (train.metric, *train.also_keep):
                yield ranked(group, metric, task)[0]
                if target is None:
                    yield ranked(group, metric, None)[0]
