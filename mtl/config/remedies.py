"""The settings that messages offer, in forms that work when they are pasted."""

import json
import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mtl.config.safe_yaml import parse_yaml
from mtl.config.task import Reading, Task
from mtl.errors import InputError, on_command_line

_PLAIN = re.compile(r"[^\W\d][\w.]*")
_OFFERED = re.compile(rf"`({'|'.join(Task.model_fields)}): ([^`]+)`(?! \(--| out\b)")


def remedy(key: str, value: Any) -> str:
    """Return a setting as a message shows it, and as a config has it."""
    plain = isinstance(value, str) and _PLAIN.fullmatch(value)
    plain = plain and parse_yaml(value, key)[0] == value
    return f"`{key}: {value if plain else json.dumps(value, ensure_ascii=False)}`"


def with_flags(message: str, scope: str | None) -> str:
    """In a command, return the message with the flag beside each setting that it offers.

    `scope` is where such settings stand in the config, or None for a file that is read by itself.
    """
    if not on_command_line.get():
        return message

    def with_flag(found: re.Match[str]) -> str:
        key, value = found.groups()
        is_removal = message[: found.start()].endswith("Remove ")
        if is_removal or (scope is None and key not in Reading.model_fields):
            return found[0]
        setting = f"{key}={value}" if scope is None else f"{scope}.{key}={value}"
        return f"{found[0]} (--set {shlex.quote(setting)})"

    return _OFFERED.sub(with_flag, message)


@contextmanager
def offering_flags(scope: str | None, warnings: list[str]) -> Iterator[None]:
    """Apply `with_flags` to the block's error, and to what it adds to `warnings`."""
    known = len(warnings)
    try:
        yield
    except InputError as error:
        error.args = (with_flags(str(error), scope),)
        raise
    warnings[known:] = [with_flags(warning, scope) for warning in warnings[known:]]
