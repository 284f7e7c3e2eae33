"""Checking an estimator's X, y and tasks, and gathering their rows by task."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.api.targets import Column, values_in
from mtl.core.cells import cell_of, joined_fields
from mtl.core.frames import rows_in
from mtl.core.task import INPUTS, Texts
from mtl.errors import InputError, some

ONLY_TASK = "task"  # the name of the task where `tasks` is not given

ColumnsOf = Callable[[list[Any]], list[Column]]  # from one task's values of y to its outputs


class Inputs(NamedTuple):
    """The rows of X."""

    cells: list[tuple[Any, ...]]  # each row's texts or fields, and then its features
    texts: list[str]  # the names of the former's columns, if they have any
    features: list[str]
    are_fields: bool  # whether they are the fields of one text, and not a text or a pair

    @classmethod
    def of(cls, X: Any, text: Any, features: Any) -> Self:
        """Return the columns that an estimator's parameters `text` and `features` choose."""
        rows = list(rows_in(X))
        names = list(rows[0]) if rows and isinstance(rows[0], Mapping) else []
        fields, others = (
            [x] if isinstance(x, str) else list(() if x is None else x) for x in (text, features)
        )
        lacking = [name for name in (*fields, *others) if name not in names]
        if lacking:
            raise InputError(f"X has no column {some(lacking)}. Give a frame that has it.")
        texts = fields or [name for name in names if name not in others]
        if not fields and names and not 0 < len(texts) <= 2:
            raise InputError(
                f"X has the columns {some(names, 10)}. Give only a text's or a pair's, or name "
                "those to read with `text=` and `features=`."
            )
        if not fields and set(texts) == set(INPUTS):
            texts = list(INPUTS)
        cells = (tuple(map(x.get, texts + others)) if isinstance(x, Mapping) else x for x in rows)
        return cls(
            [x if isinstance(x, tuple) else (x,) for x in cells], texts, others, len(fields) > 1
        )

    def row_texts(self, row: int) -> Texts:
        """Return a row's text or pair, or raise if it has neither."""
        cells = self.cells[row]
        texts = cells[: len(cells) - len(self.features)]
        if self.are_fields:
            return (joined_fields(list(map(cell_of, texts))),)
        if not 1 <= len(texts) <= 2 or not all(isinstance(text, str) for text in texts):
            raise InputError(f"Row {row} of X is {texts!r:.60}. Give a string, or a pair of them.")
        return texts


@dataclass
class TaskRows:
    """The rows of one task, out of the X and y that `fit` was given."""

    inputs: Inputs
    texts: list[Texts]
    columns: list[Column]
    weights: np.ndarray


def rows_by_task(
    inputs: Inputs, answers: list[Any], tasks: Any, sample_weight: Any, columns_of: ColumnsOf
) -> dict[Any, TaskRows]:
    """Check the arguments of `fit`, and return their rows by task."""
    _refuse_answers_in(inputs, answers)
    count = len(inputs.cells)
    owners = [ONLY_TASK] * count if tasks is None else values_in(tasks)
    if not count == len(answers) == len(owners) > 0:
        counts = f"X has {count} rows, y {len(answers)}"
        if tasks is not None:
            counts += f", tasks {len(owners)}"
        raise InputError(f"{counts}. Give each a value for every row.")
    texts = list(map(inputs.row_texts, range(count)))
    members: dict[Any, list[int]] = {}
    for row, (answer, owner) in enumerate(zip(answers, owners, strict=True)):
        if answer is None or owner is None:
            raise InputError(f"Row {row} has no label or no task. Drop it, or fill it in.")
        rows = members.setdefault(owner.item() if isinstance(owner, np.generic) else owner, [])
        if rows and len(texts[rows[0]]) != len(texts[row]):
            raise InputError(f"Row {row} of X mixes texts and pairs in a task. Give one kind.")
        rows.append(row)
    columns = {task: columns_of([answers[row] for row in rows]) for task, rows in members.items()}
    weights = _weights(sample_weight, count)
    return {
        task: TaskRows(
            inputs=inputs._replace(cells=[inputs.cells[row] for row in rows]),
            texts=[texts[row] for row in rows],
            columns=columns[task],
            weights=weights[rows],
        )
        for task, rows in members.items()
    }


def _refuse_answers_in(inputs: Inputs, answers: list[Any]) -> None:
    several = any(len(row) > 1 for row in inputs.cells)
    by_value = several and any(list(side) == answers for side in zip(*inputs.cells, strict=False))
    names = getattr(answers[0], "names", ()) if answers else ()
    if by_value or set(names) & {*inputs.texts, *inputs.features}:
        raise InputError("One of the columns of X is y itself. Give only the text's column.")


def _weights(sample_weight: Any, rows: int) -> np.ndarray:
    with suppress(ValueError, TypeError):
        given = np.asarray(1 if sample_weight is None else sample_weight, float)
        weights = np.broadcast_to(given, rows)
        if np.isfinite(weights).all() and weights.min() >= 0 and weights.any():
            return weights
    raise InputError(f"Give `sample_weight` a number from 0 up for each of the {rows} rows.")
