"""The one rule for every file that a user tells mtl to write.

An output is never one of the command's inputs, and never part of a run. It may replace an empty
file, or an earlier output of its own kind, and nothing else.
"""

import json
import os
import re
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from mtl.errors import InputError
from mtl.files import SAVED_MODEL, real_path
from mtl.runs.folder import refuse_part_of_run

_START = 10_000_000


class Kind(NamedTuple):
    name: str
    recognises: Callable[[Path], bool]


def _start(path: Path, size: int = _START) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _is_model(path: Path) -> bool:
    """By its name too, so that a damaged export can be written again."""
    if path.suffix.lower() in (".pb", ".onnx"):
        return True
    return _start(path, 1) in b"\x08\x0a" and b'{"format_version":' in _start(path, 2**31)


def _is_test_vectors(path: Path) -> bool:
    return _start(path, 1) == b"{" and {"tolerance", "cases"} <= json.loads(_start(path, -1)).keys()


def _is_predictions(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book, book.open("xl/workbook.xml") as index:
            return b'name="predictions"' in index.read(_START)
    start = _start(path)
    if start.startswith(b"{"):
        keys = json.loads(start.partition(b"\n")[0]).keys()
        return "matches" in keys or {"label", "prob"} <= keys
    return bool(re.search(rb"predicted_label_*\W+confidence|match_1_*\W+prob_1", start))


MODEL = Kind("export", _is_model)
TEST_VECTORS = Kind("file of test vectors", _is_test_vectors)
PREDICTIONS = Kind("file of predictions", _is_predictions)
REQUEST_LOG = Kind(
    "request log", lambda path: bool(re.match(rb'{"time": "[^"]+", "model"', _start(path)))
)
SCHEMA = Kind("schema of mtl's", lambda path: b'"title": "mtl config"' in _start(path))
EDITED = Kind("empty file", lambda _: False)  # people work in configs and sheets, so those stay


def check_output(out: Path, kind: Kind, inputs: Iterable[Path | IO[bytes] | None] = ()) -> None:
    refuse_part_of_run(out)
    if any(_is_same(out, source) for source in inputs if source is not None):
        raise InputError(f"{out} would overwrite the input. Choose another name.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give the name of a file to write.")
    if not out.exists():
        return
    with suppress(ValueError, KeyError, RecursionError, zipfile.BadZipFile):
        if out.is_file() and (out.stat().st_size == 0 or kind.recognises(real_path(out))):
            return
    raise InputError(f"{out} exists, and is no {kind.name}. Choose another name, or delete it.")


def check_saved_model(out: Path) -> None:
    if out.is_file() or any(path.name != SAVED_MODEL for path in out.glob("[!.]*")):
        raise InputError(f"{out} holds something else. Give a new folder for the SavedModel.")
    check_output(out / SAVED_MODEL, MODEL)


def _is_same(out: Path, source: Path | IO[bytes]) -> bool:
    with suppress(OSError, ValueError):  # one of them is no file
        status = source.stat() if isinstance(source, Path) else os.fstat(source.fileno())
        return os.path.samestat(out.stat(), status)
    return False
