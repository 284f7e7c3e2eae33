"""Which labels are probably wrong, by the answers of models that had not trained on their rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mtl.core.task import TaskSpec, Texts
from mtl.data.records.store import Records
from mtl.data.splits import deal_folds, each_fold
from mtl.encoders.token_vectors import TokenVectors
from mtl.encoders.transformer import CENTRE, SCALE, Transformer
from mtl.errors import some
from mtl.linear.mixing import PULL, default_mix, fit_mix
from mtl.linear.models import Fit, fit_discriminant, fit_linear, fit_logistic, fit_targets
from mtl.model import predictor
from mtl.network.architecture import Architecture
from mtl.ngrams.matrices import fit_table, matrix_of, training_sample
from mtl.planning.defaults import MOST_SPELLED_TOKENS
from mtl.text.rows import Rows

FOLDS = 5
# Two labels are confused if this share of their rows gets the other's, and at least so many rows.
CONFUSED_SHARE, CONFUSED_ROWS = 0.25, 5


class Answered(NamedTuple):
    texts: list[Texts]
    targets: np.ndarray
    prob: np.ndarray


def out_of_fold(
    records: Records, spec: TaskSpec, shape: Architecture, splits: list[str]
) -> Answered:
    """By the linear models of a network of this shape. A large task is sampled, as for those."""
    task, objective = spec.name, spec.objective
    parts = [training_sample(records, [task], split=split)[0] for split in splits]
    sizes = list(zip(splits, map(len, parts), strict=True))
    texts = [row for split, size in sizes for row in records.texts(task, split, size)]
    rows = Rows.joined(parts)
    known, fold = objective.is_known(rows.labels), deal_folds(rows.labels, rows.groups, FOLDS)
    margins = []
    for matrix, fit in feature_sets(records, spec, shape, rows, texts):
        margins.append(found := np.zeros((len(rows), len(spec.labels)), np.float32))
        for asked, left_out in each_fold(fold, rows.copies):
            if (used := known & ~left_out).any():
                given = matrix[used], rows.labels[used], len(spec.labels), rows.weights[used]
                found[asked] = fit_targets(fit, *given).margins(matrix[asked])
    stacked = np.stack([0 * margins[0], *margins], 2)  # the network has seen them all
    prior = default_mix(len(margins))
    mix = fit_mix(objective, stacked, rows.labels, rows.weights, prior, PULL, with_bias=True)
    prob = objective.link(mix.logits(stacked[known]))
    return Answered([texts[row] for row in np.flatnonzero(known)], rows.labels[known], prob)


def feature_sets(
    records: Records, spec: TaskSpec, shape: Architecture, rows: Rows, texts: list[Texts]
) -> Iterator[tuple[Any, Fit]]:
    """Features that know no label: those of a fine-tuned transformer would give each row's away."""
    if not spec.input.pair and rows.lengths.sum() <= MOST_SPELLED_TOKENS:
        rows = rows.spelled(texts, records.tokenizer)
    table = fit_table(spec.input, rows, records.vocabulary.stems, len(spec.labels), None)
    yield matrix_of(table, rows), fit_linear
    if records.manifest.backbone:
        frozen = Transformer.from_json(records.manifest.backbone)
        shape = replace(shape.without_network(), backbone=frozen)
        encode = TokenVectors(frozen, records.backbone_weights, stored=True)
        weights = records.backbone_weights([CENTRE, SCALE])
        vectors = predictor.over_rows(predictor.sentence_features, shape, weights, rows, encode)
        yield from ((vectors, fit) for fit in (fit_logistic, fit_discriminant))


def doubted(spec: TaskSpec, answered: Answered) -> Iterator[tuple[int, dict[str, Any]]]:
    """The rows whose label the answers contradict, the least probable label first.

    With several labels a row, the probabilities are those of its most doubted label being as given.
    """
    _, targets, prob = answered
    objective = spec.objective.tuned(prob, targets)
    decided = objective.decide(prob)
    given, chosen = (
        objective.as_probabilities(x, len(spec.labels)) > 0 for x in (targets, decided)
    )
    if objective.exclusive:
        own, other = prob[given], prob[chosen]
    else:
        own = np.where(given != chosen, np.where(given, prob, 1 - prob), 1).min(1)
        other = 1 - own
    wrong = np.flatnonzero((given != chosen).any(1))
    for row in wrong[np.argsort(own[wrong], kind="stable")].tolist():
        label, suggested = objective.names(np.stack([targets[row], decided[row]]), spec.labels)
        found = {"label": label, "suggested": suggested}
        yield row, found | {"prob": float(own[row]), "suggested_prob": float(other[row])}


def confused_labels(spec: TaskSpec, answered: Answered) -> list[dict[str, Any]]:
    """Pairs of labels that are taken for each other more often than for all others together."""
    _, targets, prob = answered
    objective, classes = spec.objective.tuned(prob, targets), len(spec.labels)
    given, chosen = (
        objective.as_probabilities(x, classes) for x in (targets, objective.decide(prob))
    )
    missed, rows = given * (1 - chosen), given.sum(0)
    swaps = missed.T @ (chosen * (1 - given))
    both, sizes, errors = swaps + swaps.T, np.add.outer(rows, rows), missed.sum(0)
    mostly = (2 * both > np.add.outer(errors, errors)) & (both >= CONFUSED_SHARE * sizes)
    found = []
    for a, b in zip(*np.nonzero(np.triu(mostly & (both >= CONFUSED_ROWS), 1)), strict=True):
        labels, share = [spec.labels[a], spec.labels[b]], int(both[a, b]) / int(sizes[a, b])
        sentence = (
            f"{some(labels[:1])} and {some(labels[1:])} are mostly confused with each other: "
            f"{both[a, b]:,.0f} of their {sizes[a, b]:,.0f} rows get the other's label. "
            + (
                "Say more clearly how they differ, or merge them with `label_map`."
                if classes > 2
                else "Say more clearly how they differ, or add rows."
            )
        )
        found.append(
            {"labels": labels, "rows": int(both[a, b]), "share": share, "sentence": sentence}
        )
    return sorted(found, key=lambda pair: -pair["share"])
