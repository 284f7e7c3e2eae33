"""Arguments in, text out. Each command imports its workflow late, so that --help is quick."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from mtl.cli import console, render
from mtl.errors import InputError
from mtl.version import VERSION

_PATH = click.Path(path_type=Path)
_inputs = click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_PATH)
_set = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a config key. Repeatable.",
)
_set_reading = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="How to read the file: text, text_b, label, encoding, delimiter, header, sheet, ...",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_target = click.option("--target", metavar="TASK", help="The task that matters.")
_task = click.option("--task", metavar="TASK", help="The task, where the run has several.")
_best = click.option(
    "--best",
    type=click.Choice(["accuracy", "macro_f1", "loss"]),
    help="Use the model that was best by this metric (see train.also_keep).",
)


def _out(meaning: str, *, required: bool = True) -> Any:
    return click.option("--out", required=required, type=_PATH, help=meaning)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        with console.reporting():
            return super().invoke(ctx)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="mtl")
def main() -> None:
    """Train text classifiers on several tasks at once, and export each as one frozen graph.

    INPUT is one YAML config, or data files that each become a task.
    """


def _config(inputs: Sequence[Path], overrides: Sequence[str], target: str | None = None) -> Any:
    from mtl.config.load import load_config

    return load_config(inputs, [*overrides, *[f"target={json.dumps(target)}"] * bool(target)])


def _show(result: dict[str, Any], as_json: bool, as_text: Callable[[Any], Iterable[str]]) -> None:
    click.echo(
        json.dumps(result, indent=1, ensure_ascii=False) if as_json else "\n".join(as_text(result))
    )


@main.command()
@_inputs
@_set
@_json
def check(inputs: Sequence[Path], overrides: Sequence[str], as_json: bool) -> None:
    """Say what was read, and what is wrong with it.

    Example: mtl check tickets.xlsx --set tasks.tickets.label=queue
    """
    from mtl.workflows.check import check

    report = check(_config(inputs, overrides))
    _show(report, as_json, render.check)
    for warning in report["warnings"]:
        console.warn(warning)


@main.command()
@_inputs
@_out("The run folder.")
@_set
def prepare(inputs: Sequence[Path], out: Path, overrides: Sequence[str]) -> None:
    """Write the vocabulary, word vectors and TFRecords.

    Example: mtl prepare config.yaml --out runs/faq
    """
    from mtl.workflows.prepare import prepare

    prepare(_config(inputs, overrides), out)
    click.echo(f"Records: {out / 'records'}")


@main.command()
@_inputs
@_out("The run folder.")
@_target
@click.option("--overwrite", is_flag=True, help="Replace the run, once the new one has succeeded.")
@_set
def train(
    inputs: Sequence[Path], out: Path, target: str | None, overwrite: bool, overrides: Sequence[str]
) -> None:
    """Prepare, train, evaluate and export. Run again, it resumes.

    Example: mtl train general.csv mine.csv --target mine --out runs/mine
    """
    from mtl.files import read_json
    from mtl.workflows.train import train

    config = _config(inputs, overrides, target)
    with console.progress() as on_step:
        run = train(config, out, overwrite=overwrite, on_step=on_step)
    _show(read_json(run.metrics), False, render.scores)
    exports = [run.export(task) for task in run.state()["exported"]]
    click.echo(f"\nModel: {exports[0]}" if len(exports) == 1 else f"\nModels: {exports[0].parent}")
    click.echo(f"Try it: mtl predict {shlex.quote(str(exports[0]))} FILE")


@main.command()
@click.argument("source", metavar="RUN|MODEL", type=_PATH)
@_task
@click.option("--data", type=_PATH, help="A labelled file to score.")
@_best
@_set_reading
@_json
def evaluate(
    source: Path,
    task: str | None,
    data: Path | None,
    best: str | None,
    overrides: Sequence[str],
    as_json: bool,
) -> None:
    """Score a run's kept models, or an export on new data.

    Example: mtl evaluate runs/mine/export/mine.pb --data march.csv
    """
    from mtl.config.load import load_reading
    from mtl.workflows.evaluate import evaluate

    if overrides and data is None:
        raise InputError("--set says how to read --data, which is not given.")
    _show(evaluate(source, task, data, load_reading(overrides), best), as_json, render.scores)


@main.command()
@click.argument("run", type=_PATH)
@_task
@click.option(
    "--format", type=click.Choice(["pb"]), default="pb", expose_value=False, help="A frozen graph."
)
@_best
@_out("The file to write.")
def export(run: Path, task: str | None, best: str | None, out: Path) -> None:
    """Write one task's model, verified against the trained one.

    Example: mtl export runs/mine --task general --out general.pb
    """
    from mtl.workflows.export import export

    export(run, task, out, best)
    click.echo(f"Model: {out}")


@main.command()
@click.argument("model", type=_PATH)
@click.argument("file", type=_PATH, required=False)
@_out("Write the answers to this .jsonl file.", required=False)
@_set_reading
def predict(model: Path, file: Path | None, out: Path | None, overrides: Sequence[str]) -> None:
    """Label each row of FILE, or each line of standard input (a pair: a TAB b).

    Example: echo "Works as promised" | mtl predict runs/mine/export/mine.pb
    """
    from mtl.config.load import load_reading
    from mtl.inference.load import load
    from mtl.workflows import predict

    if out is not None:
        predict.check_output(out, [model, file])
    reading, loaded = load_reading(overrides), load(model)
    if file is None or str(file) == "-":
        rows, typed = predict.stream_rows(loaded, sys.stdin.buffer, reading), sys.stdin.isatty()
    else:
        rows, typed = predict.file_rows(loaded, file, reading), False
    answers = predict.answers(loaded, rows, at_once=typed)
    if out is not None:
        predict.write_answers(answers, out)
        return
    for answer in answers:
        click.echo(predict.as_line(answer))


@main.command()
@_inputs
@_out("The comparison's folder. Run again, it goes on.")
@click.option(
    "--seeds", type=click.IntRange(1), default=3, show_default=True, help="Runs of each variant."
)
@_target
@_set
@_json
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
    config = _config(inputs, overrides, target)
    from mtl.workflows.compare import compare

    with console.progress() as on_step:
        summary = compare(config, out, seeds, on_step)
    _show(summary, as_json, render.comparison)
