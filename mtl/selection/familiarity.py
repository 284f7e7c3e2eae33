"""Fitting a model's familiarity: what its training rows are like, and how held-out rows compare."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mtl.backend import tf
from mtl.core.objectives.objective import Answer
from mtl.data.folds import Folds
from mtl.data.records.manifest import TaskRecords
from mtl.data.records.store import Records
from mtl.files import Arrays
from mtl.linear.names import units
from mtl.model.familiarity import Familiarity, unit_vectors
from mtl.model.kept import KeptModel
from mtl.network.batch import Batch, over_rows
from mtl.runtime.familiarity import confidence_of, joined_signs, word_likeness
from mtl.text.rows import Rows

MOST_ROWS = 3_000  # of a split
FOLDS, KNOTS = 10, 200
# A model can be sure of any text, so the likeness counts for more than its confidence.
VECTOR_POWERS, WORD_POWERS = (4, 2), (1.5,)
# But among many labels, a strange text finds none to be sure of, although its words may be usual.
MANY_LABELS, WORD_POWERS_AMONG_MANY = 10, (0.5,)
FEWEST_IN_A_MEAN = 3  # a class's mean must not give away one row's vector
WIDTH, LEAST_WIDTH = 0.03, 1e-4  # the first is a share of the held-out rows' spread


class _Ordinary(NamedTuple):
    """Rows of the kind that the model is meant for. The held-out ones come last."""

    rows: Rows
    classes: np.ndarray  # each row's, or -1
    learnt: np.ndarray  # a mask of those that the statistics may be taken from
    held_out: int
    answers: Sequence[Answer]  # for the held-out rows; none if the model has learnt their labels


def with_familiarity(kept: KeptModel, records: Records, dev: Sequence[Answer] | None) -> KeptModel:
    """Return the model with a familiarity that is calibrated for its answers.

    `dev` has the `HeldOut` answers of its outputs, if the task has dev rows. A task whose dev rows
    are not its own is calibrated on its unlabeled rows, and without those on its training rows.
    """
    info = records.tasks[kept.task]
    if dev is not None and not info.labels_from:
        ordinary = _with_dev(kept, records, dev)
    elif info.typical_split == "unlabeled":
        ordinary = _of_pool(kept, records)
    else:
        rows = records.rows(kept.task, "train", MOST_ROWS)
        ordinary = _Ordinary(rows, _classes(info, rows), np.ones(len(rows), bool), len(rows), [])
    measure = _by_vectors if kept.on_a_transformer else _by_words
    statistics, likeness = measure(kept, ordinary)

    def answer(usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return likeness(statistics(usable & ordinary.learnt), asked)

    folds = Folds.of_strata(ordinary.rows, ordinary.classes, FOLDS)
    of_held_out = folds.answer(answer)[-ordinary.held_out :]
    weights = statistics(ordinary.learnt) | {
        "likeness": _knots(of_held_out),
        "width": (WIDTH * of_held_out.std(0)).clip(LEAST_WIDTH).astype(np.float32),
        "powers": np.array(_powers(kept), np.float32),
    }
    probabilities = kept.probabilities(ordinary.answers) if ordinary.answers else []
    if probabilities:
        weights["confidence"] = _knots(confidence_of(probabilities))
    weights["scores"] = _knots(joined_signs(weights, of_held_out, probabilities))
    return replace(kept, familiarity=Familiarity(rows=ordinary.held_out, weights=weights))


def _powers(kept: KeptModel) -> tuple[float, ...]:
    if kept.on_a_transformer:
        return VECTOR_POWERS
    has_many = any(len(output.labels) >= MANY_LABELS for output in kept.asked)
    return WORD_POWERS_AMONG_MANY if has_many else WORD_POWERS


def _knots(values: np.ndarray) -> np.ndarray:
    """Return quantiles of which as large a share lies below a new row as of all new rows.

    A new row falls into any gap between the values equally often, and so does below the first.
    """
    count = min(len(values), KNOTS)
    shares = (np.arange(count) + 0.5) / count
    return np.quantile(values, shares, axis=0, method="weibull").astype(np.float32)


def _classes(info: TaskRecords, rows: Rows) -> np.ndarray:
    """Return each row's class under the output with the most labels, or -1."""
    finest = max(info.outputs or [info], key=lambda x: 0 if x.members else len(x.labels))
    if not finest.labels:
        return np.full(len(rows), -1)
    return finest.objective.strata(rows.of_output(finest.number).labels)


def _with_dev(kept: KeptModel, records: Records, answers: Sequence[Answer]) -> _Ordinary:
    dev = records.rows(kept.task, "dev")
    folded = len(answers[0].prob) > len(dev)  # the training rows were answered too
    train = records.rows(kept.task, "train", None if folded else MOST_ROWS)
    if not folded:
        dev = dev[:MOST_ROWS]
        answers = [answer.where(slice(MOST_ROWS)) for answer in answers]
    rows = Rows.joined([train, dev])
    learnt = np.arange(len(rows)) < (len(rows) if kept.origin.refit else len(train))
    classes = _classes(records.tasks[kept.task], rows)
    return _Ordinary(rows, classes, learnt, len(answers[0].prob), answers)


def _of_pool(kept: KeptModel, records: Records) -> _Ordinary:
    rows = kept.rows(records, "unlabeled", MOST_ROWS)
    answers = kept.answers(rows, kept.feeder(stored=True))
    output, answer = max(zip(kept.asked, answers, strict=True), key=lambda x: len(x[0].labels))
    classes = output.objective.strata(answer.decided) if output.labels else np.full(len(rows), -1)
    return _Ordinary(rows, classes, np.ones(len(rows), bool), len(rows), answers)


# The first gives the statistics of the rows in a mask, the second those of a mask their likeness.
_Measure = tuple[Callable[[np.ndarray], Arrays], Callable[[Arrays, np.ndarray], np.ndarray]]


def _by_words(kept: KeptModel, ordinary: _Ordinary) -> _Measure:
    rows, size = ordinary.rows, len(kept.vocabulary)
    ids, lengths = rows.packed()
    owner = np.repeat(np.tile(np.arange(len(rows)), kept.input.sides), lengths)
    known = ids < size
    row, word = np.divmod(np.unique(owner[known] * size + ids[known]), size)

    def statistics(learnt: np.ndarray) -> Arrays:
        counts = np.bincount(word[learnt[row]], minlength=size + 1)
        # Without a fold, every word would seem a little rarer.
        scale = ordinary.learnt.sum() / max(learnt.sum(), 1)
        return {"usage": np.log1p(scale * counts).astype(np.float32)}

    def likeness(weights: Arrays, asked: np.ndarray) -> np.ndarray:
        of_texts = word_likeness(weights["usage"], *rows[asked].packed())
        return np.asarray(of_texts.reshape(kept.input.sides, -1, 1).mean(0))

    return statistics, likeness


def _by_side(batch: Batch) -> tf.Tensor:
    return tf.stack(tf.split(unit_vectors(batch), batch.trunk.input.sides), 1)


def _by_vectors(kept: KeptModel, ordinary: _Ordinary) -> _Measure:
    trunk, feeder = kept.trunk._replace(cnns=None), kept.feeder(stored=True)
    vectors = over_rows(_by_side, trunk, feeder, ordinary.rows)  # [rows, sides, dim]
    # A pair's label says nothing of what its texts are about.
    classes = np.full(len(vectors), -1) if kept.input.pair else ordinary.classes

    def statistics(learnt: np.ndarray) -> Arrays:
        groups = [learnt & (classes == label) for label in np.unique(classes[classes >= 0])]
        groups = [x for x in groups if len(set(ordinary.rows.copies[x])) >= FEWEST_IN_A_MEAN]
        means = [vectors[group].mean((0, 1)) for group in groups]
        of_all = vectors[learnt].mean((0, 1)) if learnt.sum() > 1 else 0 * vectors[0, 0]
        return {"means": np.array([*means, of_all], np.float32)}

    def likeness(weights: Arrays, asked: np.ndarray) -> np.ndarray:
        texts, means = np.concatenate(vectors[asked]), weights["means"]
        nearness = 2 * texts @ means.T - (means**2).sum(1)
        cosines = units(texts - means[-1]) @ units(means - means[-1]).T
        signs = np.stack([nearness.max(1), cosines.max(1)], 1)
        return np.asarray(signs.reshape(asked.sum(), kept.input.sides, 2).mean(1))

    return statistics, likeness
