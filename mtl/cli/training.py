"""The commands that take corpora. Each imports its workflow late, so that --help is quick."""

import json
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mtl.cli import console, options, render


def _config(inputs: Sequence[Path], overrides: Sequence[str], **flags: str | None) -> Any:
    from mtl.config.load import load_config

    given = (
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in flags.items() if value
    )
    return load_config(inputs, [*overrides, *given])


@click.command()
@options.inputs
@options.settings
@options.as_json
def check(inputs: Sequence[Path], overrides: Sequence[str], as_json: bool) -> None:
    """Say what was read, and what is wrong with it.

    Example: mtl check tickets.xlsx --set tasks.tickets.label=queue
    """
    from mtl.workflows.check import check

    report = check(_config(inputs, overrides))
    options.show(report, as_json, render.check)
    for warning in report["warnings"]:
        console.warn(warning)


@click.command()
@options.inputs
@options.out("The run folder.")
@options.settings
def prepare(inputs: Sequence[Path], out: Path, overrides: Sequence[str]) -> None:
    """Write the vocabulary, word vectors and TFRecords.

    Example: mtl prepare config.yaml --out runs/faq
    """
    from mtl.workflows.prepare import prepare

    prepare(_config(inputs, overrides), out)
    click.echo(f"Records: {out / 'records'}")


@click.command()
@options.inputs
@options.out("The run folder.")
@options.target
@click.option("--from", "start", metavar="RUN", help="Start from this finished run's weights.")
@click.option("--overwrite", is_flag=True, help="Replace the run, once the new one has succeeded.")
@options.settings
def train(
    inputs: Sequence[Path],
    out: Path,
    target: str | None,
    start: str | None,
    overwrite: bool,
    overrides: Sequence[str],
) -> None:
    """Prepare, train, evaluate and export. Run again, it resumes.

    Example: mtl train general.csv mine.csv --target mine --out runs/mine
    """
    from mtl.files import read_json
    from mtl.workflows.train import train

    config = _config(inputs, overrides, target=target, start_from=start)
    with console.progress() as on_step:
        run = train(config, out, overwrite=overwrite, on_step=on_step)
    if run is None:
        return
    click.echo("\n".join(render.scores(read_json(run.metrics))))
    exports = [run.export(task) for task in run.state()["exported"]]
    click.echo(f"\nModel: {exports[0]}" if len(exports) == 1 else f"\nModels: {exports[0].parent}")
    click.echo(f"Try it: mtl predict {shlex.quote(str(exports[0]))} FILE")


@click.command()
@options.inputs
@options.out("The comparison's folder. Run again, it goes on.")
@click.option(
    "--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each variant."
)
@options.target
@options.settings
@options.as_json
def compare(
    inputs: Sequence[Path],
    out: Path,
    seeds: int,
    target: str | None,
    overrides: Sequence[str],
    as_json: bool,
) -> None:
    """Find out whether sharing helped.

    Example: mtl compare general.csv mine.csv --target mine --out runs/compare
    """
    config = _config(inputs, overrides, target=target)
    from mtl.workflows.compare import compare

    with console.progress() as on_step:
        summary = compare(config, out, seeds, on_step)
    options.show(summary, as_json, render.comparison)
