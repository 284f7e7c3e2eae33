"""What the commands have in common: their options, and printing a result."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mtl.core.scores import WATCHED
from mtl.errors import printable, printable_json

if TYPE_CHECKING:
    from mtl.config.schema import Config

PATH = click.Path(path_type=Path)
inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=PATH)
_set = partial(click.option, "--set", "overrides", multiple=True, metavar="KEY=VALUE")
settings = _set(help="Override a config key. Repeatable.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace --out, whatever it holds.")
target = click.option("--target", metavar="TASK", help="The task that matters.")
backbone = click.option(
    "--backbone", metavar="auto|hf:MODEL", help="Build on this pretrained transformer."
)
task = click.option("--task", metavar="TASK", help="The task, where the run has several.")
_METRICS = click.Choice(WATCHED)
best = click.option("--best", type=_METRICS, help="Use a model that train.also_keep has kept.")


_column = partial(click.option, multiple=True, metavar="COLUMN")
_COLUMNS = (
    _column("--text", help="The text's column. Repeat it for a title and a body."),
    click.option("--text-b", metavar="COLUMN", help="The second text of a pair."),
    _column("--feature", "features", help="A column of categories or numbers to read. Repeatable."),
    _column("--label", "labels", help="A column to answer. Repeatable."),
    click.option(
        "--objective",
        "objectives",
        multiple=True,
        metavar="[COLUMN=]KIND",
        help="classes, ordinal or regression. Repeatable.",
    ),
    click.option(
        "--label-names",
        metavar="A,B,C|FILE",
        help="The labels, or a table of their names and descriptions. No row needs a label then.",
    ),
)


def columns(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that name a task's columns. The command takes them as `**columns`."""
    for option in reversed(_COLUMNS):
        command = option(command)
    return command


def out(meaning: str, *, required: bool = True) -> Any:
    """Return the option `--out`, with `meaning` as its help."""
    return click.option("--out", required=required, type=PATH, help=meaning)


def echo(*lines: str) -> None:
    """Print lines on standard output, with their control characters spelled out."""
    click.echo("\n".join(map(printable, lines)))


def reading(command: Callable[..., None]) -> Callable[..., None]:
    """Add the `--set` for a file that is read by itself, and word the command's remedies for it."""

    @wraps(command)
    def offering(*arguments: Any, **named: Any) -> None:
        from mtl.config.remedies import offering_flags

        with offering_flags(None, []):
            command(*arguments, **named)

    meaning = "How to read the file: text, text_b, label, encoding, delimiter, header, ..."
    return _set(help=meaning)(offering)


def show(result: dict[str, Any], as_json: bool, as_text: Callable[[Any], Iterable[str]]) -> None:
    """Print a command's result, either as JSON or as the lines that `as_text` makes of it."""
    if as_json:
        click.echo(printable_json(json.dumps(result, indent=1, ensure_ascii=False)))
    else:
        echo(*as_text(result))


def config(
    inputs: Sequence[Path], overrides: Sequence[str], columns: dict[str, Any], **flags: str | None
) -> "Config":
    """Return the checked config for a command's inputs and its `--set` overrides.

    A flag that is given, such as `target`, sets the key of its name, and wins over `--set`.
    """
    from mtl.config.column_flags import ColumnFlags
    from mtl.config.load import load_config

    if columns.get("label_names") is not None:
        from mtl.data.label_names import read_label_names

        columns = columns | {"label_names": read_label_names(columns["label_names"])}
    from_flags = [
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value
    ]
    return load_config(inputs, [*overrides, *from_flags], ColumnFlags(**columns))
