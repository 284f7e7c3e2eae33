"""Workbooks and Parquet, through the libraries made for them."""

import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mtl.corpora.json_rows import table_of
from mtl.corpora.table import Record, Table, cell_of, check_unpacked
from mtl.errors import InputError, some, suggest

_Rows = Callable[[], Iterable[Iterable[Any]]]
_EXCEL_ESCAPE = re.compile("_x(00[01][0-9A-Fa-f])_")


@contextmanager
def _readable(path: Path, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # the libraries raise whatever the damage happens to cause
        raise InputError(
            f"{path}: not a readable {kind} ({type(error).__name__}). It may be cut short, "
            "encrypted or of another kind; save it again, or as CSV."
        ) from error


def read_xlsx(file: IO[bytes], path: Path, sheet: str | int | None) -> Table:
    import openpyxl

    def rows_of(worksheet: Any) -> _Rows:
        worksheet.reset_dimensions()  # some writers state a wrong size
        return lambda: worksheet.iter_rows(values_only=True)

    with _readable(path, ".xlsx workbook"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        check_unpacked(path, sum(item.file_size for item in zipfile.ZipFile(file).infolist()))
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {s.title: rows_of(s) for s in book.worksheets}
        hidden = {s.title for s in book.worksheets if s.sheet_state != "visible"}
    return _sheet_table("xlsx", sheets, hidden, sheet, path)


def read_xls(file: IO[bytes], path: Path, sheet: str | int | None) -> Table:
    import xlrd

    def value(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return xlrd.error_text_from_code.get(cell.value)
        return bool(cell.value) if cell.ctype == xlrd.XL_CELL_BOOLEAN else cell.value

    def rows_of(worksheet: Any) -> _Rows:
        return lambda: (map(value, row) for row in worksheet.get_rows())

    with _readable(path, ".xls workbook"):
        book = xlrd.open_workbook(file_contents=file.read(), logfile=io.StringIO())
    sheets = {s.name: rows_of(s) for s in book.sheets()}
    return _sheet_table("xls", sheets, {s.name for s in book.sheets() if s.visibility}, sheet, path)


def _sheet_table(
    kind: str, sheets: Mapping[str, _Rows], hidden: set[str], wanted: str | int | None, path: Path
) -> Table:
    def records(name: str) -> Iterator[Record]:
        with _readable(path, f".{kind} workbook"):
            for number, row in enumerate(sheets[name](), 1):
                cells = [_EXCEL_ESCAPE.sub(lambda m: chr(int(m[1], 16)), cell_of(v)) for v in row]
                yield Record(number, cells)

    names, notes = list(sheets), []
    if isinstance(wanted, int) and wanted < len(names):
        wanted = names[wanted]
    if wanted is None:
        # A cover sheet or a few notes beside the data do not make the workbook ambiguous.
        heights = {
            name: sum(r.filled > 0 for r in itertools.islice(records(name), 100))
            for name in names
            if name not in hidden
        }
        tallest = max(heights.values(), default=0)
        tables = [
            n for n, height in heights.items() if height and (height > 5 or height == tallest)
        ]
        if len(tables) > 1:
            raise InputError(f"{path}: has the sheets {some(tables)}. Choose one with `sheet`.")
        if not tables:
            return Table(kind, iter(()))
        wanted = tables[0]
        if others := [name for name, height in heights.items() if height > 1 and name != wanted]:
            notes.append(f"read the sheet {wanted!r}, and not {some(others)}. `sheet` chooses.")
    if str(wanted) not in sheets:
        raise InputError(f"{path}: has no sheet {wanted!r}. {suggest(str(wanted), names)}")
    return Table(f"{kind}, sheet {wanted!r}", records(str(wanted)), notes=notes)


def read_parquet(file: IO[bytes], path: Path) -> Table:
    import pyarrow.parquet

    def rows() -> Iterator[Any]:
        with _readable(path, "Parquet file"):
            parquet = pyarrow.parquet.ParquetFile(file)
            groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
            check_unpacked(path, sum(group.total_byte_size for group in groups))
            for batch in parquet.iter_batches(batch_size=256, use_threads=False):
                yield from batch.to_pylist()

    return table_of("Parquet", enumerate(rows(), 1), path)
