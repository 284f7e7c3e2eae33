"""`mtl predict`: one answer for each input row, in order and in constant memory."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from mtl.config.task import Reading
from mtl.core.cells import Several
from mtl.core.labels import label_key
from mtl.core.task import FAMILIARITY, Texts
from mtl.data.queries import Item, Source, distinct, file_source, stream_source
from mtl.data.readers.roles import AmbiguousColumn
from mtl.data.writers import Cells, check_suffix, write_objects, write_table
from mtl.errors import InputError, some
from mtl.files import real_path
from mtl.runs.outputs import check_output
from mtl.runs.receipts import why_not_own, write_receipt
from mtl.runtime.explain import weighty_words
from mtl.runtime.familiarity import UNFAMILIAR, surplus
from mtl.runtime.model import Model, Response, batches, shortened
from mtl.workflows.answer_columns import answer_columns, match_columns

log = logging.getLogger(__name__)

Answers = Iterator[tuple[Item, dict[str, Any]]]
_MEANS_A_MATCH = {"1", "yes", "true", "same", "match", "duplicate", "paraphrase", "similar", "是"}
MATCHES = 3
# A file has drifted if this share of its rows is unfamiliar, and by so many standard errors.
DRIFT_SHARE, DRIFT_ERRORS, FEWEST_UNFAMILIAR = 2 * UNFAMILIAR, 3, 5


@dataclass(frozen=True)
class Options:
    """The flags of `mtl predict`."""

    threshold: float = 0.0
    min_familiarity: float = 0.0
    top_k: int | None = None
    explain: int | None = None
    candidates: Path | None = None
    candidate_column: str | None = None
    match: str | None = None


@dataclass(frozen=True)
class Predictions:
    """Each input row with its answer. The rows are read as the answers are asked for."""

    names: list[str]  # of the input's columns
    answers: Answers


def predict(
    model: Model, rows: Path | IO[bytes], reading: Reading, options: Options
) -> Predictions:
    """Return the answers for the rows of a file or a stream."""
    ranking = options.candidates is not None
    _check_options(model, options)
    pair = model.pair and not ranking
    columns = model.info.columns
    hint = Reading(**columns) if not ranking else Reading(text=columns.get("text"))
    if isinstance(rows, Path):
        source = file_source(rows, reading, hint, pair=pair)
    else:
        source = stream_source(rows, reading, hint, pair=pair)
    if options.candidates is not None:
        return Predictions(source.names, _rank(model, source, options.candidates, options))
    return Predictions(source.names, _answer(model, source, options))


def _check_options(model: Model, options: Options) -> None:
    model.check_familiarity(options.min_familiarity)
    if options.candidates is None:
        if options.match or options.candidate_column:
            raise InputError("--match and --candidate-column go with --candidates.")
    elif options.explain or options.min_familiarity or not model.pair:
        raise InputError(
            "--candidates needs a model of pairs, and does not go with --explain or "
            "--min-familiarity."
        )
    elif model.features or len(model.outputs) > 1:
        raise InputError(
            "--candidates needs a model without features, and of one output. `mtl export --output "
            "NAME` writes one output as a model of its own."
        )
    has_labels = any(output.labels for output in model.outputs)
    if not has_labels and (options.threshold or (options.top_k and options.candidates is None)):
        raise InputError(
            "--threshold and --top-k are for labels, and the model gives only numbers."
        )


def _answer(model: Model, source: Source, options: Options) -> Answers:
    rows = unfamiliar = 0
    for batch in batches(source.items, lambda item: item.texts, lambda item: item.awaited):
        response = model.respond([item.inputs for item in batch])
        by_output = [_lines(model, n, batch, response, options) for n in range(len(model.outputs))]
        for row, (item, *lines) in enumerate(zip(batch, *by_output, strict=True)):
            named = {output.name: line for output, line in zip(model.outputs, lines, strict=True)}
            line: dict[str, Any] = {"outputs": named} if model.is_table else lines[0]
            if response.familiarity is not None:
                line[FAMILIARITY] = float(response.familiarity[row])
                if not item.lacks_text:
                    rows += 1
                    unfamiliar += line[FAMILIARITY] < UNFAMILIAR
            yield item, line
    _warn_of_drift(model, source, unfamiliar, rows)


def _warn_of_drift(model: Model, source: Source, unfamiliar: int, rows: int) -> None:
    if unfamiliar < max(FEWEST_UNFAMILIAR, DRIFT_SHARE * rows):
        return
    if surplus(unfamiliar, rows, model.info.familiarity or 1) > DRIFT_ERRORS:
        log.warning(
            "%s: %s of the %s rows (%.0f%%) are unfamiliar to the model, where about %.0f%% should "
            "be. Its answers for them may be wrong. `mtl suggest` brings such rows forward.",
            source.name,
            f"{unfamiliar:,}",
            f"{rows:,}",
            100 * unfamiliar / rows,
            100 * UNFAMILIAR,
        )


def _lines(
    model: Model, number: int, batch: list[Item], response: Response, options: Options
) -> Iterator[dict[str, Any]]:
    """Yield what the output of this number says about each row."""
    output, answer = model.outputs[number], response.answers[number]
    _, labels, objective, info, _ = output
    columns = output.shown(answer, options.threshold, response.below(options.min_familiarity))
    given = answer.decided if info.joint else answer.prob.argmax(1)
    for row, item in enumerate(batch):
        line: dict[str, Any] = {}
        if labels:
            shown: Iterable[int] = range(len(labels))
            if options.top_k:  # a label that was decoded with others may not be among the likeliest
                shown = [*np.argsort(-answer.prob[row], kind="stable")[: options.top_k], given[row]]
            line["label"] = None if item.lacks_text else columns["label"][row]
            line["prob"] = {labels[index]: columns["prob"][row][index] for index in shown}
        for key, unanswered in objective.line_keys.items():
            line[key] = unanswered if item.lacks_text else columns[key][row]
        if options.explain:
            line["words"] = weighty_words(model, item.inputs, number, given[row], options.explain)
        yield line


def _rank(model: Model, queries: Source, path: Path, options: Options) -> Answers:
    column = options.candidate_column
    hint = Reading(text=model.info.columns.get("text_b"))
    reading = Reading(text=int(column) if column and column.isdecimal() else column)
    try:
        source = file_source(path, reading, hint, pair=False, takes_settings=False)
    except AmbiguousColumn as error:
        raise InputError(f"{error.finding} Name it with --candidate-column.") from None
    candidates = [item for item in source.items if item.texts[0]]
    if not candidates:
        raise InputError(f"{path}: holds no candidates. Give a file with a text in each row.")
    (output,) = model.outputs
    key = _ranked_by(model, options)
    label = _matching_label(output.labels, options.match) if key == "prob" else None

    def short(item: Any) -> str:
        return "".join(part for part, _ in shortened(model, item.texts[0]))

    texts = list(map(short, candidates))
    for query in queries.items:
        asked = short(query)
        (answer,) = model.answers((asked, text) for text in texts)
        if label is None:
            scores = np.array(output.objective.answers(answer, output.labels, 0)["value"])
        else:
            scores = answer.prob[:, label].astype(float)
        matches = [
            {
                "text": candidates[index].texts[0],
                key: float(scores[index]),
                "line": candidates[index].line,
                "columns": dict(zip(source.names, candidates[index].cells, strict=True)),
            }
            for index in np.argsort(-scores, kind="stable")[: options.top_k or MATCHES]
            if (label is None or scores[index] >= options.threshold) and not query.lacks_text
        ]
        yield query, {"matches": matches}


def _ranked_by(model: Model, options: Options) -> str:
    """Return the key of a match's score: `value` for grades or a number, else a label's `prob`."""
    by_label = options.match or options.threshold
    return "value" if "value" in model.outputs[0].objective.line_keys and not by_label else "prob"


def _matching_label(labels: list[str], given: str | None) -> int:
    if not labels:
        raise InputError("The model gives a number, and ranks by that. Leave --match out.")
    wanted = _MEANS_A_MATCH if given is None else {label_key(given)}
    found = [index for index, label in enumerate(labels) if label_key(label) in wanted]
    if len(found) != 1 or (given is None and len(labels) > 2):
        raise InputError(f"Say with --match which label means a match: {some(labels, 25)}.")
    return found[0]


def predict_into(
    out: Path,
    model: Model,
    rows: Path | IO[bytes],
    reading: Reading,
    options: Options,
    *,
    export: Path,
    overwrite: bool,
) -> None:
    """Write the input's columns and the answers to `out`. `export` is the model's file."""
    check_suffix(out)
    job = ["predict", model.task, str(real_path(rows)) if isinstance(rows, Path) else "-"]
    inputs = [export, rows, options.candidates]
    check_output(out, partial(why_not_own, job=job), inputs, overwrite)
    found = predict(model, rows, reading, options)
    if out.suffix.lower() == ".jsonl":
        write_objects(_objects(found), out)
    else:
        write_table(_table(found, model, options), out, "predictions")
    write_receipt(out, job)


def _objects(found: Predictions) -> Iterator[dict[str, Any]]:
    names: list[str] = []
    for item, answer in found.answers:
        if not names:
            clashes = [name for name in found.names if name in answer]
            renamed = distinct([*found.names, *(f"input_{name}" for name in clashes)])
            new = dict(zip(clashes, renamed[len(found.names) :], strict=True))
            names = [new.get(name, name) for name in found.names]
        yield dict(zip(names, item.cells, strict=True)) | answer


def _table(found: Predictions, model: Model, options: Options) -> Cells:
    if options.candidates is not None:
        added, cells_of = match_columns(_ranked_by(model, options), options.top_k or MATCHES)
    else:
        added, cells_of = answer_columns(model, options.top_k, bool(options.explain))
    yield distinct([*found.names, *added])
    for item, answer in found.answers:
        cells = [*(_flat(cell, item.texts) for cell in item.cells), *cells_of(answer)]
        yield cells + [""] * (len(found.names) + len(added) - len(cells))


def _flat(cell: str, texts: Texts) -> str:
    """A list that is no text is spelled as `predicted_labels` is, so that it reads back."""
    if isinstance(cell, Several) and not any(cell.strip() in text for text in texts):
        return ";".join(cell.items)
    return cell
