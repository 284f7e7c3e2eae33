"""Which rows are worth labelling next: uncertain ones, unlike each other, rare classes first."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from mtl.core.objectives.objective import Answer
from mtl.core.task import Texts
from mtl.runtime.familiarity import UNFAMILIAR, surplus
from mtl.runtime.model import Model

GROUP, MOST_UNFAMILIAR, LEAST_SURPLUS = 3, 2_000, 2
SHORTLIST = 10  # rows that are compared with each other, for each that is picked
ROUND = 200  # picks that are compared with each other; more would take quadratic time
RARITY = 0.25  # a class with a sixteenth of another's rows counts twice
SAME_DOUBT = 0.8  # among 100 classes, what a pick leaves of the worth of its class's other rows


def worth_of(
    model: Model, answers: Sequence[Answer], label_counts: Sequence[Sequence[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Return what each row's labels would be worth, and the class that it is most in doubt about.

    The last two arguments have an entry for each output. Numbers count only where all are numbers.
    """
    has_labels = any(output.labels for output in model.outputs)
    doubts = [
        output.objective.doubt(answer.prob, rarity=(np.array(counts) + 2.0) ** -RARITY)
        for output, answer, counts in zip(model.outputs, answers, label_counts, strict=True)
        if output.labels or not has_labels
    ]
    worth, about = map(np.array, zip(*doubts, strict=True))
    doubted = worth.argmax(0)
    return worth.mean(0), about[doubted, np.arange(len(doubted))] * len(doubts) + doubted


def covering(answers: Sequence[Answer], rowless: Sequence[np.ndarray]) -> list[int]:
    """Return for each label in the masks `rowless` the row that most likely has it."""
    picked: list[int] = []
    for answer, labels in zip(answers, rowless, strict=True):
        for label in np.flatnonzero(labels):
            likeliest = np.argsort(-answer.prob[:, label], kind="stable")
            free = likeliest[~np.isin(likeliest, picked)]
            if len(free):
                picked.append(int(free[0]))
    return picked


def unfamiliar_groups(
    texts: Sequence[Texts], familiarity: np.ndarray, held_out: int, most: int
) -> list[int]:
    """Return up to `most` unfamiliar rows, in groups that are alike. A new category starts there.

    There are none unless more rows are unfamiliar than should be, by the model's `held_out` rows.
    """
    rows = np.argsort(familiarity, kind="stable")[: np.count_nonzero(familiarity < UNFAMILIAR)]
    if len(rows) < GROUP or surplus(len(rows), len(texts), held_out) < LEAST_SURPLUS:
        return []
    rows = rows[:MOST_UNFAMILIAR]
    vectors = _vectors(texts, rows)
    similarity = (vectors @ vectors.T).toarray()
    nearest = np.argsort(-similarity, 1, kind="stable")[:, : 2 * GROUP]
    density = np.take_along_axis(similarity, nearest[:, 1:], 1).mean(1)
    is_open = np.ones(len(rows), bool)
    picked: list[int] = []
    for centre in np.argsort(-density, kind="stable"):
        group = nearest[centre, :GROUP]
        if len(picked) + GROUP <= most and is_open[group].all():
            picked += rows[group].tolist()
            is_open[nearest[nearest[centre]]] = False  # the next group is to be another
    return picked


def _vectors(texts: Sequence[Texts], rows: np.ndarray) -> Any:
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    return tfidf.fit_transform(" ".join(texts[row])[:2_000] for row in rows)


def pick(texts: Sequence[Texts], worth: np.ndarray, about: np.ndarray, count: int) -> list[int]:
    """Return the numbers of the `count` rows to label, given what `worth_of` says of them.

    Each pick lowers the worth of the rows that are like it, in their words or their doubt.
    """
    shortlist = count + (SHORTLIST - 1) * min(count, ROUND)
    rows = np.argsort(-worth, kind="stable")[:shortlist]
    vectors = _vectors(texts, rows)
    classes, about = np.unique(about[rows], return_inverse=True)
    worth = worth[rows] + 1e-9
    same_doubt = SAME_DOUBT ** (len(classes) / 100)
    left_of_class = np.ones(len(classes))  # as a share of the worth that its rows began with
    likeness = np.zeros(len(rows))  # to the likest pick
    picked: list[int] = []

    def left(at: np.ndarray) -> np.ndarray:
        return worth[at] * left_of_class[about[at]] * (1 - likeness[at])

    # In each round, the next best rows take the places of those that were picked.
    waiting = np.zeros(0, int)
    for start in range(0, min(count, len(rows)), ROUND):
        joining = np.arange(start + len(waiting), min(start + SHORTLIST * ROUND, len(rows)))
        waiting = np.concatenate([waiting, joining])
        compared = vectors[waiting]
        is_open = np.ones(len(waiting), bool)
        for _ in range(min(ROUND, count - start, len(waiting))):
            at = int(np.where(is_open, left(waiting), -1).argmax())
            is_open[at] = False
            best = int(waiting[at])
            picked.append(best)
            similarity = (compared @ vectors[best].toarray()[0]).clip(max=1)
            likeness[waiting] = np.maximum(likeness[waiting], similarity)
            left_of_class[about[best]] *= same_doubt
        waiting = waiting[is_open]
        left_of_class /= left_of_class.max()
    return rows[picked].tolist()
