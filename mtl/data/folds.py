"""Answering each row by a model that has not seen it, nor its group, nor a near copy of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mtl.core.objectives.objective import Objective
from mtl.text.rows import Rows

# Takes two masks: the rows that it may learn from, and those to answer. Returns the answers.
Answer = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Folds:
    """Some rows, each in one fold."""

    fold: np.ndarray  # each row's
    copies: np.ndarray  # as `Rows.copies`

    @classmethod
    def deal(cls, rows: Rows, objective: Objective, count: int) -> Self:
        """Deal the rows into `count` folds. A group stays whole, and each label's go in turn."""
        return cls.of_strata(rows, objective.strata(rows.labels), count)

    @classmethod
    def of_strata(cls, rows: Rows, strata: np.ndarray, count: int) -> Self:
        """Deal the rows as `deal` does, given a number for each in place of its label."""
        _, first_rows, group_of = np.unique(rows.groups, return_index=True, return_inverse=True)
        turn = np.argsort(np.argsort(strata[first_rows], kind="stable"))
        return cls(turn[group_of] % count, rows.copies)

    def with_one_more(self, rows: Rows) -> Self:
        """Return these folds, and after their rows those of `rows`, as a fold of their own."""
        last = np.full(len(rows), self.fold.max() + 1)
        return type(self)(np.append(self.fold, last), np.append(self.copies, rows.copies))

    def answer(self, answer: Answer) -> np.ndarray:
        """Return every row's answer, in the rows' order, from one call of `answer` for each fold.

        A call may not learn from the near copies of its rows either, which a `group` column can
        put into other folds. So where all rows are of one group, it has nothing to learn from.
        """
        answers = []
        for number in np.unique(self.fold):
            asked = self.fold == number
            usable = ~np.isin(self.copies, self.copies[asked])
            answers.append(answer(usable, asked))
        by_fold = np.argsort(self.fold, kind="stable")
        return np.concatenate(answers)[np.argsort(by_fold)]
