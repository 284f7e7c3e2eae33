"""A table's cell: text that remembers what kind of value it was."""

import math
from collections.abc import Iterable
from decimal import Decimal
from typing import Any


class Several(str):
    """A cell that held a list. As text it is the items with spaces between."""

    items: list[str]
    keys: list[str] | None = None  # the items' keys, if the cell was an object inside a list

    @classmethod
    def of(cls, items: Iterable[str]) -> "Several":
        """Return the cell that holds `items`."""
        listed = list(items)
        cell = cls(" ".join(listed))
        cell.items = listed
        return cell


class Literal(str):
    """A cell that held a number or a truth value. It is spelled as in JSON."""


class _Missing(str):
    """A field that a row lacks, or that is null. As text it is empty."""


MISSING = _Missing()


def cell_of(value: Any) -> str:
    """Return a typed value as a cell, spelled as its owner would have written it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how data frames store a gap
        return MISSING
    if isinstance(value, bool):
        return Literal("true" if value else "false")
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return Literal(int(value))
    if isinstance(value, int | float | Decimal) and abs(value) != math.inf:
        return Literal(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return Several.of(map(cell_of, value))
    return str(value)


def listed(columns: Any) -> list[Any]:
    """Return a setting that is None, one value or a list of values as a list."""
    if columns is None:
        return []
    return columns if isinstance(columns, list) else [columns]
