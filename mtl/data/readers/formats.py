"""Which format a file has, and so which reader turns it into a table."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from mtl.config.load import RASA
from mtl.config.schema import Reading
from mtl.core.cells import listed
from mtl.data.readers import decoding, delimited, lines, parquet, workbooks
from mtl.data.readers.conventions import is_known_name
from mtl.data.readers.encodings import Encodings
from mtl.data.readers.folders import read_folder
from mtl.data.readers.json_rows import read_json
from mtl.data.readers.rasa import read_rasa
from mtl.data.readers.table import MAX_COLUMNS, SAMPLE_ROWS, Record, Table
from mtl.errors import InputError
from mtl.files import archive_kind, require_file

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\[\s*["\d]|"[^"]*"\s*,))')
_FORMAT_NAMES = {"\t": "TSV", ",": "CSV"}


@contextmanager
def open_table(
    path: Path, reading: Reading, *, may_be_plain: bool, argument: str = ""
) -> Iterator[Table]:
    """With `may_be_plain`, a file that does not show itself to be a table is a text a line."""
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
            table = _read_text(path, encodings, reading, may_be_plain)
            table.encoding = encodings.of(path)
            table.is_sound = encodings.are_sound
            table.encoding_warnings = encodings.warnings
            yield table


def _unpacked(path: Path, stack: ExitStack) -> IO[bytes]:
    """A file that can seek cheaply."""
    file = stack.enter_context(path.open("rb"))
    if file.peek(2)[:2] != b"\x1f\x8b":
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.writelines(decoding.blocks(path))
    copy.seek(0)
    return copy


def _read_text(path: Path, encodings: Encodings, reading: Reading, may_be_plain: bool) -> Table:
    encoding = encodings.of(path)
    numbered = decoding.read_lines(path, encoding)
    if reading.label_file is not None and not may_be_plain:
        if not isinstance(reading.label_file, str):
            raise InputError(f"{path}: give `label_file` the one file with its labels.")
        return lines.read_parallel(path, numbered, Path(reading.label_file), encodings)
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with decoding.open_text(path, encoding) as file:
        start = file.read(1 << 20).lstrip("\ufeff")
    if suffix in (".yml", ".yaml") and RASA.search(start):
        return read_rasa(path, encoding)
    tabular = suffix in (".csv", ".tsv")
    head = start.split("\n")[:SAMPLE_ROWS]
    # Inside a quoted cell, a log's JSON has its quotes doubled.
    objects = sum(bool(re.match('{"[^"]', line)) and line.rstrip().endswith("}") for line in head)
    if reading.delimiter is None and (
        (suffix in (".json", ".jsonl", ".ndjson") and re.match(r'\s*["\[{`/#]', start))
        or (not tabular and _LOOKS_LIKE_JSON.match(start))
        or 2 * objects > len(head)  # JSON Lines below a comment, or under a wrong name
    ):
        return read_json(path, encoding, head, reading, labelled=not may_be_plain)

    sampled = decoding.read_lines(path, encoding)
    sample = decoding.first_lines(sampled, SAMPLE_ROWS)
    filled = [line for _, line in sample if line.strip()]
    may_lack_labels = reading.multi_label == "all" and not tabular
    if reading.delimiter is None and lines.is_fasttext(filled, may_lack_labels=may_lack_labels):
        return lines.read_fasttext(numbered)
    if reading.delimiter == "first_space":
        return lines.read_label_first(numbered)

    dialect = None
    if reading.delimiter != "none" and filled:
        delimiters = listed(reading.delimiter) or delimited.DELIMITERS
        dialect = delimited.sniff(delimited.whole_rows(sample, sampled, delimiters), delimiters)
        # In "Hello, I like it" the comma is part of a text.
        mark = dialect.delimiter
        in_prose = mark != "\t" and all(x.count(mark) == x.count(f"{mark} ") for x in filled)
        no_table = reading.delimiter is None and (in_prose or dialect.agreement < 0.8)
        if no_table and not may_be_plain and lines.begin_with_labels(filled):
            return lines.read_label_first(numbered)
        if may_be_plain and reading.delimiter is None:
            first = filled[0].split(dialect.delimiter, MAX_COLUMNS)
            named = any(is_known_name(c.strip('"')) for c in first)
            declared = tabular or named or reading.header or dialect.delimiter == "\t"
            prose = in_prose and not all(map(is_known_name, first))
            declared = declared and not (prose and not reading.header)
            if is_known_name(filled[0].strip('"')) or not declared or dialect.agreement <= 0.5:
                dialect = delimited.Dialect(",", 1) if tabular else None
    if dialect is None:
        plain = (Record(number, [line]) for number, line in numbered)
        return Table("a text a line", plain, may_have_header=False)
    name = _FORMAT_NAMES.get(dialect.delimiter, f"delimited by {dialect.delimiter!r}")
    if dialect.quotes_are_text:
        name += ", quotes are text"
    if dialect.single_quotes:
        name += ", single quotes"
    notes: list[str] = []
    return Table(name, delimited.parse(numbered, dialect, notes), notes=notes)
