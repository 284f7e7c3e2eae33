"""For a task without labels: its n-gram model learns the task's own words from the surest answers.

The other parts stay as the labelled rows left them. If they too learnt from their own answers,
they would only grow surer of their mistakes.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import vstack

from mtl.core.objectives.objective import Objective
from mtl.data.folds import Folds
from mtl.data.records.store import Records
from mtl.linear.models import Linear, fit_svm, fit_targets
from mtl.linear.sample import training_sample
from mtl.model.kept import KeptModel
from mtl.ngrams.matrices import fit_table, matrix_of
from mtl.ngrams.table import NgramTable
from mtl.parts.ngrams import MOST_SPELLED_TOKENS, NgramPart
from mtl.parts.part import Fit
from mtl.selection.candidates import Blended
from mtl.text.rows import Rows

MOST_ROWS, SURE_SHARE, FOLDS = 10_000, 0.5, 3
# The n-grams weigh at least this much for each unit of the other parts. The dev rows are another
# task's, and so cannot show what they have learnt.
LEAST_WEIGHT = 1.5
# What a labelled row counts for beside a guessed one. The other parts know those rows already.
SOURCE_WEIGHT = 0.1


def self_train(chosen: Blended, kept: KeptModel, records: Records, rounds: int) -> Blended:
    """Return `chosen` with self-trained n-grams. `kept` is its model, which has n-grams."""
    output, objective = chosen.candidate.output, chosen.objective
    labelled = _rows(records, kept, "train")
    unlabeled = _rows(records, kept, "unlabeled")
    unlabeled = kept.completed(unlabeled, records.cells(kept.task, "unlabeled", len(unlabeled)))
    other_shares = kept.output.shares
    weight = other_shares.pop(NgramPart.kind)
    weight = max(weight, LEAST_WEIGHT * sum(other_shares.values()))
    feeder = kept.feeder(stored=True)
    (of_others,) = kept.only(*other_shares, with_bias=True).logits(unlabeled, feeder)
    ((prob, _),) = kept.answers(unlabeled, feeder)

    both = Rows.joined([labelled.unlabeled(), unlabeled.unlabeled()])
    first_guess = np.concatenate([labelled.labels, objective.decide(prob)])
    positive = objective.second_of_two(first_guess, len(output.labels))
    table = fit_table(output.input, both, records.vocabulary.stems, len(output.labels), positive)
    known = matrix_of(table, labelled)
    unknown = matrix_of(table, unlabeled)

    def fit(guessed: np.ndarray, usable: np.ndarray) -> Linear:
        at = usable & objective.is_known(guessed)
        targets = np.concatenate([labelled.labels, guessed[at]])
        of_guessed = objective.row_weights(guessed[at], output.class_weights)
        weights = np.append(SOURCE_WEIGHT * output.row_weights(labelled), of_guessed)
        return fit_targets(fit_svm, output, vstack([known, unknown[at]], "csr"), targets, weights)

    def answer(guessed: np.ndarray, usable: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return fit(guessed, usable).margins(unknown[asked])

    # A model would repeat the label that a row was given, so each row is answered without it.
    folds = Folds.deal(unlabeled, objective, FOLDS)
    for _ in range(rounds - 1):
        margins = folds.answer(partial(answer, surest(objective, prob)))
        prob = objective.link(of_others + weight * margins)
    model = fit(surest(objective, prob), np.ones(len(unlabeled), bool))
    dev = records.rows(output.name, "dev", spelled=kept.spelled)
    return _with_ngrams(chosen, table, model, weight, dev)


def _with_ngrams(
    chosen: Blended, table: NgramTable, model: Linear, weight: float, dev: Rows
) -> Blended:
    """Return `chosen` with this model, at this weight, in place of its n-gram models."""
    kind, candidate = NgramPart.kind, chosen.candidate
    fit = Fit(
        names=["self-trained n-grams"],
        prior=np.array([weight]),
        dev_logits=lambda: model.margins(matrix_of(table, dev))[:, :, None],
        parts=lambda shares: [NgramPart.of(table, model)],
    )
    candidate = replace(
        candidate,
        fits=candidate.fits | {kind: fit},
        logits={**candidate.logits, kind: fit.dev_logits()},
    )
    blend = chosen.blend._replace(weights={**chosen.blend.weights, kind: fit.prior})
    blended = candidate.blended(blend)
    return blended if chosen.calibration is None else blended.calibrated()


def _rows(records: Records, kept: KeptModel, split: str) -> Rows:
    most = None if split == "train" else MOST_ROWS
    (rows,) = training_sample(records, [kept.task], most, split)
    if kept.spelled:
        count = int(np.searchsorted(np.cumsum(rows.lengths), MOST_SPELLED_TOKENS)) + 1
        rows = records.rows(kept.task, split, min(count, len(rows)), spelled=True)
    return records.with_public(rows, kept.task, split)


def surest(objective: Objective, prob: np.ndarray) -> np.ndarray:
    """Return targets for the surer rows of each answer, which so keeps its share of the rows.

    The other rows' targets are unknown.
    """
    chosen = objective.as_probabilities(objective.decide(prob), prob.shape[1]) > 0
    presence = np.full(prob.shape, -1, np.int8)
    for label in range(prob.shape[1]):
        with_it = np.flatnonzero(chosen[:, label])
        without = np.flatnonzero(~chosen[:, label])
        presence[_top(with_it, prob[with_it, label]), label] = 1
        presence[_top(without, -prob[without, label]), label] = 0
    return objective.from_presence(presence)


def _top(rows: np.ndarray, sureness: np.ndarray) -> np.ndarray:
    return rows[np.argsort(-sureness, kind="stable")][: round(SURE_SHARE * len(rows))]
