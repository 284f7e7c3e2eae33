"""An export's `meta`."""

from typing import Any

from pydantic import ConfigDict

from mtl.core.objectives.kinds import HasObjective
from mtl.core.stored import Stored, key
from mtl.text.features import Feature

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


class OutputMeta(HasObjective):
    """What an export says about one of its answers."""

    name: str | None = key("name", None)  # of a table's output
    labels: list[str] = key("labels")  # a number has none
    columns: dict[str, Any] = key("columns")  # the training file's, a hint for reading other files
    metric: str | None = key("metric", None)  # the one that it was judged by
    joint: bool | None = key("joint", None)  # whether it is decoded together with others


class ExportMeta(OutputMeta):
    """What an export says about itself. Without `outputs`, it describes its one answer too."""

    version = FORMAT_VERSION
    format_version: int = key("format_version", FORMAT_VERSION)  # the one that the file has
    task: str = key("task")
    pair: bool = key("pair")
    tokenizer: dict[str, Any] = key("tokenizer")
    origin: Origin = key("origin")
    outputs: list[OutputMeta] | None = key("outputs", None)
    fields: int | None = key("fields", None)  # that a text has, if several
    features: list[Feature] | None = key("features", None)
    backbone: dict[str, Any] | None = key("backbone", None)  # a transformer's source and shape
    # If it gives a familiarity: the number of rows that this was calibrated on.
    familiarity: int | None = key("familiarity", None)
