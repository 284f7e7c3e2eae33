"""For a task without labels: its n-gram model learns the task's own words from the surest answers.

The network and the models on sentence vectors stay as the labelled rows left them. If they too
learnt from their own answers, they would only grow surer of their mistakes.
"""

import numpy as np
from scipy.sparse import vstack

from mtl.core.objectives.objective import Objective
from mtl.data.records.store import Records
from mtl.data.splits import folds_in_turn
from mtl.linear.mixing import Mix
from mtl.linear.models import Linear, fit_linear, fit_targets
from mtl.model.kept import KeptModel
from mtl.model.parts import only, shares_of
from mtl.ngrams.matrices import fit_table, matrix_of, training_sample
from mtl.ngrams.table import SPELLING
from mtl.parts.linear_rows import MOST_SPELLED_TOKENS
from mtl.parts.ngrams import NgramPath
from mtl.selection.candidates import Candidate, LinearParts
from mtl.text.rows import Rows

MOST_ROWS, SURE_SHARE, FOLDS = 10_000, 0.5, 3
# The n-grams weigh at least this much for each unit of the other parts. The dev rows are another
# task's, and so cannot show what they have learnt.
LEAST_WEIGHT = 1.5
# What a labelled row counts for beside a guessed one. The other parts know those rows already.
SOURCE_WEIGHT = 0.1


def self_train(chosen: Candidate, kept: KeptModel, records: Records, rounds: int) -> Candidate:
    """`kept` is the model of `chosen`, which has n-grams."""
    task, objective, classes = chosen.network.task, chosen.objective, len(kept.labels)
    labelled, unlabeled = _rows(records, kept, "train"), _rows(records, kept, "unlabeled")
    encode, shares = kept.token_vectors(stored=True), shares_of(kept)
    own_share = shares.pop("ngrams")
    weight = max(own_share, LEAST_WEIGHT * sum(shares.values()))
    others = only(kept, dict.fromkeys(shares, 1), chosen.mix.bias).logits(unlabeled, encode)
    prob = objective.link(kept.logits(unlabeled, encode))

    telling = np.append(labelled.labels, prob.argmax(1)) if objective.exclusive else None
    both = Rows.joined([labelled.unlabeled(), unlabeled.unlabeled()])
    table = fit_table(task.input, both, records.vocabulary.stems, classes, telling)
    table.arrays.update({SPELLING: kept.weights[SPELLING]} if kept.spelled else {})
    known, unknown = matrix_of(table, labelled), matrix_of(table, unlabeled)

    def fit(guessed: np.ndarray, usable: np.ndarray) -> Linear:
        at = usable & objective.is_known(guessed)
        targets = np.concatenate([labelled.labels, guessed[at]])
        weights = objective.row_weights(guessed[at], task.class_weights)
        weights = np.append(SOURCE_WEIGHT * task.row_weights(labelled), weights)
        return fit_targets(
            fit_linear, vstack([known, unknown[at]], "csr"), targets, classes, weights
        )

    # A model would repeat the label that a row was given, so each row is answered without it.
    fold = folds_in_turn(unlabeled.groups, FOLDS)
    for _ in range(rounds - 1):
        guessed, logits = surest(objective, prob), others.copy()
        for asked in (fold == number for number in np.unique(fold)):
            logits[asked] += weight * fit(guessed, ~asked).margins(unknown[asked])
        prob = objective.link(logits)
    model = fit(surest(objective, prob), fold >= 0)

    sentence = len(chosen.mix.weights) - len(chosen.linear.sentence)
    weights = np.array([chosen.mix.weights[0], weight, *chosen.mix.weights[sentence:]])
    margins = model.margins(matrix_of(table, chosen.rows))[:, :, None]
    parts = np.concatenate([chosen.parts[:, :, :1], margins, chosen.parts[:, :, sentence:]], 2)
    path = NgramPath(table, {"self-trained": model}, weights[:2])
    linear = LinearParts(path, chosen.linear.sentence)
    found = Candidate(chosen.network, chosen.evaluation, linear, chosen.rows, parts)
    found.use(Mix(weights, chosen.mix.bias))
    if chosen.calibration is not None:
        found.undo_class_weights()
    return found


def _rows(records: Records, kept: KeptModel, split: str) -> Rows:
    (rows,) = training_sample(records, [kept.task], MOST_ROWS if split != "train" else None, split)
    if kept.spelled:
        count = int(np.searchsorted(np.cumsum(rows.lengths), MOST_SPELLED_TOKENS)) + 1
        rows = records.rows(kept.task, split, min(count, len(rows)), spelled=True)
    return records.with_public(rows, kept.task, split)


def surest(objective: Objective, prob: np.ndarray) -> np.ndarray:
    """Targets for the surer rows of each answer, which keeps its share. Others are unknown."""
    chosen = objective.as_probabilities(objective.decide(prob), prob.shape[1]) > 0
    presence = np.full(prob.shape, -1, np.int8)
    for label, (given, values) in enumerate(zip(chosen.T, prob.T, strict=True)):
        for answer, rows in enumerate(map(np.flatnonzero, (~given, given))):
            ranked = rows[np.argsort(-values[rows] if answer else values[rows], kind="stable")]
            presence[ranked[: round(SURE_SHARE * len(rows))], label] = answer
    return objective.from_presence(presence)
