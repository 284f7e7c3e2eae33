"""An export's `meta`."""

from typing import Any

from pydantic import ConfigDict

from mtl.core.stored import Stored, key

FORMAT_VERSION = 3


class Origin(Stored):
    """How a model was trained. An earlier release's export keeps the other keys that it has."""

    model_config = ConfigDict(extra="allow")
    mtl: str = key("mtl")  # the release
    seed: int = key("seed")
    tasks: list[str] = key("tasks")  # those that its network trained with
    phase: str = key("phase")
    step: int = key("step")
    averaged: list[int] = key("averaged")  # the steps whose weights were averaged, if any were
    metric: str = key("metric")  # the one that chose it
    refit: bool | None = key("refit", None)  # whether it went on to train on its dev rows
    parts: list[str] | None = key("parts", None)  # those that `mtl export --parts` asked for
    int8: bool | None = key("int8", None)


class ExportMeta(Stored):
    """What an export says about itself."""

    version = FORMAT_VERSION
    format_version: int = key("format_version", FORMAT_VERSION)  # the one that the file has
    task: str = key("task")
    labels: list[str] = key("labels")
    pair: bool = key("pair")
    columns: dict[str, Any] = key("columns")  # the training file's, a hint for reading other files
    tokenizer: dict[str, Any] = key("tokenizer")
    origin: Origin = key("origin")
    objective: str | None = key("objective", None)
    thresholds: list[float] | None = key("thresholds", None)  # with several labels a row
    backbone: dict[str, Any] | None = key("backbone", None)  # a transformer's source and shape
