"""The errors that are shown as one message instead of a traceback."""

import difflib
import importlib.util
import re
from collections.abc import Iterable
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)


class InputError(ValueError):
    """A fault in the user's files, config or arguments. The command exits with status 2."""


class RunError(RuntimeError):
    """Work that could not be finished although its input was sound. The exit status is 1."""


def option(name: str) -> str:
    """For a message: a command's flag, or from Python the argument of that name."""
    return f"--{name.replace('_', '-')}" if on_command_line.get() else f"`{name}`"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them where none is near."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {some(names, most=25)}."


def some(values: Iterable[object], most: int = 5) -> str:
    """The first few values, quoted and shortened so that they are safe in a message."""
    items = list(values)
    shown = ", ".join(repr(v[:40] if isinstance(v, str) else v) for v in items[:most])
    return shown + (f" and {len(items) - most} more" if len(items) > most else "")


def counted(number: int, one: str, several: str = "") -> str:
    """A number and the words that agree with it: "1 row is", "2,000 rows are", "2 rows"."""
    return f"{number:,} {one if number == 1 else several or one + 's'}"


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


def printable_json(text: str) -> str:
    """JSON lets C1 controls and Unicode's line breaks stand, which terminals and readers obey."""
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def require_extra(extra: str, *modules: str) -> None:
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"This needs {' and '.join(missing)}. Install mtl with its extra `{extra}`: in its "
            f"checkout, pip install '.[{extra}]'."
        )
