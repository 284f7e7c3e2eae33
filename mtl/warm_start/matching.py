"""How well an earlier model's answers match a new task's labels."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score

from mtl.core.labels import LabelMap
from mtl.core.metrics import quiet_fitting

LEAST_KAPPA, LEAST_Z = 0.15, 3.5


def match(margins: np.ndarray, labels: np.ndarray) -> tuple[LabelMap, float]:
    """Return which of another model's classes each label is, and the kappa of that reading.

    Kappa is measured on rows that did not choose the reading.
    """
    classes = margins.shape[1]
    centred = margins - margins.mean(0)  # the other corpus has other class sizes

    def best_order(rows: np.ndarray) -> np.ndarray:
        affinity = np.zeros((classes, classes))
        np.add.at(affinity, labels[rows], centred[rows])
        return linear_sum_assignment(affinity, maximize=True)[1]

    odd = np.arange(len(labels)) % 2 == 1
    truth = np.where(odd, best_order(~odd)[labels], best_order(odd)[labels])
    reading = LabelMap(tuple(best_order(np.ones_like(odd)).tolist()), classes)
    return reading, kappa(truth, centred.argmax(1))


def kappa(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Return Cohen's kappa between two lists of classes, or 0 where it could be chance."""
    counts = Counter(predicted.tolist())
    chance = sum(counts[label] for label in truth.tolist()) / len(truth) ** 2
    if not 0 < chance < 1:
        return 0.0
    with quiet_fitting():
        found = float(cohen_kappa_score(truth, predicted))
    return found if found >= LEAST_Z * np.sqrt(chance / (1 - chance) / len(truth)) else 0.0
