"""`mtl predict`: one answer for each input row, in order and in constant memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from mtl.config.schema import Reading
from mtl.core.cells import Several
from mtl.core.labels import label_key
from mtl.core.task import Texts
from mtl.data.queries import Item, Source, distinct, file_source, stream_source
from mtl.data.readers.columns import AmbiguousColumn
from mtl.data.writers import Cells, check_suffix, write_objects, write_table
from mtl.errors import InputError, some
from mtl.files import real_path
from mtl.runs.outputs import check_output
from mtl.runs.receipts import why_not_own, write_receipt
from mtl.runtime.explain import weighty_words
from mtl.runtime.model import Model, batches, shortened

Answers = Iterator[tuple[Item, dict[str, Any]]]
# The names of the columns that answers add to a table, and what gives one answer's cells.
Columns = tuple[list[str], Callable[[dict[str, Any]], list[Any]]]
_MEANS_A_MATCH = {"1", "yes", "true", "same", "match", "duplicate", "paraphrase", "similar", "是"}
MATCHES, MOST_PROBABILITY_COLUMNS = 3, 20


@dataclass(frozen=True)
class Options:
    """The flags of `mtl predict`."""

    threshold: float = 0.0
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
    if ranking and (options.explain or not model.pair):
        raise InputError("--candidates needs a model of pairs, and does not go with --explain.")
    if not ranking and (options.match or options.candidate_column):
        raise InputError("--match and --candidate-column go with --candidates.")
    pair = model.pair and not ranking
    columns = model.info.columns
    if isinstance(rows, Path):
        hint = Reading(**columns) if not ranking else Reading(text=columns.get("text"))
        source = file_source(rows, reading, hint, pair=pair)
    else:
        source = stream_source(rows, reading, pair=pair)
    if options.candidates is not None:
        return Predictions(source.names, _rank(model, source, options.candidates, options))
    return Predictions(source.names, _classify(model, source, options))


def _classify(model: Model, source: Source, options: Options) -> Answers:
    for batch in batches(source.items, lambda item: item.texts, lambda item: item.awaited):
        probs = model.predict_proba([item.texts for item in batch])
        likeliest = model.likeliest(probs, options.threshold)
        more = model.more_answers(probs, options.threshold)
        for row, (item, prob) in enumerate(zip(batch, probs, strict=True)):
            ranks = np.argsort(-prob, kind="stable") if options.top_k else range(len(prob))
            values = prob.tolist()
            answered = not item.lacks_text
            answer: dict[str, Any] = {
                "label": likeliest[row] if answered else None,
                "prob": {model.labels[index]: values[index] for index in ranks[: options.top_k]},
            }
            for key, unanswered in model.objective.line_keys.items():
                answer[key] = more[key][row] if answered else unanswered
            if options.explain:
                answer["words"] = weighty_words(
                    model, item.texts, int(prob.argmax()), options.explain
                )
            yield item, answer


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
    label = _matching_label(model, options.match)

    def short(item: Any) -> str:
        return "".join(part for part, _ in shortened(model, item.texts[0]))

    texts = list(map(short, candidates))
    for query in queries.items:
        asked = short(query)
        prob = model.predict_proba((asked, text) for text in texts)[:, label]
        matches = [
            {
                "text": candidates[index].texts[0],
                "prob": float(prob[index]),
                "line": candidates[index].line,
                "columns": dict(zip(source.names, candidates[index].cells, strict=True)),
            }
            for index in np.argsort(-prob, kind="stable")[: options.top_k or MATCHES]
            if float(prob[index]) >= options.threshold and not query.lacks_text
        ]
        yield query, {"matches": matches}


def _matching_label(model: Model, given: str | None) -> int:
    wanted = _MEANS_A_MATCH if given is None else {label_key(given)}
    found = [index for index, label in enumerate(model.labels) if label_key(label) in wanted]
    if len(found) != 1 or (given is None and len(model.labels) > 2):
        raise InputError(f"Say with --match which label means a match: {some(model.labels, 25)}.")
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
        added, cells_of = _match_columns(options)
    else:
        added, cells_of = _answer_columns(model, options)
    yield distinct([*found.names, *added])
    for item, answer in found.answers:
        cells = [*(_flat(cell, item.texts) for cell in item.cells), *cells_of(answer)]
        yield cells + [""] * (len(found.names) + len(added) - len(cells))


def _match_columns(options: Options) -> Columns:
    ranks = range(1, (options.top_k or MATCHES) + 1)

    def cells(answer: dict[str, Any]) -> list[Any]:
        return [cell for match in answer["matches"] for cell in (match["text"], match["prob"])]

    return [f"{name}_{rank}" for rank in ranks for name in ("match", "prob")], cells


def _answer_columns(model: Model, options: Options) -> Columns:
    labels, objective = model.labels, model.objective
    more = objective.more_columns(labels)
    ranks = range(1, min(options.top_k or 0, len(labels)) + 1)
    # Where each label has columns anyway, it gets its probability too, however many there are.
    listed = labels if not ranks and (more or len(labels) <= MOST_PROBABILITY_COLUMNS) else []
    names = ["predicted_label", "confidence", *(f"prob_{label}" for label in listed), *more]
    names += [f"{name}_{rank}" for rank in ranks for name in ("label", "prob")]
    if options.explain:
        names.append("words")

    def cells(answer: dict[str, Any]) -> list[Any]:
        found = [answer["label"] or "", max(answer["prob"].values())]
        found += [answer["prob"][label] for label in listed]
        found += objective.more_cells(answer, labels)
        if ranks:
            found += [cell for ranked in answer["prob"].items() for cell in ranked]
        if options.explain:
            found.append(" ".join(word["word"] for word in answer["words"]))
        return found

    return names, cells


def _flat(cell: str, texts: Texts) -> str:
    """A list that is no text is spelled as `predicted_labels` is, so that it reads back."""
    if isinstance(cell, Several) and not any(cell.strip() in text for text in texts):
        return ";".join(cell.items)
    return cell
