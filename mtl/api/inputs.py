"""Turning what Python callers give into a checked config. Rows in memory become files."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mtl.config.load import SPLITS, checked_config, lines_without, read_inputs
from mtl.config.overrides import set_key
from mtl.config.safe_yaml import Lines
from mtl.config.schema import Config
from mtl.config.validation import all_keys
from mtl.core.frames import rows_in
from mtl.core.task import INPUTS
from mtl.data.readers.reader import STORED_ROWS
from mtl.errors import InputError
from mtl.files import atomic, content_hash
from mtl.runs.folder import remove_if_unused

Format = Literal["pb", "savedmodel", "onnx"]
PathLike = str | os.PathLike[str]
Inputs = PathLike | Sequence[PathLike] | Mapping[str, Any]
_FILE_NAME = re.compile(r"\S+\.(txt|csv|tsv|jsonl?|xlsx?|parquet|gz)", re.IGNORECASE)


@contextmanager
def configured(inputs: Inputs, settings: Mapping[str, Any], folder: Path) -> Iterator[Config]:
    """Yield the checked config for `inputs`, with the dotted keys in `settings` overridden.

    Rows from memory are stored in `folder` under a hash, so that equal rows resume a run. If the
    block succeeds, the rows of earlier calls are deleted; on an `InputError`, this call's are.
    Rows that a run's config names are always kept.
    """
    raw, lines = _read(inputs)
    for key, value in _dotted(settings):
        plain = _plain(value, at=tuple(key.split(".")))
        changed = set_key(raw, key, plain, place=key)
        lines = lines_without(lines, changed)

    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    if folder.parent.is_file():
        raise InputError(f"{folder.parent} is a file. Give a folder as `out`.")
    stored_before = {path for path in folder.glob("rows-*") if STORED_ROWS.fullmatch(path.name)}
    stored_now: set[Path] = set()
    parent_is_new = not folder.parent.exists()
    try:
        for task, split in _splits_in_memory(raw):
            path = store_rows(task[split], folder, labelled=split != "unlabeled")
            task[split] = str(path)
            stored_now.add(path)
        yield checked_config(raw, lines)
    except InputError:
        _remove_unused(stored_now - stored_before)
        with suppress(OSError):
            folder.rmdir()
            if parent_is_new:
                remove_if_unused(folder.parent)
        raise
    _remove_unused(stored_before - stored_now)


def _read(inputs: Inputs) -> tuple[dict[str, Any], Lines]:
    """Return the inputs as an unchecked config dict, and the place where each key stands."""
    if isinstance(inputs, Mapping):
        return _plain(inputs), {}
    if isinstance(inputs, str | os.PathLike):
        return read_inputs([Path(inputs)])
    if _are_paths(inputs, "train"):
        return read_inputs([Path(path) for path in inputs])
    raise InputError(
        'Give a config\'s path, data files, or a dict such as {"tasks": {"NAME": {"train": rows}}}.'
    )


def _splits_in_memory(raw: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield the task's dict and the split's name for each split that is given as rows."""
    tasks = raw.get("tasks")
    if not isinstance(tasks, dict):
        return
    for name, task in tasks.items():
        if not isinstance(task, dict):
            raise InputError(f'tasks.{name} is a dict, such as {{"train": rows}}.')
        for split in SPLITS:
            if _is_rows(task.get(split), split):
                yield task, split


def _remove_unused(paths: set[Path]) -> None:
    """Delete these files of rows, except those that a run's config names."""
    for path in paths:
        out = path.parents[1]  # a run, or a folder of runs
        configs = [*out.glob("config.yaml"), *out.glob("*/config.yaml")]
        if not any(path.name.encode() in config.read_bytes() for config in configs):
            path.unlink(missing_ok=True)


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting's dotted key and value.

    A dict for a section yields its own keys, so that the section's others stay as they are.
    """
    for name, value in settings.items():
        key = f"{prefix}{name}"
        general = re.sub(r"^tasks\.[^.]+", "tasks.NAME", key)
        is_section = any(known.startswith(f"{general}.") for known in all_keys(Config))
        if is_section and isinstance(value, Mapping):
            yield from _dotted(value, f"{key}.")
        else:
            yield key, value


def _plain(value: Any, at: tuple[Any, ...] = ()) -> Any:
    """Return a copy of `value` in the types that YAML would have given, but leave rows alone.

    `at` is the path of the key that holds `value`.
    """
    is_split = len(at) == 3 and at[0] == "tasks" and at[2] in SPLITS
    if is_split and _is_rows(value, split=at[2]):
        return value
    if isinstance(value, Mapping):
        return {_plain(name): _plain(item, (*at, name)) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_rows(value: Any, split: str) -> bool:
    """Return whether a split's value is rows in memory, and not paths, a number or None."""
    simple = value is None or isinstance(value, str | os.PathLike | int | float | np.generic)
    return not simple and not _are_paths(value, split)


def _are_paths(value: Any, split: str) -> bool:
    """Return whether a split's value is a list of paths."""
    if not isinstance(value, list | tuple) or not value:
        return False
    return all(_is_path(item, split) for item in value)


def _is_path(item: Any, split: str) -> bool:
    # Only unlabeled rows can be bare strings, so only there must a path look like one.
    if isinstance(item, str) and split == "unlabeled":
        return bool(_FILE_NAME.fullmatch(item)) or os.path.isfile(item)  # noqa: PTH113
    return isinstance(item, str | os.PathLike)


def store_rows(data: Any, folder: Path, *, labelled: bool) -> Path:
    """Write rows from memory into `folder` as JSON lines, and return the file's path.

    The file is named by a hash of its content. `labelled` says whether the last value of a row
    without column names is its label.
    """
    scratch = folder / f".rows-{os.getpid()}"
    with atomic(scratch) as partial, partial.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows_in(data), 1):
            named = row if isinstance(row, Mapping) else _named(row, number, labelled)
            # One gap makes floats of a frame's whole column of integers.
            whole = {k: int(v) for k, v in named.items() if isinstance(v, float) and v.is_integer()}
            file.write(json.dumps({**named, **whole}, default=_jsonable) + "\n")
    return scratch.replace(folder / f"rows-{content_hash(scratch)[:16]}.jsonl")


def _named(row: Any, number: int, labelled: bool) -> dict[str, Any]:
    """Return a row that has no column names as a dict of its text or pair, and its label."""
    cells = list(row) if isinstance(row, tuple) else [row]
    if cells and isinstance(cells[0], tuple | list):  # such as ((text, text_b), label)
        cells = [*cells[0], *cells[1:]]
    label = ["label"] if labelled else []
    texts = len(cells) - len(label)
    if texts not in (1, 2):
        wanted = "(text, label) or (text, text_b, label)" if labelled else "a text or a pair"
        raise InputError(f"Row {number} is {row!r:.60}. Give {wanted}, or a dict of columns.")
    return dict(zip([*INPUTS[:texts], *label], cells, strict=True))


def _jsonable(value: Any) -> Any:
    """Return what to write for a value that JSON has no type for."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
