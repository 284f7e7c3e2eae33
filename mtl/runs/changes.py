"""How a config differs from the one that a run was started with."""

from typing import Any

LIMITS = ("train.max_steps", "train.max_epochs", "train.max_minutes", "train.patience")
# These change how a run is carried out or shown, not what it learns.
_FREE = (
    "format_version",
    "train.device",
    "train.replicas",
    "train.gpu_memory",
    "train.mixed_precision",
    "train.steps_per_call",
    "train.threads",
    "train.profile",
    "train.debug_numerics",
    "train.keep_checkpoints",
    "train.checkpoint_every",
    "train.log_every",
)
Plain = dict[str, Any]


def flatten(plain: Plain) -> Plain:
    flat: Plain = {"tasks": list(plain["tasks"])}
    sections = {f"tasks.{name}": task for name, task in plain["tasks"].items()}
    for key, value in (plain | sections).items():
        if key != "tasks":
            flat |= (
                {f"{key}.{k}": v for k, v in value.items()}
                if isinstance(value, dict)
                else {key: value}
            )
    return flat


def changed_keys(new: Plain, state: Plain) -> list[str]:
    """A value is unchanged if it is what was asked for then, or what that was decided to be."""
    now, requested, pinned = flatten(new), flatten(state["requested"]), flatten(state["pinned"])
    return [
        key
        for key, value in now.items()
        if key in requested and key not in _FREE and value not in (requested[key], pinned[key])
    ]


def describe(key: str, new: Plain, state: Plain) -> str:
    before, after = flatten(state["requested"])[key], flatten(new)[key]
    if "sha256:" in str(before) and "sha256:" in str(after):
        return f"{key} (other content)"
    return f"{key} ({before!r:.60} then, {after!r:.60} now)"


def raises_a_limit(pinned: Plain, before: Plain) -> bool:
    def above(new: Any, old: Any) -> bool:
        if isinstance(new, dict) or isinstance(old, dict):
            phases = new if isinstance(new, dict) else old
            sides = [x if isinstance(x, dict) else dict.fromkeys(phases, x) for x in (new, old)]
            return any(sides[0][phase] > sides[1][phase] for phase in phases)
        return old is not None and (new is None or new > old)

    return any(above(flatten(pinned)[key], flatten(before)[key]) for key in LIMITS)
