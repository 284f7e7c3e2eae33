"""Which format a file has, and so which reader turns it into a table."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from mtl.config.load import RASA
from mtl.config.task import Reading
from mtl.core.cells import listed
from mtl.data.readers import decoding, delimited, lines, parquet, workbooks
from mtl.data.readers.conventions import is_known_name
from mtl.data.readers.encodings import Encodings
from mtl.data.readers.folders import read_folder
from mtl.data.readers.json_rows import read_json
from mtl.data.readers.other_files import refuse_other_bytes, refuse_other_text
from mtl.data.readers.rasa import read_rasa
from mtl.data.readers.table import MAX_COLUMNS, SAMPLE_ROWS, Record, Table
from mtl.errors import InputError
from mtl.files import archive_kind, require_file

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\[\s*["\d]|"[^"]*"\s*,))')
_TABULAR = (".csv", ".tsv")
_FORMAT_NAMES = {"\t": "TSV", ",": "CSV"}


@contextmanager
def open_table(
    path: Path, reading: Reading, *, may_be_plain: bool, argument: str = ""
) -> Iterator[Table]:
    """Yield the table that a file or a folder holds, in whichever format it is.

    With `may_be_plain`, a file that does not show itself to be a table has a text on each line.
    `argument` is what the file was given as, for messages.
    """
    require_file(path)
    encodings = Encodings(reading.encoding, argument)
    if path.is_dir():
        yield read_folder(path, reading, encodings, labelled_rows=not may_be_plain)
        return
    if not path.is_file():
        raise InputError(f"{path}: a pipe or device cannot be read twice. Save it to a file.")
    decoding.check_gzip(path)
    start = next(decoding.blocks(path), b"")
    with ExitStack() as stack:
        if start.startswith(b"PK\x03\x04"):
            yield workbooks.read_xlsx(_unpacked(path, stack), path, reading.sheet)
        elif start.startswith(b"\xd0\xcf\x11\xe0"):
            yield workbooks.read_xls(_unpacked(path, stack), path, reading.sheet)
        elif start.startswith(parquet.MAGIC):
            yield parquet.read_parquet(_unpacked(path, stack), path)
        elif archive := archive_kind(start):
            raise InputError(f"{path}: a {archive} archive. Unpack it, and give the file inside.")
        else:
            refuse_other_bytes(path, start)
            table = _read_text(path, encodings, reading, may_be_plain)
            table.encoding = encodings.of(path)
            table.is_sound = encodings.are_sound
            table.encoding_warnings = encodings.warnings
            yield table


def _unpacked(path: Path, stack: ExitStack) -> IO[bytes]:
    """Return the file's unpacked bytes as a file that can seek cheaply. `stack` closes it."""
    file = stack.enter_context(path.open("rb"))
    if file.peek(2)[:2] != b"\x1f\x8b":
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.writelines(decoding.blocks(path))
    copy.seek(0)
    return copy


def _read_text(path: Path, encodings: Encodings, reading: Reading, may_be_plain: bool) -> Table:
    """Return the table of a text file: parallel files, Rasa, JSON, or a row on each line."""
    encoding = encodings.of(path)
    if reading.label_file is not None and not may_be_plain:
        if not isinstance(reading.label_file, str):
            raise InputError(f"{path}: give `label_file` the one file with its labels.")
        numbered = decoding.read_lines(path, encoding)
        return lines.read_parallel(path, numbered, Path(reading.label_file), encodings)
    suffix = _suffix(path)
    with decoding.open_text(path, encoding) as file:
        start = file.read(1 << 20).lstrip("\ufeff")
    if reading.delimiter is None:
        refuse_other_text(path, start)
    if suffix in (".yml", ".yaml") and RASA.search(start):
        return read_rasa(path, encoding)
    head = start.split("\n")[:SAMPLE_ROWS]
    if reading.delimiter is None and _is_json(suffix, start, head):
        return read_json(path, encoding, head, reading, labelled=not may_be_plain)
    return _read_lines(path, encoding, reading, may_be_plain)


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_json(suffix: str, start: str, head: list[str]) -> bool:
    """Return whether a file is JSON, from the `start` of its text and its first lines, `head`."""
    if suffix in (".json", ".jsonl", ".ndjson") and re.match(r'\s*["\[{`/#]', start):
        return True
    if suffix not in _TABULAR and _LOOKS_LIKE_JSON.match(start):
        return True
    # JSON Lines may stand below a comment, or under a wrong name. A log's JSON inside a quoted
    # cell does not count, since it has its quotes doubled.
    objects = sum(bool(re.match('{"[^"]', line)) and line.rstrip().endswith("}") for line in head)
    return 2 * objects > len(head)


def _read_lines(path: Path, encoding: str, reading: Reading, may_be_plain: bool) -> Table:
    """Return the table of a file whose lines are marked with labels, delimited, or plain texts."""
    tabular = _suffix(path) in _TABULAR
    numbered = decoding.read_lines(path, encoding)
    sampled = decoding.read_lines(path, encoding)
    sample = decoding.first_lines(sampled, SAMPLE_ROWS)
    filled = [line for _, line in sample if line.strip()]
    may_lack_labels = reading.multi_label == "all" and not tabular
    if reading.delimiter is None and lines.is_fasttext(filled, may_lack_labels=may_lack_labels):
        return lines.read_fasttext(numbered, filled)
    if reading.delimiter == "first_space":
        return lines.read_label_first(numbered)
    if reading.delimiter == "none" or not filled:
        return _plain_table(numbered)

    delimiters = listed(reading.delimiter) or delimited.DELIMITERS
    dialect = delimited.sniff(delimited.whole_rows(sample, sampled, delimiters), delimiters)
    if reading.delimiter is not None:
        return _delimited_table(numbered, dialect)
    if not may_be_plain:
        no_table = _is_in_prose(dialect.delimiter, filled) or dialect.agreement < 0.8
        if no_table and lines.begin_with_labels(filled):
            return lines.read_label_first(numbered)
    elif not _has_columns(filled, dialect, tabular=tabular, header=reading.header):
        if not tabular:
            return _plain_table(numbered)
        dialect = delimited.Dialect(",", width=1)
    return _delimited_table(numbered, dialect)


def _is_in_prose(mark: str, filled: list[str]) -> bool:
    """Return whether a space always follows the mark, as it does the comma of "Hello, you"."""
    return mark != "\t" and all(line.count(mark) == line.count(f"{mark} ") for line in filled)


def _has_columns(
    filled: list[str], dialect: delimited.Dialect, *, tabular: bool, header: bool | None
) -> bool:
    """Return whether lines that may be plain texts show themselves to have several columns."""
    if is_known_name(filled[0].strip('"')) or dialect.agreement <= 0.5:
        return False
    if header:
        return True
    first = filled[0].split(dialect.delimiter, MAX_COLUMNS)
    if _is_in_prose(dialect.delimiter, filled) and not all(map(is_known_name, first)):
        return False
    named = any(is_known_name(cell.strip('"')) for cell in first)
    return tabular or named or dialect.delimiter == "\t"


def _plain_table(numbered: lines.Lines) -> Table:
    records = (Record(number, [line]) for number, line in numbered)
    return Table("a text a line", records, may_have_header=False)


def _delimited_table(numbered: lines.Lines, dialect: delimited.Dialect) -> Table:
    name = _FORMAT_NAMES.get(dialect.delimiter, f"delimited by {dialect.delimiter!r}")
    if dialect.quotes_are_text:
        name += ", quotes are text"
    if dialect.single_quotes:
        name += ", single quotes"
    notes: list[str] = []
    return Table(name, delimited.parse(numbered, dialect, notes), notes=notes)
