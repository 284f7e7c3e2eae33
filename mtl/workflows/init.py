"""`mtl init`: a config that states what was found in the files, and shows what else can be set."""

import json
import logging
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mtl.config.load import all_keys, map_paths, paths_of
from mtl.config.safe_yaml import dump_yaml
from mtl.config.schema import Config, json_schema
from mtl.data.corpus import read_corpus
from mtl.data.unlabeled import with_unlabeled_target
from mtl.errors import InputError, printable, some
from mtl.files import write_text
from mtl.runs import outputs

log = logging.getLogger(__name__)
SCHEMA = "mtl.schema.json"
# The keys that users most often want, and for those without a default, an example.
_TASK_KEYS = {"text": "COLUMN", "label": "COLUMN", "dev": "0.1", "test": "0.2", "unlabeled": "FILE"}
_EXAMPLES = {"backbone": "auto", "teacher": "hf:intfloat/e5-small-v2", "start_from": "runs/earlier"}
_KEYS = (
    *("target", "seed", "backbone", "teacher", "start_from", "vectors.source"),
    *("model.sharing", "model.adversarial", "train.metric", "train.max_epochs", "train.patience"),
)


def init(config: Config, out: Path) -> Path:
    """Returns the path of the schema, which is written beside the config."""
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out {out}: name the config .yaml.")
    outputs.check_output(out, outputs.always)
    outputs.check_output(out.with_name(SCHEMA), outputs.unless_schema)
    config = with_unlabeled_target(config)
    notes = {name: _survey(config, name) for name in config.tasks}
    plain = config.model_dump(exclude_defaults=True)
    map_paths(plain, lambda path: os.path.relpath(path, out.absolute().parent))
    lines = [
        f"# yaml-language-server: $schema={SCHEMA}",
        "# Paths are relative to this file. Remove the # before a key to set it.",
        "tasks:",
    ]
    for number, (name, task) in enumerate(plain.pop("tasks").items()):
        found, note = notes[name]
        lines += [*_comment(note, 1), *_yaml({name: task | found}, 1)]
        for key, example in _TASK_KEYS.items():
            if key not in task | found:
                meaning = _comment(all_keys(Config)[f"tasks.NAME.{key}"].description, 2)
                lines += [*(meaning if number == 0 else ()), f"    # {key}: {example}"]
    target = json.dumps(list(config.tasks)[-1], ensure_ascii=False)
    lines += _settings(plain, _EXAMPLES | {"target": target})
    write_text(out.with_name(SCHEMA), json_schema())
    write_text(out, "\n".join(lines) + "\n")
    return out.with_name(SCHEMA)


def _survey(config: Config, name: str) -> tuple[dict[str, Any], str]:
    """The columns that were found, and a note. A config is where a doubt about them is settled."""
    if not config.tasks[name].train:
        return {}, "It has no labels, and takes the other tasks'."
    alone = config.model_copy(update={"tasks": {name: config.tasks[name]}, "target": None})
    try:
        tasks = list(read_corpus(alone, lambda *_: None, must_split=False).tasks.values())
    except InputError as error:
        if not all(path.exists() for path in paths_of(config.tasks[name], "train")):
            raise
        log.warning("%s", error)
        return {}, f"TO MEND: {error}"
    columns = tasks[0].columns.model_dump(exclude_defaults=True)
    found = {k: v[0] if isinstance(v, list) and len(v) == 1 else v for k, v in columns.items()}
    rows = sum(len(task.label) for task in tasks)
    return found, f"{rows:,} rows, with the labels {some(tasks[0].labels, 8)}."


def _settings(plain: dict[str, Any], examples: dict[str, str]) -> Iterator[str]:
    fields, sections = all_keys(Config), dict.fromkeys(key.split(".")[0] for key in _KEYS)
    for section in dict.fromkeys([*sections, *plain]):
        yield ""
        keys = [key for key in _KEYS if key.split(".")[0] == section]
        if keys == [section]:
            yield from _comment(fields[section].description, 0)
            example = examples.get(section, fields[section].default)
            unset = [f"# {section}: {example}"]
            yield from _yaml({section: plain[section]}, 0) if section in plain else unset
            continue
        # A section with only comments under it would be null, so its defaults are written out.
        given = plain.get(section, {})
        if not keys:
            yield from _yaml({section: given}, 0)
            continue
        yield f"{section}:"
        for name, value in ({k.split(".")[1]: fields[k].default for k in keys} | given).items():
            if field := fields.get(f"{section}.{name}"):
                yield from _comment(field.description, 1)
            yield from _yaml({name: value}, 1)


def _comment(text: str, depth: int) -> list[str]:
    indent = "  " * depth + "# "
    shown = printable(text).replace("\u2028", " ").replace("\u2029", " ")
    return textwrap.wrap(shown, 100, initial_indent=indent, subsequent_indent=indent)


def _yaml(value: Any, depth: int) -> list[str]:
    return ["  " * depth + line for line in dump_yaml(value).rstrip("\n").split("\n")]
