"""Which columns hold the texts and the label: as set, by their names, or by what is in them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NoReturn

from mtl.config.schema import Column, Reading
from mtl.core.cells import listed
from mtl.core.labels import label_key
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
    TIME,
    UNSPACED,
    is_known_name,
    is_number,
    normal,
)
from mtl.data.readers.table import Record
from mtl.errors import InputError, some, suggest


def named_columns(reading: Reading) -> list[str]:
    given = [*listed(reading.text), *listed(reading.text_b), *listed(reading.label)]
    return [column for column in given if isinstance(column, str)]


class AmbiguousColumn(InputError):
    def __init__(self, finding: str, remedy: str = "") -> None:
        super().__init__(f"{finding} {remedy}".strip())
        self.finding = finding


@dataclass(frozen=True)
class Roles:
    text: list[int]
    text_b: list[int]
    label: int | None
    # In its place: a column for each label, or the name of an object with a key for each.
    indicators: list[int] | str | None = None


class Columns:
    """The columns of one file, as its header and first rows show them."""

    def __init__(self, place: str, names: list[str] | None, width: int, sample: Sequence[Record]):
        self.place, self.names, self.width, self._sample = place, names, width, sample
        self._uses = Counter(names)
        self.values = [
            [cell for r in sample if column < len(r.cells) and (cell := r.cells[column].strip())]
            for column in range(width)
        ]

    def name(self, column: int) -> Column:
        """What a config would call the column."""
        unique = self.names and self.names[column] and self._uses[self.names[column]] == 1
        return self.names[column] if self.names and unique else column

    def matches(self, column: Column) -> list[int]:
        if isinstance(column, int):
            return [column] if column < self.width else []
        names = self.names or []
        exact = [i for i, name in enumerate(names) if name == column]
        return exact or [i for i, name in enumerate(names) if normal(name) == normal(column)]

    def inside(self, name: Column) -> list[int]:
        """The columns of a nested object."""
        return [c for c, found in enumerate(self.names or ()) if found.startswith(f"{name}.")]

    def has(self, column: Column) -> bool:
        return len(self.matches(column)) == 1 or bool(self.inside(column))

    def find(self, column: Column, key: str) -> int:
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
        """In a sheet of `mtl suggest`, the suggestions stand between the texts and the labels."""
        at, *others = self.matches(SUGGESTED) or [0]
        if others or not 0 < at < self.width - 1 or self._named([at + 1], TEXT_NAMES) is not None:
            return None
        if self._named(list(range(at)), LABEL_NAMES[:1]) is not None:
            return None
        return at if any(self._is_prose(c) or self._has_known_name(c) for c in range(at)) else None

    @property
    def suggests_lists(self) -> bool:
        """Whether it is a sheet for several labels a row."""
        values = self.values[self.suggested] if self.suggested else []
        return bool(values) and all(items_of(value) is not None for value in values)

    def may_hold_labels(self, columns: Iterable[int]) -> bool:
        """By its name, or by values that recur and are no dates."""
        filled = [c for c in columns if self.values[c] and c != self.suggested]
        names = (*LABEL_NAMES, LIST_NAMES)
        named = any(self._named([column], names) is not None for column in filled)
        usual = (self.values[c] for c in filled if 2 * len(self.values[c]) >= len(self._sample))
        recurring = (values for values in usual if len(set(values)) <= 0.9 * len(values))
        return named or not all(len(v) > 5 and TIME.fullmatch(v) for x in recurring for v in x)

    def could_be_label(self, column: int) -> bool:
        """Whether it has values that recur, or the name of a label, and holds no texts."""
        if not self.values[column] or self._named([column], TEXT_NAMES) is not None:
            return False
        if self._named([column], LABEL_NAMES) is not None:
            return True
        return self._is_categorical(column) and not self._is_prose(column)

    def filled_without(self, column: int) -> set[int]:
        """The columns that hold something in a row where this one is empty."""
        found: set[int] = set()
        for record in self._sample:
            filled = {at for at, cell in enumerate(record.cells) if cell.strip()}
            if column not in filled:
                found |= filled
        return found

    def roles(
        self, reading: Reading, taken: set[int], *, labelled: bool, pair: bool | None
    ) -> Roles:
        """`pair` is None where the file may decide. Columns in `taken` have another use."""
        text = [self.find(column, "text") for column in listed(reading.text)]
        text_b = [self.find(column, "text_b") for column in listed(reading.text_b)]
        label = None
        indicators = self._indicators(reading, {*text, *text_b, *taken})
        if labelled and indicators:
            columns = self.inside(indicators) if isinstance(indicators, str) else indicators
            found = self.roles(reading, taken | set(columns), labelled=False, pair=pair)
            return replace(found, indicators=indicators)
        if labelled and reading.label is not None:
            label = self.find(listed(reading.label)[0], "label")
        elif labelled and self.suggested == self.width - 2:
            label = self.width - 1
        free = [c for c in range(self.width) if c not in {*text, *text_b, label, self.suggested}]
        unnamed = labelled and label is None and self._named(free, LABEL_NAMES) is None
        if unnamed and self._has_lists(free, reading):
            label = self._named(free, [LIST_NAMES])
        taken = {c for c in taken if not self._has_known_name(c)}
        free = [c for c in free if c not in taken and not self._is_index(c)] or free
        # A column that is mostly empty, such as remarks, has to be named to be used.
        most = max(map(len, self.values))
        free = [c for c in free if 2 * len(self.values[c]) >= most or self._has_known_name(c)]
        if label is None and (named := self._named(free, LABEL_NAMES)) is not None:
            # Any name but "label" leaves room for another column of categories.
            others = [c for c in free if c != named and self._is_categorical(c)]
            others = [c for c in others if len(free) + len(text) > 2 and not self._is_prose(c)]
            if labelled and others and self._named(free, LABEL_NAMES[:1]) is None:
                self._ambiguous("label", "the label", sorted([named, *others]), "")
            label = named if labelled or len(free) > 1 else None
        free = [c for c in free if c != label]
        if not text:
            text, second = self._texts(free, False if text_b else pair, label is None and labelled)
            text_b = text_b or second
        elif pair and not text_b:
            text_b, _ = self._texts(free, False, label is None and labelled)
        if labelled and label is None:
            label = self._label([c for c in free if c not in {*text, *text_b}])
        if labelled and label in {*text, *text_b}:
            raise InputError(f"{self.place}: the label's column is also a text's. Change `label`.")
        return Roles(text, text_b, label if labelled else None)

    def _has_lists(self, free: list[int], reading: Reading) -> bool:
        """Whether to try a name such as `tags`, which yields to a column of categories."""
        return reading.multi_label == "all" or not any(
            self._is_categorical(c) and 2 * len(self.values[c]) >= max(map(len, self.values))
            for c in free
            if self.names and normal(self.names[c]) not in LIST_NAMES
        )

    def _indicators(self, reading: Reading, taken: set[int]) -> list[int] | str:
        """As set; spaCy's `cats`; or the columns of 0 and 1, if each row has a 1 in just one."""
        if len(given := listed(reading.label)) > 1:
            return [self.find(column, "label") for column in given]
        if given:
            return str(given[0]) if self.inside(given[0]) and not self.matches(given[0]) else []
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

    def _flag_share(self, column: int) -> float:
        """The share of its values that say yes or no."""
        counts = Counter(self.values[column])
        if not 0 < len(counts) < 9:
            return 0
        return sum(n for x, n in counts.items() if label_key(x) in INDICATORS) / counts.total()

    def _has_known_name(self, column: int) -> bool:
        return bool(self.names and is_known_name(self.names[column]))

    def _named(self, free: list[int], groups: Sequence[set[str]]) -> int | None:
        for group in groups if self.names else ():
            if found := [c for c in free if self.names and normal(self.names[c]) in group]:
                return found[0] if len(found) == 1 else None
        return None

    def _texts(
        self, free: list[int], pair: bool | None, need_label: bool
    ) -> tuple[list[int], list[int]]:
        prose = [c for c in free if self._is_prose(c)]
        if need_label and len(prose) == len(free) > 1:
            prose.remove(min(prose, key=self._length))
        if not prose:
            words = [c for c in free if not all(map(is_number, self.values[c]))] or free
            prose = sorted(words, key=lambda c: (len(set(self.values[c])), self._length(c)))[-1:]
        if pair is not False:
            sides, lone = self._named_pair(free), self._named(free, TEXT_NAMES)
            if sides and (pair or lone in (None, *sides)):
                return [sides[0]], [sides[1]]
            if pair and len(free) == 2 + need_label and len(prose) < 2:
                prose = sorted(sorted(free, key=self._length)[-2:])
            if len(prose) == 2 and (pair or not self.names):
                return prose[:1], prose[1:]
            if pair:
                self._ambiguous("text", "the two texts of a pair", prose, " and `text_b`")
        named = self._named(free, TEXT_NAMES[:1])
        if named is None and (likely := self._named(free, TEXT_NAMES)) is not None:
            prose = sorted({*prose, likely})
        if named is None and len(prose) == 1:
            named = prose[0]
        if named is None:
            self._ambiguous(
                "text", "the text", prose, " (a list joins columns; `text_b` makes a pair)"
            )
        return [named], []

    def _named_pair(self, free: list[int]) -> tuple[int, int] | None:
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
            listed = json.dumps(flags, ensure_ascii=False)
            more = f", or `label: {listed:.300}` if each is a label" if len(flags) > 1 else ""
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
        if wordy >= 0.5 and all(len(v) < 60 and TIME.fullmatch(v) for v in values):
            return False
        return wordy >= 0.5 and (len(set(values)) > len(values) / 4 or self._length(column) > 30)

    def is_title(self, first: int, second: int) -> bool:
        return 1.3 * self._length(first) < self._length(second)

    def _length(self, column: int) -> float:
        return fmean(map(len, self.values[column] or [""]))

    def _ambiguous(self, key: str, role: str, candidates: list[int], more: str) -> NoReturn:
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
