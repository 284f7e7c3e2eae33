"""A feature's cells as they are read, and the `Feature` that the training rows make of them."""

from array import array
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from mtl.core.labels import label_key
from mtl.core.numbers import Decimal, is_gap, number_in
from mtl.data.amounts import check_one_unit, column_decimal
from mtl.data.readers.columns import FEW_VALUES, MOSTLY
from mtl.text.features import Feature, category_key

MOST_CATEGORIES, LONGEST_CATEGORY = 500, 200
MOST_RAMPS, ROWS_PER_RAMP = 8, 50


class FeatureCells:
    """Numbers each distinct cell of one feature's column."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.places: dict[str, str] = {}  # by cell: the file and line of the first such row
        self._numbers: dict[str, int] = {}
        self._rows = array("q")

    def add(self, cell: str, path: Path | str, line: int) -> None:
        """Note the cell of the next row."""
        if cell not in self._numbers:
            self._numbers[cell] = len(self._numbers)
            self.places[cell] = f"{path}:{line}"
        self._rows.append(self._numbers[cell])

    def cells(self, rows: np.ndarray) -> list[str]:
        """Return the cells of these rows."""
        distinct = list(self._numbers)
        return [distinct[number] for number in np.frombuffer(self._rows, np.int64)[rows].tolist()]

    def feature(self, rows: np.ndarray, copies: np.ndarray, decimal: Decimal | None) -> Feature:
        """Return the feature that these training rows show. `copies` has their `Copies.rows`."""
        cells = self.cells(rows)
        filled = [cell for cell in cells if not is_gap(cell)]
        parsed = [cell for cell in filled if number_in(cell) is not None]
        if len(set(parsed)) <= 2 or len(parsed) < MOSTLY * len(filled):
            return Feature(name=self.name, categories=_categories(cells, copies))
        places = {cell: self.places[cell] for cell in parsed}
        check_one_unit(places)
        decimal = column_decimal(places, decimal)
        numbers = np.array([number_in(cell, decimal) for cell in parsed])
        # Whole numbers that recur may be codes, whose order means nothing.
        distinct = len(np.unique(numbers))
        are_codes = not (numbers % 1).any() and distinct <= max(FEW_VALUES, len(numbers) / 10)
        named = [are_codes or number_in(cell) is None for cell in cells]
        knots = _knots(numbers)
        return Feature(
            name=self.name,
            categories=_categories(np.array(cells, object)[named].tolist(), copies[named]),
            knots=knots if len(knots) > 1 else [],
            usual=_rounded(numbers, np.median(numbers)),
            decimal=decimal,
        )


def _categories(cells: list[str], copies: np.ndarray) -> list[list[str]]:
    """Return the commonest categories. One that a single row has could be that row's secret."""
    rows: dict[str, set[int]] = defaultdict(set)
    spellings: dict[str, set[str]] = defaultdict(set)
    for cell, copy in zip(cells, copies.tolist(), strict=True):
        if len(cell) <= LONGEST_CATEGORY:
            rows[label_key(cell)].add(copy)
            spellings[label_key(cell)].add(cell)
    counts = Counter({key: len(found) for key, found in sorted(rows.items()) if len(found) > 1})
    categories = []
    taken: set[str] = set()
    for key, _ in counts.most_common(MOST_CATEGORIES):
        # A graph can lower only ASCII letters.
        cases = (
            x for cell in spellings[key] for x in (cell, cell.lower(), cell.upper(), cell.title())
        )
        keys = set(map(category_key, cases)) - taken
        taken |= keys
        if keys:
            categories.append(sorted(keys))
    return categories


def _knots(numbers: np.ndarray) -> list[float]:
    """Return quantiles, from the second lowest number to the second highest."""
    inner = np.sort(numbers)[1:-1]
    ramps = int(np.clip(len(numbers) // ROWS_PER_RAMP, 2, MOST_RAMPS))
    return sorted({_rounded(numbers, x) for x in np.quantile(inner, np.linspace(0, 1, ramps + 1))})


def _rounded(numbers: np.ndarray, value: float) -> float:
    """Return the value without the digits that only some row's own number would give away."""
    lower, upper = np.quantile(numbers, [0.25, 0.75])
    step = max((upper - lower or np.ptp(numbers)) / 50, 1e-30)
    step = max(step, abs(value - np.median(numbers)) / 50)
    return round(float(value), -int(np.floor(np.log10(step))))
