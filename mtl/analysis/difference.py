"""How two models' answers for the same rows differ, in one output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from mtl.analysis.significance import Contest, in_points, paired_interval
from mtl.core.objectives.objective import Objective
from mtl.core.scores import METRIC_NAMES, as_text, merit
from mtl.errors import counted

Labels = tuple[Any, ...]  # of one row; or its one number

_PHRASES = {"better": "better", "worse": "worse", "no difference": "no different beyond noise"}


def difference(
    objective: Objective,
    metric: str,
    sides: Sequence[Sequence[Labels]],
    *,
    names: list[str],
    groups: np.ndarray,
    left_out: int,
) -> dict[str, Any]:
    """Return what `mtl diff --json` prints, but with the changed rows given by their number.

    `sides` has the rows' true answers, then the old model's and the new one's. `names` are the
    classes. `left_out` counts the rows that are not among these, since a model trained on them.
    """
    places = {label: place for place, label in enumerate(names)}
    true, old, new = (
        objective.targets([objective.numbered(row, places) for row in side], len(names))
        for side in sides
    )
    lead = paired_interval([Contest(objective, true, groups, new[None], old[None])], metric)
    verdict = lead.choose(ahead="better", behind="worse", level="no difference")
    before = objective.quick_score(old, true, metric)
    after = objective.quick_score(new, true, metric)
    unit = merit(objective.unit(true, metric), metric)
    change = lead.middle * unit
    low, high = sorted([lead.low * unit, lead.high * unit])
    if names:
        gains = _is_right(new, true) - _is_right(old, true)
        by = in_points(lead)
    else:  # a number has changed if its error has, by as much as a constant answer's
        gains = np.trunc((np.abs(old - true) - np.abs(new - true))[:, 0] / abs(unit))
        by = f"{change:+.3g}, 95% interval {low:+.3g} to {high:+.3g}"
    fixed = np.flatnonzero(gains > 0).tolist()
    broken = np.flatnonzero(gains < 0).tolist()
    sentence = (
        f"The new model is {_PHRASES[verdict]}: {as_text(after, metric)} {METRIC_NAMES[metric]} "
        f"against {as_text(before, metric)} ({by}) on {len(true):,} rows."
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
        "difference": change,
        "interval": [low, high],
        "classes": _by_class(objective, names, true, old, new),
        "fixed_rows": fixed,
        "broken_rows": broken,
    }


def _is_right(answers: np.ndarray, true: np.ndarray) -> np.ndarray:
    return (answers == true).reshape(len(true), -1).all(1).astype(int)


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
