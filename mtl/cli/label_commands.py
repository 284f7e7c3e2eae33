"""The commands that improve the labels, and the one that judges the retrained model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mtl import console
from mtl.cli import options, render
from mtl.cli.options import PATH
from mtl.errors import counted

_most = click.option(
    "-n", "most", type=click.IntRange(1), default=100, show_default=True, help="How many rows."
)


def _print_rows(rows: list[dict[str, Any]]) -> None:
    """Print each row as a line of JSON."""
    from mtl.data.writers import as_line

    for row in rows:
        click.echo(as_line(row))


@click.command()
@click.argument("run", type=PATH)
@click.argument("file", type=PATH)
@options.task
@click.option(
    "-n",
    "most",
    type=click.IntRange(1),
    help="How many rows: 100, or one for each label without any.",
)
@options.out("A .csv, .xlsx or .jsonl to fill in, and then to train on.", required=False)
@options.reading
def suggest(
    run: Path,
    file: Path,
    task: str | None,
    most: int | None,
    out: Path | None,
    overrides: Sequence[str],
) -> None:
    """Pick the rows of a file to label next.

    Example: mtl suggest runs/mine inbox.csv -n 100 --out to_label.xlsx
    """
    from mtl.config.load import load_reading
    from mtl.workflows.suggest import suggest

    reading = load_reading(overrides)
    with console.progress() as on_step:
        rows = suggest(run, file, task=task, most=most, out=out, reading=reading, on_step=on_step)
    if out is None:
        _print_rows(rows)


@click.command()
@click.argument("run", type=PATH)
@options.task
@_most
@options.out("A .csv, .xlsx or .jsonl for the rows.", required=False)
def audit(run: Path, task: str | None, most: int, out: Path | None) -> None:
    """List the training rows whose label is probably wrong.

    Example: mtl audit runs/mine -n 20
    """
    from mtl.workflows.audit import audit

    found = audit(run, task, most, out)
    if out is None:
        _print_rows(found["rows"])
    console.say(f"Listed {counted(len(found['rows']), 'doubted row')} of {found['examples']:,}.")
    for pair in found["confused"]:
        console.say(pair["sentence"])


@click.command()
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@click.option("--data", required=True, type=PATH, help="A labelled file to score both on.")
@options.task
@click.option("--fail-if-worse", is_flag=True, help="Exit with status 1 if NEW is worse.")
@options.reading
@options.as_json
def diff(
    old: Path,
    new: Path,
    data: Path,
    task: str | None,
    fail_if_worse: bool,
    overrides: Sequence[str],
    as_json: bool,
) -> None:
    """Compare two runs or exports on the same labelled rows.

    Example: mtl diff runs/march runs/april --data checked.csv --fail-if-worse
    """
    from mtl.config.load import load_reading
    from mtl.workflows.diff import diff

    found = diff(old, new, data=data, task=task, reading=load_reading(overrides))
    options.show(found, as_json, render.difference)
    if fail_if_worse and found["verdict"] == "worse":
        raise SystemExit(1)
