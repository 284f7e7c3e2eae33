"""A table's cell: text that remembers what kind of value it was."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from mtl.core.numbers import reads_two_ways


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


def joined_fields(cells: Sequence[str]) -> str:
    """Return several text columns as one text, with a line for each. Only the last has more."""
    *first, last = (cell.strip() for cell in cells)
    if not last and not any(first):
        return ""
    return "\n".join([*(cell.replace("\n", " ") for cell in first), last])


def fields_in(text: str, count: int) -> list[str]:
    """Return the `count` fields that `joined_fields` made the text of. Any it lacks are empty."""
    fields = text.split("\n", count - 1)
    return fields + [""] * (count - len(fields))


def each_field(rows: Sequence[tuple[str, ...]], count: int) -> list[list[tuple[str]]]:
    """Return for each field the same rows, with only that field of their first text."""
    fields = [fields_in(row[0], count) for row in rows]
    return [[(row[number],) for row in fields] for number in range(count)]


def plain_number(cell: str) -> str:
    """Return the cell. If it held a typed number, no decimal comma can now be read into it."""
    return f"{cell}e0" if isinstance(cell, Literal) and reads_two_ways(cell) else cell


def listed(columns: Any) -> list[Any]:
    """Return a setting that is None, one value or a list of values as a list."""
    if columns is None:
        return []
    return columns if isinstance(columns, list) else [columns]
