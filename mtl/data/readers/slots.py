"""The further columns over which a tracker or a survey spreads a row's labels."""

import re
from collections.abc import Sequence
from itertools import takewhile

from mtl.data.readers.table import Record


def numbered_after(first: int, names: Sequence[str], sample: Sequence[Record]) -> list[int]:
    """Return the columns that had the name of `first` until pandas made it `Labels.1`.

    A survey's `Q1.1` is another question. Slots fill from the left, each with another label.
    """
    numbered = re.compile(rf"{re.escape(names[first])}\.\d+")
    later = [column for column, name in enumerate(names) if numbered.fullmatch(name)]
    if not later or names[first][-1:].isdigit():
        return []
    for record in sample:
        cells = [record.cells[c].strip() for c in (first, *later) if c < len(record.cells)]
        labels = list(dict.fromkeys(filter(None, cells)))
        if cells[: len(labels)] != labels or any(cells[len(labels) :]):
            return []
    return later


def options_after(first: int, names: Sequence[str], values: Sequence[list[str]]) -> list[int]:
    """Return the unnamed columns after `first`, if each is an option that rows may tick.

    `values` has each column's filled cells.
    """
    later = list(takewhile(lambda column: not names[column], range(first + 1, len(names))))
    if all(len(set(values[column])) <= 1 for column in (first, *later)):
        return later
    return []
