"""Rows from Python's memory: lists, arrays, data frames and Hugging Face datasets.

Their libraries are known by what they offer, so none of them is imported.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from mtl.config.schema import INPUTS
from mtl.corpora.columns import listed
from mtl.corpora.table import cell_of
from mtl.errors import InputError, some


def rows_in(data: Any) -> Iterator[Any]:
    """Each row: a mapping where the columns have names, else a tuple or one value."""
    if hasattr(data, "to_iterable_dataset") or hasattr(data, "features"):
        return _dataset_rows(data)
    if hasattr(data, "notna"):  # pandas has three spellings of a gap
        filled = data.astype(object).where(data.notna(), None)
        if not hasattr(data, "columns"):
            return iter(filled)
        if not data.columns.is_unique:
            raise InputError(f"The frame's columns {some(data.columns)} repeat a name. Rename one.")
        rows = filled.itertuples(index=False, name=None)
        named = not all(isinstance(name, int) for name in data.columns)
        return (dict(zip(map(str, data.columns), r, strict=True)) for r in rows) if named else rows
    for method in ("to_dicts", "to_pylist"):  # Polars, Arrow
        if hasattr(data, method):
            return iter(getattr(data, method)())
    if isinstance(data, Mapping):
        return _column_rows(data)
    if isinstance(data, str | bytes | set | frozenset) or not isinstance(data, Iterable):
        raise InputError(
            f"Give rows as a list, a data frame or a dataset, not {data!r:.40}. One text is [text]."
        )
    return (tuple(row) if isinstance(row, list | np.ndarray) else row for row in data)


def _dataset_rows(dataset: Any) -> Iterator[Any]:
    """A ClassLabel's numbers become its names. Its -1 is no label."""
    features = dataset.features if isinstance(dataset.features, Mapping) else None
    if features is None and not hasattr(dataset, "with_format"):  # one column of a dataset
        yield from dataset
        return
    names = {key: f.names for key, f in (features or {}).items() if hasattr(f, "int2str")}
    for row in dataset.with_format(None):
        for key, known in names.items():
            row[key] = known[row[key]] if row[key] is not None and row[key] >= 0 else None
        yield row


def _column_rows(columns: Mapping[Any, Any]) -> Iterator[Any]:
    if any(hasattr(value, "with_format") for value in columns.values()):
        raise InputError(f"This holds the splits {some(columns)}. Give one of them.")
    values = [list(rows_in(column)) for column in columns.values()]
    if len(set(map(len, values))) > 1:
        raise InputError(
            f"The columns {some(columns)} differ in length. Give each row all of them."
        )
    return (dict(zip(map(str, columns), row, strict=True)) for row in zip(*values, strict=True))


def texts_in(data: Any, columns: Mapping[str, Any], pair: bool | None) -> Iterator[tuple[Any, ...]]:
    """Each row's texts. `columns` has the training file's names, which are tried first."""
    for row in rows_in(data):
        if not isinstance(row, Mapping):
            yield tuple(row) if isinstance(row, tuple) else (row,)
            continue
        sides = 1 + (
            pair
            if pair is not None
            else INPUTS[1] in row or (INPUTS[0] not in row and len(row) == 2)
        )
        choices = (
            [listed(columns.get(name)) for name in INPUTS[:sides]],
            [[name] for name in INPUTS[:sides]],
            [[name] for name in row if name != columns.get("label")],
        )
        fitting = (
            c for c in choices if len(c) == sides and all(n and row.keys() >= set(n) for n in c)
        )
        if (chosen := next(fitting, None)) is None:
            raise InputError(
                f"Cannot tell the text among the columns {some(row, 10)}. Give only the text's "
                f"column, or name it {some(INPUTS[:sides])}."
            )
        yield tuple("\n".join(filter(None, (cell_of(row[n]).strip() for n in c))) for c in chosen)
