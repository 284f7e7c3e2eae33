"""The errors that are shown as one message instead of a traceback."""

import difflib
import importlib.util
import re
from collections.abc import Iterable
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)
_ONLY_IN_THE_WHOLE = ("tensorflow", "sklearn", "scipy", "gensim", "onnx", "jinja2", "safetensors")


class InputError(ValueError):
    """A fault in the user's files, config or arguments. The command exits with status 2."""


class RunError(RuntimeError):
    """Work that could not be finished although its input was sound. The exit status is 1."""


def option(name: str) -> str:
    """Return how a message names an option: `--name` in a command, and `name` from Python."""
    return f"--{name.replace('_', '-')}" if on_command_line.get() else f"`{name}`"


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, or lists the known ones."""
    names = list(known)
    if nearest := difflib.get_close_matches(name, names, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from {some(names, most=25)}."


def some(values: Iterable[object], most: int = 5) -> str:
    """Return the first `most` values, quoted and shortened so that they are safe in a message."""
    items = list(values)
    shown = ", ".join(repr(v[:40] if isinstance(v, str) else v) for v in items[:most])
    if len(items) > most:
        return f"{shown} and {len(items) - most} more"
    return shown


def counted(number: int, one: str, several: str = "") -> str:
    """Return a number and the words that agree with it: "1 row is", "2,000 rows are", "2 rows".

    Without `several`, the plural is `one` with an "s".
    """
    plural = several or f"{one}s"
    return f"{number:,} {one if number == 1 else plural}"


def printable(text: str) -> str:
    """Return `text` with its control characters spelled out, so it cannot steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", lambda found: repr(found[0])[1:-1], text)


def printable_json(text: str) -> str:
    """Return JSON text with its C1 controls and Unicode's line breaks escaped.

    JSON lets them stand, but terminals and readers of lines obey them.
    """
    return re.sub("[\x7f-\x9f\u2028\u2029]", lambda found: f"\\u{ord(found[0]):04x}", text)


def require_whole_install(what: str, modules: Iterable[str] = _ONLY_IN_THE_WHOLE) -> None:
    """If a module is missing, raise an `InputError` that says that `what` needs all of mtl."""
    if not all(map(importlib.util.find_spec, modules)):
        raise InputError(
            f"{what} needs the whole of mtl, and this is its light install. Replace it: "
            "pip uninstall --yes mtl-text-light, and then in mtl's checkout pip install '.[serve]'."
        )


def require_extra(extra: str, *modules: str) -> None:
    """Raise an `InputError` that says to install `extra` if any of `modules` is missing."""
    if missing := [name for name in modules if importlib.util.find_spec(name) is None]:
        raise InputError(
            f"This needs {' and '.join(missing)}. Install mtl with its extra `{extra}`: in its "
            f"checkout, pip install '.[{extra}]'."
        )
