"""When to stop and which weights were best, as pure functions of the run's progress."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mtl.config.schema import Config
from mtl.core.scores import merit, score_by
from mtl.errors import counted
from mtl.planning.phases import is_preliminary
from mtl.training.progress import Evaluation, Progress


class Limits(NamedTuple):
    """Of one phase."""

    steps: int
    seconds: float
    at_steps: str  # the reason to give when the steps are used up
    essential: bool  # a task has no model without this phase, so it takes a step in any case

    @classmethod
    def of(cls, config: Config, progress: Progress, epochs: int, epoch: int, left: int) -> "Limits":
        """A phase may use the rest of the run's limits. Without sharing, those `left` divide it."""
        train, alone = config.train, config.model.sharing == "none"
        parts = left if alone else 1 + is_preliminary(progress.phase_name)
        steps, reason = epochs * epoch, f"its {counted(epochs, 'epoch was', 'epochs were')} done"
        if train.max_steps is not None:
            share = (train.max_steps - (progress.step - progress.phase_step)) // parts
            if share < steps:
                steps, reason = share, "train.max_steps was reached"
        seconds = (60 * (train.max_minutes or math.inf) - progress.phase_began) / parts
        return cls(steps, seconds, reason, alone or progress.phase == 0)

    def reached(self, progress: Progress) -> str | None:
        if self.essential and progress.phase_step == 0:
            return None
        if progress.phase_step >= self.steps:
            return self.at_steps
        late = progress.seconds - progress.phase_began >= self.seconds
        return "train.max_minutes was reached" if late else None


def overfitting(config: Config, progress: Progress) -> str | None:
    metric, patience, scored = config.train.metric, config.train.patience, progress.scored()
    merits = [watched(evaluation, metric, config.target) for evaluation in scored]
    if out_of_patience(merits, patience) and scored[-1].step == progress.step:
        return f"overfitting, with no better dev {metric} in {patience} evaluations"
    return None


def watched(evaluation: Evaluation, metric: str, target: str | None) -> float:
    """The target's score, or without one the tasks' mean. More is better."""
    if target in evaluation.scores:
        return merit(score_by(evaluation.scores[target], metric), metric)
    return fmean(merit(score_by(scores, metric), metric) for scores in evaluation.scores.values())


def out_of_patience(merits: Sequence[float], patience: int | None) -> bool:
    """Whether `patience` scores have come since the best. Equalling it does not renew it."""
    if patience is None or not merits:
        return False
    return len(merits) - 1 - merits.index(max(merits)) >= patience


def ranked(evaluations: Sequence[Evaluation], metric: str, target: str | None) -> list[Evaluation]:
    """Best first. A lower loss breaks a tie."""
    return sorted(
        evaluations, key=lambda e: (-watched(e, metric, target), -watched(e, "loss", target))
    )


def best_for(
    task: str, evaluations: Sequence[Evaluation], metric: str, target: str | None
) -> Evaluation:
    """The weights to keep for a task.

    Without a target, a task leaves the weights that are best on average only for a gain beyond
    twice its dev set's standard error: the peak of a few hundred rows is mostly luck.
    """
    own = ranked(evaluations, metric, task)[0]
    if target is not None:
        return own
    common = ranked(evaluations, metric, None)[0]
    value, rows = score_by(common.scores[task], metric), common.scores[task]["examples"]
    spread = value if metric == "loss" else math.sqrt(value * (1 - value))
    gain = watched(own, metric, task) - watched(common, metric, task)
    return own if gain > 2 * spread / math.sqrt(rows) else common
