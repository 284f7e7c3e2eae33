"""`mtl init`: a config that states what was found in the files, and shows what else can be set."""

import json
import logging
import os
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mtl.config.load import map_paths, paths_of
from mtl.config.safe_yaml import dump_yaml
from mtl.config.schema import Config, json_schema
from mtl.config.validation import all_keys
from mtl.core.cells import listed
from mtl.data.corpus import read_corpus
from mtl.data.from_names import is_from_names
from mtl.data.outputs import OutputCorpus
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
    "target",
    "seed",
    "backbone",
    "teacher",
    "start_from",
    "vectors.source",
    "model.sharing",
    "model.adversarial",
    "train.metric",
    "train.max_epochs",
    "train.patience",
)


class _Survey(NamedTuple):
    """What was found in one task's files."""

    columns: dict[str, Any]  # the settings that name its columns
    note: str  # for a comment above the task
    unused: dict[str, str] | None = None  # as `Layout.unused` gives them


def init(config: Config, out: Path) -> Path:
    """Write `config` to `out` as YAML with comments, and with the columns that its files have.

    Return the path of the schema, which is written beside the config.
    """
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"--out {out}: name the config .yaml.")
    schema = out.with_name(SCHEMA)
    outputs.check_output(out, outputs.always)
    outputs.check_output(schema, outputs.unless_schema)
    config = with_unlabeled_target(config)
    surveys = {name: _survey(config, name) for name in config.tasks}
    plain = config.model_dump(exclude_defaults=True)
    map_paths(plain, lambda path: os.path.relpath(path, out.absolute().parent))
    lines = [
        f"# yaml-language-server: $schema={SCHEMA}",
        "# Paths are relative to this file. Remove the # before a key to set it.",
        "tasks:",
    ]
    for number, (name, task) in enumerate(plain.pop("tasks").items()):
        lines += _task_lines(name, task, surveys[name], explain=number == 0)
    target = json.dumps(list(config.tasks)[-1], ensure_ascii=False)
    lines += _setting_lines(plain, _EXAMPLES | {"target": target})
    write_text(schema, json_schema())
    write_text(out, "\n".join(lines) + "\n")
    return schema


def _survey(config: Config, name: str) -> _Survey:
    """Read the files of the task `name`, and return its columns and a note on its rows.

    A file that exists but cannot be read is only noted, since a config is where a doubt about its
    columns is settled.
    """
    settings = config.tasks[name]
    if is_from_names(config):
        return _Survey({}, "It has no labelled rows. Set `backbone` to learn from the names.")
    if not settings.train:
        return _Survey({}, "It has no labels, and takes the other tasks'.")
    alone = config.model_copy(update={"tasks": {name: settings}, "target": None})
    try:
        corpus = read_corpus(alone, lambda *_: None, must_split=False)
    except InputError as error:
        if not all(path.exists() for path in paths_of(settings, "train")):
            raise
        log.warning("%s", error)
        return _Survey({}, f"TO MEND: {error}")
    tasks = list(corpus.tasks.values())
    columns = tasks[0].columns.model_dump(exclude_defaults=True)
    for key, value in columns.items():
        if isinstance(value, list) and len(value) == 1:
            columns[key] = value[0]
    answers = [_answers(output) for output in tasks[0].asked]
    note = f"{sum(len(task.given) for task in tasks):,} rows, with {'; '.join(answers)}."
    return _Survey(columns, " ".join([note, *corpus.notes]), tasks[0].files["train"][0]["unused"])


def _answers(output: OutputCorpus) -> str:
    what = f"the labels {some(output.labels, 8)}" if output.labels else "a number"
    return what if output.name is None else f"{what} for {output.name!r}"


def _unused_lines(settings: dict[str, Any], unused: dict[str, str]) -> Iterator[str]:
    """Yield comments on the columns that could serve, and are not read unless they are named."""
    texts = [name for name, kind in unused.items() if kind == "text"]
    others = [name for name in unused if name not in texts]
    if texts:
        yield from _comment(f"More text to list under `text`: {some(texts, 12)}.", depth=2)
    if others:
        note = "These could be `outputs` to answer, or features if they are known beforehand."
        yield from _comment(note, depth=2)
        listing = json.dumps([*listed(settings.get("features")), *others], ensure_ascii=False)
        yield f"    # features: {_on_one_line(listing)}"


def _on_one_line(text: str) -> str:
    return printable(text).replace("\u2028", " ").replace("\u2029", " ")


def _task_lines(name: str, given: dict[str, Any], survey: _Survey, explain: bool) -> Iterator[str]:
    """Yield a task's lines, with a commented example for each common key that it does not set.

    With `explain`, each example also gets the key's description.
    """
    settings = given | survey.columns
    yield from _comment(survey.note, depth=1)
    yield from _yaml({name: settings}, depth=1)
    yield from _unused_lines(settings, survey.unused or {})
    for key, example in _TASK_KEYS.items():
        if key in settings or (key == "label" and "outputs" in settings):
            continue
        if explain:
            yield from _comment(all_keys(Config)[f"tasks.NAME.{key}"].description, depth=2)
        yield f"    # {key}: {example}"


def _setting_lines(plain: dict[str, Any], examples: dict[str, str]) -> Iterator[str]:
    """Yield the lines after the tasks: the common keys, and whatever else `plain` sets."""
    fields = all_keys(Config)
    common = [key.split(".")[0] for key in _KEYS]
    for name in dict.fromkeys([*common, *plain]):
        yield ""
        if name in _KEYS:  # a common key at the top level
            yield from _comment(fields[name].description, depth=0)
            if name in plain:
                yield from _yaml({name: plain[name]}, depth=0)
            else:
                yield f"# {name}: {examples.get(name, fields[name].default)}"
        elif name in common:  # a section with common keys
            yield from _section_lines(name, plain.get(name, {}))
        else:
            yield from _yaml({name: plain[name]}, depth=0)


def _section_lines(section: str, given: dict[str, Any]) -> Iterator[str]:
    """Yield the lines of a section: its common keys and the `given` ones, with descriptions."""
    fields = all_keys(Config)
    prefix = f"{section}."
    # A section with only comments under it would be null, so its defaults are written out.
    defaults = {
        key.removeprefix(prefix): fields[key].default for key in _KEYS if key.startswith(prefix)
    }
    yield f"{section}:"
    for name, value in (defaults | given).items():
        if field := fields.get(prefix + name):
            yield from _comment(field.description, depth=1)
        yield from _yaml({name: value}, depth=1)


def _comment(text: str, depth: int) -> list[str]:
    """Return the text as the lines of a YAML comment, indented by `depth` levels."""
    indent = "  " * depth + "# "
    return textwrap.wrap(_on_one_line(text), 100, initial_indent=indent, subsequent_indent=indent)


def _yaml(value: Any, depth: int) -> list[str]:
    """Return the value as lines of YAML, indented by `depth` levels."""
    return ["  " * depth + line for line in dump_yaml(value).rstrip("\n").split("\n")]
