"""The one rule for every file that a user tells mtl to write.

An output is never one of the command's inputs, and never part of a run. It may replace an empty
file, or one that holds nothing but an earlier result of the same job. Anything else takes
`--overwrite`.
"""

import json
import mmap
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mtl.core.labels import label_key
from mtl.errors import InputError, option, some
from mtl.files import SAVED_MODEL
from mtl.runs.folder import refuse_part_of_run

# Takes a file that exists, and returns the reason why it must stay, or None if it may be replaced.
Objection = Callable[[Path], str | None]
_START_BYTES = 10_000_000  # how much of a file is read in order to recognise it
_META_BYTES = 100_000_000  # the most that is read of an export's `meta`
_META_START = b'{"format_version":'


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_START_BYTES)


def unless_request_log(path: Path) -> str | None:
    """Return the reason to keep the file, or None if it is a log of the server's requests."""
    is_log = re.match(rb'{"time": "[^"]+", "model"', _start(path))
    return None if is_log else "it is no request log"


def unless_schema(path: Path) -> str | None:
    """Return the reason to keep the file, or None if it is the schema of mtl's config."""
    return None if b'"title": "mtl config"' in _start(path) else "it is no schema of mtl's"


def always(_: Path) -> str:
    """Return a reason to keep any file. This is for configs and sheets, which people work in."""
    return "it may hold your work"


def unless_model_of(task: str, labels: Iterable[str]) -> Objection:
    """Return an objection to replacing any file but an earlier export of `task`.

    Tasks are often named alike, so half the old export's labels must also be in `labels`.
    """
    known = set(map(label_key, labels))

    def objection(path: Path) -> str | None:
        meta = _meta_in(path)
        if meta is None:
            return "it is no model that mtl exported"
        if meta["task"] != task:
            return f"it is the model of another task, {meta['task']!r}"
        shared = known.intersection(map(label_key, meta["labels"]))
        if 2 * len(shared) < len(meta["labels"]):
            return f"it is a model of other labels, {some(meta['labels'])}"
        return None

    return objection


def _meta_in(path: Path) -> Mapping[str, Any] | None:
    """Return the task and the labels of an export, or None if the file is no export.

    They are in its `meta`, which stands in every format as plain JSON.
    """
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.find(_META_START)
        is_protobuf = content[:1] in (b"\x08", b"\x0a")
        if not is_protobuf or start < 0:
            return None
        text = content[start : start + _META_BYTES].decode(errors="replace")
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        meta, _ = json.JSONDecoder().raw_decode(text)
        labels = [str(label) for own in meta.get("outputs", [meta]) for label in own["labels"]]
        return {"task": meta["task"], "labels": labels}
    return None


def check_output(
    out: Path,
    objection: Objection,
    inputs: Iterable[Path | IO[bytes] | None] = (),
    overwrite: bool | None = None,
) -> None:
    """Raise if the file `out` must not be written.

    `objection` decides whether a file that is already there may be replaced, and `inputs` are what
    the command reads. `overwrite` is None for a command that lacks that option.
    """
    refuse_part_of_run(out)
    if any(_is_same(out, source) for source in inputs if source is not None):
        raise InputError(f"{out} would overwrite the input. Choose another name.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file to write.")
    if out.exists() and not out.is_file():
        raise InputError(f"{out} is a pipe or a device. Give the name of a file to write.")
    if overwrite or not out.exists() or out.stat().st_size == 0:
        return
    if reason := objection(out):
        remedy = "delete it" if overwrite is None else f"replace it with {option('overwrite')}"
        raise InputError(f"{out} exists, and {reason}. Choose another name, or {remedy}.")


def check_saved_model(out: Path, objection: Objection, overwrite: bool) -> None:
    """Raise if a SavedModel must not be written to the folder `out`, as `check_output` would."""
    if out.is_file() or any(path.name != SAVED_MODEL for path in out.glob("[!.]*")):
        raise InputError(f"{out} holds something else. Give a new folder for the SavedModel.")
    check_output(out / SAVED_MODEL, objection, overwrite=overwrite)


def _is_same(out: Path, source: Path | IO[bytes]) -> bool:
    """Return whether `out` is the very file that `source` names or reads from."""
    with suppress(OSError, ValueError):  # one of them is no file
        status = source.stat() if isinstance(source, Path) else os.fstat(source.fileno())
        return os.path.samestat(out.stat(), status)
    return False
