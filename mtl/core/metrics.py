"""Measures that the objectives have in common, on scikit-learn."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning

from mtl.core.intervals import share_interval

CALIBRATION_BINS = 15


@contextmanager
def quiet_fitting() -> Iterator[None]:
    """Silence scikit-learn's warnings about early stops and about classes of very few rows."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique|No positive class|Label .* is pres")
        yield


def scores_by_class(
    truth: np.ndarray, predicted: np.ndarray, names: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Return each class's rows, precision, recall and F1, from classes or an indicator matrix."""
    with quiet_fitting():
        precision, recall, f1, rows = metrics.precision_recall_fscore_support(
            truth, predicted, labels=range(len(names)), zero_division=0
        )
    return {
        name: {
            "examples": int(rows[number]),
            "precision": float(precision[number]),
            "recall": float(recall[number]),
            "f1": float(f1[number]),
        }
        for number, name in enumerate(names)
    }


def calibration(confidence: np.ndarray, right: np.ndarray) -> dict[str, Any]:
    """Return the expected calibration error, and the bins of equal width that it comes from."""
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
    """Describe the lowest threshold at which the answers given are right `wanted` of the time."""
    with quiet_fitting():
        precision, _, thresholds = metrics.precision_recall_curve(right, confidence)
    enough = np.flatnonzero(precision[:-1] >= wanted)
    if not len(enough):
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
