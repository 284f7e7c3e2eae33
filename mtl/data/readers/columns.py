"""The columns of a file: how to find one, and what its name and its first cells say of it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from mtl.config.task import Column, Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
from mtl.core.numbers import is_gap, number_in
from mtl.core.unicode import UNSPACED
from mtl.data.label_cells import items_of
from mtl.data.readers.conventions import (
    INDEX_NAME,
    INDICATORS,
    LABEL_NAMES,
    LIST_NAMES,
    SUGGESTED,
    TEXT_NAMES,
    are_times,
    is_known_name,
    is_number,
    normal,
)
from mtl.data.readers.label_objects import objects_in
from mtl.data.readers.table import Record
from mtl.errors import InputError, some, suggest

FEW_VALUES = 20  # so many distinct numbers may well be classes or codes
MOSTLY = 0.9  # a column holds numbers if this share of its cells do


def named_columns(reading: Reading) -> list[str]:
    """Return the names, and not the positions, of the columns that the settings give a role."""
    settings = reading.text, reading.text_b, reading.label, reading.features
    return [column for given in settings for column in listed(given) if isinstance(column, str)]


def filled_cells(records: Sequence[Record], column: int) -> list[str]:
    """Return the records' cells in one column, stripped, and without the blank ones."""
    cells = (record.cells[column].strip() for record in records if column < len(record.cells))
    return [cell for cell in cells if cell]


@dataclass(frozen=True)
class Roles:
    """The positions of the columns that hold the text, a pair's second text, and the label."""

    text: list[int]
    text_b: list[int]
    label: int | None
    # In place of `label`: a column for each label, or the name of an object with a key for each.
    indicators: list[int] | str | None = None
    slots: tuple[int, ...] = ()  # further columns beside `label`, each with one more label
    path: str | None = None  # if the label's cells list objects: where in each the label is


class Columns:
    """The columns of one file, as its header and first rows show them."""

    def __init__(self, place: str, names: list[str] | None, width: int, sample: Sequence[Record]):
        self.place = place  # the file and line that messages begin with
        self.names = names
        self.width = width
        self.sample = sample
        self._uses = Counter(names)
        self.values = [filled_cells(sample, column) for column in range(width)]

    def name(self, column: int) -> Column:
        """Return what a config would call the column: its name if unique, or else its position."""
        name = self.names[column] if self.names else ""
        return name if name and self._uses[name] == 1 else column

    def matches(self, column: Column) -> list[int]:
        """Return the positions that a name or a position stands for. An exact name wins."""
        if isinstance(column, int):
            return [column] if column < self.width else []
        names = self.names or []
        exact = [i for i, name in enumerate(names) if name == column]
        return exact or [i for i, name in enumerate(names) if normal(name) == normal(column)]

    def inside(self, name: Column) -> list[int]:
        """Return the positions of the columns of the nested object `name`."""
        return [c for c, found in enumerate(self.names or ()) if found.startswith(f"{name}.")]

    def has(self, column: Column) -> bool:
        """Return whether `column` stands for just one column, or for a nested object."""
        return len(self.matches(column)) == 1 or bool(self.inside(column))

    def objects(self, column: int) -> list[dict[str, Any]]:
        """Return all the objects that the column's first cells list."""
        cells = (record.cells[column] for record in self.sample if column < len(record.cells))
        return [item for cell in cells for item in objects_in(cell)]

    def find(self, column: Column, key: str) -> int:
        """Return the position of `column`, or raise `InputError` about the setting `key`."""
        found = self.matches(column)
        if len(found) == 1:
            return found[0]
        if found:
            remedy = f"It names the columns {some(found)}; give one of those positions."
        elif isinstance(column, int):
            remedy = f"It has {self.width} columns, counted from 0."
        elif self.names:
            remedy = suggest(column, self.names)
        else:
            remedy = "No header was found: give a 0-based position, or set `header: true`."
        raise InputError(f"{self.place}: cannot use the column {column!r} for `{key}`. {remedy}")

    @cached_property
    def suggested(self) -> int | None:
        """The position of the suggestions in a sheet of `mtl suggest`, or None in another table.

        They stand between the texts and the labels.
        """
        found = self.matches(SUGGESTED)
        if len(found) != 1:
            return None
        [at] = found
        if not 0 < at < self.width - 1 or self.named([at + 1], TEXT_NAMES) is not None:
            return None
        if self.named(list(range(at)), LABEL_NAMES[:1]) is not None:
            return None
        return at if any(self.is_prose(c) or self.has_known_name(c) for c in range(at)) else None

    @property
    def suggests_lists(self) -> bool:
        """Whether the table is a sheet of `mtl suggest` for several labels a row."""
        values = self.values[self.suggested] if self.suggested else []
        return bool(values) and all(items_of(value) is not None for value in values)

    def may_hold_labels(self, columns: Iterable[int]) -> bool:
        """Return whether one of the columns has a label's name, or values that recur.

        Dates and times do not count as such values.
        """
        filled = [c for c in columns if self.values[c] and c != self.suggested]
        names = (*LABEL_NAMES, LIST_NAMES)
        if any(self.named([column], names) is not None for column in filled):
            return True
        usual = (self.values[c] for c in filled if 2 * len(self.values[c]) >= len(self.sample))
        recurring = (values for values in usual if len(set(values)) <= 0.9 * len(values))
        return not all(map(are_times, recurring))

    def could_be_label(self, column: int) -> bool:
        """Return whether the column has a label's name or recurring values, and no texts."""
        if not self.values[column] or self.named([column], TEXT_NAMES) is not None:
            return False
        if self.named([column], LABEL_NAMES) is not None:
            return True
        return self.is_categorical(column) and not self.is_prose(column)

    def filled_without(self, column: int) -> set[int]:
        """Return the columns that hold something in a row where this one is empty."""
        found: set[int] = set()
        for record in self.sample:
            filled = {at for at, cell in enumerate(record.cells) if cell.strip()}
            if column not in filled:
                found |= filled
        return found

    def kind_of(self, column: int) -> str | None:
        """Return whether the column holds "text", "numbers" or "categories", if any of those."""
        values = [value for value in self.values[column] if not is_gap(value)]
        if len(set(values)) < 2 or self.is_index(column):
            return None
        numbers = sum(number_in(value) is not None for value in values)
        if numbers >= MOSTLY * len(values) and len(set(values)) > 2:
            return "numbers"
        if self.is_prose(column):
            return "text"
        return "categories" if self.is_categorical(column) else None

    def positions(self, roles: Roles) -> list[int]:
        """Return all the columns that have one of these roles."""
        flags = roles.indicators or []
        flags = self.inside(flags) if isinstance(flags, str) else flags
        return [*roles.text, *roles.text_b, *listed(roles.label), *roles.slots, *flags]

    def flag_share(self, column: int) -> float:
        """Return the share of the column's values that say yes or no."""
        counts = Counter(self.values[column])
        if not 0 < len(counts) < 9:
            return 0
        return sum(n for x, n in counts.items() if label_key(x) in INDICATORS) / counts.total()

    def has_known_name(self, column: int) -> bool:
        """Return whether the column has a usual name for a text or a label."""
        return bool(self.names and is_known_name(self.names[column]))

    def named(self, free: list[int], groups: Sequence[set[str]]) -> int | None:
        """Return the `free` column named in the first group that names any, if it is just one."""
        if not self.names:
            return None
        for group in groups:
            if found := [c for c in free if normal(self.names[c]) in group]:
                return found[0] if len(found) == 1 else None
        return None

    def is_categorical(self, column: int) -> bool:
        """Return whether the column's values recur, and are no measurements."""
        values = self.values[column]
        measured = all(map(is_number, values)) and any(re.search(r"[.,]0*[1-9]", v) for v in values)
        return not measured and len(set(values)) <= max(len(values) / 2, min(len(values) - 1, 3))

    def is_index(self, column: int) -> bool:
        """Return whether the column only numbers or names the rows."""
        values = self.values[column]
        if len(set(values)) < len(values):
            return False
        if self.names and INDEX_NAME.fullmatch(self.names[column].casefold().replace(": ", "")):
            return not self.is_prose(column)
        return self.width > 2 and len(values) > 3 and all(value.isdigit() for value in values)

    def is_prose(self, column: int) -> bool:
        """Return whether most of the column's cells have several words, which vary or are many."""
        values = self.values[column] or [""]
        wordy = fmean(
            any(c.isalpha() for c in v[:50]) and (" " in v or len(UNSPACED.findall(v[:50])) > 3)
            for v in values
        )
        if wordy >= 0.5 and are_times(values):
            return False
        return wordy >= 0.5 and (len(set(values)) > len(values) / 4 or self.length(column) > 30)

    def is_title(self, first: int, second: int) -> bool:
        """Return whether the first column is so much shorter that it may be the second's title."""
        return 1.3 * self.length(first) < self.length(second)

    def length(self, column: int) -> float:
        """Return the mean number of characters in the column's cells."""
        return fmean(map(len, self.values[column] or [""]))
