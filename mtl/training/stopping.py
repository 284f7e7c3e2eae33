"""When to stop and which weights were best, as pure functions of the run's progress."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mtl.config.schema import Train
from mtl.core.scores import merit, score_by
from mtl.errors import counted
from mtl.planning.phases import ALONE, Phase
from mtl.training.progress import Evaluation, Progress


class Limits(NamedTuple):
    """How many steps and seconds one phase may take."""

    steps: int
    seconds: float
    at_steps: str  # the reason to give when the steps are used up
    essential: bool  # a task has no model without this phase, so it takes a step in any case

    @classmethod
    def of(cls, train: Train, phases: Sequence[Phase], progress: Progress) -> "Limits":
        """Return the limits of the one of a run's `phases` that `progress` has come to.

        A phase may use the rest of the run's limits, and a preliminary one half of that. Without
        sharing, the phases that remain, this one included, divide the rest evenly.
        """
        phase = phases[progress.phase]
        alone = all(each.kind == ALONE for each in phases)
        if alone:
            parts = len(phases) - progress.phase
        elif phase.preliminary:
            parts = 2
        else:
            parts = 1

        steps = phase.epochs * phase.steps_per_epoch
        reason = f"its {counted(phase.epochs, 'epoch was', 'epochs were')} done"
        if train.max_steps is not None:
            steps_before = progress.step - progress.phase_step
            share = (train.max_steps - steps_before) // parts
            if share < steps:
                steps = share
                reason = "train.max_steps was reached"
        run_seconds = 60 * train.max_minutes if train.max_minutes else math.inf
        return cls(
            steps=steps,
            seconds=(run_seconds - progress.phase_began) / parts,
            at_steps=reason,
            essential=alone or progress.phase == 0,
        )

    def reached(self, progress: Progress) -> str | None:
        """Return the reason to stop if the phase has reached a limit, and otherwise None."""
        if self.essential and progress.phase_step == 0:
            return None
        if progress.phase_step >= self.steps:
            return self.at_steps
        if progress.seconds - progress.phase_began >= self.seconds:
            return "train.max_minutes was reached"
        return None


def overfitting(train: Train, target: str | None, progress: Progress) -> str | None:
    """Return the reason to stop if this step's evaluation used up the patience, or else None."""
    metric = train.metric
    patience = train.patience
    scored = progress.scored()
    merits = [watched(evaluation, metric, target) for evaluation in scored]
    if out_of_patience(merits, patience) and scored[-1].step == progress.step:
        return f"overfitting, with no better dev {metric} in {patience} evaluations"
    return None


def watched(evaluation: Evaluation, metric: str, target: str | None) -> float:
    """Return the target's score in `evaluation`, or the tasks' mean if it has no such task.

    More is better, whatever the metric.
    """
    if target in evaluation.scores:
        return merit(score_by(evaluation.scores[target], metric), metric)
    return fmean(merit(score_by(scores, metric), metric) for scores in evaluation.scores.values())


def out_of_patience(merits: Sequence[float], patience: int | None) -> bool:
    """Return whether `patience` scores have come since the best. A tie is no new best."""
    if patience is None or not merits:
        return False
    best_at = merits.index(max(merits))
    scores_since_best = len(merits) - 1 - best_at
    return scores_since_best >= patience


def ranked(evaluations: Sequence[Evaluation], metric: str, target: str | None) -> list[Evaluation]:
    """Return `evaluations` sorted by their `watched` score, best first. Lower loss wins a tie."""
    return sorted(
        evaluations, key=lambda e: (-watched(e, metric, target), -watched(e, "loss", target))
    )


def best_for(
    task: str, evaluations: Sequence[Evaluation], metric: str, target: str | None
) -> Evaluation:
    """Return the evaluation whose weights `task` should keep.

    Without a target, a task leaves the weights that are best on average only for a gain beyond
    twice its dev set's standard error: the peak of a few hundred rows is mostly luck.
    """
    own = ranked(evaluations, metric, task)[0]
    if target is not None:
        return own
    common = ranked(evaluations, metric, None)[0]
    value = score_by(common.scores[task], metric)
    rows = common.scores[task]["examples"]
    spread = value if metric == "loss" else math.sqrt(abs(value) * max(1 - abs(value), 0))
    gain = watched(own, metric, task) - watched(common, metric, task)
    return own if gain > 2 * spread / math.sqrt(rows) else common
