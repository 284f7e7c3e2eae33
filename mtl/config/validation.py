"""Checking settings against their schema, with an error that names the key and its place."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mtl.config.safe_yaml import Lines
from mtl.config.schema import Config
from mtl.config.task import Output, Task
from mtl.errors import InputError, suggest

_Schema = TypeVar("_Schema", bound=BaseModel)
_Fault = Mapping[str, Any]  # one of the errors in a pydantic `ValidationError`


def validate(schema: type[_Schema], raw: Any, lines: Lines) -> _Schema:
    """Return `raw` as an instance of `schema`, or raise an `InputError` about one fault."""
    try:
        return schema.model_validate(raw)
    except ValidationError as error:
        faults = error.errors()
    # A misspelt key also makes its rightful one missing; the misspelling is the cause.
    fault = next((f for f in faults if f["type"] == "extra_forbidden"), faults[0])
    key, _ = _key_of(schema, fault["loc"])
    tasks = raw.get("tasks")
    task = next(iter(tasks)) if isinstance(tasks, dict) and len(tasks) == 1 else "NAME"
    raise InputError(f"{_place_of(key, lines)}: {_message_for(fault, faults, schema, task)}")


def _message_for(
    fault: _Fault, faults: Sequence[_Fault], schema: type[BaseModel], task: str
) -> str:
    """Return the sentence that explains `fault`, which is one of pydantic's `faults`.

    `task` is the name under which a task's keys are offered.
    """
    key, section = _key_of(schema, fault["loc"])
    name = ".".join(key)
    if fault["type"] == "extra_forbidden":
        return f"unknown key {name!r}. {_nearest_key(key[-1], section, schema, task)}"
    if fault["type"] == "missing":
        return f"{name} is required."
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
        message = f"{name}: {cause}" if name else cause
        return message if message.endswith((".", "?")) else f"{message}."
    # A key that takes several types has a fault for each of them.
    messages = [f["msg"] for f in faults if _key_of(schema, f["loc"])[0] == key]
    wanted = dict.fromkeys(
        re.sub(r"^Input should be | or instance of \w+", "", message) for message in messages
    )
    return f"{name} is {fault['input']!r:.60}; expected {', or '.join(wanted)}."


def _place_of(key: tuple[str, ...], lines: Lines) -> str:
    """Return where `key` or a key under it was set, or else its nearest enclosing section."""
    if key:
        for known, place in lines.items():
            if known[: len(key)] == key:
                return place
    for size in range(len(key), -1, -1):
        if key[:size] in lines:
            return lines[key[:size]]
    return "config"


def _key_of(
    schema: type[BaseModel], location: Sequence[int | str]
) -> tuple[tuple[str, ...], type[BaseModel]]:
    """Return the config key in one of pydantic's error locations, and the section that holds it."""
    parts = [str(part) for part in location]
    size = 0
    while size < len(parts):
        field = schema.model_fields.get(parts[size])
        inner = field.annotation if field else None
        if schema is Config and parts[size] == "tasks":
            schema = Task
            size += 2  # `tasks`, and the task's name
        elif schema is Task and parts[size] == "outputs" and len(parts) > size + 2:
            schema = Output
            size += 2
        elif isinstance(inner, type) and issubclass(inner, BaseModel):
            schema = inner
            size += 1
        else:
            return tuple(parts[: size + 1]), schema
    return tuple(parts), schema


def all_keys(schema: type[BaseModel], prefix: str = "", task: str = "NAME") -> Mapping[str, Any]:
    """Return each dotted key under `schema`, after `prefix`, with its pydantic field."""
    keys: dict[str, Any] = {}
    for name, field in schema.model_fields.items():
        if schema is Config and name == "tasks":
            keys |= all_keys(Task, f"tasks.{task}.")
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys |= all_keys(field.annotation, f"{prefix}{name}.")
        else:
            keys[prefix + name] = field
    return keys


def _nearest_key(name: str, section: type[BaseModel], schema: type[BaseModel], task: str) -> str:
    """Return a hint for an unknown key: that name in another section, or a similar one here."""
    elsewhere = [key for key in all_keys(schema, task=task) if key.rsplit(".", 1)[-1] == name]
    return suggest(elsewhere[0], elsewhere) if elsewhere else suggest(name, section.model_fields)
