"""`mtl predict`: one answer for each input row, in order and in constant memory."""

from collections.abc import Iterator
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
_MEANS_A_MATCH = {"1", "yes", "true", "same", "match", "duplicate", "paraphrase", "similar", "是"}
MATCHES, MOST_PROBABILITY_COLUMNS = 3, 20


@dataclass(frozen=True)
class Options:
    threshold: float = 0.0
    top_k: int | None = None
    explain: int | None = None
    candidates: Path | None = None
    candidate_column: str | None = None
    match: str | None = None


@dataclass(frozen=True)
class Predictions:
    names: list[str]  # of the input's columns
    answers: Answers


def predict(
    model: Model, rows: Path | IO[bytes], reading: Reading, options: Options
) -> Predictions:
    ranking = options.candidates is not None
    if ranking and (options.explain or not model.pair):
        raise InputError("--candidates needs a model of pairs, and does not go with --explain.")
    if not ranking and (options.match or options.candidate_column):
        raise InputError("--match and --candidate-column go with --candidates.")
    pair, columns = model.pair and not ranking, model.info.columns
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
        given = None if model.objective.exclusive else model.given(probs, options.threshold)
        for row, (item, prob) in enumerate(zip(batch, probs, strict=True)):
            ranks = np.argsort(-prob, kind="stable") if options.top_k else range(len(prob))
            values, answered = prob.tolist(), not item.lacks_text
            answer: dict[str, Any] = {
                "label": likeliest[row] if answered else None,
                "prob": {model.labels[index]: values[index] for index in ranks[: options.top_k]},
            }
            if given is not None:
                answer["labels"] = given[row] if answered else []
            if options.explain:
                answer["words"] = weighty_words(
                    model, item.texts, int(prob.argmax()), options.explain
                )
            yield item, answer


def _rank(model: Model, queries: Source, path: Path, options: Options) -> Answers:
    column, hint = options.candidate_column, Reading(text=model.info.columns.get("text_b"))
    reading = Reading(text=int(column) if column and column.isdecimal() else column)
    try:
        source = file_source(path, reading, hint, pair=False)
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
    ranking, labels = options.candidates is not None, model.labels
    flagged = [] if ranking or model.objective.exclusive else labels
    ranks = (options.top_k or MATCHES) if ranking else min(options.top_k or 0, len(labels))
    listed = labels if not ranks and (flagged or len(labels) <= MOST_PROBABILITY_COLUMNS) else []
    added = [] if ranking else ["predicted_label", "confidence", *(f"prob_{x}" for x in listed)]
    if flagged:
        added += ["predicted_labels", *(f"has_{label}" for label in flagged)]
    ranked = ("match" if ranking else "label", "prob")
    added += [f"{name}_{n + 1}" for n in range(ranks) for name in ranked]
    if options.explain:
        added.append("words")
    yield distinct([*found.names, *added])

    for item, answer in found.answers:
        cells: list[Any] = [_flat(cell, item.texts) for cell in item.cells]
        if ranking:
            cells += [x for match in answer["matches"] for x in (match["text"], match["prob"])]
        else:
            cells += [answer["label"] or "", max(answer["prob"].values())]
            cells += [answer["prob"][label] for label in listed]
            if flagged:
                chosen = answer["labels"]
                cells += [";".join(chosen), *(int(label in chosen) for label in flagged)]
            cells += [x for pair in answer["prob"].items() for x in pair] if ranks else []
        if options.explain:
            cells.append(" ".join(word["word"] for word in answer["words"]))
        yield cells + [""] * (len(found.names) + len(added) - len(cells))


def _flat(cell: str, texts: Texts) -> str:
    """A list that is no text is spelled as `predicted_labels` is, so that it reads back."""
    if isinstance(cell, Several) and not any(cell.strip() in text for text in texts):
        return ";".join(cell.items)
    return cell
