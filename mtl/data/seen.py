"""The rows that a run has used, and recognising them and their near copies among other rows."""

from dataclasses import fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mtl.data.copies import find_copies
from mtl.data.sketches import Sketches
from mtl.files import read_arrays, write_arrays

_NO_ROWS = Sketches.of([])


class Seen(NamedTuple):
    """The content hashes of the rows that a run, or one that it started from, has used."""

    trained: np.ndarray  # training rows
    tuned: np.ndarray  # dev rows, which made its choices
    sketches: Sketches = _NO_ROWS  # of both kinds; records before version 3 have none

    def write(self, path: Path) -> None:
        """Store the hashes and the sketches in the file `path`."""
        sketches = {f"sketches/{name}": array for name, array in vars(self.sketches).items()}
        write_arrays(path, {"trained": self.trained, "tuned": self.tuned} | sketches, {})

    @classmethod
    def read(cls, path: Path) -> "Seen":
        """Return what `write` has stored in the file `path`."""
        arrays, _ = read_arrays(path)
        if "sketches/hashes" not in arrays:
            return cls(arrays["trained"], arrays["tuned"])
        sketches = {field.name: arrays[f"sketches/{field.name}"] for field in fields(Sketches)}
        return cls(arrays["trained"], arrays["tuned"], Sketches(**sketches))

    def match(self, rows: Sketches) -> "Matches":
        """Find which of these rows are near copies of which of the run's."""
        # Both go in as one part, since a small file may well be all copies of a few training rows.
        (copies,) = find_copies([Sketches.joined([rows, self.sketches])])
        own, stored = np.split(copies.rows, [len(rows)])
        return Matches(
            hashes=rows.hashes,
            copies=own,
            seen_hashes=self.sketches.hashes[:, 0],
            seen_copies=stored,
        )


NOTHING_SEEN = Seen(np.zeros(0, np.int64), np.zeros(0, np.int64))


class Matches(NamedTuple):
    """Some rows, compared with those that a run has seen.

    Near copies have equal numbers in `copies` and `seen_copies`.
    """

    hashes: np.ndarray  # [rows, 3]: `row_hashes`
    copies: np.ndarray  # [rows]: as `Copies.rows`
    seen_hashes: np.ndarray  # [seen rows]: `row_hash`
    seen_copies: np.ndarray  # [seen rows]: as `Copies.rows`

    def among(self, stored: np.ndarray) -> np.ndarray:
        """Return, for each row, whether it or a near copy has one of the `stored` hashes."""
        wanted = self.seen_copies[np.isin(self.seen_hashes, stored)]
        return among(self.hashes, stored) | np.isin(self.copies, wanted)


def among(hashes: ArrayLike, stored: np.ndarray) -> np.ndarray:
    """Return, for each row, whether one of its three `row_hashes` is in `stored`."""
    return np.asarray(np.isin(np.reshape(hashes, (-1, 3)), stored).any(1))
