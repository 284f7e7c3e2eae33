"""A row's features as numbers, in Python. `mtl.text.feature_graph` is the same rule in graph ops.

A category becomes a 1 in a column of its own. A number becomes a ramp from 0 to 1 between each two
of its knots, so that one far outside them counts as the nearest knot.
"""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mtl.core.numbers import SPACING, Decimal, number_in
from mtl.core.stored import Stored, key

# What does not tell two categories apart, besides the case of ASCII letters. RE2 reads them too.
AROUND = f"^{SPACING}+|{SPACING}+$"
WHOLE = "^([-+]?[0-9]+)[.]0+$"  # a data frame writes 1 as 1.0 if the column has a gap


def category_key(cell: str) -> str:
    """Return the form in which a cell is looked up among the categories."""
    key = re.sub(WHOLE, r"\1", re.sub(AROUND, "", cell))
    return key.encode(errors="ignore").lower().decode()


class Feature(Stored):
    """One column of categories, of numbers, or of both. An export's `meta` lists them."""

    name: str = key("name")
    categories: list[list[str]] = key("categories", [])  # each one's spellings, by `category_key`
    knots: list[float] = key("knots", [])  # rising; none if the column has no numbers
    usual: float = key("usual", 0.0)  # what a cell without a number counts as
    decimal: Decimal = key("decimal", ".")

    @property
    def width(self) -> int:
        """The number of its values in a row."""
        return len(self.categories) + max(len(self.knots) - 1, 0)

    @cached_property
    def places(self) -> dict[str, int]:
        """The number of each spelling's category."""
        return {x: place for place, spellings in enumerate(self.categories) for x in spellings}

    def values(self, cells: Sequence[str]) -> np.ndarray:
        """Return [rows, width] for its cell in each row."""
        places = np.array([self.places.get(category_key(cell), -1) for cell in cells], int)
        found = places[:, None] == np.arange(len(self.categories))
        if not self.knots:
            return found.astype(np.float32)
        read = (number_in(cell, self.decimal) for cell in cells)
        numbers = np.array([self.usual if number is None else number for number in read], float)
        knots = np.array(self.knots)
        ramps = ((numbers[:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
        return np.hstack([found, ramps]).astype(np.float32)


def feature_values(features: Sequence[Feature], rows: Sequence[Sequence[str]]) -> np.ndarray:
    """Return all the features' values side by side, for rows that have a cell for each feature."""
    return np.hstack(
        [feature.values([row[column] for row in rows]) for column, feature in enumerate(features)]
    )
