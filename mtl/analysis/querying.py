"""Which rows are worth labelling next: uncertain ones, unlike each other, rare classes first."""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from mtl.core.task import Texts
from mtl.runtime.model import Model

SHORTLIST = 10  # rows that are compared with each other, for each that is picked
ROUND = 200  # picks that are compared with each other; more would take quadratic time
RARITY = 0.25  # a class with a sixteenth of another's rows counts twice
SAME_DOUBT = 0.8  # among 100 classes, what a pick leaves of the worth of its class's other rows


def worth_of(
    model: Model, prob: np.ndarray, label_counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's worth, and the class that it is most in doubt about."""
    rarity = (label_counts + 2.0) ** -RARITY
    if not model.objective.exclusive:
        cut = np.array(model.thresholds)
        nearness = np.where(prob < cut, prob / cut, (1 - prob) / (1 - cut)) * rarity
        return nearness.max(1), nearness.argmax(1)
    second, first = np.argsort(prob, 1)[:, -2:].T
    rows = np.arange(len(prob))
    closeness = 1 - prob[rows, first] + prob[rows, second]
    rarer = np.where(rarity[second] > rarity[first], second, first)
    return closeness * rarity[rarer], rarer


def pick(texts: Sequence[Texts], worth: np.ndarray, about: np.ndarray, count: int) -> list[int]:
    """Each pick lowers the worth of the rows that are like it, in their words or their doubt."""
    shortlist = count + (SHORTLIST - 1) * min(count, ROUND)
    rows = np.argsort(-worth, kind="stable")[:shortlist]
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    vectors = tfidf.fit_transform(" ".join(texts[row])[:2_000] for row in rows)
    classes, about = np.unique(about[rows], return_inverse=True)
    worth, same_doubt = worth[rows] + 1e-9, SAME_DOUBT ** (len(classes) / 100)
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
        compared, is_open = vectors[waiting], np.ones(len(waiting), bool)
        for _ in range(min(ROUND, count - start, len(waiting))):
            at = int(np.where(is_open, left(waiting), -1).argmax())
            is_open[at] = False
            picked.append(best := int(waiting[at]))
            similarity = (compared @ vectors[best].toarray()[0]).clip(max=1)
            likeness[waiting] = np.maximum(likeness[waiting], similarity)
            left_of_class[about[best]] *= same_doubt
        waiting = waiting[is_open]
        left_of_class /= left_of_class.max()
    return rows[picked].tolist()
