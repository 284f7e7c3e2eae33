"""From the spellings in the files to a task's labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from mtl.config.remedies import remedy
from mtl.config.task import Reading
from mtl.core.labels import WHOLE_NUMBER, label_key
from mtl.core.numbers import MISSING_MARKS, is_gap, missing_codes, number_in
from mtl.data.label_cells import (
    as_list,
    from_flags,
    items_of,
    labels_in,
    other_separator,
    possible_separator,
    seeming_labels,
    separator_of,
)
from mtl.data.readers.table import MAX_LABEL_CHARACTERS, MAX_LABELS
from mtl.errors import InputError, counted, some

Meaning = tuple[Any, ...] | None  # a cell's labels or its one number; None to skip it
# Besides MISSING_MARKS, these stand for "no label" where few rows have them.
_SELDOM_LABELS = {"-1", "n/a"}
_SIGNS = {"-", "--", "–", "—", "?", "??", "-1"}


@dataclass
class Labels:
    """What a task's label cells stand for, as `Spellings.resolve` has decided it."""

    meaning: list[Meaning]  # for each spelling's number
    warnings: list[str]
    multi_label: bool


class Spellings:
    """Numbers each spelling of a task's label cells, and then decides what they stand for."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self._from_columns = False
        self._words = 0  # the spellings that can only be one label each
        self._trained: set[int] = set()  # the numbers of the spellings that training rows have
        self.numbers: dict[str, int] = {}  # by spelling
        self.counts: list[int] = []  # by number: how many rows have the spelling
        self.places: list[str] = []  # by number: the file and line of the first such row
        self.named: dict[str, str] = {}  # after `resolve`: each label before `label_map`, by key

    def add(
        self,
        spelling: str,
        path: Path | str,
        line: int,
        from_columns: bool = False,
        trains: bool = False,
    ) -> int:
        """Count the label cell at this line of `path`, and return the number of its spelling.

        `from_columns` means that the file's columns themselves allow any number of labels in a row.
        `trains` means that the row is in a training file.
        """
        if from_columns:
            self._from_columns = True
        number = self.numbers.setdefault(spelling, len(self.numbers))
        if number == len(self.counts):
            may_be_many = self.reading.multi_label == "all" or from_columns
            if not may_be_many and number_in(spelling) is None:
                self._words += 1
                _check_limits(self._words, spelling, f"{path}:{line}")
            self.counts.append(0)
            self.places.append(f"{path}:{line}")
        self.counts[number] += 1
        if trains:
            self._trained.add(number)
        return number

    def in_training(self) -> list[str]:
        """Return the spellings that training rows have."""
        return [cell for cell, number in self.numbers.items() if number in self._trained]

    def place(self, spelling: str) -> str:
        """Return the file and line of the first row with this spelling."""
        return self.places[self.numbers[spelling]]

    def resolve(self, known: Sequence[str], may_be_several: bool = True) -> Labels:
        """Decide which labels each spelling stands for, once all the rows have been added.

        The `known` labels keep their spelling. They, and those in `label_map`, are never taken for
        several. Without `may_be_several`, the error for a cell with several labels does not offer
        `multi_label: all`.
        """
        renamed = {label_key(old): new for old, new in self.reading.label_map.items()}
        new_names = [new for new in renamed.values() if new]
        listed = {label_key(label): label for label in (*new_names, *known)}
        literal = {*listed, *renamed}
        alone = {*map(label_key, self.numbers), *listed}
        cells = from_flags(self._parts(literal, alone))

        not_single = [number for number, parts in enumerate(cells) if len(parts) != 1]
        mode = self.reading.multi_label
        if mode == "error" and self._from_columns and self._trained.intersection(not_single):
            mode = "all"
        warnings = []
        if mode == "all":
            warnings += self._check_separator(cells, literal)
        elif not_single:
            warnings.append(self._report_several(not_single, mode, may_be_several))

        self._note_names(cells)
        meant = [_meaning(parts, mode, renamed) for parts in cells]
        meant = self._one_spelling(meant, listed, warnings)
        warnings += self._placeholders(meant, listed)
        return Labels(meaning=meant, warnings=warnings, multi_label=mode == "all")

    def _note_names(self, cells: list[list[str]]) -> None:
        """Fill `named`, and raise if the labels are too many or too long."""
        for parts, place in zip(cells, self.places, strict=True):
            for part in parts:
                self.named.setdefault(label_key(part), part)
                _check_limits(len(self.named), part, place)

    def _parts(self, literal: set[str], alone: set[str]) -> list[list[str]]:
        """Return each spelling cut into its labels. One whose key is in `literal` stays whole."""
        reading = self.reading
        doubtful = [cell for cell in self.numbers if label_key(cell) not in literal]
        if reading.label_separator:
            pattern = re.escape(reading.label_separator)
            found = {cell: labels_in(cell, pattern) for cell in doubtful}
        elif reading.multi_label == "all" or self._from_columns:
            pattern = separator_of(doubtful, alone)
            found = {cell: labels_in(cell, pattern) for cell in doubtful}
        elif reading.multi_label == "literal":
            found = {}
        else:
            found = {cell: seeming_labels(cell, alone) for cell in doubtful}
            # Where some cell has several labels, a list of one is read as a list too.
            if any(len(parts) > 1 for parts in found.values()):
                for cell in doubtful:
                    if (items := as_list(cell)) is not None:
                        found[cell] = items
        return [found.get(cell, [cell]) for cell in self.numbers]

    def _check_separator(self, cells: list[list[str]], literal: set[str]) -> list[str]:
        """Check that the guessed separator leaves no labels joined, and return the warnings.

        Raise if a cell seems to use another separator.
        """
        if self.reading.label_separator:
            return []
        alone = {label_key(part) for parts in cells for part in parts} | literal
        several = any(len(parts) > 1 for parts in cells)
        for cell, parts, place in zip(self.numbers, cells, self.places, strict=True):
            if items_of(cell) is not None:
                continue
            for part in parts:
                if label_key(part) in literal:
                    continue
                if mark := other_separator(part, alone):
                    raise InputError(
                        f"{place}: {part!r:.60} seems to have {mark!r} between labels, and other "
                        "cells have another separator. Use the same in all; or if this is one "
                        "label, set `label_separator` to that of the others."
                    )
                if not several and (mark := possible_separator(part)):
                    return [
                        f"{place}: no row has several labels. If {part!r:.60} is several, set "
                        f'`label_separator: "{mark}"`.'
                    ]
        return []

    def _report_several(self, numbers: list[int], mode: str, may_be_several: bool) -> str:
        """Return a warning about these spellings, which have several labels or none.

        Raise instead if `mode` is `error`.
        """
        spellings = list(self.numbers)
        rows = counted(sum(self.counts[n] for n in numbers), "row seems", "rows seem")
        what = "several labels or none" if self._from_columns else "several labels"
        examples = some((spellings[n] for n in numbers), 3)
        found = f"{self.places[numbers[0]]}: {rows} to have {what}, such as {examples}"
        choices = (
            "first (use the first), skip (leave the row out) or literal (the cell is one label)"
        )
        if mode == "error" and all(
            number_in(cell) is not None or is_gap(cell) for cell in spellings
        ):
            raise InputError(
                f"{found}. If they are numbers with a decimal comma, set `objective` (--objective) "
                "to `ordinal` or `regression`. If they are lists, set `multi_label: all`."
            )
        if mode == "error" and may_be_several:
            raise InputError(f"{found}. Set `multi_label: all` to learn them all; or {choices}.")
        if mode == "error":
            raise InputError(f"{found}, and the model gives one. Set `multi_label` to {choices}.")
        done = "They were skipped" if mode == "skip" else "The first was used"
        return f"{found}. {done}, as `multi_label` says."

    def _tally(self, meant: list[Meaning]) -> tuple[Counter[str], dict[str, str]]:
        """Return how many rows each label has, and the place of its first row."""
        rows: Counter[str] = Counter()
        first: dict[str, str] = {}
        for labels, count, place in zip(meant, self.counts, self.places, strict=True):
            for label in labels or ():
                rows[label] += count
                first.setdefault(label, place)
        return rows, first

    def _one_spelling(
        self, meant: list[Meaning], listed: dict[str, str], warnings: list[str]
    ) -> list[Meaning]:
        """Return `meant` with one spelling for each label, and warn of the others."""
        rows, first = self._tally(meant)
        variants: dict[str, list[str]] = {}
        for label in rows:
            variants.setdefault(label_key(label), []).append(label)
        chosen: dict[str, str] = {}
        for key, spellings in variants.items():
            usual = listed.get(key) or _usual_spelling(spellings, rows)
            chosen |= dict.fromkeys(spellings, usual)
            if others := [spelling for spelling in spellings if spelling != usual]:
                warnings.append(
                    f"{first[others[0]]}: read {some(others)} as the label {usual!r}. If they are "
                    "different labels, rename one."
                )
        return [
            None if labels is None else tuple(dict.fromkeys(chosen[label] for label in labels))
            for labels in meant
        ]

    def _placeholders(self, meant: list[Meaning], listed: dict[str, str]) -> list[str]:
        """Return a warning if any marks for "no label" would become classes."""
        rows, first = self._tally(meant)
        codes = missing_codes(rows)
        unlisted = [label for label in rows if label_key(label) not in listed]
        marks = [x for x in unlisted if x in codes or _is_placeholder(x, rows)]
        if not marks:
            return []
        return [self.on_marks(marks, sum(rows[mark] for mark in marks), first[marks[0]])]

    def on_marks(self, marks: list[str], rows: int, place: str) -> str:
        """Return the warning for cells that may stand for no answer, the first at `place`."""
        skipping = self.reading.label_map | dict.fromkeys(marks)
        labels = "label" if len(marks) == 1 else "labels"
        return (
            f"{place}: {counted(rows, 'row has', 'rows have')} the {labels} {some(marks)}, which "
            f"may only mark a missing one. To skip such rows, set {remedy('label_map', skipping)}."
        )


def _meaning(parts: list[str], mode: str, renamed: dict[str, str | None]) -> Meaning:
    """Return what a cell's parts mean under the `multi_label` mode and the `label_map`."""
    if mode == "skip" and len(parts) != 1:
        return None
    used = parts if mode == "all" else parts[:1]
    mapped = [renamed.get(label_key(part), part) for part in used]
    labels = tuple(label for label in mapped if label)
    if not labels and mode != "all":
        return None
    return labels


def _usual_spelling(spellings: list[str], rows: Counter[str]) -> str:
    """Return the spelling that most rows have, except that 1 always goes before 1.0."""
    return min(spellings, key=lambda s: (bool(WHOLE_NUMBER.fullmatch(s)), -rows[s], s))


def _is_placeholder(label: str, rows: Counter[str]) -> bool:
    """Return whether the label seems to mark a missing one. `rows` counts each label's rows."""
    key = label_key(label)
    if "+" in rows and key in _SIGNS:  # beside a plus, these are real labels
        return False
    if key in MISSING_MARKS:
        return True
    if key not in _SELDOM_LABELS:
        return False
    # The labels -1, 0 and 1 are a common scale, so there -1 must be very rare.
    if key == "-1" and rows.keys() == {"-1", "0", "1"} and 20 * rows[label] > rows.total():
        return False
    others = [count for other, count in rows.items() if other != label]
    return 2 * rows[label] <= median(others or [0])


def _check_limits(labels: int, spelling: str, place: str) -> None:
    """Raise if a task has too many `labels`, or if this spelling is too long for one."""
    if labels > MAX_LABELS or len(spelling) > MAX_LABEL_CHARACTERS:
        raise InputError(
            f"{place}: a task has at most {MAX_LABELS:,} labels of {MAX_LABEL_CHARACTERS:,} "
            "characters. Check that `label` is the right column; if a row has several labels, set "
            "`multi_label: all`; if they are amounts, `objective: regression`."
        )
