"""The columns that a label's setting stands for, which are often more than the one that it names.

Labels may fill several slots, stand inside objects, or each have a column of 0 and 1.
"""

from typing import Any

from mtl.config.remedies import remedy
from mtl.config.task import Column, Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.data.readers.columns import Columns, Roles
from mtl.data.readers.conventions import (
    INDICATORS,
    LABEL_NAMES,
    is_number,
    normal,
)
from mtl.data.readers.label_objects import likeliest_path, values_at
from mtl.data.readers.slots import numbered_after, options_after
from mtl.errors import InputError, some


def has_labels(columns: Columns, column: Column) -> bool:
    """Return whether `column` can stand for the labels: also as slots, or inside objects."""
    return bool(
        columns.matches(column) or columns.inside(column) or _within_objects(columns, column)
    )


def output_roles(columns: Columns, reading: Reading) -> Roles:
    """Return only the label's column or columns, which `reading` names."""
    indicators = indicator_columns(columns, reading, set())
    if indicators:
        return Roles([], [], None, indicators)
    return given_label(columns, listed(reading.label), "outputs")


def given_label(columns: Columns, given: list[Column], key: str) -> Roles:
    """Return the roles of the columns that the setting `key` names, which hold names."""
    own = _slots(columns, given[0]) if len(given) == 1 else [columns.find(x, key) for x in given]
    if own:
        return Roles([], [], own[0], slots=tuple(own[1:]))
    column, path = _within_objects(columns, given[0]) or (columns.find(given[0], key), None)
    return Roles([], [], column, path=path)


def _within_objects(columns: Columns, name: Column) -> tuple[int, str] | None:
    """Return the column and the path that `name` stands for, as `labels.name` does."""
    for column, own in enumerate(columns.names or ()):
        if own and str(name).startswith(f"{own}."):
            path = str(name).removeprefix(f"{own}.")
            if values_at(columns.objects(column), path):
                return column, path
    return None


def _slots(columns: Columns, name: Column) -> list[int]:
    """Return the columns of this name, and any that go on with its labels."""
    found = columns.matches(name)
    if len(found) != 1 or isinstance(name, int):
        return found
    names = columns.names or []
    later = numbered_after(found[0], names, columns.sample)
    return found + (later or options_after(found[0], names, columns.values))


def repeated_label_name(columns: Columns) -> str | None:
    """Return a usual name for labels that several columns have, as in Jira's exports."""
    for name in columns.names or ():
        if normal(name) in LABEL_NAMES[0] and len(_slots(columns, name)) > 1:
            return name
    return None


def indicator_columns(columns: Columns, reading: Reading, taken: set[int]) -> list[int] | str:
    """Return the columns of 0 and 1 that stand for a label each, or their object's name.

    They are those that `label` sets; or spaCy's `cats`; or all the columns of 0 and 1, if each
    row has a 1 in just one. The list is empty if there are none.
    """
    given = listed(reading.label)
    if len(given) > 1:
        own = [columns.find(column, "label") for column in given]
        is_filled = any(columns.values[c] for c in own)
        if is_filled and not any(map(columns.flag_share, own)):
            return []  # they hold the labels' names, and so are slots
        return own
    if given:
        if columns.matches(given[0]) or not columns.inside(given[0]):
            return []
        _check_flags_inside(columns, str(given[0]))
        return str(given[0])
    free = [c for c in range(columns.width) if c not in taken]
    if not columns.names or columns.named(free, LABEL_NAMES) is not None:
        return []
    flags = [c for c in free if columns.flag_share(c) == 1]
    if len(flags) < 2:
        return []
    for name in ("cats", "labels", "label"):
        if set(columns.inside(name)) & set(flags):
            return name
    ones = {
        sum(INDICATORS[label_key(r.cells[c])] for c in flags if c < len(r.cells))
        for r in columns.sample
    }
    return flags if ones == {1} else []


def _check_flags_inside(columns: Columns, name: str) -> None:
    """Raise if the object `name` describes one label, and has no 0 or 1 for each label."""
    names = columns.names or []
    worded: dict[str, Any] = {}  # by key: the first object that it lists, if any
    for column in columns.inside(name):
        if not columns.flag_share(column) and not all(map(is_number, columns.values[column])):
            key = names[column].removeprefix(f"{name}.")
            worded[key] = next(iter(columns.objects(column)), None)
    if worded:
        path = likeliest_path([worded])
        raise InputError(
            f"{columns.place}: {name!r} is an object, with the keys {some(worded)}. Say which to "
            f"take, as with {remedy('label', f'{name}.{path}')}."
        )
