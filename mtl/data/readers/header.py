"""Where a table starts, and whether its first row names the columns."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mtl.config.task import Reading
from mtl.core.numbers import is_gap
from mtl.data.readers.columns import filled_cells, named_columns
from mtl.data.readers.conventions import are_times, is_known_name, is_number, normal
from mtl.data.readers.table import Record

MAX_TITLE_ROWS = 20
MAX_MORE_ROWS = 2  # of a header, below its names
FEWEST_TYPED = 4  # so many numbers or times show that a column holds nothing else
# What Qualtrics and SurveyMonkey write below the columns' names.
_SURVEY_MARK = re.compile(r'\{"ImportId":.*|Open-Ended Response', re.DOTALL)
_CLOSED_QUESTION = "Response"  # SurveyMonkey's too, but it may be a label as well
_QUESTION_MARKS = ("?", "？")


class Header(NamedTuple):
    """Where the header stands among a table's first records. Rows above it are titles."""

    position: int
    guessed: bool = False


def find_header(sample: Sequence[Record], reading: Reading) -> Header | None:
    """Return the header among a table's first records, or None if the table has none."""
    rows = [(index, record) for index, record in enumerate(sample) if record.filled]
    if reading.header is False or not rows:
        return None
    usual = Counter(record.filled for _, record in reversed(rows)).most_common(1)[0][0]
    full = [(i, r) for i, r in rows[:MAX_TITLE_ROWS] if r.filled >= min(usual, 2)]
    if not full:
        return None
    if wanted := {normal(name) for name in named_columns(reading)}:
        for index, record in full:
            if wanted <= set(map(normal, record.cells)):
                return Header(index)
    if header := _by_known_names(sample, full, tries=3 if usual > 1 else 1):
        return header
    index, first = full[0]
    if reading.header:
        return Header(index)
    below = [record for _, record in rows if record.line > first.line]
    if _is_a_forms_header(sample[index:]):
        return Header(index)
    if not below or not all(map(_could_be_name, first.cells)) or _recurs(first, below):
        return None
    if _has_word_above_numbers(first, below):
        return Header(index)
    if usual > 1 and _looks_like_names(first, below):
        return Header(index, guessed=True)
    return None


def more_header_rows(header: Record, below: Sequence[Record]) -> int:
    """Return how many of the records below a header belong to it too.

    Survey tools write each question's wording or its id there, and merged cells span two rows.
    """
    data = below[MAX_MORE_ROWS:]
    typed = _typed_columns(data, len(header.cells))
    more = 0
    for count, record in enumerate(below[:MAX_MORE_ROWS], 1):
        in_typed = [record.cells[column].strip() for column in typed if column < len(record.cells)]
        if any(is_number(cell) or are_times([cell]) for cell in in_typed):
            break
        if record.cells == header.cells:  # the reader reports that
            break
        if _goes_on(header, record, data, in_typed):
            more = count
    return more


def _goes_on(header: Record, record: Record, data: Sequence[Record], in_typed: list[str]) -> bool:
    """Return whether a record that has no number or time where the data do is part of the header.

    `in_typed` has its cells in those columns.
    """
    cells = [cell.strip() for cell in record.cells]
    if any(map(_SURVEY_MARK.fullmatch, cells)):
        return True
    if _recurs(record, data):  # it has a label, as the rows below do
        return False
    for column, cell in enumerate(cells):
        if cell.endswith(_QUESTION_MARKS) and _stands_out(record, data, column):
            return True
    if _CLOSED_QUESTION in cells:
        return bool(in_typed) or cells.count(_CLOSED_QUESTION) > 1
    # Any one of these could be an odd row of data, so it takes two.
    words_for_numbers = sum(not is_gap(cell) for cell in in_typed)
    pairs = zip(cells, header.cells, strict=False)
    names_again = sum(bool(cell) and normal(cell) == normal(name) for cell, name in pairs)
    return words_for_numbers + names_again >= 2


def _typed_columns(records: Sequence[Record], width: int) -> dict[int, str]:
    """Return the columns that hold only "numbers" or only "times", in most of the records."""
    typed = {}
    for column in range(width):
        values = filled_cells(records, column)
        if len(values) >= max(FEWEST_TYPED, len(records) / 2):
            if all(map(is_number, values)):
                typed[column] = "numbers"
            elif are_times(values):
                typed[column] = "times"
    return typed


def _is_a_forms_header(records: Sequence[Record]) -> bool:
    """Return whether the first record has names above times, or whole questions above numbers."""
    first, *below = (record for record in records if record.filled)
    typed = _typed_columns(below[more_header_rows(first, below) :], len(first.cells))
    above = [first.cells[column].strip() for column in typed]
    if not typed or any(is_gap(cell) or is_number(cell) or are_times([cell]) for cell in above):
        return False
    asks = any(cell.endswith((*_QUESTION_MARKS, ":")) for cell in above)
    return asks or "times" in typed.values()


def _by_known_names(
    sample: Sequence[Record], full: list[tuple[int, Record]], tries: int
) -> Header | None:
    """Return the first of the `full` rows that has usual names of columns, looking at `tries`."""
    for index, record in full[:tries]:
        known = sum(map(is_known_name, record.cells))
        # Further down, a lone known word may be a text; it takes two to pass over rows.
        needed = 1 if index == full[0][0] else 2
        if known >= needed and not _recurs(record, sample[index + 1 :]):
            wider = next((r for i, r in full if i > index and r.filled > record.filled), None)
            if wider is None or sum(map(is_known_name, wider.cells)) < 2:
                return Header(index)
    return None


def _has_word_above_numbers(first: Record, below: Sequence[Record]) -> bool:
    for column, name in enumerate(first.cells):
        values = filled_cells(below, column)
        if values and not is_number(name) and all(map(is_number, values)):
            return True
    return False


def _looks_like_names(first: Record, below: Sequence[Record]) -> bool:
    """Return whether the row counts 0, 1, 2, or is shorter than rows of texts and labels below."""
    # A data frame without names writes its columns' numbers.
    if [c.strip() for c in first.cells if c.strip()] == list(map(str, range(first.filled))):
        return True
    longest = max(map(len, first.cells))
    wordy = sum(max(map(len, record.cells)) > longest for record in below) >= 0.8 * len(below)
    columns = (filled_cells(below, column) for column in range(len(first.cells)))
    repeats = any(len(set(values)) < len(values) for values in columns)
    return wordy and repeats and not any(map(is_number, first.cells))


def may_be_header(sample: Sequence[Record], label: int | None) -> bool:
    """Return whether a first row that was not taken for a header stands out from the rest.

    `label` is the label's column, if the table has one.
    """
    first, *below = (record for record in sample if record.filled)
    if label is not None:
        # A name can happen to be a label too. Another column then gives the header away.
        named = all(map(_could_be_name, first.cells))
        columns = range(len(first.cells)) if named else [label]
        return any(_stands_out(first, below, column) for column in columns)
    words = all(len(c.split()) <= 1 and not is_number(c) and c.isascii() for c in first.cells)
    return words and any(" " in c or is_number(c) for record in below for c in record.cells)


def _stands_out(first: Record, below: Sequence[Record], column: int) -> bool:
    """Return whether the column has a few recurring values, and the first row has another."""
    own = filled_cells([first], column)
    others = filled_cells(below, column)
    return bool(own) and 4 * len(set(others)) <= len(others) and own[0] not in others


def _could_be_name(cell: str) -> bool:
    return len(cell) <= 40 and len(cell.split()) <= 4 and not re.search(r"[.!。！]$", cell.strip())


def _recurs(record: Record, below: Sequence[Record]) -> bool:
    """Return whether a cell stands again in its column, as a label does and a name does not."""
    others = [r for r in below if r.cells != record.cells]  # joined files repeat their header
    for column, cell in enumerate(record.cells):
        allowed = 1 if is_known_name(cell) else 0  # a word such as "text" may be a value once
        if not is_number(cell) and filled_cells(others, column).count(cell.strip()) > allowed:
            return True
    return False
