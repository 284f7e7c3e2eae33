"""When to stop and which weights were best, as pure functions of the dev scores."""

import math
from collections.abc import Sequence
from statistics import fmean

from mtl.evaluation import merit
from mtl.training.progress import Evaluation


def watched(evaluation: Evaluation, metric: str, target: str | None) -> float:
    """The target's score, or without one the tasks' mean. More is better."""
    if target in evaluation.scores:
        return merit(evaluation.scores[target], metric)
    return fmean(merit(scores, metric) for scores in evaluation.scores.values())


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
    value, rows = common.scores[task][metric], common.scores[task]["examples"]
    spread = value if metric == "loss" else math.sqrt(value * (1 - value))
    gain = watched(own, metric, task) - watched(common, metric, task)
    return own if gain > 2 * spread / math.sqrt(rows) else common
