"""`mtl predict`: one answer for each input row, in order and in constant memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from mtl.config.schema import Reading
from mtl.corpora.labels import label_key
from mtl.errors import InputError, some
from mtl.inference.explain import weighty_words
from mtl.inference.model import Model, batches, essence
from mtl.workflows.sources import Item, Source, file_source, stream_source

Answers = Iterator[tuple[Item, dict[str, Any]]]
_MEANS_A_MATCH = {"1", "yes", "true", "same", "match", "duplicate", "paraphrase", "similar", "是"}
MATCHES = 3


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
    pair, columns = model.pair and not ranking, model.meta["columns"]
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
        for item, prob in zip(batch, model.predict_proba([i.texts for i in batch]), strict=True):
            best, values = int(prob.argmax()), prob.tolist()
            shown = (
                np.argsort(-prob, kind="stable")[: options.top_k]
                if options.top_k
                else range(len(prob))
            )
            answered = values[best] >= options.threshold and not item.lacks_text
            answer: dict[str, Any] = {
                "label": model.labels[best] if answered else None,
                "prob": {model.labels[index]: values[index] for index in shown},
            }
            if options.explain:
                answer["words"] = weighty_words(model, item.texts, best, options.explain)
            yield item, answer


def _rank(model: Model, queries: Source, path: Path, options: Options) -> Answers:
    column, hint = options.candidate_column, Reading(text=model.meta["columns"].get("text_b"))
    reading = Reading(text=int(column) if column and column.isdecimal() else column)
    try:
        source = file_source(path, reading, hint, pair=False)
    except InputError as error:
        raise InputError(
            str(error).partition(" Set `text`")[0] + " --candidate-column names the texts' column."
        ) from None
    candidates = [item for item in source.items if item.texts[0]]
    if not candidates:
        raise InputError(f"{path}: holds no candidates. Give a file with a text in each row.")
    label = _matching_label(model, options.match)
    texts = [essence(model.tokenizer(candidate.texts[0])) for candidate in candidates]
    for query in queries.items:
        asked = essence(model.tokenizer(query.texts[0]))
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
