"""What every format is read into, and the limits that hold for all of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mtl.errors import InputError

MAX_ROW_CHARACTERS = 5_000_000
MAX_COLUMNS = 20_000
MAX_NESTING = 50
MAX_LABELS = 10_000
MAX_LABEL_CHARACTERS = 1_000
# A packed file may grow to the larger of these.
MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO = 256_000_000, 200
SAMPLE_ROWS = 1_000


class Record(NamedTuple):
    line: int
    cells: list[str]
    fault: str = ""  # why the record cannot be used

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


@dataclass
class Table:
    format: str
    records: Iterator[Record]
    names: list[str] | None = None  # given by formats that name their columns themselves
    may_have_header: bool = True
    encoding: str | None = None
    notes: list[str] = field(default_factory=list)


class Several(str):
    """A cell that held a list. As text it is the items with spaces between."""

    items: list[str]

    @classmethod
    def of(cls, items: Iterable[str]) -> "Several":
        listed = list(items)
        cell = cls(" ".join(listed))
        cell.items = listed
        return cell


def cell_of(value: Any) -> str:
    """A typed value as its owner would have written it."""
    if isinstance(value, str):
        return value
    if value is None or value != value:  # NaN is how data frames store a gap
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list):
        return Several.of(map(cell_of, value))
    return str(value)


def too_long(path: Path | str, line: int) -> InputError:
    return InputError(
        f"{path}:{line}: a row may hold at most {MAX_ROW_CHARACTERS:,} characters and "
        f"{MAX_COLUMNS:,} columns. Shorten it, or check the file's line endings."
    )


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES and size > MAX_UNPACKED_RATIO * path.stat().st_size:
        raise InputError(
            f"{path}: unpacks to more than {MAX_UNPACKED_RATIO} times its size. "
            "If that is right, unpack it or save it as CSV, and give that file."
        )
