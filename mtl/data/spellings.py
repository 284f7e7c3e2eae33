"""From the spellings in the files to a task's labels."""

import html
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mtl.core.labels import WHOLE_NUMBER, label_key
from mtl.data.readers.table import MAX_LABEL_CHARACTERS, MAX_LABELS
from mtl.errors import InputError, some

_PYTHON_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]|\[[\d\s]+(,[\d\s]+)+\]""")


@dataclass
class Labels:
    meaning: list[str | None]  # for each spelling's number: its label, or None to skip the row
    warnings: list[str]


class Spellings:
    """Numbers each spelling of a task's labels, and then decides what they stand for."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.counts: list[int] = []
        self.places: list[str] = []

    def add(self, spelling: str, path: Path | str, line: int) -> int:
        number = self.numbers.setdefault(spelling, len(self.numbers))
        if number == len(self.counts):
            if number >= MAX_LABELS or len(spelling) > MAX_LABEL_CHARACTERS:
                raise InputError(
                    f"{path}:{line}: a task has at most {MAX_LABELS:,} labels of "
                    f"{MAX_LABEL_CHARACTERS:,} characters. Check that `label` is the right column."
                )
            self.counts.append(0)
            self.places.append(f"{path}:{line}")
        self.counts[number] += 1
        return number

    def resolve(
        self, multi_label: str, known: Sequence[str], label_map: Mapping[str, str | None]
    ) -> Labels:
        """`known` labels keep their spelling. They and mapped ones are never taken for several."""
        renamed = {label_key(old): new for old, new in label_map.items()}
        listed = {label_key(label): label for label in (*filter(None, renamed.values()), *known)}
        alone = {*map(label_key, self.numbers), *listed}
        meant: list[str | None] = []
        several = []
        for number, spelling in enumerate(self.numbers):
            key = label_key(spelling)
            literal = multi_label == "literal" or key in listed or key in renamed
            parts = [spelling] if literal else _parts(spelling, alone)
            if len(parts) > 1:
                several.append(number)
            label = renamed.get(label_key(parts[0]), parts[0]) or None
            meant.append(None if len(parts) > 1 and multi_label == "skip" else label)
        warnings = [self._several(several, multi_label)] if several else []

        variants: dict[str, Counter[str]] = {}
        for label, count in zip(meant, self.counts, strict=True):
            if label is not None:
                variants.setdefault(label_key(label), Counter())[label] += count
        chosen = {key: listed.get(key) or _usual(counts) for key, counts in variants.items()}
        first_place = dict(zip(reversed(meant), reversed(self.places), strict=True))
        for key, counts in variants.items():
            if others := [spelling for spelling in counts if spelling != chosen[key]]:
                warnings.append(
                    f"{first_place[others[0]]}: read {some(others)} as the label "
                    f"{chosen[key]!r}. If they are different labels, rename one."
                )
        return Labels([label and chosen[label_key(label)] for label in meant], warnings)

    def _several(self, numbers: list[int], multi_label: str) -> str:
        spellings = list(self.numbers)
        found = (
            f"{self.places[numbers[0]]}: {sum(self.counts[n] for n in numbers):,} rows seem to "
            f"have several labels, such as {some((spellings[n] for n in numbers), 3)}"
        )
        if multi_label == "error":
            raise InputError(
                f"{found}, and a row can have one. Set `multi_label` to first (use the first), "
                "skip (leave the row out) or literal (the whole cell is a label)."
            )
        done = "They were skipped" if multi_label == "skip" else "The first was used"
        return f"{found}. {done}, as `multi_label` says."


def _usual(counts: Counter[str]) -> str:
    return min(counts, key=lambda s: (bool(WHOLE_NUMBER.fullmatch(s)), -counts[s], s))


def _parts(spelling: str, alone: set[str]) -> list[str]:
    """The labels in a cell. Commas and slashes also occur in names, so those need evidence."""

    def split(pattern: str, text: str = spelling) -> list[str]:
        return [part for piece in re.split(pattern, text) if (part := piece.strip(" '\""))]

    if _PYTHON_LIST.fullmatch(spelling) and len(parts := split(",", spelling[1:-1])) > 1:
        return parts
    if len(parts := split(r"[;|；\n]", html.unescape(spelling))) > 1:
        return parts
    for pattern, enough in (("[,，、]", any), ("[/+&]", all)):
        parts = split(pattern)
        if len(parts) > 1 and enough(label_key(part) in alone for part in parts):
            return parts
    return [spelling]
