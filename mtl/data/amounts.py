"""Label cells that hold numbers or grades: telling that they do, and reading them."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from mtl.config.remedies import remedy
from mtl.config.task import Reading
from mtl.core.labels import label_key
from mtl.core.numbers import (
    Decimal,
    decimal_of,
    is_gap,
    missing_codes,
    number_in,
    reads_two_ways,
    unit_of,
)
from mtl.data.readers.columns import FEW_VALUES, MOSTLY
from mtl.data.spellings import Spellings
from mtl.errors import InputError, counted, some

LARGEST = 1e30  # models compute in float32
_WITH_A_UNIT = re.compile(r"[-+]?\d[\d.,]* ?[^\W\d_]{1,8}")


class Numbers(NamedTuple):
    """What a column's cells stand for, as numbers."""

    meaning: list[tuple[float] | None]  # for each spelling's number; None where it holds none
    decimal: Decimal
    warnings: list[str]


def column_decimal(
    places: Mapping[str, str], given: Decimal | None, fallback: Decimal | None = None
) -> Decimal:
    """Return a column's decimal mark. `places` has the file and line of each distinct cell.

    `given` is the setting `decimal`. `fallback` is for cells that leave the mark in doubt.
    """
    decimal = given or decimal_of(places) or fallback
    if decimal is not None:
        return decimal
    cell = next(filter(reads_two_ways, places))
    raise InputError(
        f"{places[cell]}: {cell!r} is either {number_in(cell, '.'):g} or {number_in(cell, ','):g}, "
        'and the other cells do not show which. Set `decimal: "."` for the first, or '
        '`decimal: ","` for the second.'
    )


def check_one_unit(places: Mapping[str, str]) -> None:
    """Refuse a column whose numbers cannot be compared, such as $4 and 5€, or 12% and 0.3."""
    first: dict[str, str] = {}  # by unit
    for cell in places:
        number = number_in(cell)
        unit = unit_of(cell)
        # A bare number may just lack its currency. Beside percentages it may be a fraction of 1.
        if number and (unit or abs(number) <= 1):
            first.setdefault(unit, cell)
    if "%" not in first:
        first.pop("", None)
    if len(first) > 1:
        one, other, *_ = first.values()
        raise InputError(
            f"{places[other]}: {other!r} has another unit than {one!r} ({places[one]}). Write all "
            "the column's numbers in one unit."
        )


def holds_amounts(spellings: Spellings) -> bool:
    """Return whether the training rows have many distinct numbers, and some with a fraction."""
    cells = [cell for cell in spellings.in_training() if not is_gap(cell)]
    places = {cell: spellings.place(cell) for cell in cells if number_in(cell) is not None}
    if len(places) <= FEW_VALUES or len(places) < MOSTLY * len(cells):
        return False
    decimal = column_decimal(places, spellings.reading.decimal)
    numbers = {number_in(cell, decimal) or 0.0 for cell in places}
    return len(numbers) > FEW_VALUES and any(number % 1 for number in numbers)


def _is_amount(cell: str) -> bool:
    number = number_in(cell)
    return number is not None and abs(number) < LARGEST


def read_numbers(spellings: Spellings, fallback: Decimal | None = None) -> Numbers:
    """Return each spelling's number, after `label_map`. Raise if a cell holds something else."""
    reading: Reading = spellings.reading
    renamed = {label_key(old): new or "" for old, new in reading.label_map.items()}
    cells = [renamed.get(label_key(cell), cell) for cell in spellings.numbers]
    spellings.named = {label_key(cell): cell for cell in spellings.numbers}
    places: dict[str, str] = {}
    for cell, place in zip(cells, spellings.places, strict=True):
        if is_gap(cell):
            continue
        if not _is_amount(cell):
            odd = [x for x in cells if not is_gap(x) and not _is_amount(x)][:10]
            skipping = remedy("label_map", reading.label_map | dict.fromkeys(odd))
            raise InputError(
                f"{place}: {cell!r:.40} is no number that a model can learn. Write it in the "
                f"digits 0 to 9, or skip it with {skipping}. If the column holds no amounts, set "
                "`objective: classes`; --objective COLUMN=regression is about one column only."
            )
        places.setdefault(cell, place)
    check_one_unit(places)
    decimal = column_decimal(places, reading.decimal, fallback)
    numbers = [number_in(cell, decimal) for cell in cells]
    gaps = [cell for cell in spellings.numbers if cell and is_gap(cell)]
    gaps = [cell for cell in gaps if label_key(cell) not in renamed]
    warnings = []
    if gaps:
        rows = sum(spellings.counts[spellings.numbers[cell]] for cell in gaps)
        warnings.append(
            f"{spellings.place(gaps[0])}: {counted(rows, 'row has', 'rows have')} {some(gaps)} in "
            "place of a number, which counts as no answer."
        )
    if codes := missing_codes([x for x in spellings.numbers if label_key(x) not in renamed]):
        rows = sum(spellings.counts[spellings.numbers[cell]] for cell in codes)
        warnings.append(spellings.on_marks(codes, rows, spellings.place(codes[0])))
    return Numbers([None if x is None else (x,) for x in numbers], decimal, warnings)


def with_a_unit(cells: Sequence[str]) -> str | None:
    """Return one of these cells if they are many, and mostly numbers with a unit in letters."""
    found = [cell for cell in set(cells) if _WITH_A_UNIT.fullmatch(cell.strip())]
    return min(found) if len(found) > max(FEW_VALUES, MOSTLY * len(set(cells))) else None


def grade_numbers(labels: Sequence[str], decimal: Decimal | None) -> list[float] | None:
    """Return the number of each of these labels, or None unless they are distinct numbers."""
    mark = decimal or decimal_of(labels) or "."
    numbers = [number for label in labels if (number := number_in(label, mark)) is not None]
    return numbers if len(set(numbers)) == len(labels) else None


def advice_on_whole_numbers(labels: Sequence[str]) -> str | None:
    """Return the objective that would suit classes which look like grades or amounts."""
    codes = missing_codes(labels)
    numbers = grade_numbers([x for x in labels if not is_gap(x) and x not in codes], None)
    if numbers is None or len(numbers) < 3:
        return None
    span = max(numbers) - min(numbers)
    if len(numbers) <= 11 and span <= 10:
        return "ordinal"
    # Classes that are only numbered leave no gaps.
    return "regression" if len(numbers) > 11 and span >= len(numbers) else None
