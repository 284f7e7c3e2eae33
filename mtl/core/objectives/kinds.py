"""The objectives that there are, and how to find the one that something stored has."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.objective import Objective
from mtl.core.objectives.one_label import OneLabel
from mtl.core.objectives.ordinal import Ordinal
from mtl.core.objectives.regression import Regression
from mtl.core.stored import Stored, key

OBJECTIVES: tuple[type[Objective], ...] = (OneLabel, MultiLabel, Ordinal, Regression)


def objective_of(name: str | None, **settings: Any) -> Objective:
    """Return the objective of this name. `settings` are its fields, as JSON has them."""
    by_name = {kind.name: kind for kind in OBJECTIVES}
    fields: dict[str, Any] = {
        field: tuple(value) if isinstance(value, list) else value
        for field, value in settings.items()
    }
    return by_name[name](**fields)


class HasObjective(Stored):
    """Something stored that names an objective, and has its fields."""

    objective_name: str | None = key("objective", None)
    thresholds: list[float] | None = key("thresholds", None)  # with several labels a row
    objective_settings: dict[str, Any] | None = key("objective_settings", None)  # its other fields

    @property
    def objective(self) -> Objective:
        """The objective itself."""
        settings = self.objective_settings or {}
        return objective_of(self.objective_name, thresholds=self.thresholds or [], **settings)


def stored_objective(objective: Objective) -> dict[str, Any]:
    """Return the arguments with which a `HasObjective` has this objective."""
    settings = asdict(objective)
    return {
        "objective_name": objective.name,
        "thresholds": list(settings.pop("thresholds")) or None,
        "objective_settings": settings or None,
    }


def objective_behind(scores: Mapping[str, Any]) -> Objective:
    """Return an objective that can word these scores, which do not name the one that gave them.

    It is the one with the most metrics, of those whose metrics are all there.
    """
    fitting = [kind for kind in OBJECTIVES if set(kind.wording.metrics) <= set(scores)]
    return max(fitting, key=lambda kind: len(kind.wording.metrics))()


def leading_metrics(every: Sequence[Mapping[str, Any]]) -> tuple[str, ...]:
    """Return the columns for a table of several outputs' scores: all that any of them has."""
    offered = [objective_behind(scores).wording.metrics for scores in every]
    longest_first = sorted(offered, key=len, reverse=True) or [OneLabel.wording.metrics]
    return tuple(dict.fromkeys(metric for metrics in longest_first for metric in metrics))


def answer_alike(first: Objective, second: Objective) -> bool:
    """Return whether a model of one objective can teach the other, or start it."""
    return isinstance(first, type(second)) or isinstance(second, type(first))


def common_objective(old: Objective, new: Objective) -> Objective | None:
    """Return an objective under which two models' answers can be compared, if there is one."""
    if isinstance(old, Ordinal) and old != new:  # the other has other grades, or none
        old = OneLabel()
    if type(old) is type(new):
        return new
    if old.exclusive and new.exclusive:
        return OneLabel()
    if isinstance(old, Regression) or isinstance(new, Regression):
        return None
    return MultiLabel()


def can_match_labels(*objectives: Objective) -> bool:
    """Return whether rows can show that labels of these objectives mean the same, one to one.

    Where a row has several labels, those that only occur together would pass for the same.
    """
    return all(objective.exclusive for objective in objectives)
