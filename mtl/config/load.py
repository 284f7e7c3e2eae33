"""Turning a YAML file, a dict or data files, plus overrides, into a checked `Config`."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mtl.config.column_flags import ColumnFlags, set_columns
from mtl.config.overrides import apply_override
from mtl.config.safe_yaml import Lines, read_yaml
from mtl.config.schema import Config, safe_name
from mtl.config.task import Reading, Task
from mtl.config.validation import validate
from mtl.core.cells import listed
from mtl.errors import InputError, suggest

SPLITS = ("train", "dev", "test", "unlabeled")
BUILT_IN_VECTORS = ("auto", "corpus", "random")
ENCODER = "hf:"
_PATH_KEYS = (*SPLITS, "label_file")  # the keys of a task that can hold paths
_HELD_OUT_NAME = re.compile(r"(^|[._ -])(dev|test|val|valid|validation|eval)(set)?\d*($|[._ -])")
RASA = re.compile(r"^\ufeff?nlu:", re.MULTILINE)  # YAML with this key is Rasa data, not a config
_SETS_A_COLUMN = re.compile(r"tasks\.[^.=]+\.(text|text_b|label|features|objective)=")


def load_config(
    inputs: Sequence[Path], overrides: Sequence[str] = (), columns: ColumnFlags | None = None
) -> Config:
    """Return the checked config for one YAML file, or for data files that each become a task.

    Each override is `key=value`, as `--set` takes it. The config's paths come out absolute.
    """
    raw, lines = read_inputs(inputs)
    names_target = any(override.partition("=")[0].strip() == "target" for override in overrides)
    if columns is not None and columns.label_names and not lines and not names_target:
        # The files are all one task's, such as an inbox and the sheets that were filled in for it.
        raw["tasks"] = {next(iter(raw["tasks"])): {"train": list(map(str, inputs))}}
    for override in overrides:
        changed = apply_override(raw, override)
        lines = lines_without(lines, changed)
        lines[changed] = f"--set {override}"
    if columns is not None and any(columns):
        set_columns(raw, columns)
        for override in filter(_SETS_A_COLUMN.match, overrides):  # a pasted remedy must win
            apply_override(raw, override)
        _refuse_unused_outputs(raw, lines)
    return checked_config(raw, lines)


def _refuse_unused_outputs(raw: dict[str, Any], lines: Lines) -> None:
    """Raise if `--set` is about an output that is not among the columns of `--label`."""
    for key, place in lines.items():
        if place.startswith("--set ") and len(key) > 4 and key[2] == "outputs":
            task = raw["tasks"][key[1]]
            names = list(map(str, task.get("outputs") or listed(task.get("label"))))
            if key[3] not in names:
                raise InputError(f"{place}: {key[3]!r} is no output. {suggest(key[3], names)}")


def lines_without(lines: Lines, key: tuple[str, ...]) -> Lines:
    """Return a copy of `lines` that lacks `key` and every key under it."""
    return {known: place for known, place in lines.items() if known[: len(key)] != key}


def read_inputs(inputs: Sequence[Path]) -> tuple[dict[str, Any], Lines]:
    """Return the inputs as an unchecked config dict, and the place where each key stands."""
    if not any(map(_is_config, inputs)):
        return {"tasks": _tasks_of(inputs)}, {}
    if len(inputs) > 1:
        raise InputError("Give either one YAML config or data files, not several configs.")
    raw, lines = read_yaml(inputs[0])
    if not isinstance(raw, dict):
        raise InputError(f"{inputs[0]}:1: a config is a mapping with the key `tasks`.")
    _anchor(raw, inputs[0].parent)
    return raw, lines


def _is_config(path: Path) -> bool:
    """Return whether `path` is a config. A missing YAML file counts, and Rasa data does not."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    if not path.is_file():
        return True
    with path.open(encoding="utf-8", errors="replace") as file:
        return not RASA.search(file.read(1 << 20))


def checked_config(raw: dict[str, Any], lines: Lines) -> Config:
    """Return the `Config` for a config dict, or raise an error that names the place in `lines`.

    Relative paths in `raw` are made absolute, in place, from the working directory.
    """
    _anchor(raw, Path.cwd())
    return validate(Config, raw, lines)


def load_reading(overrides: Sequence[str]) -> Reading:
    """Return the settings for reading one file, from `key=value` overrides."""
    raw: dict[str, Any] = {}
    lines: Lines = {}
    for override in overrides:
        changed = apply_override(raw, override)
        lines[changed] = f"--set {override}"
    return validate(Reading, raw, lines)


def paths_of(task: Task, split: str) -> list[Path]:
    """Return the files given for a split. There are none if it is absent or split off train."""
    value = getattr(task, split)
    if isinstance(value, str):
        return [Path(value)]
    return [Path(item) for item in value] if isinstance(value, list) else []


def label_files_of(task: Task, split: str, name: str) -> list[str | None]:
    """Return, for each of the split's files, the separate file that has its labels, or None.

    `name` is the task's name, for the error message.
    """
    by_split: dict[Any, Any] = {"train": task.label_file}
    if isinstance(task.label_file, dict):
        by_split = task.label_file
    given = listed(by_split.get(split))
    count = len(paths_of(task, split))
    if not given:
        return [None] * count
    if len(given) != count:
        raise InputError(
            f"tasks.{name}.label_file has {len(given)} files for {split}, which has {count}. Give "
            "one for each."
        )
    return given


def encoder_name(source: str | None) -> str | None:
    """Return the MODEL of `hf:MODEL`, or None for any other source."""
    return source.removeprefix(ENCODER) if source and source.startswith(ENCODER) else None


def is_folder(source: str | None) -> bool:
    """Return whether a checked config's `hf:MODEL` is a folder, and not a name on the hub."""
    return Path(encoder_name(source) or "").is_absolute()


def vector_file(config: Config) -> Path | None:
    """Return the file of word vectors that the config names, or None if it names no file."""
    source = config.vectors.source
    return None if source in BUILT_IN_VECTORS or encoder_name(source) else Path(source)


def map_paths(
    raw: dict[str, Any],
    change: Callable[[str], str],
    on_disk: Callable[[str], bool] = os.path.isabs,
) -> None:
    """Replace every path in a config dict with `change(path)`. The config need not be valid yet.

    `on_disk` is given the MODEL of each `hf:MODEL`, and says whether it is a folder. A name on the
    hub is left as it is.
    """

    def changed_paths(value: Any) -> Any:
        if isinstance(value, list):
            return [changed_paths(item) for item in value]
        if isinstance(value, dict):
            return {key: changed_paths(item) for key, item in value.items()}
        return change(os.fspath(value)) if isinstance(value, str | Path) else value

    def changed_source(value: Any) -> Any:
        """Change a value that is either a path or `hf:MODEL`."""
        name = encoder_name(value) if isinstance(value, str) else None
        if name is None:
            return changed_paths(value)
        if not name.strip():
            raise InputError("hf: needs a model after it, such as hf:intfloat/e5-small-v2.")
        return ENCODER + change(name) if on_disk(name) else value

    tasks = raw.get("tasks")
    if isinstance(tasks, dict):
        for task in tasks.values():
            if isinstance(task, dict):
                task.update({key: changed_paths(task[key]) for key in _PATH_KEYS if key in task})
    vectors = raw.get("vectors")
    if isinstance(vectors, dict) and vectors.get("source", "corpus") not in BUILT_IN_VECTORS:
        vectors["source"] = changed_source(vectors["source"])
    backbone = raw.get("backbone")
    if isinstance(backbone, str) and encoder_name(backbone) is not None:
        raw["backbone"] = changed_source(backbone)
    if "teacher" in raw:
        raw["teacher"] = changed_source(raw["teacher"])
    if "start_from" in raw:
        raw["start_from"] = changed_paths(raw["start_from"])


def _anchor(raw: dict[str, Any], folder: Path) -> None:
    """Make every path in a config dict absolute. A relative one starts from `folder`."""

    def absolute(path: str) -> str:
        if "\0" in path:
            raise InputError(f"{path!r} is not a path: it holds a NUL character.")
        return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111

    def on_disk(name: str) -> bool:
        return name.startswith((".", "~", "/")) or Path(absolute(name)).is_dir()

    map_paths(raw, absolute, on_disk)


def _tasks_of(paths: Sequence[Path]) -> dict[str, Any]:
    """Return a config's `tasks` with one task for each data file, named after the file."""
    tasks: dict[str, Any] = {}
    for path in paths:
        name = safe_name(path.absolute().name.split(".")[0])
        if (path / "run.json").is_file():
            raise InputError(
                f"{path} is a run folder, and this command takes data files or one config, such "
                f"as {path / 'config.yaml'}. To score finished runs, use `mtl evaluate`."
            )
        if _HELD_OUT_NAME.search(path.name.lower()):
            raise InputError(
                f"{path} is named like a dev or test set, and would be trained on. Give it as the "
                "setting tasks.NAME.test (or .dev), or name it as `train` in a config."
            )
        if name in tasks:
            raise InputError(
                f"{tasks[name]['train']} and {path} would both be the task {name!r}. Rename one, "
                "or list both under one task's `train` in a config."
            )
        tasks[name] = {"train": str(path)}
    return tasks
