"""Which format a file has, and so which reader turns it into a table."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from mtl.config.schema import Reading
from mtl.core.cells import Several
from mtl.data.readers import decoding, delimited, parquet, workbooks
from mtl.data.readers.columns import is_known_name
from mtl.data.readers.json_rows import read_json
from mtl.data.readers.table import MAX_COLUMNS, SAMPLE_ROWS, Record, Table
from mtl.errors import InputError
from mtl.files import archive_kind, require_file

_LOOKS_LIKE_JSON = re.compile(r'\s*(\{\s*"|\[\s*(\{\s*"|\[\s*["\d]|"[^"]*"\s*,))')
_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)(?: , )?")
_FORMAT_NAMES = {"\t": "TSV", ",": "CSV"}


@contextmanager
def open_table(path: Path, reading: Reading, *, may_be_plain: bool) -> Iterator[Table]:
    """With `may_be_plain`, a file that does not show itself to be a table is a text a line."""
    require_file(path)
    if path.is_dir():
        yield _read_folder(path, reading)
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
            encoding = reading.encoding or decoding.detect_encoding(path)
            table = _read_text(path, encoding, reading, may_be_plain)
            table.encoding = encoding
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


def _read_text(path: Path, encoding: str, reading: Reading, may_be_plain: bool) -> Table:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    with decoding.open_text(path, encoding) as file:
        start = file.read(1 << 20).lstrip("\ufeff")
    tabular = suffix in (".csv", ".tsv")
    head = start.split("\n")[:SAMPLE_ROWS]
    objects = sum(line.startswith('{"') and line.rstrip().endswith("}") for line in head)
    if reading.delimiter is None and (
        (suffix in (".json", ".jsonl", ".ndjson") and re.match(r'\s*["\[{`/#]', start))
        or (not tabular and _LOOKS_LIKE_JSON.match(start))
        or 2 * objects > len(head)  # JSON Lines below a comment, or under a wrong name
    ):
        return read_json(path, encoding, head)

    sample = decoding.first_lines(decoding.read_lines(path, encoding), SAMPLE_ROWS)
    filled = [line for _, line in sample if line.strip()]
    lines = decoding.read_lines(path, encoding)
    marked = sum(
        bool(_FASTTEXT_LABEL.search(x)) and not re.match(r"__label__\w+[,;]\S", x) for x in filled
    )
    if reading.delimiter is None and 2 * marked > len(filled):
        return Table("fastText", (_fasttext_record(*line) for line in lines), ["label", "text"])

    dialect = None
    if reading.delimiter != "none" and filled:
        dialect = delimited.sniff(sample, reading.delimiter or delimited.DELIMITERS)
        if may_be_plain and reading.delimiter is None:
            first = filled[0].split(dialect.delimiter, MAX_COLUMNS)
            named = any(is_known_name(c.strip('"')) for c in first)
            declared = tabular or named or reading.header or dialect.delimiter == "\t"
            # In "Hello, I like it" the comma is part of a text.
            prose = dialect.delimiter != "\t" and not all(map(is_known_name, first))
            prose &= all(
                x.count(dialect.delimiter) == x.count(f"{dialect.delimiter} ") for x in filled
            )
            declared = declared and not (prose and not reading.header)
            if is_known_name(filled[0].strip('"')) or not declared or dialect.agreement <= 0.5:
                dialect = delimited.Dialect(",", 1) if tabular else None
    if dialect is None:
        plain = (Record(number, [line]) for number, line in lines)
        return Table("a text a line", plain, may_have_header=False)
    name = _FORMAT_NAMES.get(dialect.delimiter, f"delimited by {dialect.delimiter!r}")
    name += ", quotes are text" * dialect.quotes_are_text
    notes: list[str] = []
    return Table(name, delimited.parse(lines, dialect, notes), notes=notes)


def _fasttext_record(number: int, line: str) -> Record:
    labels = Several.of(_FASTTEXT_LABEL.findall(line))
    return Record(number, [labels, _FASTTEXT_LABEL.sub("", line)])


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == parquet.MAGIC[:4]


def _read_folder(folder: Path, reading: Reading) -> Table:
    """A folder for each label and a file for each text. A row's line is its file's number."""
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        and path.name.lower() not in ("thumbs.db", "desktop.ini")
    ]
    labelled = [path for path in files if path.parent != folder]

    tops = {path.relative_to(folder).parts[0].lower() for path in labelled}
    if "train" in tops and tops & {"test", "dev", "val", "valid", "validation"}:
        raise InputError(
            f"{folder}: its folders are splits, not labels. Give {folder / 'train'} as the task's "
            "`train`, and the others as its `dev` or `test`."
        )

    if (folder / "_delta_log").is_dir():
        raise InputError(f"{folder}: a Delta table keeps deleted rows. Save it as plain Parquet.")
    parts = [p for p in files if not any(x.startswith("_") for x in p.relative_to(folder).parts)]
    if parts and all(map(_is_parquet, parts)):
        return parquet.read_parquet_folder(folder, parts)
    if parts and (folder / "_SUCCESS").exists():
        raise InputError(
            f"{folder}: holds a table in parts, such as {parts[0].name}. List those files, or save "
            "the table as Parquet, whose folders are read whole."
        )

    def record(number: int, path: Path) -> Record:
        name = path.relative_to(folder)
        decoding.check_gzip(path)
        try:
            encoding = reading.encoding or decoding.detect_encoding(path)
            text = "\n".join(line for _, line in decoding.read_lines(path, encoding))
        except InputError as error:
            return Record(number, [], str(error))
        label = name.parts[0] if labelled else ""
        return Record(number, [text, label], "" if text.strip() else f"{name} is empty")

    records = (record(*numbered) for numbered in enumerate(labelled or files, 1))
    table = Table("a folder per label", records, ["text", "label"])
    if labelled and (loose := len(files) - len(labelled)):
        table.notes.append(f"{loose} files lie outside the label folders, and were not read.")
    return table
