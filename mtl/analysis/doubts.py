"""Which labels are probably wrong, by the answers of models that had not trained on their rows."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mtl.core.task import Cells, TaskSpec, Texts
from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.errors import some
from mtl.linear.mixing import NETWORK_WEIGHT, fit_blend, margin_prior
from mtl.linear.models import Learner, fit_discriminant, fit_logistic, fit_svm, fit_targets
from mtl.linear.sample import training_sample
from mtl.network.architecture import Trunk
from mtl.network.batch import over_rows
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.parts.sentence import sentence_features
from mtl.planning.defaults import MOST_SPELLED_TOKENS
from mtl.planning.encoders import frozen_transformer
from mtl.text.features import feature_values
from mtl.text.rows import Rows

FOLDS = 5
# Two labels are confused if this share of their rows gets the other's, and at least so many rows.
CONFUSED_SHARE, CONFUSED_ROWS = 0.25, 5


class Answered(NamedTuple):
    """Labelled rows, with the probabilities of models that had not seen them."""

    texts: list[Texts]
    targets: np.ndarray
    prob: np.ndarray


def answer_rows(records: Records, spec: TaskSpec, splits: list[str]) -> Answered:
    """Answer the rows of these splits out of fold, by linear models. A large task is sampled."""
    task, objective = spec.name, spec.objective
    samples = {split: training_sample(records, [task], split=split)[0] for split in splits}
    cells = [row for split in splits for row in records.cells(task, split, len(samples[split]))]
    texts = [row[: spec.input.sides] for row in cells]
    rows = Rows.joined(list(samples.values()))
    known = objective.is_known(rows.labels)

    def answer(matrix: Any, learner: Learner, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        used = known & usable
        if not used.any():
            return np.zeros((asked.sum(), spec.classes), np.float32)
        model = fit_targets(learner, spec, matrix[used], rows.labels[used], rows.weights[used])
        return model.margins(matrix[asked]).astype(np.float32)

    folds = Folds.deal(rows, objective, FOLDS)
    margins = [
        folds.answer(partial(answer, matrix, learner))
        for matrix, learner in feature_sets(records, spec, rows, cells)
    ]
    # The network has seen all the rows, so it abstains.
    logits = {"network": np.zeros((*margins[0].shape, 1)), "linear": np.stack(margins, 2)}
    prior = {"network": np.array([NETWORK_WEIGHT]), "linear": margin_prior(len(margins))}
    blend = fit_blend(objective, logits, rows.labels, rows.weights, prior, with_bias=True)
    blended = blend.apply(logits)
    prob = objective.tuned(objective.link(blended[known]), rows.labels[known]).link(blended)
    return Answered(list(itertools.compress(texts, known)), rows.labels[known], prob[known])


def feature_sets(
    records: Records, spec: TaskSpec, rows: Rows, cells: list[Cells]
) -> Iterator[tuple[Any, Learner]]:
    """Yield the rows' features of each kind, with a learner for them.

    They know no label: those of a fine-tuned transformer would give each row's away.
    """
    if not spec.input.pair and rows.lengths.sum() <= MOST_SPELLED_TOKENS:
        rows = rows.spelled([row[:1] for row in cells], records.tokenizer)
    table = fit_table(spec.input, rows, records.vocabulary.stems, spec.classes)
    yield matrix_of(table, rows), fit_svm
    features = records.info(spec.name).features
    if any(feature.width for feature in features):
        yield feature_values(features, [row[spec.input.sides :] for row in cells]), fit_logistic
    if records.manifest.backbone:
        encoder, feeder = frozen_transformer(records)
        trunk = Trunk(spec.input, encoder, None)
        vectors = over_rows(sentence_features, trunk, feeder, rows)
        yield vectors, fit_logistic
        yield vectors, fit_discriminant


def doubted(spec: TaskSpec, answered: Answered) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the number and a description of each row whose label the answers contradict.

    The row with the least probable label comes first.
    """
    _, targets, prob = answered
    objective = spec.objective.tuned(prob, targets)
    decided = objective.decide(prob)
    own, other = objective.contradiction(prob, targets)
    wrong = np.flatnonzero(objective.wrong(objective.answer(prob), targets))
    for row in wrong[np.argsort(own[wrong], kind="stable")].tolist():
        label, suggested = objective.names(np.stack([targets[row], decided[row]]), spec.labels)
        found = {"label": label, "suggested": suggested}
        suggested_prob = float(other[row]) if spec.labels else None  # no one number has any
        yield row, found | {"prob": float(own[row]), "suggested_prob": suggested_prob}


def confused_labels(spec: TaskSpec, answered: Answered) -> list[dict[str, Any]]:
    """Describe the pairs of labels that are taken for each other more than for all the others."""
    if not spec.labels:
        return []
    _, targets, prob = answered
    objective = spec.objective.tuned(prob, targets)
    given = objective.as_probabilities(targets, len(spec.labels))
    chosen = objective.as_probabilities(objective.decide(prob), len(spec.labels))
    missed = given * (1 - chosen)
    one_way = missed.T @ (chosen * (1 - given))
    # These have an entry for each two labels.
    swaps = one_way + one_way.T
    sizes = np.add.outer(given.sum(0), given.sum(0))
    errors = np.add.outer(missed.sum(0), missed.sum(0))
    mostly = (2 * swaps > errors) & (swaps >= CONFUSED_SHARE * sizes) & (swaps >= CONFUSED_ROWS)
    remedy = "merge them with `label_map`" if len(spec.labels) > 2 else "add rows"
    found = []
    for a, b in zip(*np.nonzero(np.triu(mostly, 1)), strict=True):
        labels = [spec.labels[a], spec.labels[b]]
        rows = int(swaps[a, b])
        of_rows = int(sizes[a, b])
        sentence = (
            f"{some(labels[:1])} and {some(labels[1:])} are mostly confused with each other: "
            f"{rows:,} of their {of_rows:,} rows get the other's label. Say more clearly how they "
            f"differ, or {remedy}."
        )
        found.append(
            {"labels": labels, "rows": rows, "share": rows / of_rows, "sentence": sentence}
        )
    return sorted(found, key=lambda pair: -pair["share"])
