"""Scores of probabilities where a row has one label. The label -1 is one that the model lacks."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning

from mtl.core.intervals import share_interval

CALIBRATION_BINS = 15
_SMALLEST = 1e-12


def score(prob: np.ndarray, labels: np.ndarray) -> dict[str, int | float]:
    """A row of the label -1 is wrong, and has no loss."""
    known = labels >= 0
    likelihood = prob[known, labels[known]].astype(np.float64).clip(_SMALLEST)
    loss = float(-np.log(likelihood).sum() / max(known.sum(), 1))
    return {"examples": len(labels), **label_scores(prob.argmax(1), labels), "loss": loss}


def label_scores(predicted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Macro-F1 is the mean over the classes that occur or are predicted, with -1 as one class."""
    with quiet_fitting():
        macro_f1 = float(metrics.f1_score(labels, predicted, average="macro"))
        return {"accuracy": float(metrics.accuracy_score(labels, predicted)), "macro_f1": macro_f1}


@contextmanager
def quiet_fitting() -> Iterator[None]:
    """Without scikit-learn's warnings about early stops and about classes of very few rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique|No positive class|Label .* is pres")
        yield


def report(
    prob: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    names: Sequence[str],
    precision: float | None = None,
) -> dict[str, Any]:
    """The scores, with details for each class and on the confidence."""
    predicted, confidence, known = prob.argmax(1), prob.max(1), labels >= 0
    found: dict[str, Any] = score(prob, labels) | calibration(confidence, predicted == labels)
    if len(names) == 2 and len(np.unique(labels[known])) == 2:
        found["auc"] = float(metrics.roc_auc_score(labels[known], prob[known, 1]))
    if precision is not None:
        found["at_precision"] = threshold_for(confidence, predicted == labels, groups, precision)
    with quiet_fitting():
        by_class = metrics.precision_recall_fscore_support(
            labels, predicted, labels=range(len(names)), zero_division=0
        )
    found["classes"] = {
        name: {"examples": int(rows), "precision": p, "recall": r, "f1": f1}
        for name, p, r, f1, rows in zip(names, *(x.tolist() for x in by_class), strict=True)
    }
    # By true label, then by predicted label, without the zeros.
    found["confusion"] = {name: {} for name in names}
    for (truth, guess), count in sorted(
        Counter(zip(labels[known].tolist(), predicted[known].tolist(), strict=True)).items()
    ):
        found["confusion"][names[truth]][names[guess]] = count
    return found


def calibration(confidence: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """The expected calibration error, and the bins of equal width that it comes from."""
    number = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    bins = [
        {
            "examples": int(inside.sum()),
            "confidence": float(confidence[inside].mean()),
            "accuracy": float(right[inside].mean()),
        }
        for inside in (number == n for n in np.unique(number))
    ]
    error = sum(b["examples"] * abs(b["confidence"] - b["accuracy"]) for b in bins) / len(right)
    return {"ece": error, "calibration": bins}


def threshold_for(
    confidence: np.ndarray, right: np.ndarray, groups: np.ndarray, wanted: float
) -> dict[str, Any]:
    """The lowest threshold at which the answers given are right `wanted` of the time, if any is."""
    with quiet_fitting():
        precision, _, thresholds = metrics.precision_recall_curve(right, confidence)
    if not len(enough := np.flatnonzero(precision[:-1] >= wanted)):
        return {"wanted": wanted, "threshold": None, "precision": None, "coverage": 0.0}
    given = confidence >= thresholds[enough[0]]
    answered = int(given.sum())
    low, high = share_interval(right[given], groups[given])
    return {
        "wanted": wanted,
        "threshold": float(thresholds[enough[0]]),
        "precision": float(precision[enough[0]]),
        "coverage": answered / len(right),
        "answered": answered,
        "interval": [low, high],
        # The true precision could fall short by 5 points, or by all the errors that are allowed.
        "too_few_rows": bool(low < wanted - np.clip(1 - wanted, 0.01, 0.05)),
    }
