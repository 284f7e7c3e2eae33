"""An export's `meta`."""

from typing import Any

from mtl.core.stored import Stored, key


class ExportMeta(Stored):
    version = 3
    format_version: int = key("format_version", 3)
    task: str = key("task")
    labels: list[str] = key("labels")
    pair: bool = key("pair")
    columns: dict[str, Any] = key("columns")  # the training file's, a hint for reading other files
    tokenizer: dict[str, Any] = key("tokenizer")
    origin: dict[str, Any] = key("origin")  # how it was trained
    objective: str | None = key("objective", None)
    thresholds: list[float] | None = key("thresholds", None)  # with several labels a row
    backbone: dict[str, Any] | None = key("backbone", None)  # a transformer's source and shape
