"""A task's scores on some rows: those of its one output, or of each of a table's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mtl.core.objectives.objective import Answer, Objective
from mtl.core.scores import ALL_RIGHT


class Marked(NamedTuple):
    """One output's answers for some rows, beside the true ones."""

    name: str | None  # None unless it is a table's
    labels: list[str]
    objective: Objective
    answer: Answer
    truth: np.ndarray
    filled: np.ndarray  # a mask of the rows whose truth is known

    def where(self, rows: np.ndarray | slice) -> "Marked":
        """Return it for some of its rows."""
        return self._replace(
            answer=self.answer.where(rows), truth=self.truth[rows], filled=self.filled[rows]
        )

    def report(self, groups: np.ndarray, precision: float | None) -> dict[str, Any]:
        """Return the `Objective.report` of its filled rows. `groups` has all the rows' groups."""
        own = self.where(self.filled)
        return self.objective.report(
            own.answer, own.truth, groups[self.filled], self.labels, precision
        )


class AllRight(NamedTuple):
    """Whether rows have the right labels in all outputs. A number is never exactly right."""

    complete: np.ndarray  # a mask of the rows that have the truth for them all
    right: np.ndarray  # for each of those

    @classmethod
    def of(cls, outputs: Sequence[Marked]) -> "AllRight | None":
        """Return None unless two outputs have labels, and some row has the truth for them all."""
        labelled = [output for output in outputs if output.labels]
        complete = np.all([output.filled for output in labelled], 0)
        if len(labelled) < 2 or not complete.any():
            return None
        wrong = np.any([x.objective.wrong(x.answer, x.truth) for x in labelled], 0)
        return cls(complete, ~wrong[complete])


def task_report(
    outputs: Sequence[Marked], groups: np.ndarray, precision: float | None = None
) -> dict[str, Any]:
    """Return the only output's report. A table's has those of its `outputs`, and `all_right`."""
    if outputs[0].name is None:
        return outputs[0].report(groups, precision)
    report: dict[str, Any] = {"examples": len(groups)}
    all_right = AllRight.of(outputs)
    if all_right is not None:
        report |= {ALL_RIGHT: float(all_right.right.mean()), "complete": len(all_right.right)}
    answered = [output for output in outputs if output.filled.any()]
    return report | {"outputs": {x.name: x.report(groups, precision) for x in answered}}
