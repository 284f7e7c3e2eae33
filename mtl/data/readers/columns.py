"""Which columns hold the texts and the label: as set, by their names, or by what is in them."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Any, NoReturn

from mtl.config.remedies import remedy
from mtl.config.schema import Column, Reading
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
    PAIR_NAMES,
    SIDES,
    SUGGESTED,
    TEXT_NAMES,
    are_times,
    is_known_name,
    is_number,
    normal,
)
from mtl.data.readers.label_objects import likeliest_path, objects_in, values_at
from mtl.data.readers.slots import numbered_after, options_after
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


class AmbiguousColumn(InputError):
    """Several columns could have a role. `finding` is the message without its remedy."""

    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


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
        self._sample = sample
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

    def has_labels(self, column: Column) -> bool:
        """Return whether `column` can stand for the labels: also as slots, or inside objects."""
        return bool(self.matches(column) or self.inside(column) or self._within_objects(column))

    def objects(self, column: int) -> list[dict[str, Any]]:
        """Return all the objects that the column's first cells list."""
        cells = (record.cells[column] for record in self._sample if column < len(record.cells))
        return [item for cell in cells for item in objects_in(cell)]

    def _within_objects(self, name: Column) -> tuple[int, str] | None:
        """Return the column and the path that `name` stands for, as `labels.name` does."""
        for column, own in enumerate(self.names or ()):
            if own and str(name).startswith(f"{own}."):
                path = str(name).removeprefix(f"{own}.")
                if values_at(self.objects(column), path):
                    return column, path
        return None

    def _slots(self, name: Column) -> list[int]:
        """Return the columns of this name, and any that go on with its labels."""
        found = self.matches(name)
        if len(found) != 1 or isinstance(name, int):
            return found
        names = self.names or []
        later = numbered_after(found[0], names, self._sample)
        return found + (later or options_after(found[0], names, self.values))

    def _given_label(self, given: list[Column], key: str) -> Roles:
        """Return the roles of the columns that the setting `key` names, which hold names."""
        columns = self._slots(given[0]) if len(given) == 1 else [self.find(x, key) for x in given]
        if columns:
            return Roles([], [], columns[0], slots=tuple(columns[1:]))
        column, path = self._within_objects(given[0]) or (self.find(given[0], key), None)
        return Roles([], [], column, path=path)

    def _repeated_label_name(self) -> str | None:
        """Return a usual name for labels that several columns have, as in Jira's exports."""
        for name in self.names or ():
            if normal(name) in LABEL_NAMES[0] and len(self._slots(name)) > 1:
                return name
        return None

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
        if not 0 < at < self.width - 1 or self._named([at + 1], TEXT_NAMES) is not None:
            return None
        if self._named(list(range(at)), LABEL_NAMES[:1]) is not None:
            return None
        return at if any(self._is_prose(c) or self._has_known_name(c) for c in range(at)) else None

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
        if any(self._named([column], names) is not None for column in filled):
            return True
        usual = (self.values[c] for c in filled if 2 * len(self.values[c]) >= len(self._sample))
        recurring = (values for values in usual if len(set(values)) <= 0.9 * len(values))
        return not all(map(are_times, recurring))

    def could_be_label(self, column: int) -> bool:
        """Return whether the column has a label's name or recurring values, and no texts."""
        if not self.values[column] or self._named([column], TEXT_NAMES) is not None:
            return False
        if self._named([column], LABEL_NAMES) is not None:
            return True
        return self._is_categorical(column) and not self._is_prose(column)

    def filled_without(self, column: int) -> set[int]:
        """Return the columns that hold something in a row where this one is empty."""
        found: set[int] = set()
        for record in self._sample:
            filled = {at for at, cell in enumerate(record.cells) if cell.strip()}
            if column not in filled:
                found |= filled
        return found

    def kind_of(self, column: int) -> str | None:
        """Return whether the column holds "text", "numbers" or "categories", if any of those."""
        values = [value for value in self.values[column] if not is_gap(value)]
        if len(set(values)) < 2 or self._is_index(column):
            return None
        numbers = sum(number_in(value) is not None for value in values)
        if numbers >= MOSTLY * len(values) and len(set(values)) > 2:
            return "numbers"
        if self._is_prose(column):
            return "text"
        return "categories" if self._is_categorical(column) else None

    def label_roles(self, reading: Reading) -> Roles:
        """Return only the label's column or columns, which `reading` names."""
        indicators = self._indicators(reading, set())
        if indicators:
            return Roles([], [], None, indicators)
        return self._given_label(listed(reading.label), "outputs")

    def positions(self, roles: Roles) -> list[int]:
        """Return all the columns that have one of these roles."""
        flags = roles.indicators or []
        flags = self.inside(flags) if isinstance(flags, str) else flags
        return [*roles.text, *roles.text_b, *listed(roles.label), *roles.slots, *flags]

    def roles(
        self,
        reading: Reading,
        taken: set[int],
        *,
        labelled: bool,
        pair: bool | None,
        reserved: Collection[int] = (),
    ) -> Roles:
        """Return the columns of the texts and the label, as `reading` sets them or as found.

        `pair` is None where the file may decide. Columns in `taken` have another use, and get a
        role only for their name. Those in `reserved` never do.
        """
        text = [self.find(column, "text") for column in listed(reading.text)]
        text_b = [self.find(column, "text_b") for column in listed(reading.text_b)]
        label = None
        indicators = self._indicators(reading, {*text, *text_b, *taken, *reserved})
        if labelled and indicators:
            columns = self.inside(indicators) if isinstance(indicators, str) else indicators
            taken = taken | set(columns)
            found = self.roles(reading, taken, labelled=False, pair=pair, reserved=reserved)
            return replace(found, indicators=indicators)
        given = Roles([], [], None)
        named = listed(self._repeated_label_name() if reading.label is None else reading.label)
        if labelled and named:
            given = self._given_label(named, "label")
            label = given.label
        elif labelled and self.suggested == self.width - 2:
            label = self.width - 1
        used = {*text, *text_b, *reserved, label, *given.slots, self.suggested}
        free = [c for c in range(self.width) if c not in used]
        unnamed = labelled and label is None and self._named(free, LABEL_NAMES) is None
        if unnamed and self._has_lists(free, reading):
            label = self._named(free, [LIST_NAMES])
        free = self._usable(free, taken)
        if label is None:
            label = self._label_by_name(free, len(text), labelled=labelled)
        free = [c for c in free if c != label]
        need_label = labelled and label is None
        if not text:
            text, second = self._texts(free, pair=False if text_b else pair, need_label=need_label)
            text_b = text_b or second
        elif pair and not text_b:
            text_b, _ = self._texts(free, pair=False, need_label=need_label)
        if need_label:
            label = self._label([c for c in free if c not in {*text, *text_b}])
        if labelled and label in {*text, *text_b}:
            raise InputError(f"{self.place}: the label's column is also a text's. Change `label`.")
        return replace(given, text=text, text_b=text_b, label=label if labelled else None)

    def _usable(self, free: list[int], taken: set[int]) -> list[int]:
        """Return the `free` columns that may get a role without being set."""
        taken = {c for c in taken if not self._has_known_name(c)}
        free = [c for c in free if c not in taken and not self._is_index(c)] or free
        # A column that is mostly empty, such as remarks, has to be named to be used.
        most = max(map(len, self.values))
        return [c for c in free if 2 * len(self.values[c]) >= most or self._has_known_name(c)]

    def _label_by_name(self, free: list[int], text_columns: int, *, labelled: bool) -> int | None:
        """Return the `free` column that has a label's name. `text_columns` were set as texts."""
        named = self._named(free, LABEL_NAMES)
        if named is None:
            return None
        if not labelled:
            return named if len(free) > 1 else None  # a lone column is the text
        # Any name but "label" leaves room for another column of categories.
        if self._named(free, LABEL_NAMES[:1]) is None and len(free) + text_columns > 2:
            others = [c for c in free if c != named and self._is_categorical(c)]
            others = [c for c in others if not self._is_prose(c)]
            if others:
                self._ambiguous("label", "the label", sorted([named, *others]), "")
        return named

    def _has_lists(self, free: list[int], reading: Reading) -> bool:
        """Return whether to try a name such as `tags`, which yields to a column of categories."""
        return reading.multi_label == "all" or not any(
            self._is_categorical(c) and 2 * len(self.values[c]) >= max(map(len, self.values))
            for c in free
            if self.names and normal(self.names[c]) not in LIST_NAMES
        )

    def _indicators(self, reading: Reading, taken: set[int]) -> list[int] | str:
        """Return the columns of 0 and 1 that stand for a label each, or their object's name.

        They are those that `label` sets; or spaCy's `cats`; or all the columns of 0 and 1, if each
        row has a 1 in just one. The list is empty if there are none.
        """
        given = listed(reading.label)
        if len(given) > 1:
            columns = [self.find(column, "label") for column in given]
            # Columns that hold the labels' names are slots.
            are_slots = any(self.values[c] for c in columns) and not any(
                map(self._flag_share, columns)
            )
            return [] if are_slots else columns
        if given:
            if self.matches(given[0]) or not self.inside(given[0]):
                return []
            self._check_flags_inside(str(given[0]))
            return str(given[0])
        free = [c for c in range(self.width) if c not in taken]
        if not self.names or self._named(free, LABEL_NAMES) is not None:
            return []
        flags = [c for c in free if self._flag_share(c) == 1]
        if len(flags) < 2:
            return []
        for name in ("cats", "labels", "label"):
            if set(self.inside(name)) & set(flags):
                return name
        ones = {
            sum(INDICATORS[label_key(r.cells[c])] for c in flags if c < len(r.cells))
            for r in self._sample
        }
        return flags if ones == {1} else []

    def _check_flags_inside(self, name: str) -> None:
        """Raise if the object `name` describes one label, and has no 0 or 1 for each label."""
        names = self.names or []
        worded: dict[str, Any] = {}  # by key: the first object that it lists, if any
        for column in self.inside(name):
            if not self._flag_share(column) and not all(map(is_number, self.values[column])):
                key = names[column].removeprefix(f"{name}.")
                worded[key] = next(iter(self.objects(column)), None)
        if worded:
            path = likeliest_path([worded])
            raise InputError(
                f"{self.place}: {name!r} is an object, with the keys {some(worded)}. Say which to "
                f"take, as with {remedy('label', f'{name}.{path}')}."
            )

    def _flag_share(self, column: int) -> float:
        """Return the share of the column's values that say yes or no."""
        counts = Counter(self.values[column])
        if not 0 < len(counts) < 9:
            return 0
        return sum(n for x, n in counts.items() if label_key(x) in INDICATORS) / counts.total()

    def _has_known_name(self, column: int) -> bool:
        return bool(self.names and is_known_name(self.names[column]))

    def _named(self, free: list[int], groups: Sequence[set[str]]) -> int | None:
        """Return the `free` column named in the first group that names any, if it is just one."""
        if not self.names:
            return None
        for group in groups:
            if found := [c for c in free if normal(self.names[c]) in group]:
                return found[0] if len(found) == 1 else None
        return None

    def _texts(
        self, free: list[int], *, pair: bool | None, need_label: bool
    ) -> tuple[list[int], list[int]]:
        """Return the columns of the text, and of a pair's second text, among the `free` ones.

        With `need_label`, one of the free columns must be left for the label.
        """
        prose = [c for c in free if self._is_prose(c)]
        if need_label and len(prose) == len(free) > 1:
            prose.remove(min(prose, key=self._length))
        if not prose:
            words = [c for c in free if not all(map(is_number, self.values[c]))] or free
            prose = sorted(words, key=lambda c: (len(set(self.values[c])), self._length(c)))[-1:]
        if pair is not False:
            sides = self._named_pair(free)
            lone = self._named(free, TEXT_NAMES)
            if sides and (pair or lone in (None, *sides)):
                return [sides[0]], [sides[1]]
            needed = 3 if need_label else 2
            if pair and len(free) == needed and len(prose) < 2:
                prose = sorted(sorted(free, key=self._length)[-2:])
            if len(prose) == 2 and (pair or not self.names):
                return prose[:1], prose[1:]
            if pair:
                self._ambiguous("text", "the two texts of a pair", prose, " and `text_b`")
        named = self._named(free, TEXT_NAMES[:1])
        likely = self._named(free, TEXT_NAMES)
        if named is None and likely is not None:
            prose = sorted({*prose, likely})
        if named is None and len(prose) == 1:
            named = prose[0]
        if named is None:
            self._ambiguous(
                "text", "the text", prose, " (a list joins columns; `text_b` makes a pair)"
            )
        return [named], []

    def _named_pair(self, free: list[int]) -> tuple[int, int] | None:
        """Return the two columns that are named as a pair, such as `question1` and `question2`."""
        names = {
            normal(self.names[c]): c
            for c in free
            if self.names and not all(map(is_number, self.values[c] or [""]))
        }
        twins = [*PAIR_NAMES]
        for name in names:
            for first, second in SIDES:
                if name.endswith(first):
                    twins.append((name, name.removesuffix(first) + second))
                if name.startswith(first):
                    twins.append((name, second + name.removeprefix(first)))
        found = {(names[a], names[b]) for a, b in twins if a in names and b in names}
        found = {sides for sides in found if all(map(self._may_be_text, sides))}
        return found.pop() if len(found) == 1 else None

    def _may_be_text(self, c: int) -> bool:
        return self._is_prose(c) or self._has_known_name(c) or not self._is_categorical(c)

    def _is_categorical(self, column: int) -> bool:
        values = self.values[column]
        measured = all(map(is_number, values)) and any(re.search(r"[.,]0*[1-9]", v) for v in values)
        return not measured and len(set(values)) <= max(len(values) / 2, min(len(values) - 1, 3))

    def _label(self, free: list[int]) -> int:
        found = free if len(free) == 1 else [c for c in free if self._is_categorical(c)]
        if len(found) != 1:
            flags = [self.name(c) for c in found if self._flag_share(c) > 0.8]  # some may be odd
            more = f", or {remedy('label', flags)} if each is a label" if len(flags) > 1 else ""
            if len(found) > 1:
                more += ". To answer several, give each with --label, or list them as `outputs`"
            self._ambiguous("label", "the label", found, more)
        return found[0]

    def _is_index(self, column: int) -> bool:
        values = self.values[column]
        if len(set(values)) < len(values):
            return False
        if self.names and INDEX_NAME.fullmatch(self.names[column].casefold().replace(": ", "")):
            return not self._is_prose(column)
        return self.width > 2 and len(values) > 3 and all(value.isdigit() for value in values)

    def _is_prose(self, column: int) -> bool:
        values = self.values[column] or [""]
        wordy = fmean(
            any(c.isalpha() for c in v[:50]) and (" " in v or len(UNSPACED.findall(v[:50])) > 3)
            for v in values
        )
        if wordy >= 0.5 and are_times(values):
            return False
        return wordy >= 0.5 and (len(set(values)) > len(values) / 4 or self._length(column) > 30)

    def is_title(self, first: int, second: int) -> bool:
        """Return whether the first column is so much shorter that it may be the second's title."""
        return 1.3 * self._length(first) < self._length(second)

    def _length(self, column: int) -> float:
        return fmean(map(len, self.values[column] or [""]))

    def _ambiguous(self, key: str, role: str, candidates: list[int], more: str) -> NoReturn:
        """Raise the error that asks for the setting `key`. `more` is added to its remedy."""
        if self.width == 1 and (key == "label" or "pair" in role):
            message = (
                f"{self.place}: found one column, and so not {role}. Separate the columns with "
                "tabs or commas, or set `delimiter`. If each line begins with its label, set "
                "`delimiter: first_space`. If the labels are in another file, set `label_file`."
            )
            if key == "label":
                message += " To train without labels, make its task the `target`."
            raise InputError(message)
        choices = some(map(self.name, candidates if len(candidates) > 1 else range(self.width)), 12)
        finding = f"{self.place}: cannot tell which of the columns {choices} is {role}."
        raise AmbiguousColumn(finding, f"Set `{key}`{more}.")
