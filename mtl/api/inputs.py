"""From what Python callers give to a checked config, whose rows from memory have become files."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mtl.config.load import SPLITS, all_keys, checked_config, read_inputs, set_key
from mtl.config.schema import Config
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
    """Rows from memory are stored in `folder` under a hash, so that equal rows resume a run."""
    lines: dict[Any, Any] = {}
    if isinstance(inputs, Mapping):
        raw = _plain(inputs)
    elif isinstance(inputs, str | os.PathLike) or _are_paths(inputs, "train"):
        paths = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        raw, lines = read_inputs(list(map(Path, paths)))
    else:
        raise InputError(
            "Give a config's path, data files, or a dict such as "
            '{"tasks": {"NAME": {"train": rows}}}.'
        )
    for key, value in _dotted(settings):
        changed = set_key(raw, key, _plain(value, tuple(key.split("."))), key)
        lines = {known: at for known, at in lines.items() if known[: len(changed)] != changed}

    stored: set[Path] = set()
    folder = Path(os.path.abspath(folder))  # noqa: PTH100
    if folder.parent.is_file():
        raise InputError(f"{folder.parent} is a file. Give a folder as `out`.")
    before = {path for path in folder.glob("rows-*") if STORED_ROWS.fullmatch(path.name)}
    new_parent = not folder.parent.exists()
    try:
        for name, task in raw["tasks"].items() if isinstance(raw.get("tasks"), dict) else ():
            if not isinstance(task, dict):
                raise InputError(f'tasks.{name} is a dict, such as {{"train": rows}}.')
            for split in SPLITS:
                if _is_rows(task.get(split), split):
                    path = store_rows(task[split], folder, labelled=split != "unlabeled")
                    task[split] = str(path)
                    stored.add(path)
        yield checked_config(raw, lines)
    except InputError:
        _remove_unused(stored - before)
        with suppress(OSError):
            folder.rmdir()
            if new_parent:
                remove_if_unused(folder.parent)
        raise
    _remove_unused(before - stored)


def _remove_unused(paths: set[Path]) -> None:
    for path in paths:
        configs = (
            c for pattern in ("", "*/") for c in path.parents[1].glob(f"{pattern}config.yaml")
        )
        if not any(path.name.encode() in config.read_bytes() for config in configs):
            path.unlink(missing_ok=True)


def _dotted(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A dict for a section sets its keys, and leaves the section's others as they are."""
    for name, value in settings.items():
        key = f"{prefix}{name}"
        general = re.sub(r"^tasks\.[^.]+", "tasks.NAME", key)
        is_section = any(known.startswith(f"{general}.") for known in all_keys(Config))
        if is_section and isinstance(value, Mapping):
            yield from _dotted(value, f"{key}.")
        else:
            yield key, value


def _plain(value: Any, at: tuple[Any, ...] = ()) -> Any:
    """A copy in the types that YAML would have given. Rows are left as they are."""
    if len(at) == 3 and at[0] == "tasks" and at[2] in SPLITS and _is_rows(value, at[2]):
        return value
    if isinstance(value, Mapping):
        return {_plain(name): _plain(item, (*at, name)) for name, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _is_rows(value: Any, split: str) -> bool:
    simple = value is None or isinstance(value, str | os.PathLike | int | float | np.generic)
    return not simple and not _are_paths(value, split)


def _are_paths(value: Any, split: str) -> bool:
    """Only unlabeled rows can be bare strings, so only there must a path look like one."""

    def is_path(item: Any) -> bool:
        if not isinstance(item, str) or split != "unlabeled":
            return isinstance(item, str | os.PathLike)
        return bool(_FILE_NAME.fullmatch(item)) or os.path.isfile(item)  # noqa: PTH113

    return isinstance(value, list | tuple) and bool(value) and all(map(is_path, value))


def store_rows(data: Any, folder: Path, *, labelled: bool) -> Path:
    scratch = folder / f".rows-{os.getpid()}"
    with atomic(scratch) as partial, partial.open("w", encoding="utf-8") as file:
        for number, row in enumerate(rows_in(data), 1):
            named = row if isinstance(row, Mapping) else _named(row, number, labelled)
            # One gap makes floats of a frame's whole column of integers.
            whole = {k: int(v) for k, v in named.items() if isinstance(v, float) and v.is_integer()}
            file.write(json.dumps({**named, **whole}, default=_jsonable) + "\n")
    return scratch.replace(folder / f"rows-{content_hash(scratch)[:16]}.jsonl")


def _named(row: Any, number: int, labelled: bool) -> dict[str, Any]:
    cells = list(row) if isinstance(row, tuple) else [row]
    if cells and isinstance(cells[0], tuple | list):
        cells = [*cells[0], *cells[1:]]
    label = ["label"] if labelled else []
    texts = len(cells) - len(label)
    if texts not in (1, 2):
        wanted = "(text, label) or (text, text_b, label)" if labelled else "a text or a pair"
        raise InputError(f"Row {number} is {row!r:.60}. Give {wanted}, or a dict of columns.")
    return dict(zip([*INPUTS[:texts], *label], cells, strict=True))


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
