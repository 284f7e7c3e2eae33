"""Scoring a phase's networks on all of dev, and choosing which scored weights to hold on to."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mtl.backend import tf
from mtl.evaluation import Scores, score, softmax
from mtl.files import Arrays
from mtl.model import predictor
from mtl.training.plan import FINETUNE, JOINT, Phase, Plan
from mtl.training.progress import Evaluation, Progress
from mtl.training.state import task_weights
from mtl.training.stopping import ranked

SAMPLES = 3


def dev_logits(
    plan: Plan, phase: Phase, snapshot: Arrays, tasks: Sequence[str]
) -> dict[str, np.ndarray]:
    snapshot = snapshot | {"embedding": tf.constant(snapshot["embedding"])}  # copied once
    return {
        task: predictor.over_rows(
            predictor.logits,
            plan.architecture(task, phase),
            task_weights(plan, phase, task, snapshot),
            plan.records.rows(task, "dev"),
        )
        for task in tasks
    }


class Validator:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._texts = {task: plan.records.texts(task, "dev", SAMPLES) for task in plan.tasks}

    def __call__(self, phase: Phase, snapshot: Arrays) -> tuple[dict[str, Scores], dict[str, Any]]:
        """Each task's scores, and its first dev rows with their predictions."""
        scores, samples = {}, {}
        for task, logits in dev_logits(self.plan, phase, snapshot, phase.tasks).items():
            with np.errstate(invalid="ignore", over="ignore"):
                prob, truth = softmax(logits), self.plan.records.rows(task, "dev").labels
            labels = [*self.plan.tasks[task].labels, None]
            scores[task] = score(prob, truth)
            samples[task] = [
                {
                    "texts": [text[:200] for text in texts],
                    "label": labels[truth[row]],
                    "predicted": labels[prob[row].argmax()],
                    "prob": float(prob[row].max()),
                }
                for row, texts in enumerate(self._texts[task])
            ]
        return scores, samples


def metrics_kept(plan: Plan) -> list[str]:
    return list(dict.fromkeys([plan.config.train.metric, *plan.config.train.also_keep]))


def rivals(evaluations: Sequence[Evaluation], task: str) -> list[list[Evaluation]]:
    """The task's evaluations with sharing, then those alone; whichever it has."""
    scored = [e for e in evaluations if task in e.scores]
    groups = [
        [e for e in scored if (e.phase in (JOINT, FINETUNE)) == shared] for shared in (True, False)
    ]
    return [group for group in groups if group]


def to_average(plan: Plan, progress: Progress) -> list[Evaluation]:
    train, scored = plan.config.train, progress.scored(progress.phase_name)
    if train.average_of == "best":
        return ranked(scored, train.metric, plan.config.target)[: train.average]
    return scored[-train.average :]


def still_wanted(plan: Plan, progress: Progress) -> Iterator[Evaluation]:
    """Every evaluation that could yet be kept or averaged, whatever scores come next."""
    yield from to_average(plan, progress)
    yield from [e for e in progress.evaluations if e.phase == JOINT][-1:]  # for the probe
    for task in plan.tasks:
        for group in rivals(progress.evaluations, task):
            for metric in metrics_kept(plan):
                yield ranked(group, metric, task)[0]
                if plan.config.target is None:
                    yield ranked(group, metric, None)[0]
