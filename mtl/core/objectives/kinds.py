"""The objectives that there are, and how to find the one that something stored has."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.objective import Objective
from mtl.core.objectives.one_label import OneLabel

OBJECTIVES: tuple[type[Objective], ...] = (OneLabel, MultiLabel)


def objective_of(name: str | None, thresholds: Sequence[float] | None = None) -> Objective:
    """Return the objective that a stored file names."""
    by_name = {kind.name: kind for kind in OBJECTIVES}
    return by_name[name](tuple(thresholds or ()))


def objective_behind(scores: Mapping[str, Any]) -> Objective:
    """Return an objective that can word these scores, which do not name the one that gave them.

    It is the one with the most metrics, of those whose metrics are all there.
    """
    fitting = [kind for kind in OBJECTIVES if set(kind.wording.metrics) <= set(scores)]
    return max(fitting, key=lambda kind: len(kind.wording.metrics))()


def leading_metrics(every: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    """Return the columns for a table of several tasks' scores: those of the one that has most."""
    offered = [objective_behind(scores).wording.metrics for scores in every]
    return max(offered, key=len, default=OneLabel.wording.metrics)


def common_objective(objectives: Sequence[Objective]) -> Objective:
    """Return an objective under which the answers of all these can be compared."""
    kinds = {type(objective) for objective in objectives}
    return kinds.pop()() if len(kinds) == 1 else MultiLabel()


def can_match_labels(*objectives: Objective) -> bool:
    """Return whether rows can show that labels of these objectives mean the same, one to one.

    Where a row has several labels, those that only occur together would pass for the same.
    """
    return all(objective.exclusive for objective in objectives)
