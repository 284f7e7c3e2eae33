"""An estimator's y: a label for each row, a list of labels, a number, or a row of columns."""

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np

from mtl.core.cells import cell_of
from mtl.core.frames import rows_in
from mtl.core.labels import label_key
from mtl.errors import InputError, some

# The forms that y can have. Pickles store these values.
ONE = "one"
LISTS = "lists"
INDICATORS = "indicators"


class Named(tuple[Any, ...]):
    """A row's values, from columns that have names."""

    names: list[str]


def values_in(y: Any) -> list[Any]:
    """Return a value for each row of y: its label, or a tuple of its labels or columns.

    If every row has exactly one label or column, the values are not wrapped in tuples.
    """
    if y is None:
        raise InputError("y is None, and an estimator requires y to be passed. Give the answers.")
    if hasattr(type(y), "toarray"):  # a sparse matrix
        y = y.toarray()
    rows = list(rows_in(y))
    names = list(dict.fromkeys(name for row in rows if isinstance(row, Mapping) for name in row))
    given = [value for row in rows if isinstance(row, Mapping) for value in row.values()]
    gap = 0 if _are_flags(given) else None
    for number, row in enumerate(rows):
        if isinstance(row, Mapping):
            named = Named(row.get(name, gap) for name in names)
            named.names = names
            rows[number] = named
    if all(isinstance(row, tuple) and len(row) == 1 for row in rows):
        rows = [row[0] for row in rows]
    return [tuple(row) if isinstance(row, list) else row for row in rows]


class Classes(NamedTuple):
    """A task's classes, and the form in which y gave them."""

    names: np.ndarray
    form: str  # ONE, LISTS or INDICATORS

    @classmethod
    def of(cls, labels: Sequence[Any], y: Any) -> tuple[Self, np.ndarray]:
        """Return the classes in `labels`, which `values_in` has made of y, and the rows' targets.

        The targets are indices into `names`, or an indicator matrix if rows have several labels.
        """
        if not any(isinstance(row, tuple) for row in labels):
            names, indices = _distinct(labels, getattr(y, "dtype", None))
            return cls(names, ONE), indices
        if not all(isinstance(row, tuple) for row in labels):
            raise InputError("y mixes single labels and lists of them. Give a list for each row.")
        flat = [label for row in labels for label in row]
        sizes = [len(row) for row in labels]
        if min(sizes) == max(sizes) > 1 and _are_flags(flat):
            return cls(_column_names(y, labels[0]), INDICATORS), np.array(labels, bool)
        has_several_columns = getattr(y, "shape", ())[1:] > (1,)
        if has_several_columns or isinstance(labels[0], Named):
            raise InputError(
                "y has several columns. Give one, a column of 0 and 1 for each label, or a frame "
                "that names each output."
            )
        names, indices = _distinct(flat, None)
        present = np.zeros((len(labels), len(names)), bool)
        row_of_label = np.repeat(np.arange(len(labels)), sizes)
        present[row_of_label, indices] = True
        return cls(names, LISTS), present

    def answers(self, targets: np.ndarray) -> np.ndarray:
        """Return an objective's decisions, one for each row, in the form that y had."""
        if self.form == ONE:
            return self.names[targets]
        present = targets[:, : len(self.names)]
        if self.form == INDICATORS:
            return present.astype(int)
        lists = (self.names[row > 0].tolist() for row in present)
        return np.fromiter(lists, dtype=object, count=len(present))

    def agree(self, answer: Any, given: Any) -> bool:
        """Return whether one row of `answers` has the same labels as `given`, a row of y.

        A row of y in another form than `fit` had raises an `InputError`.
        """
        if self.form == ONE:
            return bool(answer == given)
        if not isinstance(given, tuple):
            given = (given,)
        if self.form == LISTS:
            # A list of labels has no repeats, so 0s and 1s that repeat are a row of indicators.
            if _are_flags(given) and len(set(given)) < len(given):
                raise _wrong_form(given, wanted="a list of labels")
            return set(answer) == set(given)
        if not _are_flags(given) or len(given) != len(self.names):
            raise _wrong_form(given, wanted=f"{len(self.names)} of 0 and 1")
        if isinstance(given, Named) and set(given.names) == set(map(str, self.names)):
            # The columns may come in another order than `fit` had.
            given = tuple(given[given.names.index(str(name))] for name in self.names)
        return bool(tuple(answer) == given)


class Column(NamedTuple):
    """One of y's outputs, as a run is given it."""

    name: str | None  # None for the only one
    cells: list[Any]  # a label, a list of labels or a number for each row; None for a gap
    settings: dict[str, Any]
    classes: Classes | None = None


def columns_in(answers: Sequence[Any], names: Sequence[str | None]) -> list[list[Any]]:
    """Return the values of the outputs of these names. Columns without names go by their order."""
    if names[0] is None:
        return [list(answers)]
    given = getattr(answers[0], "names", names)
    if set(given) != set(names) or any(
        not isinstance(x, tuple) or len(x) != len(names) for x in answers
    ):
        raise InputError(f"Give y the columns {some(names, 10)}, as `fit` had.")
    values = ([row[given.index(name)] for row in answers] for name in names)
    return [[tuple(x) if isinstance(x, list) else x for x in column] for column in values]


def class_columns(answers: list[Any], y: Any) -> list[Column]:
    """Return a classifier's outputs, from some of the `values_in` y."""
    first = answers[0]
    if not isinstance(first, Named) or _are_flags([x for row in answers for x in row]):
        return [_class_column(None, answers, y)]
    columns = columns_in(answers, first.names)
    return [_class_column(*named, y=None) for named in zip(first.names, columns, strict=True)]


def _class_column(name: str | None, values: list[Any], y: Any) -> Column:
    filled = [value for value in values if value is not None]
    if not filled:
        raise InputError(f"The column {name!r} of y is empty. Drop it, or fill it in.")
    classes, targets = Classes.of(filled, y)
    labels = told_apart(list(map(cell_of, classes.names.tolist())), label_key)
    several = targets.ndim == 2
    given = (list(compress(labels, x)) if several else labels[x] for x in targets)
    settings = {"labels": labels, "multi_label": "all" if several else "error"}
    return Column(name, [None if x is None else next(given) for x in values], settings, classes)


def number_columns(answers: list[Any]) -> list[Column]:
    """Return a regressor's outputs, from some of the `values_in` y."""
    first = answers[0]
    names: Sequence[str | None] = [None]
    if isinstance(first, tuple):
        names = getattr(first, "names", [f"y{number}" for number in range(len(first))])
    columns = []
    for name, values in zip(names, columns_in(answers, names), strict=True):
        for value in values:
            if value is not None and not (isinstance(value, Real) and np.isfinite(float(value))):
                raise InputError(f"y has {value!r:.40}. Give a regressor only finite numbers.")
        cells = [None if value is None else float(value) for value in values]
        columns.append(Column(name, cells, {"objective": "regression", "decimal": "."}))
    return columns


def told_apart(names: list[str], key: Callable[[str], str]) -> list[str]:
    """Return the names as they are if mtl tells them all apart, else each with its number."""
    keys = set(map(key, names))
    if len(keys) == len(names) and all(keys) and all(name == name.strip() for name in names):
        return names
    return [f"{number}_{name}".strip() for number, name in enumerate(names)]


def _are_flags(values: Sequence[Any]) -> bool:
    return all(value in (0, 1) for value in values)


def _wrong_form(row: tuple[Any, ...], *, wanted: str) -> InputError:
    return InputError(f"A row of y is {row!r:.60}. Give {wanted}, as `fit` had.")


def _column_names(y: Any, first_row: tuple[Any, ...]) -> np.ndarray:
    """Return the names of an indicator matrix's columns, or their numbers if they have none."""
    if hasattr(y, "columns"):
        return np.array(y.columns)
    if isinstance(first_row, Named):
        return np.array(first_row.names)
    return np.arange(len(first_row))


def _distinct(labels: Sequence[Any], dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct labels in sorted order, and each label's index among them.

    They keep y's `dtype` if it is one of NumPy's other than `object`.
    """
    is_string = [isinstance(label, str) for label in labels]
    if any(is_string) and not all(is_string):
        raise InputError("A task's labels mix strings and numbers. Give them one type.")
    if any(label is None or isinstance(label, tuple) for label in labels):
        raise InputError("A row's list of labels has a gap, or another list. Give only labels.")
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        array = np.array(labels, dtype)
    elif all(is_string):
        array = np.array(labels, object)
    else:
        array = np.array(labels)
    if array.dtype.kind == "f" and (array % 1).any():
        raise InputError("Unknown label type: continuous. For amounts, use MultiTaskRegressor.")
    return np.unique(array, return_inverse=True)
