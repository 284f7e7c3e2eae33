"""How two models' answers for the same rows differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from mtl.analysis.significance import Contest, in_points, paired_interval
from mtl.core.objectives.objective import Objective
from mtl.core.scores import METRIC_NAMES
from mtl.errors import counted

Labels = tuple[str, ...]  # of one row
_PHRASES = {"better": "better", "worse": "worse", "no difference": "no different beyond noise"}


def difference(
    objective: Objective,
    metric: str,
    truth: Sequence[Labels],
    old_answers: Sequence[Labels],
    new_answers: Sequence[Labels],
    *,
    groups: np.ndarray,
    left_out: int,
) -> dict[str, Any]:
    """Return what `mtl diff --json` prints, but with the changed rows given by their number.

    `left_out` counts the rows that are not among these, since a model had trained on them.
    """
    sides = truth, old_answers, new_answers
    names = sorted({label for side in sides for labels in side for label in labels})
    places = {label: place for place, label in enumerate(names)}
    true, old, new = (
        objective.targets([[places[label] for label in row] for row in side], len(names))
        for side in sides
    )
    lead = paired_interval([Contest(objective, true, groups, new[None], old[None])], metric)
    verdict = lead.choose(ahead="better", behind="worse", level="no difference")
    was_right = (old == true).reshape(len(true), -1).all(1)
    is_right = (new == true).reshape(len(true), -1).all(1)
    fixed = np.flatnonzero(is_right & ~was_right).tolist()
    broken = np.flatnonzero(was_right & ~is_right).tolist()
    before = objective.quick_score(old, true, metric)
    after = objective.quick_score(new, true, metric)
    sentence = (
        f"The new model is {_PHRASES[verdict]}: {after:.1%} {METRIC_NAMES[metric]} against "
        f"{before:.1%} ({in_points(lead)}) on {len(true):,} rows."
    )
    if left_out:
        sentence += f" That leaves out {counted(left_out, 'row')} that a model had trained on."
    return {
        "verdict": verdict,
        "sentence": sentence,
        "fixed": len(fixed),
        "broken": len(broken),
        "examples": len(true),
        "trained_on": left_out,
        "metric": metric,
        "old": before,
        "new": after,
        "difference": lead.middle,
        "interval": [lead.low, lead.high],
        "classes": _by_class(objective, names, true, old, new),
        "fixed_rows": fixed,
        "broken_rows": broken,
    }


def _by_class(
    objective: Objective, names: list[str], true: np.ndarray, old: np.ndarray, new: np.ndarray
) -> dict[str, dict[str, float]]:
    present, by_old, by_new = (objective.as_probabilities(x, len(names)) for x in (true, old, new))
    classes = {}
    for number, name in enumerate(names):
        before = f1_score(present[:, number], by_old[:, number], zero_division=0)
        after = f1_score(present[:, number], by_new[:, number], zero_division=0)
        rows = int(present[:, number].sum())
        classes[name] = {"examples": rows, "old": before, "new": after, "change": after - before}
    return classes
