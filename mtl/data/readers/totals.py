"""The row of totals with which a spreadsheet's table often ends."""

import re
from collections.abc import Iterable, Iterator

from mtl.core.numbers import number_in
from mtl.data.readers.table import Record

_TOTAL = re.compile(
    r"((grand )?total[se]?|totaal|sum(me|a)?|gesamt(ergebnis)?|итого|всего|[合总總][计計])[:：]?",
    re.IGNORECASE,
)


def marking_totals(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records, and give the last filled one a fault if it sums up the others."""
    held = None  # a row that looks like totals, until it is known whether another follows
    for record in records:
        if held and record.filled:
            yield held
            held = None
        if _looks_like_totals(record.cells):
            held = record
        else:
            yield record
    if held:
        yield held._replace(fault="a row of totals")


def _looks_like_totals(cells: list[str]) -> bool:
    filled = filter(None, map(str.strip, cells))
    if not _TOTAL.fullmatch(next(filled, "")):
        return False
    others = list(filled)
    return bool(others) and all(number_in(cell) is not None for cell in others)
