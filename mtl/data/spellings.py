"""From the spellings in the files to a task's labels."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from mtl.config.schema import Reading
from mtl.core.labels import WHOLE_NUMBER, label_key
from mtl.data.label_cells import (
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

Meaning = tuple[str, ...] | None  # a cell's labels, or None to skip the row
_NEVER_LABELS, _SELDOM_LABELS = {"-", "--", "–", "—", "?", "??"}, {"-1", "n/a", "#n/a", "nan"}


@dataclass
class Labels:
    meaning: list[Meaning]  # for each spelling's number
    warnings: list[str]
    multi_label: bool


class Spellings:
    """Numbers each spelling of a task's label cells, and then decides what they stand for."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._from_columns = reading, False
        self.numbers: dict[str, int] = {}
        self.counts: list[int] = []
        self._trained: set[int] = set()
        self.places: list[str] = []
        self.named: dict[str, str] = {}  # after `resolve`: each label before `label_map`, by key

    def add(
        self,
        spelling: str,
        path: Path | str,
        line: int,
        from_columns: bool = False,
        trains: bool = False,
    ) -> int:
        self._from_columns |= from_columns
        number = self.numbers.setdefault(spelling, len(self.numbers))
        if number == len(self.counts):
            if self._reading.multi_label != "all" and not from_columns:
                _check_limits(number + 1, spelling, f"{path}:{line}")
            self.counts.append(0)
            self.places.append(f"{path}:{line}")
        self.counts[number] += 1
        if trains:
            self._trained.add(number)
        return number

    def resolve(self, known: Sequence[str], may_be_several: bool = True) -> Labels:
        """`known` labels keep their spelling. They and mapped ones are never taken for several."""
        mode = self._reading.multi_label
        renamed = {label_key(old): new for old, new in self._reading.label_map.items()}
        listed = {label_key(label): label for label in (*filter(None, renamed.values()), *known)}
        cells = self._parts({*listed, *renamed}, {*map(label_key, self.numbers), *listed})
        cells = from_flags(cells)
        odd = [number for number, parts in enumerate(cells) if len(parts) != 1]
        if self._trained.intersection(odd) and self._from_columns and mode == "error":
            mode = "all"
        warnings = [self._several(odd, mode, may_be_several)] if odd and mode != "all" else []
        if mode == "all":
            warnings += self._check_separator(cells, {*listed, *renamed})
        meant: list[Meaning] = []
        for parts, place in zip(cells, self.places, strict=True):
            for part in parts:
                self.named.setdefault(label_key(part), part)
                _check_limits(len(self.named), part, place)
            used = parts if mode == "all" else parts[: len(parts) == 1 or mode != "skip"]
            new = tuple(filter(None, (renamed.get(label_key(part), part) for part in used)))
            meant.append(new if new or mode == "all" else None)
        meant = self._one_spelling(meant, listed, warnings)
        return Labels(meant, warnings + self._placeholders(meant, listed), mode == "all")

    def _parts(self, literal: set[str], alone: set[str]) -> list[list[str]]:
        reading = self._reading
        doubtful = [cell for cell in self.numbers if label_key(cell) not in literal]
        if reading.label_separator or reading.multi_label == "all" or self._from_columns:
            pattern = re.escape(reading.label_separator or "") or separator_of(doubtful, alone)
            found = {cell: labels_in(cell, pattern) for cell in doubtful}
        elif reading.multi_label == "literal":
            found = {}
        else:
            found = {cell: seeming_labels(cell, alone) for cell in doubtful}
            if any(len(parts) > 1 for parts in found.values()):  # so a list of one is a list too
                found |= {x: items for x in doubtful if (items := items_of(x)) is not None}
        return [found.get(cell, [cell]) for cell in self.numbers]

    def _check_separator(self, cells: list[list[str]], literal: set[str]) -> list[str]:
        """Whether the one that was found leaves labels joined."""
        if self._reading.label_separator:
            return []
        alone = {label_key(part) for parts in cells for part in parts} | literal
        several = any(len(parts) > 1 for parts in cells)
        for cell, parts, place in zip(self.numbers, cells, self.places, strict=True):
            for part in parts if items_of(cell) is None else ():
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

    def _several(self, numbers: list[int], mode: str, may_be_several: bool) -> str:
        spellings = list(self.numbers)
        rows = counted(sum(self.counts[n] for n in numbers), "row seems", "rows seem")
        found = (
            f"{self.places[numbers[0]]}: {rows} to have several labels"
            f"{' or none' if self._from_columns else ''}, such as "
            f"{some((spellings[n] for n in numbers), 3)}"
        )
        choices = (
            "first (use the first), skip (leave the row out) or literal (the cell is one label)"
        )
        if mode == "error" and may_be_several:
            raise InputError(f"{found}. Set `multi_label: all` to learn them all; or {choices}.")
        if mode == "error":
            raise InputError(f"{found}, and the model gives one. Set `multi_label` to {choices}.")
        done = "They were skipped" if mode == "skip" else "The first was used"
        return f"{found}. {done}, as `multi_label` says."

    def _tally(self, meant: list[Meaning]) -> tuple[Counter[str], dict[str, str]]:
        """Each label's rows, and its first place."""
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
        (rows, first), variants = self._tally(meant), dict[str, list[str]]()
        for label in rows:
            variants.setdefault(label_key(label), []).append(label)
        chosen: dict[str, str] = {}
        for key, spellings in variants.items():
            usual = min(spellings, key=lambda s: (bool(WHOLE_NUMBER.fullmatch(s)), -rows[s], s))
            chosen |= dict.fromkeys(spellings, usual := listed.get(key) or usual)
            if others := [spelling for spelling in spellings if spelling != usual]:
                warnings.append(
                    f"{first[others[0]]}: read {some(others)} as the label {usual!r}. If they are "
                    "different labels, rename one."
                )
        return [labels and tuple(dict.fromkeys(chosen[x] for x in labels)) for labels in meant]

    def _placeholders(self, meant: list[Meaning], listed: dict[str, str]) -> list[str]:
        """Marks for "no label", which would become a class."""
        (rows, first), warnings = self._tally(meant), []
        for label, count in rows.items():
            if (key := label_key(label)) in listed or key not in _NEVER_LABELS | _SELDOM_LABELS:
                continue
            rare = 2 * count <= median([n for other, n in rows.items() if other != label] or [0])
            if key == "-1" and rows.keys() == {"-1", "0", "1"}:
                rare = rare and 20 * count <= rows.total()
            if (rare or key in _NEVER_LABELS) and "+" not in rows:
                warnings.append(
                    f"{first[label]}: {counted(count, 'row has', 'rows have')} the label "
                    f"{label!r}, which may only mark a missing one. "
                    f'To skip such rows, set `label_map: {{"{label}": null}}`.'
                )
        return warnings


def _check_limits(labels: int, spelling: str, place: str) -> None:
    if labels > MAX_LABELS or len(spelling) > MAX_LABEL_CHARACTERS:
        raise InputError(
            f"{place}: a task has at most {MAX_LABELS:,} labels of {MAX_LABEL_CHARACTERS:,} "
            "characters. Check that `label` is the right column; if a row has several labels, set "
            "`multi_label: all`."
        )
