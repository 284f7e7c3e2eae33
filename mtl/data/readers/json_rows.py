"""JSON Lines, JSON arrays, and the one-table objects that data frames write."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from mtl.core.cells import MISSING, Literal, Several, cell_of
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
from mtl.errors import InputError, some

MAX_OBJECT_CHARACTERS = 200_000_000  # an object around the rows cannot be streamed
# Numbers stay as they are spelled, and NaN is a gap.
_DECODER = json.JSONDecoder(
    parse_float=Literal, parse_int=Literal, parse_constant=lambda _: None, strict=False
)
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
Item = tuple[int, Any]


def read_json(path: Path, encoding: str, sample: list[str]) -> Table:
    """`sample` is the start of the file: some lines, or part of a very long one."""
    filled = [line for line in sample if line.strip()]
    whole = [_decode_line(line) for line in filled]
    several = len(filled) > 1 and 2 * sum(isinstance(v, dict | list) for v in whole) > len(filled)
    in_array = several and (filled[0].strip() == "[" or filled[0].rstrip().endswith(","))
    if (several and not in_array) or all(isinstance(value, str) for value in whole):
        return read_json_lines(path, encoding, str(path))
    return table_of("JSON", _document(path, encoding), path)


def _decode_line(line: str) -> Any:
    try:
        return _DECODER.decode(line) if line.strip() else None
    except (ValueError, RecursionError) as error:
        return error


def read_json_lines(path: Path, encoding: str, name: str) -> Table:
    """`name` stands for the file in messages."""

    def items() -> Iterator[Item]:
        for number, line in read_lines(path, encoding, name):
            if isinstance(value := _decode_line(line), RecursionError):
                raise _too_deep(name, number)
            yield number, value

    return table_of("JSON Lines", items(), name)


def _document(path: Path, encoding: str) -> Iterator[Item]:
    """The items of an array, read a block at a time; or objects that follow one another."""
    with open_text(path, encoding) as file:
        buffer = file.read(1 << 20).lstrip("\ufeff")
        in_array = buffer.lstrip().startswith("[")
        most = MAX_ROW_CHARACTERS if in_array else MAX_OBJECT_CHARACTERS
        at = buffer.index("[") + 1 if in_array else 0
        line, counted, first = 1, 0, True
        while True:
            at = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
            line, counted = line + buffer.count("\n", counted, at), at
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
                if unfinished and len(buffer) - at > most:
                    raise too_long(path, line) from None
                if unfinished and (more := file.read(max(1 << 20, len(buffer) - at))):
                    buffer, at, counted = buffer[at:] + more, 0, 0
                    continue
                if at == len(buffer) and not in_array:
                    return
                line += buffer.count("\n", at, error.pos)
                raise InputError(
                    f"{path}:{line}: not valid JSON ({error.msg}). Mend it, or check that the "
                    "file is not cut short."
                ) from None
            if first and not in_array and isinstance(value, dict) and not buffer[at:].strip():
                yield from _unwrap(value, path, line)
            else:
                yield line, value
            first = False


def _unwrap(document: dict[str, Any], path: Path, line: int) -> Iterable[Item]:
    """The rows of {"data": [row, ...]}, {"text": [...], "label": [...]} or {"0": row, ...}."""
    values = list(document.values())
    firsts = {key: v[0] for key, v in document.items() if isinstance(v, list) and v}
    lists = [key for key, first in firsts.items() if isinstance(first, dict | list)]
    rows: Iterable[Any] = [document]
    if len(lists) > 1:
        raise InputError(
            f"{path}: holds several lists of rows ({some(lists)}). Save each as a file of its own."
        )
    if lists:
        rows, names = document[lists[0]], document.get("columns")
        if isinstance(names, list) and all(isinstance(row, list) for row in rows):
            rows = [dict(zip(map(str, names), row, strict=False)) for row in rows]
    elif values and all(isinstance(v, list) and len(v) == len(values[0]) for v in values):
        rows = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    elif values and all(isinstance(v, dict) for v in values):
        by_column = all(key.isdigit() for key in values[0])
        rows = (
            [{k: v.get(i) for k, v in document.items()} for i in values[0]] if by_column else values
        )
    return enumerate(rows, line)


def table_of(format_name: str, items: Iterator[Item], path: Path | str) -> Table:
    """Objects become named columns, nested ones with dotted names; arrays, unnamed columns."""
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
    """Half an emoji, as left by cutting a tweet short, cannot be written as UTF-8."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _too_deep(path: Path | str, line: int) -> InputError:
    return InputError(f"{path}:{line}: nested more than {MAX_NESTING} levels deep. Flatten it.")
