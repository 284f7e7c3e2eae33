"""Labels that come as objects: `[{"id": 7, "name": "bug"}]` from a tracker or Label Studio."""

import json
import re
from contextlib import suppress
from typing import Any

from mtl.config.safe_yaml import parse_yaml
from mtl.core.cells import Several, cell_of, listed
from mtl.errors import InputError

LEVELS = " > "  # between the levels of a taxonomy's label
_LIKELY_KEYS = ("name", "label", "title", "value")
_PYTHON_OBJECT = re.compile(r"\[?\{'[^']*': ")


def objects_in(cell: str) -> list[dict[str, Any]]:
    """Return the objects that a cell lists, as typed values, JSON or Python's text, if any."""
    value: Any = None
    if isinstance(cell, Several):
        value = _plain(cell)
    elif _PYTHON_OBJECT.match(cell):
        with suppress(InputError):
            value, _ = parse_yaml(cell, "a cell")  # it has the same brackets and quotes
    elif cell.lstrip("[ \n")[:1] == "{":
        with suppress(ValueError, RecursionError):
            value = json.loads(cell, parse_int=str, parse_float=str)
    items = listed(value)
    return items if all(isinstance(item, dict) for item in items) else []


def _plain(cell: str) -> Any:
    if not isinstance(cell, Several):
        return cell
    items = [_plain(item) for item in cell.items]
    return items if cell.keys is None else dict(zip(cell.keys, items, strict=True))


def values_at(objects: list[dict[str, Any]], path: str) -> list[str]:
    """Return the objects' values at a dotted path. A list among a list's items is a taxonomy's."""
    found: list[Any] = objects
    for key in path.split("."):
        found = [x for item in found if isinstance(item, dict) for x in listed(item.get(key))]
    return [LEVELS.join(map(cell_of, listed(value))) for value in found]


def only_key(objects: list[dict[str, Any]]) -> str | None:
    """Return the one key that the objects have, or None if they have several."""
    keys = {key for item in objects for key in item}
    return keys.pop() if len(keys) == 1 else None


def likeliest_path(objects: list[dict[str, Any]]) -> str:
    """Return the dotted path to what seems to be the objects' name."""
    first = objects[0]
    key = next((key for key in _LIKELY_KEYS if key in first), None)
    key = key or next((k for k, x in first.items() if isinstance(x, dict) and x), None)
    key = key or next(iter(first))
    inner = first[key]
    return f"{key}.{likeliest_path([inner])}" if isinstance(inner, dict) and inner else key


def are_names(objects: list[dict[str, Any]]) -> bool:
    """Return whether the objects have just one key, with no further objects under it."""
    key = only_key(objects)
    inner = [x for item in objects for x in listed(item.get(key or ""))]
    return key is not None and not any(isinstance(x, dict) for x in inner)
