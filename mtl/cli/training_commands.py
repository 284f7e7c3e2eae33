"""The commands that take corpora. Each imports its workflow late, so that --help is quick."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mtl import console
from mtl.cli import options, render

if TYPE_CHECKING:
    from mtl.runs.folder import RunFolder


@click.command()
@options.inputs
@options.columns
@options.target
@options.backbone
@options.settings
@options.as_json
def check(
    inputs: Sequence[Path],
    target: str | None,
    backbone: str | None,
    overrides: Sequence[str],
    as_json: bool,
    **columns: Any,
) -> None:
    """Say what was read, and what is wrong with it.

    Example: mtl check tickets.xlsx --text title --text body --label queue
    """
    from mtl.workflows.check import check

    config = options.config(inputs, overrides, columns, target=target, backbone=backbone)
    report = check(config)
    options.show(report, as_json, render.check)
    for warning in report["warnings"]:
        console.warn(warning)


@click.command()
@options.inputs
@options.out("The run folder.")
@options.columns
@options.target
@options.backbone
@options.settings
def prepare(
    inputs: Sequence[Path],
    out: Path,
    target: str | None,
    backbone: str | None,
    overrides: Sequence[str],
    **columns: Any,
) -> None:
    """Write the vocabulary, word vectors and TFRecords, and encode the texts for a backbone.

    Example: mtl prepare config.yaml --out runs/faq
    """
    from mtl.workflows.prepare import prepare

    config = options.config(inputs, overrides, columns, target=target, backbone=backbone)
    with console.progress() as on_step:
        prepare(config, out, on_step)
    options.echo(f"Records: {out / 'records'}")


@click.command()
@options.inputs
@options.out("The run folder.")
@options.columns
@options.target
@options.backbone
@click.option("--from", "start_from", metavar="RUN", help="Start from this finished run's weights.")
@click.option("--overwrite", is_flag=True, help="Replace the run, once the new one has succeeded.")
@options.settings
def train(
    inputs: Sequence[Path],
    out: Path,
    target: str | None,
    backbone: str | None,
    start_from: str | None,
    overwrite: bool,
    overrides: Sequence[str],
    **columns: Any,
) -> None:
    """Prepare, train, evaluate and export. Run again, it resumes.

    Example: mtl train general.csv mine.csv --target mine --out runs/mine
    """
    from mtl.workflows.train import train

    config = options.config(
        inputs, overrides, columns, target=target, backbone=backbone, start_from=start_from
    )
    with console.progress() as on_step:
        run = train(config, out, overwrite=overwrite, on_step=on_step)
    if run is not None:
        _print_outcome(run)


def _print_outcome(run: "RunFolder") -> None:
    """Print a finished run's scores, where its files are, a command to try, and the verdict."""
    from mtl.data.records.manifest import MANIFEST, Manifest
    from mtl.runs.state import Metrics

    state = run.state()
    metrics = Metrics.read(run.metrics)
    options.echo(*render.scores(metrics.to_json(), state.metrics[0]))
    first_task = state.exported[0]
    model = run.export(first_task)
    pair = Manifest.read(run.records / MANIFEST).tasks[first_task].pair
    options.echo("")
    if run.report.exists():
        options.echo(f"Report: {run.report}")
    options.echo(f"Model: {model}" if len(state.exported) == 1 else f"Models: {model.parent}")
    text = "printf 'One text\\tAnother text\\n'" if pair else "echo 'Your text'"
    options.echo(f"Try it: {text} | mtl predict {shlex.quote(str(model))}")
    if metrics.verdict:
        options.echo("", *metrics.verdict.sentences)


@click.command()
@options.inputs
@options.out("The comparison's folder. Run again, it goes on.")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each.")
@options.columns
@options.target
@options.backbone
@options.settings
@options.as_json
def compare(
    inputs: Sequence[Path],
    out: Path,
    seeds: int,
    target: str | None,
    backbone: str | None,
    overrides: Sequence[str],
    as_json: bool,
    **columns: Any,
) -> None:
    """Find out whether sharing helped.

    Example: mtl compare general.csv mine.csv --target mine --out runs/compare
    """
    config = options.config(inputs, overrides, columns, target=target, backbone=backbone)
    from mtl.workflows.compare import compare

    with console.progress() as on_step:
        summary = compare(config, out, seeds, on_step)
    options.show(summary, as_json, render.comparison)
    console.say(f"Report: {out / 'report.html'}")
