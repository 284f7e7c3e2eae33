"""The commands that take a trained model."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from mtl.cli import options, render
from mtl.cli.options import PATH
from mtl.errors import InputError

_FORMATS = click.Choice(["pb", "savedmodel", "onnx"])
_SHARE = click.FloatRange(0, 1)
_COUNT = click.IntRange(1, 10_000)
_FEW_ROWS = 500
_threshold = click.option(
    "--threshold", type=_SHARE, default=0.0, help="Give no label below this probability."
)
_min_familiarity = click.option(
    "--min-familiarity",
    type=_SHARE,
    default=0.0,
    metavar="P",
    help="Give a less familiar row no answer. 0.05 turns away about 5% of ordinary rows.",
)


@click.command(context_settings={"allow_extra_args": True})
@click.argument("source", metavar="RUN|MODEL", type=PATH)
@options.task
@click.option("--data", type=PATH, help="A labelled file to score.")
@click.option("--precision", type=_SHARE, help="Find the threshold that reaches this precision.")
@click.option("--time-parts", is_flag=True, help="Time each choice of a backbone run's parts.")
@options.best
@options.reading
@options.as_json
def evaluate(
    source: Path,
    task: str | None,
    data: Path | None,
    precision: float | None,
    time_parts: bool,
    best: str | None,
    overrides: Sequence[str],
    as_json: bool,
) -> None:
    """Score a run's kept models, or an export on new data.

    Example: mtl evaluate runs/mine/export/mine.pb --data march.csv
    """
    from mtl.config.load import load_reading
    from mtl.workflows import evaluate as workflow

    if extra := click.get_current_context().args:
        raise InputError(f"{extra[0]}: to score a labelled file, write --data before its name.")
    if overrides and data is None:
        raise InputError("--set says how to read --data, which is not given.")
    if time_parts:
        if task or data or best or precision is not None:
            raise InputError("--time-parts takes a run, and no other option than --json.")
        options.show(workflow.time_parts(source), as_json, render.parts)
        return
    reading = load_reading(overrides)
    results = workflow.evaluate(source, task, data, reading, best=best, precision=precision)
    options.show(results, as_json, render.evaluation)


@click.command()
@click.argument("run", type=PATH)
@options.task
@click.option("--format", type=_FORMATS, help="The default is pb, or onnx for a name in .onnx.")
@click.option("--int8", is_flag=True, help="Use eight bits: smaller, and a backbone is faster.")
@click.option("--parts", metavar="LIST", help="Only these parts, such as ngrams,network.")
@click.option("--output", metavar="NAME", help="Only this of the task's outputs.")
@click.option("--test-vectors", "vectors", type=PATH, help="Also write texts and answers, as JSON.")
@options.best
@options.out("The file to write; for a SavedModel, the folder.")
@options.overwrite
def export(
    run: Path,
    task: str | None,
    format: str | None,
    int8: bool,
    parts: str | None,
    output: str | None,
    vectors: Path | None,
    best: str | None,
    out: Path,
    overwrite: bool,
) -> None:
    """Write one task's model, verified against the trained one.

    Example: mtl export runs/mine --format savedmodel --out models/mine/1
    """
    from mtl.workflows.export import export

    scores = export(
        run,
        task,
        out,
        format=format,
        int8=int8,
        parts=parts,
        output=output,
        vectors=vectors,
        best=best,
        overwrite=overwrite,
    )
    _print_cost(scores, old="whole", new="float32", how="with these parts")
    _print_cost(scores, old="float32", new="int8", how="in int8")
    options.echo(f"Model: {out}")


def _print_cost(scores: dict[str, Any], *, old: str, new: str, how: str) -> None:
    """Print how the dev score changed between two forms of the model, if both were scored."""
    if old in scores and new in scores:
        both = f"{scores[old]:.4f}, and {scores[new]:.4f} {how}"
        change = f"{100 * (scores[new] - scores[old]):+.2f} points"
        click.echo(f"Dev {scores['metric']}: {both} ({change}).")
        if scores["examples"] < _FEW_ROWS and scores[old] != scores[new]:
            click.echo(
                f"That is on only {scores['examples']} rows, of which each is worth about "
                f"{100 / scores['examples']:.1f} points. `mtl diff` compares two exports on more."
            )


@click.command()
@click.argument("model", type=PATH)
@click.argument("file", type=PATH, required=False)
@options.out("A .csv, .xlsx or .jsonl for the input's columns and the answers.", required=False)
@options.overwrite
@_threshold
@_min_familiarity
@click.option("--top-k", type=_COUNT, metavar="K", help="Show only the K likeliest answers.")
@click.option("--explain", type=_COUNT, metavar="N", help="Show the N words that weighed most.")
@click.option("--candidates", type=PATH, help="Rank this file's texts, with a model of pairs.")
@click.option("--candidate-column", metavar="COLUMN", help="Where the candidates' texts are.")
@click.option("--match", metavar="LABEL", help="The label that ranks candidates, if not plain.")
@options.reading
def predict(
    model: Path,
    file: Path | None,
    out: Path | None,
    overwrite: bool,
    threshold: float,
    min_familiarity: float,
    top_k: int | None,
    explain: int | None,
    candidates: Path | None,
    candidate_column: str | None,
    match: str | None,
    overrides: Sequence[str],
) -> None:
    """Label texts with an export.

    It reads the rows of FILE, or a text a line (a pair: a TAB b) from standard input.

    Example: echo "Works as promised" | mtl predict runs/mine/export/mine.pb
    """
    from mtl.config.load import load_reading
    from mtl.data.writers import as_line
    from mtl.runtime.load import open_export
    from mtl.workflows.predict import Options, predict, predict_into

    chosen = Options(
        threshold=threshold,
        min_familiarity=min_familiarity,
        top_k=top_k,
        explain=explain,
        candidates=candidates,
        candidate_column=candidate_column,
        match=match,
    )
    rows = sys.stdin.buffer if file is None or str(file) == "-" else file
    if isinstance(rows, Path) and not rows.exists():
        raise InputError(
            f"{rows}: no such file. Check the path. To label a text itself, pipe it in: "
            "echo 'Your text' | mtl predict MODEL"
        )
    if overwrite and out is None:
        raise InputError("--overwrite replaces the file in --out, which is not given.")
    reading = load_reading(overrides)
    loaded = open_export(model, lazy=True)
    if out is not None:
        predict_into(out, loaded, rows, reading, chosen, export=model, overwrite=overwrite)
        return
    for _, answer in predict(loaded, rows, reading, chosen).answers:
        click.echo(as_line(answer))


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True, type=PATH)
@click.option("--port", type=click.IntRange(0, 65535), default=8501, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--token", envvar="MTL_TOKEN", show_envvar=True, help="Require this bearer token.")
@_threshold
@_min_familiarity
@click.option("--request-log", type=PATH, help="Add a JSON line for each request, without texts.")
def serve(
    models: Sequence[Path],
    port: int,
    host: str,
    token: str | None,
    threshold: float,
    min_familiarity: float,
    request_log: Path | None,
) -> None:
    """Serve exports over HTTP, as TensorFlow Serving does.

    Several exports of one task become its versions 1, 2 and so on: in the order given, but by
    their number where the names differ only in one.

    Example: mtl serve runs/mine/export/mine.pb --port 8501
    """
    from mtl.serving.server import serve

    serve(
        models,
        host=host,
        port=port,
        token=token,
        threshold=threshold,
        min_familiarity=min_familiarity,
        request_log=request_log,
    )
