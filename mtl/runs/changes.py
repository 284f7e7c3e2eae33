"""How a config differs from the one that a run was started with."""

from pathlib import Path
from typing import Any

from mtl.config.load import is_folder, map_paths
from mtl.config.schema import Config
from mtl.files import content_hash
from mtl.runs.folder import RunFolder
from mtl.runs.state import Plain, RunState

LIMITS = ("train.max_steps", "train.max_epochs", "train.max_minutes", "train.patience")
# These change how a run is carried out or shown, not what it learns.
_FREE = {
    "format_version",
    "train.checkpoint_every",
    "train.debug_numerics",
    "train.device",
    "train.gpu_memory",
    "train.keep_checkpoints",
    "train.log_every",
    "train.mixed_precision",
    "train.profile",
    "train.replicas",
    "train.steps_per_call",
    "train.threads",
}


def by_content(config: Config) -> Plain:
    """Return the config as JSON values, with each path replaced by a hash of what is there."""
    plain = config.model_dump(mode="json")
    map_paths(plain, _hash_of_path)
    # A list of one file or column means the same as that file or column alone.
    for task in plain["tasks"].values():
        for key, value in task.items():
            if isinstance(value, list) and len(value) == 1 and key != "labels":
                task[key] = value[0]
    return plain


def _hash_of_path(path: str) -> str:
    """Return a hash of the file or folder at `path`."""
    run = RunFolder(Path(path))
    # Only a run's kept models count, whatever has been logged or exported since.
    content = run.path / "kept" if run.is_run() else run.path
    return f"sha256:{content_hash(content)}"


def pinned_form(requested: Plain, resolved: Config) -> Plain:
    """Return the `requested` config with each `auto` replaced by its value in `resolved`."""
    pinned = requested | resolved.model_dump(mode="json", include={"text", "model", "train"})
    pinned["tasks"] = {
        name: task | {"class_weights": resolved.tasks[name].class_weights}
        for name, task in requested["tasks"].items()
    }
    if not is_folder(resolved.backbone):
        pinned["backbone"] = resolved.backbone
    pinned["vectors"] = requested["vectors"] | {"dim": resolved.vectors.dim}
    return pinned


def flatten(plain: Plain) -> Plain:
    """Return the config's values by dotted key. The key `tasks` has a list of the task names."""
    entries = {key: value for key, value in plain.items() if key != "tasks"}
    for name, task in plain["tasks"].items():
        entries[f"tasks.{name}"] = task
    flat: Plain = {"tasks": list(plain["tasks"])}
    for key, value in entries.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner_key}": inner for inner_key, inner in value.items()}
        else:
            flat[key] = value
    return flat


def changed_keys(new: Plain, state: RunState) -> list[str]:
    """Return the dotted keys in which the config `new` differs from the run's.

    A value is unchanged if it is what was asked for then, or what that was decided to be. Keys that
    have no effect on what a run learns are not compared.
    """
    now = flatten(new)
    requested = flatten(state.requested)
    pinned = flatten(state.pinned)
    compared = (key for key in now if key in requested and key not in _FREE)
    return [key for key in compared if now[key] not in (requested[key], pinned[key])]


def describe(keys: list[str], new: Plain, state: RunState) -> str:
    """Return, for a message, how the first eight of `keys` differ between the run and `new`."""

    def change(before: Any, after: Any) -> str:
        if "sha256:" in str(before) and "sha256:" in str(after):
            return "other content"
        return f"{before!r:.60} then, {after!r:.60} now"

    then = flatten(state.requested)
    now = flatten(new)
    return "; ".join(f"{key} ({change(then[key], now[key])})" for key in keys[:8])


def as_begun(config: Config, state: RunState) -> Config:
    """Return the config with each `auto` as the run decided it when it began."""
    plain = config.model_dump()
    requested = state.requested
    pinned = state.pinned
    for section in ("text", "vectors", "model", "train"):
        _pin_autos(plain[section], requested[section], pinned[section])
    for task in plain["tasks"].keys() & requested["tasks"]:
        _pin_autos(plain["tasks"][task], requested["tasks"][task], pinned["tasks"][task])
    if config.backbone == requested.get("backbone"):  # the pinned name also has the model's commit
        plain["backbone"] = pinned.get("backbone")
    return Config.model_validate(plain)


def _pin_autos(section: Plain, requested: Plain, pinned: Plain) -> None:
    """Give each key of `section` its pinned value, if it is `auto` now and was requested so."""
    for key, then in requested.items():
        if then == section[key] == "auto":
            section[key] = pinned[key]


def raises_a_limit(pinned: Plain, before: Plain) -> bool:
    """Return whether any of the `LIMITS` is higher in the config `pinned` than in `before`."""
    new = flatten(pinned)
    old = flatten(before)
    return any(_is_higher(new[key], old[key]) for key in LIMITS)


def _is_higher(new: Any, old: Any) -> bool:
    """Compare two limits. Each is a number, a dict of numbers by phase, or None for no limit."""
    if isinstance(new, dict) or isinstance(old, dict):
        phases = new if isinstance(new, dict) else old
        return any(_in_phase(new, phase) > _in_phase(old, phase) for phase in phases)
    if old is None:
        return False
    return new is None or new > old


def _in_phase(limit: Any, phase: str) -> Any:
    return limit[phase] if isinstance(limit, dict) else limit
