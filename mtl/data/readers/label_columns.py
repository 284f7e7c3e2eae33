"""A row's label cell, from whichever columns hold its labels."""

import re
from collections.abc import Collection

from mtl.config.remedies import remedy
from mtl.config.task import Column, Reading
from mtl.core.cells import MISSING, Several
from mtl.core.labels import INVISIBLE, label_key, trimmed
from mtl.data.label_cells import as_cell, items_of
from mtl.data.readers.columns import Columns, Roles
from mtl.data.readers.conventions import INDICATORS
from mtl.data.readers.label_objects import (
    are_names,
    likeliest_path,
    objects_in,
    only_key,
    values_at,
)
from mtl.data.readers.label_studio import annotation_column
from mtl.data.readers.table import Table
from mtl.errors import InputError, some

NO_CLASS = "-1"  # in a column that has class names
NONE_APPLIES = "none"  # in a sheet for several labels a row, where an empty cell is not filled in
_PARENT = re.compile(r"^.*(?:\D\.|\.(?!\d))")  # of a nested column; `v1.0` has none


class LabelColumns:
    """Reads each row's label from its label column, or from its columns of 0 and 1."""

    def __init__(
        self, table: Table, columns: Columns, roles: Roles, reading: Reading, known: Collection[str]
    ) -> None:
        """`known` has the labels that the config or the model names."""
        self._columns = columns
        self._roles = roles
        self._as_list = reading.multi_label == "all"
        self._indicators: dict[int, str] = {}
        self._width = 0
        column = None if roles.label is None else columns.name(roles.label)
        names = table.class_names.get(str(column), [])
        self._names = {str(number): name for number, name in enumerate(names)}
        if self._names.keys() & set(known) and not set(names) & set(known):
            self._names = {}  # the config or the model knows the labels by their numbers
        self._path = roles.path or self._only_path()
        self._annotation = annotation_column(columns)
        self._none_applies = False
        if columns.suggested and self._as_list:
            offered = [
                x for cell in columns.values[columns.suggested] for x in items_of(cell) or ()
            ]
            self._none_applies = NONE_APPLIES not in map(label_key, [*known, *offered])

    def _only_path(self) -> str | None:
        """Return where the label is in the column's objects, if it lists any. Raise if in doubt."""
        column = self._roles.label
        objects = [] if column is None else [x for x in self._columns.objects(column) if x]
        if column is None or not objects:
            return None
        if are_names(objects):
            return only_key(objects)
        name = self._columns.name(column)
        raise InputError(
            f"{self._columns.place}: the labels in the column {name!r} are objects, with the keys "
            f"{some(objects[0])}. Say which to take, as with "
            f"{remedy('label', f'{name}.{likeliest_path(objects)}')}."
        )

    @property
    def has_room_for_several(self) -> bool:
        """Whether the columns themselves say that a row may have any number of labels."""
        return bool(self._roles.indicators) or self._columns.suggests_lists

    def used(self) -> Column | list[Column] | None:
        """Return the setting `label` that would select its columns."""
        roles, name = self._roles, self._columns.name
        if roles.label is not None and roles.path:
            return f"{name(roles.label)}.{roles.path}"
        if roles.label is not None and roles.slots:
            slots = [roles.label, *roles.slots]
            names = [self._columns.names[c] for c in slots] if self._columns.names else slots
            return names[0] if len(set(names)) == 1 else [name(column) for column in slots]
        if roles.label is not None:
            return name(roles.label)
        if isinstance(roles.indicators, list):
            return [name(column) for column in roles.indicators]
        return roles.indicators

    def answer(self, cells: list[str]) -> str | None:
        """Return the `cell` of one of a table's outputs, or None where the row leaves it open."""
        own = [cells[c] for c in self._columns.positions(self._roles) if c < len(cells)]
        if all(cell is MISSING for cell in own) or self.is_unlabeled(cells):
            return None
        if not self._as_list and not any(cell.strip() for cell in own):
            return None
        return self.cell(cells)

    def is_unlabeled(self, cells: list[str]) -> bool:
        """Return whether the format marks the row as unlabeled, or a sheet leaves it empty."""
        if self._names:
            return cells[self._roles.label or 0] == NO_CLASS
        if self._annotation is not None and (
            self._roles.indicators or self._roles.label is not None
        ):
            return not cells[self._annotation].strip()
        if not self._columns.suggested:
            return False
        if self._roles.indicators:
            return not any(flag.strip() for _, flag in self._flags(cells))
        if self._roles.label is None:
            return False
        cell = cells[self._roles.label]
        says_none = self._as_list and isinstance(cell, Several)  # an empty list
        return not cell.strip() and not says_none

    def cell(self, cells: list[str]) -> str:
        """Return the row's label, or its several labels spelled as a list.

        It is empty where the file is read without labels.
        """
        if self._roles.indicators:
            flags = self._flags(cells)
            return as_cell([name for name, flag in flags if INDICATORS.get(label_key(flag))])
        cell = self._whole_cell(cells)
        if self._none_applies and label_key(cell) == NONE_APPLIES:
            return as_cell([])
        if not isinstance(cell, Several):
            return trimmed(self._names.get(cell, cell))
        items = [self._names.get(item, item).strip(INVISIBLE) for item in cell.items]
        return as_cell(items) if self._as_list else ";".join(items).strip()

    def _whole_cell(self, cells: list[str]) -> str:
        """Return the label's cell, with the labels of its slots or of its objects as its items."""
        if self._roles.label is None:
            return ""
        cell = cells[self._roles.label]
        if self._roles.slots:
            slots = [cell, *(cells[column] for column in self._roles.slots)]
            return Several.of(dict.fromkeys(filter(None, map(trimmed, slots))))
        objects = objects_in(cell) if self._path else []
        if self._path and (objects or cell == "[]"):
            return Several.of(values_at(objects, self._path))
        return cell

    def fault(self, cells: list[str]) -> str:
        """Return why the row's labels cannot be used, or an empty string if they can."""
        cell = self._whole_cell(cells)
        if isinstance(cell, Several):
            for item in cell.items:
                if isinstance(item, Several) and len(item.keys or ()) > 1:
                    return "its labels are objects, and should be names"
        if self._roles.indicators:
            for name, flag in self._flags(cells):
                if label_key(flag) not in INDICATORS:
                    return f"{name!r:.40} is {flag!r:.20}, and not 0 or 1"
        return ""

    def _flags(self, cells: list[str]) -> list[tuple[str, str]]:
        """Return each label's name with the row's cell in that label's column of 0 and 1."""
        if len(cells) > self._width:  # JSON can bring a new key at any row
            self._width = len(cells)
            self._indicators = self._name_indicators()
        return [(name, cells[c]) for c, name in self._indicators.items() if c < len(cells)]

    def _name_indicators(self) -> dict[int, str]:
        """Return the label of each column of 0 and 1: its name, less a parent that all share."""
        given = self._roles.indicators or []
        columns = self._columns.inside(given) if isinstance(given, str) else given
        names = [str(self._columns.names[c] if self._columns.names else c) for c in columns]
        if isinstance(given, str):
            parent = f"{given}."
        else:
            parents = {"".join(_PARENT.findall(name)) for name in names}
            parent = parents.pop() if len(parents) == 1 else ""
        return {c: name[len(parent) :] for c, name in zip(columns, names, strict=True)}
