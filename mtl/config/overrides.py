"""Setting a dotted key in a config dict, as `--set key=value` does."""

import re
from typing import Any

from mtl.config.safe_yaml import parse_yaml
from mtl.config.task import Column, Output
from mtl.core.cells import listed
from mtl.errors import InputError

# An output is named after its column, whose name may have dots and equals signs. So its name ends
# only where one of an output's keys follows.
_OUTPUT = re.compile(
    rf"tasks\.(?P<task>[^.=]+)\.outputs\.(?P<output>(?:(?!=\{{).)+?)\."
    rf"(?=(?:{'|'.join(Output.model_fields)})(?:[.=]|$))"
)


def apply_override(raw: dict[str, Any], override: str) -> tuple[str, ...]:
    """Apply one `key=value` to a config dict, and return the parts of the dotted key."""
    place = f"--set {override}"
    output, rest = _split_off_output(override)
    key, equals, text = rest.partition("=")
    if not equals or not key:
        raise InputError(f"{place}: write it as key=value, such as train.patience=6.")
    path = (*output, *key.strip().split("."))
    is_separator = path[-1] in ("delimiter", "label_separator")
    # A lone delimiter such as "," or "|" is YAML syntax, so it is taken as it stands.
    if is_separator and re.fullmatch(r".|[^\w'\"]+", text, re.DOTALL):
        value = text
    else:
        value, _ = parse_yaml(text, f"--set {'.'.join(path)}")
    _set(raw, path, value, place)
    return path


def set_key(raw: dict[str, Any], key: str, value: Any, place: str) -> tuple[str, ...]:
    """Set a dotted key in a config dict, and return the key's parts.

    Missing sections are created. `place` says where the setting came from, for the error message.
    """
    output, rest = _split_off_output(key)
    path = (*output, *rest.strip().split("."))
    _set(raw, path, value, place)
    return path


def _split_off_output(key: str) -> tuple[tuple[str, ...], str]:
    """Return the path to the output that `key` begins with, if any, and the rest of `key`."""
    found = _OUTPUT.match(key.lstrip())
    if found is None:
        return (), key
    return ("tasks", found["task"], "outputs", found["output"]), key.lstrip()[found.end() :]


def column_of(word: str) -> Column:
    """Return the column that a flag names. A few digits are a position; a year is a name."""
    return int(word) if re.fullmatch("[0-9]{1,3}", word) else word


def with_settings(outputs: Any) -> dict[Any, Any]:
    """Return a task's unchecked `outputs`, which may be a list, as a new dict by column."""
    if isinstance(outputs, dict):
        return dict(outputs)
    if not all(isinstance(column, str | int) for column in listed(outputs)):
        raise InputError("`outputs` lists something other than columns. Give names or positions.")
    return {column: {} for column in listed(outputs)}


def _set(raw: dict[str, Any], path: tuple[str, ...], value: Any, place: str) -> None:
    *parents, last = path
    node: dict[Any, Any] = raw
    for depth, part in enumerate(parents):
        key: Column = part
        if depth == 2 and part == "outputs":
            node[part] = with_settings(node.get(part))
        if depth == 3 and parents[2] == "outputs" and part not in node:
            key = column_of(part)
        if node.get(key) is None:
            node[key] = {}
        node = node[key]
        if not isinstance(node, dict):
            raise InputError(f"{place}: {part!r} is a value, and has no keys under it.")
    node[last] = value
