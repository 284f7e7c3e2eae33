"""The commands that take corpora. Each imports its workflow late, so that --help is quick."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mtl import console
from mtl.cli import options, render


@click.command()
@options.inputs
@options.target
@options.backbone
@options.settings
@options.as_json
def check(inputs: Sequence[Path], as_json: bool, **settings: Any) -> None:
    """Say what was read, and what is wrong with it.

    Example: mtl check tickets.xlsx --set tasks.tickets.label=queue
    """
    from mtl.workflows.check import check

    report = check(options.config(inputs, **settings))
    options.show(report, as_json, render.check)
    for warning in report["warnings"]:
        console.warn(warning)


@click.command()
@options.inputs
@options.out("The run folder.")
@options.target
@options.backbone
@options.settings
def prepare(inputs: Sequence[Path], out: Path, **settings: Any) -> None:
    """Write the vocabulary, word vectors and TFRecords, and encode the texts for a backbone.

    Example: mtl prepare config.yaml --out runs/faq
    """
    from mtl.workflows.prepare import prepare

    config = options.config(inputs, **settings)
    with console.progress() as on_step:
        prepare(config, out, on_step)
    options.echo(f"Records: {out / 'records'}")


@click.command()
@options.inputs
@options.out("The run folder.")
@options.target
@options.backbone
@click.option("--from", "start_from", metavar="RUN", help="Start from this finished run's weights.")
@click.option("--overwrite", is_flag=True, help="Replace the run, once the new one has succeeded.")
@options.settings
def train(inputs: Sequence[Path], out: Path, overwrite: bool, **settings: Any) -> None:
    """Prepare, train, evaluate and export. Run again, it resumes.

    Example: mtl train general.csv mine.csv --target mine --out runs/mine
    """
    from mtl.data.records.manifest import MANIFEST, Manifest
    from mtl.runs.state import Metrics
    from mtl.workflows.train import train

    config = options.config(inputs, **settings)
    with console.progress() as on_step:
        run = train(config, out, overwrite=overwrite, on_step=on_step)
    if run is None:
        return
    metrics = Metrics.read(run.metrics)
    options.echo(*render.scores(metrics.to_json(), run.state().metrics[0]))
    exported = run.state().exported
    model = run.export(exported[0])
    pair = Manifest.read(run.records / MANIFEST).tasks[exported[0]].pair
    options.echo("")
    if run.report.exists():
        options.echo(f"Report: {run.report}")
    options.echo(f"Model: {model}" if len(exported) == 1 else f"Models: {model.parent}")
    text = "printf 'One text\\tAnother text\\n'" if pair else "echo 'Your text'"
    options.echo(f"Try it: {text} | mtl predict {shlex.quote(str(model))}")
    if metrics.verdict:
        options.echo("", *metrics.verdict.sentences)


@click.command()
@options.inputs
@options.out("The comparison's folder. Run again, it goes on.")
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each.")
@options.target
@options.backbone
@options.settings
@options.as_json
def compare(inputs: Sequence[Path], out: Path, seeds: int, as_json: bool, **settings: Any) -> None:
    """Find out whether sharing helped.

    Example: mtl compare general.csv mine.csv --target mine --out runs/compare
    """
    config = options.config(inputs, **settings)
    from mtl.workflows.compare import compare

    with console.progress() as on_step:
        summary = compare(config, out, seeds, on_step)
    options.show(summary, as_json, render.comparison)
    console.say(f"Report: {out / 'report.html'}")
