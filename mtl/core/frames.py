"""Rows from Python's memory: lists, arrays, data frames and Hugging Face datasets.

Each kind is recognised by its methods, so none of their libraries is imported.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mtl.core.cells import cell_of, joined_fields, listed, plain_number
from mtl.errors import InputError, some


def rows_in(data: Any) -> Iterator[Any]:
    """Yield each row of `data`: a dict if the columns have names, else a tuple or one value.

    A missing value comes out as None, however its library spells it.
    """
    return map(_with_gaps, _rows(data))


def _with_gaps(value: Any) -> Any:
    """Return `value` with None for each missing value (NaN, NA or NaT), and tuples for lists.

    A list that is a dict's value stays a list.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {str(k): v if isinstance(v, list) else _with_gaps(v) for k, v in value.items()}
    if isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim):
        return tuple(map(_with_gaps, value))
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    is_nan = isinstance(value, float | np.floating) and value != value
    return None if is_nan or type(value).__name__ in ("NAType", "NaTType") else value


def _rows(data: Any) -> Iterable[Any]:
    """Return the rows of `data`, with their values as its library gives them."""
    # Methods are looked up on the type, because a frame offers its columns as attributes too.
    kind = type(data)
    if hasattr(kind, "itertuples"):
        return _frame_rows(data)
    if hasattr(kind, "with_format") and hasattr(data, "features"):
        return _dataset_rows(data)
    for method in ("to_dicts", "to_pylist"):  # Polars, Arrow
        if hasattr(kind, method):
            return getattr(data, method)()
    if isinstance(data, Mapping):
        return _column_rows(data)
    if isinstance(data, str | bytes | set | frozenset) or not isinstance(data, Iterable):
        raise InputError(
            f"Give rows as a list, a data frame or a dataset, not {data!r:.40}. One text is [text]."
        )
    return data


def _frame_rows(frame: Any) -> Iterator[Any]:
    """Return a pandas frame's rows: dicts, or tuples if its columns are only numbered."""
    if not frame.columns.is_unique:
        raise InputError(f"The frame's columns {some(frame.columns)} repeat a name. Rename one.")
    rows = frame.itertuples(index=False, name=None)
    if all(isinstance(name, int) for name in frame.columns):
        return rows
    return (dict(zip(frame.columns, row, strict=True)) for row in rows)


def _dataset_rows(dataset: Any) -> Iterator[Any]:
    """Yield a Hugging Face dataset's rows, with names in place of a ClassLabel's numbers.

    The number -1 means that a row has no label.
    """
    class_names = {}
    for column, feature in (dataset.features or {}).items():
        item = getattr(feature, "feature", feature)  # a list's feature wraps that of its items
        if hasattr(item, "int2str"):
            class_names[column] = item.names
    for row in dataset.with_format(None):
        for column, names in class_names.items():
            labels = [names[number] for number in listed(row[column]) if number >= 0]
            if isinstance(row[column], list):
                row[column] = labels
            else:
                row[column] = labels[0] if labels else None
        yield row


def _column_rows(columns: Mapping[Any, Any]) -> Iterator[Any]:
    """Return the rows, as dicts, of a mapping from each column's name to its values."""
    if any(hasattr(value, "with_format") for value in columns.values()):
        raise InputError(f"This holds the splits {some(columns)}. Give one of them.")
    values = [list(rows_in(column)) for column in columns.values()]
    if len(set(map(len, values))) > 1:
        raise InputError(
            f"The columns {some(columns)} differ in length. Give each row all of them."
        )
    return (dict(zip(map(str, columns), row, strict=True)) for row in zip(*values, strict=True))


def texts_in(
    data: Any, columns: Mapping[str, Any], names: Sequence[str], features: Sequence[str] = ()
) -> Iterator[tuple[Any, ...]]:
    """Yield a tuple with the texts of each row of `data`, and after them its `features`.

    `names` are the model's inputs, and `columns` says which columns of the training data they were
    read from. In a row with named columns, the training data's names are tried first.
    """
    for row in rows_in(data):
        if isinstance(row, Mapping):
            cells = _named_features(row, features, names)
            others = {name: x for name, x in row.items() if name not in (*features, "features")}
            yield *_named_texts(others if features else row, columns, names), *cells
            continue
        texts = row if isinstance(row, tuple) else (row,)
        if len(texts) == len(names):
            yield *texts, *[""] * len(features)
        elif len(texts) == len(names) + len(features):
            yield *texts[: len(names)], *map(_feature_cell, texts[len(names) :])
        else:
            yield texts


def _feature_cell(value: Any) -> str:
    return plain_number(cell_of(value.item() if isinstance(value, np.generic) else value))


def _named_features(
    row: Mapping[Any, Any], features: Sequence[str], inputs: Sequence[str]
) -> list[str]:
    """Return a row's features: by their columns' names, or from a list under `features`."""
    if row.keys() >= set(features):
        return [_feature_cell(row[name]) for name in features]
    cells = row.get("features")
    if isinstance(cells, list | tuple) and len(cells) == len(features):
        return list(map(_feature_cell, cells))
    if row.keys() == set(inputs):
        return [""] * len(features)
    lacking = [name for name in features if name not in row]
    raise InputError(
        f"A row has the columns {some(row, 10)}, and lacks the feature {some(lacking)}. Add it, "
        "even if it is empty."
    )


def _named_texts(
    row: Mapping[Any, Any], columns: Mapping[str, Any], inputs: Sequence[str]
) -> tuple[Any, ...]:
    """Return a text for each of `inputs` from a row whose columns have names."""
    # Each of these has a list of columns for each input.
    as_trained = [listed(columns.get(name)) for name in inputs]
    as_inputs = [[name] for name in inputs]
    for sides in (as_trained, as_inputs):
        if all(names and row.keys() >= set(names) for names in sides):
            return tuple(_joined([row[name] for name in names]) for names in sides)
    # Columns of other names will do if there is exactly one for each input. But a row that has some
    # of the training data's columns lacks the rest of them, and is refused.
    others = [name for name in row if name != columns.get("label")]
    partly_known = any(name in row for names in as_trained for name in names)
    if len(others) != len(inputs) or partly_known:
        wanted = [name for names in as_trained for name in names if isinstance(name, str)]
        raise InputError(
            f"Cannot tell the text among the columns {some(row, 10)}. "
            f"Give {some(wanted or inputs)}."
        )
    return tuple(row[name] for name in others)


def _joined(cells: Sequence[Any]) -> str | None:
    """Return the cells as one text, or None if there is just one and it is missing."""
    if len(cells) > 1:
        return joined_fields(list(map(cell_of, cells)))
    return None if cells[0] is None else cell_of(cells[0]).rstrip()
