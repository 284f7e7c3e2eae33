"""Excel's workbooks, through the libraries made for them."""

import io
import itertools
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from mtl.core.cells import cell_of
from mtl.data.readers.table import Record, Table, check_unpacked, readable
from mtl.errors import InputError, some, suggest

_Rows = Callable[[], Iterable[Sequence[Any]]]
# Excel's escape for a character, such as _x000D_. That of an underscore guards a literal one.
_ESCAPE = re.compile("_x(?![Dd][89A-Fa-f])([0-9A-Fa-f]{4})_")
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")
# Strict Open XML is the same format under other namespaces.
_STRICT = {
    b"purl.oclc.org/ooxml/spreadsheetml/": b"schemas.openxmlformats.org/spreadsheetml/2006/",
    b"purl.oclc.org/ooxml/officeDocument/": b"schemas.openxmlformats.org/officeDocument/2006/",
    b' conformance="strict"': b"",
}


class Merged(NamedTuple):
    """A cell that spans rows or columns. Its value stands in its first. All count from 0."""

    first_row: int
    end: int  # the row after its last
    column: int


def read_xlsx(file: IO[bytes], path: Path, sheet: str | int | None) -> Table:
    """Return the table of one sheet of an open .xlsx file. `path` names it in messages.

    `sheet` is a name or a position. None takes the one visible sheet that holds a table.
    """

    def rows_of(worksheet: Any) -> _Rows:
        worksheet.reset_dimensions()  # some writers state a wrong size

        def rows() -> Iterator[Sequence[Any]]:
            cells = (list(map(_unescaped, _trimmed(row))) for row in worksheet.values)
            return _unmerged(cells, merged(worksheet._worksheet_path))

        return rows

    @cache
    def merged(member: str) -> list[Merged]:
        return _merged_in(archive, member)

    with readable(path, ".xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        archive = zipfile.ZipFile(file)
        check_unpacked(path, sum(item.file_size for item in archive.infolist()))
        if "[Content_Types].xml" not in archive.namelist():
            raise InputError(
                f"{path}: a zip archive of {some(archive.namelist(), 3)}, and no .xlsx workbook. "
                "Unpack it, or save it as .xlsx or CSV."
            )
        strict = b"purl.oclc.org" in archive.read("_rels/.rels")
        book = _load_workbook(_transitional(archive) if strict else file)
        sheets = {s.title: rows_of(s) for s in book.worksheets}
        hidden = {s.title for s in book.worksheets if s.sheet_state != "visible"}
    return _sheet_table("xlsx", sheets, hidden, sheet, path)


def _merged_in(archive: zipfile.ZipFile, member: str) -> list[Merged]:
    """Return a sheet's merged cells. openpyxl reads those only if it may hold the whole sheet."""
    from openpyxl.utils.cell import range_boundaries

    ranges = set()
    with archive.open(member) as sheet:
        tail = b""
        while block := sheet.read(1 << 20):
            ranges.update(_MERGE.findall(tail + block))
            tail = block[-100:]
    bounds = (range_boundaries(cells.decode()) for cells in ranges)
    return [Merged(first - 1, last, column - 1) for column, first, _, last in bounds]


def _unmerged(rows: Iterable[list[Any]], merged: Iterable[Merged]) -> Iterator[Sequence[Any]]:
    """Yield the rows with a merged cell's value in each row that it spans, unless that is blank."""
    beginning = defaultdict(list)
    for cell in merged:
        if cell.end > cell.first_row + 1:
            beginning[cell.first_row].append(cell)
    spanning: dict[Merged, Any] = {}
    for number, row in enumerate(rows):
        spanning = {cell: value for cell, value in spanning.items() if number < cell.end}
        if spanning and any(value not in (None, "") for value in row):
            for cell, value in spanning.items():
                row += [None] * (cell.column + 1 - len(row))
                row[cell.column] = value
        for cell in beginning.get(number, ()):
            if cell.column < len(row):
                spanning[cell] = row[cell.column]
        yield row


def _load_workbook(file: IO[bytes]) -> Any:
    from openpyxl.cell.text import Text
    from openpyxl.reader.excel import ExcelReader
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    class Reader(ExcelReader):
        def read_strings(self) -> None:
            """Read the shared strings as they are stored.

            openpyxl's own method deletes every `x005F_`, and so makes escapes of literal text.
            """
            part = self.package.find(SHARED_STRINGS)
            if part is not None:
                for _, node in iterparse(self.archive.open(part.PartName[1:])):
                    if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                        self.shared_strings.append(Text.from_tree(node).content)
                        node.clear()

    reader = Reader(file, read_only=True, data_only=True)
    reader.read()
    return reader.wb


def _transitional(strict: zipfile.ZipFile) -> IO[bytes]:
    """Return a copy of a Strict Open XML workbook under the namespaces that openpyxl knows."""
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name in strict.namelist():
            content = strict.read(name)
            for old, new in _STRICT.items():
                content = content.replace(old, new)
            archive.writestr(name, content)
    return copy


def _unescaped(value: Any) -> Any:
    return _ESCAPE.sub(lambda m: chr(int(m[1], 16)), value) if isinstance(value, str) else value


def _trimmed(row: Sequence[Any]) -> Sequence[Any]:
    """Return the row without the empty cells at its end. Formatting can leave 16,384 of them."""
    filled_left = len(row) - row.count(None)
    end = 0
    while filled_left:
        if row[end] is not None:
            filled_left -= 1
        end += 1
    return row[:end]


def read_xls(file: IO[bytes], path: Path, sheet: str | int | None) -> Table:
    """Return the table of one sheet of an open .xls file, chosen as in `read_xlsx`."""
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value)
        if cell.ctype == xlrd.XL_CELL_DATE and 0 <= cell.value < 2_957_000:  # the year 9999
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            return moment.time() if cell.value < 1 else moment
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows_of(worksheet: Any) -> _Rows:
        merged = [Merged(first, end, column) for first, end, column, _ in worksheet.merged_cells]
        return lambda: _unmerged((list(map(value, row)) for row in worksheet.get_rows()), merged)

    with readable(path, ".xls workbook"):
        book = xlrd.open_workbook(
            file_contents=file.read(), logfile=io.StringIO(), ragged_rows=True, formatting_info=True
        )
    sheets = {s.name: rows_of(s) for s in book.sheets()}
    hidden = {s.name for s in book.sheets() if s.visibility}
    return _sheet_table("xls", sheets, hidden, sheet, path)


def _sheet_table(
    kind: str, sheets: Mapping[str, _Rows], hidden: set[str], wanted: str | int | None, path: Path
) -> Table:
    def records(name: str) -> Iterator[Record]:
        """Yield the sheet's rows. Blank ones below the last filled row are just formatting."""
        last = 0
        with readable(path, f".{kind} workbook"):
            for number, row in enumerate(sheets[name](), 1):
                if any(value not in (None, "") for value in row):
                    yield from (Record(blank, []) for blank in range(last + 1, number))
                    yield Record(number, ["" if value is None else cell_of(value) for value in row])
                    last = number

    names = list(sheets)
    notes = []
    if isinstance(wanted, int) and wanted < len(names):
        wanted = names[wanted]
    if wanted is None:
        # A cover sheet or a few notes beside the data do not make the workbook ambiguous.
        starts = {name: itertools.islice(records(name), 100) for name in names}
        heights = {n: sum(r.filled > 0 for r in starts[n]) for n in names if n not in hidden}
        tallest = max(heights.values(), default=0)
        tables = [name for name, rows in heights.items() if rows > 5 or rows == tallest > 0]
        if len(tables) > 1:
            raise InputError(f"{path}: has the sheets {some(tables)}. Choose one with `sheet`.")
        if not tables:
            return Table(kind, iter(()))
        wanted = tables[0]
        others = [name for name, height in heights.items() if height > 1 and name != wanted]
        if others:
            notes.append(f"read the sheet {wanted!r}, and not {some(others)}. `sheet` chooses.")
    if str(wanted) not in sheets:
        raise InputError(f"{path}: has no sheet {wanted!r}. {suggest(str(wanted), names)}")
    return Table(f"{kind}, sheet {wanted!r}", records(str(wanted)), notes=notes)
