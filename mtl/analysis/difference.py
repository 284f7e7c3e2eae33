"""How two models' answers for the same rows differ."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from mtl.analysis.significance import Contest, in_points, paired_interval, quick_score
from mtl.core.objectives.objective import Objective
from mtl.errors import counted
from mtl.report.figures import METRIC_NAMES

Labels = tuple[str, ...]  # of one row
_PHRASES = {"better": "better", "worse": "worse", "no difference": "no different beyond noise"}


def difference(
    objective: Objective,
    metric: str,
    truth: Sequence[Labels],
    *answers: Sequence[Labels],
    groups: np.ndarray,
    left_out: int,
) -> dict[str, Any]:
    """`answers` has the old model's and the new one's. The changed rows are given by number."""
    names = sorted({label for side in (truth, *answers) for labels in side for label in labels})
    places = {label: place for place, label in enumerate(names)}
    nothing = [-1] if objective.exclusive else []
    true, old, new = (
        objective.targets([[places[x] for x in row] or nothing for row in side], len(names))
        for side in (truth, *answers)
    )
    lead, low, high = paired_interval([Contest(true, groups, new[None], old[None])], metric)
    verdict = "better" if low > 0 else "worse" if high < 0 else "no difference"
    was_right, is_right = ((x == true).reshape(len(true), -1).all(1) for x in (old, new))
    fixed, broken = (
        np.flatnonzero(x).tolist() for x in (is_right > was_right, is_right < was_right)
    )
    present, *given = (
        objective.as_probabilities(x, len(names) + 1)[:, :-1] for x in (true, old, new)
    )
    f1 = [
        [f1_score(t, g, zero_division=0) for t, g in zip(present.T, x.T, strict=True)]
        for x in given
    ]
    classes = {
        name: {"examples": int(rows), "old": before, "new": after, "change": after - before}
        for name, rows, before, after in zip(names, present.sum(0), *f1, strict=True)
    }
    scores = {"old": quick_score(old, true, metric), "new": quick_score(new, true, metric)}
    sentence = (
        f"The new model is {_PHRASES[verdict]}: {scores['new']:.1%} {METRIC_NAMES[metric]} against "
        f"{scores['old']:.1%} ({in_points([lead, low, high])}) on {len(true):,} rows."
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
        **scores,
        "difference": lead,
        "interval": [low, high],
        "classes": classes,
        "fixed_rows": fixed,
        "broken_rows": broken,
    }
