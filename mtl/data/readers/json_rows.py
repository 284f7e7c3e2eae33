"""JSON Lines, JSON arrays, and the one-table objects that data frames write."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mtl.config.remedies import remedy
from mtl.config.task import Reading
from mtl.core.cells import MISSING, Literal, Several, cell_of, listed
from mtl.data.readers.annotations import Item, settled
from mtl.data.readers.decoding import open_text, read_lines
from mtl.data.readers.table import (
    MAX_COLUMNS,
    MAX_NESTING,
    MAX_ROW_CHARACTERS,
    SAMPLE_ROWS,
    Record,
    Table,
    too_long,
)
from mtl.errors import InputError, some, suggest

MAX_OBJECT_CHARACTERS = 200_000_000  # an object around the rows cannot be streamed
# Numbers stay as they are spelled, and NaN is a gap.
_DECODER = json.JSONDecoder(
    parse_float=Literal, parse_int=Literal, parse_constant=lambda _: None, strict=False
)
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


def read_json(
    path: Path, encoding: str, sample: list[str], reading: Reading, *, labelled: bool
) -> Table:
    """Return the table of a file of JSON or JSON Lines.

    `sample` is the start of the file: some lines, or part of a very long one. With `labelled`, a
    labelling tool's export gives only the rows that have a label.
    """
    filled = [line for line in sample if line.strip()]
    whole = [_decode_line(line) for line in filled]
    several = len(filled) > 1 and 2 * sum(isinstance(v, dict | list) for v in whole) > len(filled)
    in_array = several and (filled[0].strip() == "[" or filled[0].rstrip().endswith(","))
    by_line = (several and not in_array) or all(isinstance(value, str) for value in whole)
    if by_line and reading.rows is None:
        kind = "JSON Lines"
        items = _lines(path, encoding, str(path))
    else:
        kind = "JSON"
        items = _document(path, encoding, reading.rows)
    notes: list[str] = []
    label = None
    if labelled:
        items, label = settled(items, reading, path, notes)
    return replace(table_of(kind, items, path), notes=notes, label=label)


def _decode_line(line: str) -> Any:
    """Return the line's value, None if it is blank, or the error if it is not valid JSON."""
    try:
        return _DECODER.decode(line) if line.strip() else None
    except (ValueError, RecursionError) as error:
        return error


def read_json_lines(path: Path, encoding: str, name: str) -> Table:
    """Return the table of a file of JSON Lines. `name` stands for the file in messages."""
    return table_of("JSON Lines", _lines(path, encoding, name), name)


def _lines(path: Path, encoding: str, name: str) -> Iterator[Item]:
    for number, line in read_lines(path, encoding, name):
        value = _decode_line(line)
        if isinstance(value, RecursionError):
            raise _too_deep(name, number)
        yield number, value


def _document(path: Path, encoding: str, rows: str | None) -> Iterator[Item]:
    """Yield the items of an array, or objects that follow one another, a block at a time.

    `rows` is the dotted path to the rows inside each of them, if the user gave one.
    """
    with open_text(path, encoding) as file:
        buffer = file.read(1 << 20).lstrip("\ufeff")
        in_array = buffer.lstrip().startswith("[")
        most = MAX_ROW_CHARACTERS if in_array else MAX_OBJECT_CHARACTERS
        at = buffer.index("[") + 1 if in_array else 0
        line = 1
        counted = 0  # `line` includes the buffer's newlines up to here
        first = True
        while True:
            at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
            line += buffer.count("\n", counted, at)
            counted = at
            if in_array and buffer[at : at + 1] == "]":
                if (buffer[at + 1 :] + file.read(1 << 20)).strip():
                    raise InputError(f"{path}:{line}: text follows the array's end. Remove it.")
                return
            try:
                value, at = _DECODER.raw_decode(buffer, at)
            except RecursionError:
                raise _too_deep(path, line) from None
            except json.JSONDecodeError as error:
                unfinished = error.pos > len(buffer) - 10 or error.msg.startswith("Unterminated")
                if unfinished:
                    if len(buffer) - at > most:
                        raise too_long(path, line) from None
                    more = file.read(max(1 << 20, len(buffer) - at))
                    if more:
                        buffer = buffer[at:] + more
                        at = counted = 0
                        continue
                if at == len(buffer) and not in_array:
                    return
                line += buffer.count("\n", at, error.pos)
                raise InputError(
                    f"{path}:{line}: not valid JSON ({error.msg}). Mend it, or check that the "
                    "file is not cut short."
                ) from None
            if rows is not None:
                yield from ((line, row) for row in _rows_at(value, rows, f"{path}:{line}"))
            elif first and not in_array and isinstance(value, dict) and not buffer[at:].strip():
                yield from _unwrap(value, path, line)
            else:
                yield line, value
            first = False


def _rows_at(value: Any, rows: str, place: str) -> list[Any]:
    """Return the rows at a dotted path, which leads through every item of a list on its way."""
    found = listed(value)
    for key in rows.split("."):
        objects = [item for item in found if isinstance(item, dict)]
        if objects and not any(key in item for item in objects):
            raise InputError(f"{place}: `rows` leads to no {key!r}. {suggest(key, objects[0])}")
        found = [inner for item in objects for inner in listed(item.get(key))]
    return found


def _lists_of_rows(document: dict[str, Any]) -> dict[str, list[Any]]:
    """Return the document's lists that may be its rows, by their dotted paths.

    Inside an object that only wraps another, just the lists whose rows have a `text` count.
    """
    if len(document) == 1:
        [(outer, inner)] = document.items()
        if isinstance(inner, dict):
            return {
                f"{outer}.{key}": rows
                for key, rows in inner.items()
                if isinstance(rows, list) and rows
                if isinstance(rows[0], dict) and "text" in rows[0]
            }
    if isinstance(document.get("text"), str):
        return {}  # the document is itself a row
    lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
    return {key: rows for key, rows in lists.items() if isinstance(rows[0], dict | list)}


def _unwrap(document: dict[str, Any], path: Path, line: int) -> Iterable[Item]:
    """Return the rows of {"data": [row]}, {"text": [...], "label": [...]} or {"0": row}."""
    values = list(document.values())
    lists = _lists_of_rows(document)
    rows: Iterable[Any] = [document]
    texts = document.get("text")
    if isinstance(texts, list) and all(isinstance(x, str) for x in texts):
        lists = {}  # they are columns, such as one with each row's labels
    if len(lists) > 1:
        raise InputError(
            f"{path}: holds several lists of rows ({some(lists)}). Choose one, as with "
            f"{remedy('rows', next(iter(lists)))}."
        )
    if lists:
        [rows] = lists.values()
        names = document.get("columns")
        if isinstance(names, list) and all(isinstance(row, list) for row in rows):
            rows = [dict(zip(map(str, names), row, strict=False)) for row in rows]
    elif values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        rows = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    elif values and all(isinstance(v, dict) for v in values):
        if all(key.isdigit() for key in values[0]):  # columns, each with its cells by row number
            rows = [{name: cells.get(i) for name, cells in document.items()} for i in values[0]]
        else:
            rows = values
    return enumerate(rows, line)


def table_of(format_name: str, items: Iterator[Item], path: Path | str) -> Table:
    """Return a table of numbered JSON values. `path` stands for their file in messages.

    Objects become named columns, and nested ones get dotted names. Arrays become unnamed columns.
    """
    sample = list(itertools.islice(items, SAMPLE_ROWS))
    named = any(isinstance(value, dict) for _, value in sample)
    names: list[str] = []
    columns: dict[str, int] = {}

    def record(line: int, value: Any) -> Record:
        if isinstance(value, Exception):
            return Record(line, [], f"not valid JSON ({getattr(value, 'msg', value)})")
        if value is None:
            return Record(line, [])
        if not named:
            values = value if isinstance(value, list) else [value]
            return Record(line, [_cell(item, path, line, 0) for item in values])
        if not isinstance(value, dict):
            return Record(line, [], "not an object like the other rows")
        cells: list[str] = [MISSING] * len(names)
        for name, cell in _flatten(value, "", path, line, 0):
            if name not in columns:
                if len(names) >= MAX_COLUMNS:
                    raise too_long(path, line)
                columns[name] = len(names)
                names.append(name)
                cells.append(MISSING)
            cells[columns[name]] = cell
        return Record(line, cells)

    records = itertools.chain([record(*item) for item in sample], itertools.starmap(record, items))
    return Table(format_name, records, names if named else None)


def _flatten(
    value: dict[str, Any], prefix: str, path: Path | str, line: int, depth: int
) -> Iterator[tuple[str, str]]:
    for key, item in value.items():
        if isinstance(item, dict) and depth < MAX_NESTING:
            yield from _flatten(item, f"{prefix}{key}.", path, line, depth + 1)
        else:
            yield _whole(f"{prefix}{key}"), _cell(item, path, line, depth)


def _cell(value: Any, path: Path | str, line: int, depth: int) -> str:
    if depth >= MAX_NESTING:
        raise _too_deep(path, line)
    if isinstance(value, list | dict):
        inner = value if isinstance(value, list) else value.values()
        cell = Several.of(_cell(item, path, line, depth + 1) for item in inner)
        cell.keys = list(map(_whole, value)) if isinstance(value, dict) else None
        return cell
    return _whole(cell_of(value))


def _whole(text: str) -> str:
    """Return the text with U+FFFD in place of each lone surrogate.

    Half an emoji, as left by cutting a tweet short, cannot be written as UTF-8.
    """
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _too_deep(path: Path | str, line: int) -> InputError:
    return InputError(f"{path}:{line}: nested more than {MAX_NESTING} levels deep. Flatten it.")
