"""From a YAML file, a dict or data files, plus overrides, to a checked `Config`."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mtl.config.safe_yaml import Lines, parse_yaml, read_yaml
from mtl.config.schema import Config, Reading, Task, safe_name
from mtl.core.cells import listed
from mtl.errors import InputError, suggest

SPLITS = ("train", "dev", "test", "unlabeled")
BUILT_IN_VECTORS = ("auto", "corpus", "random")
ENCODER = "hf:"
_HELD_OUT_NAME = re.compile(r"(^|[._ -])(dev|test|val|valid|validation|eval)(set)?\d*($|[._ -])")
RASA = re.compile(r"^\ufeff?nlu:", re.MULTILINE)  # such YAML is data
_Schema = TypeVar("_Schema", bound=BaseModel)


def load_config(inputs: Sequence[Path], overrides: Sequence[str] = ()) -> Config:
    """One YAML config, or data files that each become a task. Paths come out absolute."""
    raw, lines = read_inputs(inputs)
    for override in overrides:
        changed = _override(raw, override)
        lines = {key: at for key, at in lines.items() if key[: len(changed)] != changed}
        lines[changed] = f"--set {override}"
    return checked_config(raw, lines)


def read_inputs(inputs: Sequence[Path]) -> tuple[dict[str, Any], Lines]:
    """A config's plain form, and where each of its keys stands."""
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
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    if not path.is_file():
        return True
    with path.open(encoding="utf-8", errors="replace") as file:
        return not RASA.search(file.read(1 << 20))


def checked_config(raw: dict[str, Any], lines: Lines) -> Config:
    _anchor(raw, Path.cwd())
    return _validate(Config, raw, lines)


def load_reading(overrides: Sequence[str]) -> Reading:
    """The reader's settings for one file, from `key=value` overrides."""
    raw: dict[str, Any] = {}
    lines = {_override(raw, override): f"--set {override}" for override in overrides}
    return _validate(Reading, raw, lines)


def paths_of(task: Task, split: str) -> list[Path]:
    """The files given for a split: none where it is absent or split off train."""
    value = getattr(task, split)
    if isinstance(value, str):
        return [Path(value)]
    return [Path(item) for item in value] if isinstance(value, list) else []


def label_files_of(task: Task, split: str, name: str) -> list[str | None]:
    """For each of the split's files: the one with its labels, if that is another."""
    files = task.label_file if isinstance(task.label_file, dict) else {"train": task.label_file}
    given, count = (
        listed(next((v for k, v in files.items() if k == split), None)),
        len(paths_of(task, split)),
    )
    if given and len(given) != count:
        raise InputError(
            f"tasks.{name}.label_file has {len(given)} files for {split}, which has {count}. Give "
            "one for each."
        )
    return given or [None] * count


def encoder_name(source: str | None) -> str | None:
    """The MODEL of `hf:MODEL`."""
    return source.removeprefix(ENCODER) if source and source.startswith(ENCODER) else None


def is_folder(source: str | None) -> bool:
    """Whether a checked config's `hf:MODEL` is a folder."""
    return Path(encoder_name(source) or "").is_absolute()


def vector_file(config: Config) -> Path | None:
    source = config.vectors.source
    return None if source in BUILT_IN_VECTORS or encoder_name(source) else Path(source)


def map_paths(
    raw: dict[str, Any],
    change: Callable[[str], str],
    on_disk: Callable[[str], bool] = os.path.isabs,
) -> None:
    """Replace every path in a config's plain form, which need not be valid yet.

    `on_disk` tells an encoder's folder from its name on the hub.
    """

    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return [changed(item) for item in value]
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        return change(os.fspath(value)) if isinstance(value, str | Path) else value

    def source(value: Any) -> Any:
        if not isinstance(value, str) or (name := encoder_name(value)) is None:
            return changed(value)
        if not name.strip():
            raise InputError("hf: needs a model after it, such as hf:intfloat/e5-small-v2.")
        return ENCODER + change(name) if on_disk(name) else value

    tasks, vectors = raw.get("tasks"), raw.get("vectors")
    for task in tasks.values() if isinstance(tasks, dict) else ():
        if isinstance(task, dict):
            task.update({key: changed(task[key]) for key in (*SPLITS, "label_file") if key in task})
    if isinstance(vectors, dict) and vectors.get("source", "corpus") not in BUILT_IN_VECTORS:
        vectors["source"] = source(vectors["source"])
    if isinstance(backbone := raw.get("backbone"), str) and encoder_name(backbone) is not None:
        raw["backbone"] = source(backbone)
    for key, convert in (("teacher", source), ("start_from", changed)):
        if key in raw:
            raw[key] = convert(raw[key])


def _anchor(raw: dict[str, Any], folder: Path) -> None:
    def absolute(path: str) -> str:
        if "\0" in path:
            raise InputError(f"{path!r} is not a path: it holds a NUL character.")
        return os.path.abspath(folder / os.path.expanduser(path))  # noqa: PTH100, PTH111

    def on_disk(name: str) -> bool:
        return name.startswith((".", "~", "/")) or Path(absolute(name)).is_dir()

    map_paths(raw, absolute, on_disk)


def _tasks_of(paths: Sequence[Path]) -> dict[str, Any]:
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


def _override(raw: dict[str, Any], override: str) -> tuple[str, ...]:
    key, equals, text = override.partition("=")
    if not equals or not key:
        raise InputError(f"--set {override}: write it as key=value, such as train.patience=6.")
    # A lone delimiter such as "," or "|" is YAML syntax.
    literal = key.strip().rpartition(".")[2] in ("delimiter", "label_separator")
    literal = literal and bool(re.fullmatch(r".|[^\w'\"]+", text, re.DOTALL))
    value = text if literal else parse_yaml(text, f"--set {key}")[0]
    return set_key(raw, key, value, f"--set {override}")


def set_key(raw: dict[str, Any], key: str, value: Any, place: str) -> tuple[str, ...]:
    """Set a dotted key, and return its parts."""
    *parents, last = path = tuple(key.strip().split("."))
    node = raw
    for part in parents:
        if node.get(part) is None:
            node[part] = {}
        node = node[part]
        if not isinstance(node, dict):
            raise InputError(f"{place}: {part!r} is a value, and has no keys under it.")
    node[last] = value
    return path


def _validate(schema: type[_Schema], raw: Any, lines: Lines) -> _Schema:
    try:
        return schema.model_validate(raw)
    except ValidationError as error:
        faults = error.errors()
    # A misspelt key also makes its rightful one missing; the misspelling is the cause.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    key, section = _key_of(schema, fault["loc"])
    name = ".".join(key)
    if fault["type"] == "extra_forbidden":
        message = f"unknown key {name!r}. {_nearest_key(key[-1], section, schema)}"
    elif fault["type"] == "missing":
        message = f"{name} is required."
    elif fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        message = f"{name}: {cause}" if name else cause
        message += "" if message.endswith((".", "?")) else "."
    else:
        same = [f["msg"] for f in faults if _key_of(schema, f["loc"])[0] == key]
        wanted = dict.fromkeys(
            re.sub(r"^Input should be | or instance of \w+", "", m) for m in same
        )
        message = f"{name} is {fault['input']!r:.60}; expected {', or '.join(wanted)}."
    places = [at for known, at in lines.items() if known[: len(key)] == key and key]
    places += [lines[key[:size]] for size in range(len(key), -1, -1) if key[:size] in lines]
    raise InputError(f"{places[0] if places else 'config'}: {message}")


def _key_of(
    schema: type[BaseModel], location: Sequence[int | str]
) -> tuple[tuple[str, ...], type[BaseModel]]:
    """The dotted key in one of pydantic's locations, and the section that holds it."""
    parts = [str(part) for part in location]
    size = 0
    while size < len(parts):
        field = schema.model_fields.get(parts[size])
        inner = field.annotation if field else None
        if schema is Config and parts[size] == "tasks":
            schema, size = Task, size + 2
        elif isinstance(inner, type) and issubclass(inner, BaseModel):
            schema, size = inner, size + 1
        else:
            return tuple(parts[: size + 1]), schema
    return tuple(parts), schema


def all_keys(schema: type[BaseModel], prefix: str = "") -> Mapping[str, Any]:
    """Each dotted key under `schema`, with its pydantic field."""
    keys: dict[str, Any] = {}
    for name, field in schema.model_fields.items():
        if schema is Config and name == "tasks":
            keys |= all_keys(Task, "tasks.NAME.")
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys |= all_keys(field.annotation, f"{prefix}{name}.")
        else:
            keys[prefix + name] = field
    return keys


def _nearest_key(name: str, section: type[BaseModel], schema: type[BaseModel]) -> str:
    elsewhere = [key for key in all_keys(schema) if key.rsplit(".", 1)[-1] == name]
    return suggest(elsewhere[0], elsewhere) if elsewhere else suggest(name, section.model_fields)
