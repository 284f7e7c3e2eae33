"""What every format is read into, and the limits that hold for all of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mtl.errors import InputError

MAX_ROW_CHARACTERS = 5_000_000
MAX_COLUMNS = 20_000
MAX_LINES_IN_ROW = 20_000
MAX_NESTING = 50
MAX_LABELS = 10_000
MAX_LABEL_CHARACTERS = 1_000
# A packed file may grow to the larger of these.
MAX_UNPACKED_BYTES = 256_000_000
MAX_UNPACKED_RATIO = 200
SAMPLE_ROWS = 1_000
TOO_LONG = "too long"  # the fault of a record that is past a limit
Origin = tuple[Path | str, int]  # a file, and a line of it


class Record(NamedTuple):
    """One row of a file as its cells, before any column has a role. `line` is where it starts."""

    line: int
    cells: list[str]
    fault: str = ""  # why the record cannot be used
    origin: Origin | None = None  # in a folder of texts

    @property
    def filled(self) -> int:
        """The number of cells that are not blank."""
        return sum(map(bool, map(str.strip, self.cells)))

    def check_size(self, path: Path | str) -> None:
        """Raise `InputError`, naming `path`, if the record is past a limit on size."""
        wide = len(self.cells) > MAX_COLUMNS
        if wide or self.fault == TOO_LONG or sum(map(len, self.cells)) > MAX_ROW_CHARACTERS:
            raise too_long(path, self.line)


@dataclass
class Table:
    """A file's records, which can be read once, and what its format tells about them."""

    format: str
    records: Iterator[Record]
    names: list[str] | None = None  # given by formats that name their columns themselves
    may_have_header: bool = True
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)
    is_sound: Callable[[], bool] = lambda: True  # whether all its bytes are of its encoding
    encoding_warnings: Callable[[], list[str]] = list  # complete once the records are read
    label: str | None = None  # the label's column, where the format tells it
    class_names: dict[str, list[str]] = field(default_factory=dict)  # of columns that hold numbers


@contextmanager
def readable(path: Path, kind: str) -> Iterator[None]:
    """Turn any error of a library that reads `path`, a file of this `kind`, into `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the libraries raise whatever the damage happens to cause
        raise InputError(
            f"{path}: not a readable {kind} ({type(error).__name__}). It may be cut short, "
            "encrypted or of another kind; save it again, or as CSV."
        ) from error


def too_long(path: Path | str, line: int) -> InputError:
    """Return the error for a row that is past a limit on size."""
    return InputError(
        f"{path}:{line}: a row may hold at most {MAX_ROW_CHARACTERS:,} characters and "
        f"{MAX_COLUMNS:,} columns, on {MAX_LINES_IN_ROW:,} lines. Shorten it, or check the file's "
        "quotes and line endings."
    )


def check_unpacked(path: Path, size: int) -> None:
    """Raise `InputError` if `size` unpacked bytes are too many for the packed file `path`."""
    if size > MAX_UNPACKED_BYTES and size > MAX_UNPACKED_RATIO * path.stat().st_size:
        raise InputError(
            f"{path}: unpacks to more than {MAX_UNPACKED_RATIO} times its size. "
            "If that is right, unpack it or save it as CSV, and give that file."
        )
