"""Which labels a cell holds: one, or several in a list or between separators."""

import html
import json
import re
from collections.abc import Collection
from contextlib import suppress

from mtl.core.cells import cell_of
from mtl.core.labels import label_key

_PYTHON_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]|\[(?:[\d\s,.]|True|False)*\]""", re.DOTALL)
_PYTHON_TUPLE_OR_SET = re.compile(r"""[({](\s*('[^']*'|"[^"]*"),?)+\s*[)}]""")
_IN_BRACKETS = re.compile(r"(?:set)?[\[({]([^\[\](){}]*)[\])}]")
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)"|(\d+(?:\.\d+)?|True|False)""")
# The escapes that web exports write, whose semicolon parts nothing. HTML knows far more, and some
# without a semicolon, which would turn `login&registration` into `login®istration`.
_ESCAPE = re.compile(
    r"&(?:#\d+|#[xX][0-9a-fA-F]+|amp|lt|gt|quot|apos|nbsp|szlig|[lr][sda]quo|[nm]dash|hellip"
    r"|bull|middot|euro|pound|yen"
    r"|[A-Za-z](?:acute|grave|uml|circ|tilde|cedil|ring|slash));"
)
_FLAGS = {"0": False, "1": True, "false": False, "true": True}
_SURE, _COMMA, _HASH, _JOINER, _SPACE = r"[;|；\n]", "[,，、]", r"(?<=\S)#(?=\w)", "[/+&]", r"\s+"
# These also occur in names. They separate where one part, or each, is a label elsewhere.
_DOUBTFUL = {_COMMA: any, _HASH: all, _JOINER: all}


def as_cell(labels: Collection[str]) -> str:
    return json.dumps(list(labels), ensure_ascii=False)


def items_of(cell: str) -> list[str] | None:
    """Of a list as JSON, Python or Label Studio spells it. None for any other cell."""
    if cell[:1] not in ("[", "{", "("):
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(cell, parse_int=str, parse_float=str)
        value = value.get("choices") if isinstance(value, dict) else value
        if isinstance(value, list) and all(isinstance(item, str | bool) for item in value):
            return [item for item in map(str.strip, map(cell_of, value)) if item]
    if _PYTHON_LIST.fullmatch(cell) or _PYTHON_TUPLE_OR_SET.fullmatch(cell):
        return [item for found in _QUOTED.findall(cell) if (item := "".join(found).strip())]
    return None


def _split(pattern: str, cell: str) -> list[str]:
    text = cell
    if pattern == _SURE:
        text = _ESCAPE.sub(lambda found: html.unescape(found[0]), cell)
    return [part for piece in re.split(pattern, text) if (part := piece.strip(" '\""))]


def _separates(pattern: str, cell: str, alone: set[str]) -> bool:
    parts, enough = _split(pattern, cell), _DOUBTFUL.get(pattern, all)
    return len(parts) > 1 and (pattern == _SURE or enough(label_key(x) in alone for x in parts))


def seeming_labels(cell: str, alone: set[str]) -> list[str]:
    """Where a row should have one label. `alone` has the keys of all cells and known labels."""
    if len(items := items_of(cell) or ()) > 1:
        return list(items)
    found = (pattern for pattern in (_SURE, *_DOUBTFUL) if _separates(pattern, cell, alone))
    return _split(pattern, cell) if (pattern := next(found, None)) else [cell]


def separator_of(cells: Collection[str], alone: set[str]) -> str:
    """Where rows may have several labels: the pattern that parts them in all of a task's cells."""
    plain = [_bare(cell) for cell in cells if items_of(cell) is None]
    alone = alone | set(map(label_key, plain))
    for pattern in (_SURE, *_DOUBTFUL, _SPACE):
        if any(_separates(pattern, cell, alone) for cell in plain):
            return pattern
    hashed = (_split(_HASH, cell) for cell in plain if re.search(_HASH, cell))
    return _HASH if any(label_key(x) in alone for parts in hashed for x in parts) else _COMMA


def labels_in(cell: str, separator: str) -> list[str]:
    items = items_of(cell)
    return _split(separator, _bare(cell)) if items is None else items


def _bare(cell: str) -> str:
    return found[1] if (found := _IN_BRACKETS.fullmatch(cell)) else cell


def other_separator(label: str, alone: set[str]) -> str | None:
    """One that the task's did not cut, though it seems to join labels."""
    found = (re.search(x, label) for x in _DOUBTFUL if _separates(x, label, alone))
    return next((mark[0] for mark in found if mark), None)


def possible_separator(label: str) -> str | None:
    return found[0] if (found := re.search(_JOINER, label) or re.search(" ", label)) else None


def from_flags(rows: list[list[str]]) -> list[list[str]]:
    """Equally long lists of 0 and 1 mark labels by their place. Other rows stay as they are."""
    flags = [[_FLAGS.get(label_key(item)) for item in row] for row in rows]
    if len(set(map(len, rows))) != 1 or {x for row in flags for x in row} != {False, True}:
        return rows
    if len(rows[0]) == 1:
        return rows
    return [[str(place) for place, flag in enumerate(row) if flag] for row in flags]
