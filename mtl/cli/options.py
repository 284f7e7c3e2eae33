"""What the commands have in common: their options, and printing a result."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from mtl.errors import printable, printable_json

PATH = click.Path(path_type=Path)
inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
settings = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a config key. Repeatable.",
)
reading = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="How to read the file: text, text_b, label, encoding, delimiter, header, sheet, ...",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
target = click.option("--target", metavar="TASK", help="The task that matters.")
task = click.option("--task", metavar="TASK", help="The task, where the run has several.")
best = click.option(
    "--best",
    type=click.Choice(["accuracy", "macro_f1", "loss"]),
    help="Use the model that was best by this metric (see train.also_keep).",
)


def out(meaning: str, *, required: bool = True) -> Any:
    return click.option("--out", required=required, type=PATH, help=meaning)


def echo(*lines: str) -> None:
    click.echo("\n".join(map(printable, lines)))


def show(result: dict[str, Any], as_json: bool, as_text: Callable[[Any], Iterable[str]]) -> None:
    if as_json:
        click.echo(printable_json(json.dumps(result, indent=1, ensure_ascii=False)))
    else:
        echo(*as_text(result))


def config(inputs: Sequence[Path], overrides: Sequence[str], **flags: str | None) -> Any:
    from mtl.config.load import load_config

    given = (
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value
    )
    return load_config(inputs, [*overrides, *given])
