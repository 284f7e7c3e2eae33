"""Turning `--text`, `--label` and the other flags for columns into a task's settings."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, get_args

from mtl.config.overrides import column_of, with_settings
from mtl.config.task import ObjectiveName
from mtl.errors import InputError, some, suggest


class ColumnFlags(NamedTuple):
    """The flags that name the columns of the target, or of the only task."""

    text: Sequence[str] = ()
    text_b: str | None = None
    features: Sequence[str] = ()
    labels: Sequence[str] = ()
    objectives: Sequence[str] = ()  # each is KIND or COLUMN=KIND
    label_names: Mapping[str, str] | None = None  # each with its description, which may be empty


def _flagged_task(raw: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the task that the flags for columns are about."""
    tasks = raw.get("tasks")
    if not isinstance(tasks, dict) or not all(isinstance(x, dict) for x in tasks.values()):
        return {}  # the check of the config says what is wrong
    if len(tasks) == 1:
        return next(iter(tasks.values()))
    for name, task in tasks.items():
        if str(name) == str(raw.get("target")):
            return task
    raise InputError(
        "--text, --label and the like are about one task. Name it with --target: "
        f"{some(tasks, 25)}."
    )


def set_columns(raw: dict[str, Any], flags: ColumnFlags) -> None:
    """Write what the flags say into a config dict."""
    task = _flagged_task(raw)
    text = list(map(column_of, flags.text))
    if text:
        task["text"] = text if len(text) > 1 else text[0]
    if flags.text_b is not None:
        task["text_b"] = column_of(flags.text_b)
    if flags.features:
        task["features"] = list(map(column_of, flags.features))

    outputs = with_settings(task.pop("outputs", None))
    labels = list(map(column_of, flags.labels))
    if len(set(labels)) < len(labels):
        raise InputError("--label names a column twice. Remove one.")
    if len(labels) == 1:
        task |= {"label": labels[0], **(outputs.get(labels[0]) or {})}
        outputs = {}
    elif labels:
        task.pop("label", None)
        outputs = {column: outputs.get(column) for column in labels}
    if outputs:
        task["outputs"] = outputs

    if flags.label_names and outputs:
        raise InputError(
            "--label-names is for one column. In a config, give each output its `labels`."
        )
    if flags.label_names:
        task["labels"] = list(flags.label_names)
        if descriptions := {name: text for name, text in flags.label_names.items() if text}:
            task["descriptions"] = descriptions
    kinds = get_args(ObjectiveName)
    for flag in flags.objectives:
        name, _, kind = flag.rpartition("=")
        column = column_of(name)
        if kind not in kinds:
            raise InputError(
                f"--objective {flag}: {kind!r} is no objective. {suggest(kind, kinds)}"
            )
        if column in outputs:
            outputs[column] = (outputs[column] or {}) | {"objective": kind}
        elif not name or column == task.get("label"):
            task["objective"] = kind
        else:
            raise InputError(f"--objective {flag}: give the column {name!r} with --label too.")
