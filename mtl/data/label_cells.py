"""Which labels a cell holds: one, or several in a list or between separators.

Several functions take `alone`: the `label_key` of each spelling that is known to stand by itself.
"""

import html
import json
import re
from collections.abc import Collection
from contextlib import suppress

from mtl.core.cells import cell_of
from mtl.core.labels import label_key

_PYTHON_LIST = re.compile(r"""\[\s*(['"]).*\1\s*\]|\[(?:[\d\s,.]|True|False)*\]""", re.DOTALL)
# A tuple or a set of numbers, an SQL array, or R's c(...): items between commas, quoted or not.
_ITEM = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,"\[\](){}]*))\s*"""
_WITH_COMMAS = re.compile(r"c?\((.*,.*)\)|\{(.*,.*)\}|\[(.*,.*)\]", re.DOTALL)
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

# The patterns that may stand between labels.
_SURE = r"[;|；\n]"
_COMMA = "[,，、]"
_HASH = r"(?<=\S)#(?=\w)"
_JOINER = "[/+&]"
_SPACE = r"\s+"
# These also occur in names. Each separates only if `any` or `all` of the parts that it gives are
# labels elsewhere.
_DOUBTFUL = {_COMMA: any, _HASH: all, _JOINER: all}


def as_cell(labels: Collection[str]) -> str:
    """Return the labels as one cell that holds a JSON list."""
    return json.dumps(list(labels), ensure_ascii=False)


def items_of(cell: str) -> list[str] | None:
    """Return the items of a list as JSON, Python or Label Studio spells it, or else None."""
    if cell == "character(0)":  # R's empty list
        return []
    if not cell.startswith(("[", "{", "(", "c(")):
        return None
    with suppress(ValueError, RecursionError):
        value = json.loads(cell, parse_int=str, parse_float=str)
        if isinstance(value, dict):
            value = value.get("choices")
        if isinstance(value, list) and all(isinstance(item, str | bool) for item in value):
            items = [cell_of(item).strip() for item in value]
            return [item for item in items if item]
    if _PYTHON_LIST.fullmatch(cell) or _PYTHON_TUPLE_OR_SET.fullmatch(cell):
        items = ["".join(groups).strip() for groups in _QUOTED.findall(cell)]
        return [item for item in items if item]
    found = _WITH_COMMAS.fullmatch(cell)
    return _between_commas("".join(found.groups(""))) if found else None


def _between_commas(text: str) -> list[str] | None:
    """Return the items of a list without its brackets, or None if it is no such list."""
    items = []
    end = 0
    for found in re.finditer(f"{_ITEM},", f"{text},"):
        if found.start() != end:
            return None
        end = found.end()
        items.append("".join(found.groups("")).strip())
    return [item for item in items if item] if end > len(text) else None


def _split(pattern: str, cell: str) -> list[str]:
    """Return the cell's parts between matches of `pattern`, without quotes or empty parts."""
    text = cell
    if pattern == _SURE:
        text = _ESCAPE.sub(lambda found: html.unescape(found[0]), cell)
    parts = [piece.strip(" '\"") for piece in re.split(pattern, text)]
    return [part for part in parts if part]


def _separates(pattern: str, cell: str, alone: set[str]) -> bool:
    """Return whether `pattern` cuts the cell into several parts that seem to be labels."""
    parts = _split(pattern, cell)
    if len(parts) < 2:
        return False
    if pattern == _SURE:
        return True
    enough = _DOUBTFUL.get(pattern, all)
    return enough(label_key(part) in alone for part in parts)


def seeming_labels(cell: str, alone: set[str]) -> list[str]:
    """Return the labels that a cell seems to hold, in a task whose rows should have one each.

    `alone` has the keys of all the task's cells and known labels.
    """
    items = items_of(cell)
    if items is not None and len(items) > 1:
        return items
    for pattern in (_SURE, *_DOUBTFUL):
        if _separates(pattern, cell, alone):
            return _split(pattern, _bare(cell))
    return [cell]


def separator_of(cells: Collection[str], alone: set[str]) -> str:
    """Return the one pattern that parts the labels in all the cells of a multi-label task."""
    plain = [_bare(cell) for cell in cells if items_of(cell) is None]
    alone = alone | set(map(label_key, plain))
    for pattern in (_SURE, *_DOUBTFUL, _SPACE):
        if any(_separates(pattern, cell, alone) for cell in plain):
            return pattern
    # As no other separator was found, one known label beside a # is enough.
    for cell in plain:
        if re.search(_HASH, cell) and any(label_key(x) in alone for x in _split(_HASH, cell)):
            return _HASH
    return _COMMA


def labels_in(cell: str, separator: str) -> list[str]:
    """Return the items of a cell that is a list, or else its parts between `separator`s."""
    items = items_of(cell)
    return _split(separator, _bare(cell)) if items is None else items


def as_list(cell: str) -> list[str] | None:
    """Return the items of a cell in brackets, in a column whose other cells are lists."""
    items = items_of(cell)
    if items is None and _bare(cell) != cell:
        return _split(_SURE, _bare(cell))
    return items


def _bare(cell: str) -> str:
    """Return the cell without the brackets around it, if it has any."""
    found = _IN_BRACKETS.fullmatch(cell)
    return found[1] if found else cell


def other_separator(label: str, alone: set[str]) -> str | None:
    """Return a mark that seems to join several labels within `label`, or None.

    `label` is a part of a cell that was already cut at the task's separator.
    """
    for pattern in _DOUBTFUL:
        mark = re.search(pattern, label)
        if mark and _separates(pattern, label, alone):
            return mark[0]
    return None


def possible_separator(label: str) -> str | None:
    """Return the label's first `/`, `+` or `&`, or else a space if it has one, or else None."""
    found = re.search(_JOINER, label) or re.search(" ", label)
    return found[0] if found else None


def from_flags(rows: list[list[str]]) -> list[list[str]]:
    """Return the places of each row's ones as its labels, if the rows are lists of 0 and 1.

    The lists must all be equally long, and longer than one. Other rows are returned as they are.
    """
    lengths = set(map(len, rows))
    if len(lengths) != 1 or lengths == {1}:
        return rows
    flags = [[_FLAGS.get(label_key(item)) for item in row] for row in rows]
    if {flag for row in flags for flag in row} != {False, True}:
        return rows
    return [[str(place) for place, flag in enumerate(row) if flag] for row in flags]
