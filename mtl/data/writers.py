"""Writing rows as JSON Lines, CSV or a workbook, in which users' text stays text."""

import csv
import json
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from mtl.core.cells import MISSING, Literal, Several
from mtl.data.readers.guards import guarded
from mtl.errors import InputError, option, printable_json
from mtl.files import atomic

Cells = Iterable[Sequence[str | float]]
# Excel's limits.
_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


def as_line(answer: dict[str, Any]) -> str:
    """Return the answer as one line of JSON that is safe to print, without a line ending."""
    return printable_json(_json(answer))


def _json(value: Any) -> str:
    """Return the value as JSON. A cell keeps its type in the input, and a number its spelling."""
    if isinstance(value, Several):
        value = dict(zip(value.keys, value.items, strict=True)) if value.keys else value.items
    if isinstance(value, dict) and not all(type(item) is float for item in value.values()):
        return "{" + ", ".join(f"{_json(key)}: {_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_json, value)) + "]"
    if isinstance(value, Literal):
        return value
    return "null" if value is MISSING else _ENCODER.encode(value)


def write_objects(rows: Iterable[dict[str, Any]], out: Path) -> None:
    """Write the rows to `out` as JSON Lines."""
    with atomic(out) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.writelines(f"{as_line(row)}\n" for row in rows)


def check_suffix(out: Path) -> None:
    """Raise unless the name of `out` ends in a format that can be written."""
    if out.suffix.lower() not in (".csv", ".xlsx", ".jsonl"):
        raise InputError(f"{option('out')} {out}: name the file .csv, .xlsx or .jsonl.")


def write_rows(
    rows: list[dict[str, Any]],
    names: list[str],
    out: Path,
    *,
    sheet: str,
    exact: Collection[int] = (),
) -> None:
    """Write the rows to `out`, in the format of its suffix.

    A table gets the columns `names`. `sheet` and `exact` are as in `write_table`.
    """
    if out.suffix.lower() == ".jsonl":
        write_objects(rows, out)
        return
    cells = [[_flat(row[name]) for name in names] for row in rows]
    write_table([names, *cells], out, sheet, exact)


def _flat(value: list[str] | str | float | None) -> str | float:
    """Return a value as a table's cell, which can be neither a list nor None."""
    if isinstance(value, list):
        return ";".join(value)
    return "" if value is None else value


def write_table(rows: Cells, out: Path, sheet: str, exact: Collection[int] = ()) -> None:
    """Write the rows to `out`: as CSV if it is named .csv, or else as a workbook with one `sheet`.

    The texts in the columns that `exact` numbers survive a spreadsheet as they are.
    """
    is_workbook = out.suffix.lower() != ".csv"

    def inert(column: int, cell: str | float) -> str | float:
        if not isinstance(cell, str):
            return cell
        # A workbook's cells have types, so its text needs a guard only if it seems to have one.
        if is_workbook and not cell.startswith("'"):
            return cell
        return guarded(cell, column in exact)

    inert_rows = ([inert(column, cell) for column, cell in enumerate(row)] for row in rows)
    with atomic(out) as scratch:
        if is_workbook:
            _write_xlsx(inert_rows, scratch, name=out, title=sheet)
        else:
            _write_csv(inert_rows, scratch)


def _write_csv(rows: Cells, path: Path) -> None:
    # Excel needs the BOM to read UTF-8. Quoting keeps a text whole where it splits at semicolons.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)


def _write_xlsx(rows: Cells, path: Path, name: Path, title: str) -> None:
    """Write a workbook with the one sheet `title` to `path`. Errors call the file `name`."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet(title)
    sheet.freeze_panes = "A2"

    def typed(value: str | float, number: int) -> Any:
        if not isinstance(value, str):
            return value
        if not value:
            return None
        # A longer number stays text, since Excel would round it.
        if isinstance(value, Literal) and len(value) <= 15 and not re.search(r"\d[eE]", value):
            return json.loads(value)
        text = _NOT_IN_XML.sub(lambda found: f"_x{ord(found[0]):04X}_", value)
        if len(text) > _CELL_CHARACTERS:
            raise InputError(
                f"{name}: row {number} has a text too long for Excel. Write .jsonl or .csv."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # never a formula or an error value
        return cell

    try:
        for number, row in enumerate(rows, 1):
            if number > _SHEET_ROWS or len(row) > _SHEET_COLUMNS:
                raise InputError(
                    f"{name}: more rows or columns than Excel holds. Write .jsonl or .csv."
                )
            sheet.append([typed(value, number) for value in row])
    finally:
        book.save(path)  # this also removes the sheet's temporary file
