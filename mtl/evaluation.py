"""Scores of predicted probabilities, over all rows at once."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Scores = dict[str, float]
_SMALLEST = 1e-12
CALIBRATION_BINS = 15


def softmax(logits: np.ndarray) -> np.ndarray:
    exponentials = np.exp(logits - logits.max(1, keepdims=True))
    return exponentials / exponentials.sum(1, keepdims=True)


def score(prob: np.ndarray, labels: np.ndarray) -> Scores:
    """A label of -1 is one that the model lacks: it is wrong, and has no loss."""
    known = labels >= 0
    likelihood = prob[known, labels[known]].astype(np.float64).clip(_SMALLEST)
    loss = float(-np.log(likelihood).sum() / max(known.sum(), 1))
    return {"examples": len(labels), **label_scores(prob.argmax(1), labels), "loss": loss}


def label_scores(predicted: np.ndarray, labels: np.ndarray) -> Scores:
    """Macro-F1 is the mean over the classes that occur or are predicted, with -1 as one class."""
    totals = np.bincount(np.concatenate([labels, predicted]) + 1)
    hits = np.bincount(labels[predicted == labels] + 1, minlength=len(totals))
    return {
        "accuracy": float(hits.sum() / len(labels)),
        "macro_f1": float(np.mean(2 * hits[totals > 0] / totals[totals > 0])),
    }


def merit(scores: Mapping[str, float], metric: str) -> float:
    """The metric, signed so that more is better."""
    return -scores[metric] if metric == "loss" else scores[metric]


def report(
    prob: np.ndarray, labels: np.ndarray, names: Sequence[str], precision: float | None = None
) -> dict[str, Any]:
    """The scores, with details for each class and on the confidence."""
    predicted, confidence = prob.argmax(1), prob.max(1)
    right = predicted == labels
    found: dict[str, Any] = dict(score(prob, labels))
    found |= calibration(confidence, right)
    if len(names) == 2 and (labels == 0).any() and (labels == 1).any():
        negative, positive = np.sort(prob[labels == 0, 1]), prob[labels == 1, 1]
        below = sum(np.searchsorted(negative, positive, side).sum() for side in ("left", "right"))
        found["auc"] = float(below / 2 / len(negative) / len(positive))
    if precision is not None:
        found["at_precision"] = threshold_for(confidence, right, precision)

    known = labels >= 0
    hits, support, claimed = (
        np.bincount(x, minlength=len(names)).tolist()
        for x in (labels[right], labels[known], predicted)
    )
    found["classes"] = {
        name: {
            "examples": n,
            "precision": hit / max(c, 1),
            "recall": hit / max(n, 1),
            "f1": 2 * hit / max(n + c, 1),
        }
        for name, hit, n, c in zip(names, hits, support, claimed, strict=True)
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


def threshold_for(confidence: np.ndarray, right: np.ndarray, wanted: float) -> dict[str, Any]:
    """The lowest threshold at which the answers given are right `wanted` of the time, if any is."""
    order = np.argsort(-confidence, kind="stable")
    precision = np.cumsum(right[order]) / np.arange(1, len(order) + 1)
    last_of_ties = np.append(np.diff(confidence[order]) != 0, True)
    enough = np.flatnonzero(last_of_ties & (precision >= wanted))
    if not len(enough):
        return {"wanted": wanted, "threshold": None, "precision": None, "coverage": 0.0}
    at = enough[-1]
    low, high = wilson_interval(float(precision[at]), int(at + 1))
    return {
        "wanted": wanted,
        "threshold": float(confidence[order[at]]),
        "precision": float(precision[at]),
        "coverage": float((at + 1) / len(order)),
        "answered": int(at + 1),
        "interval": [low, high],
        # The true precision could fall short by 5 points, or by all the errors that are allowed.
        "too_few_rows": bool(low < wanted - np.clip(1 - wanted, 0.01, 0.05)),
    }


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """At 95%. Unlike the normal interval, it is not empty at a perfect score."""
    z = 1.96
    margin = z * math.sqrt(share * (1 - share) / rows + z**2 / (4 * rows**2))
    centre, scale = share + z**2 / (2 * rows), 1 + z**2 / rows
    return max((centre - margin) / scale, 0), min((centre + margin) / scale, 1)


def softened(prob: np.ndarray, temperature: float) -> np.ndarray:
    """The probabilities that logits divided by `temperature` would give. Zero rows stay zero."""
    powers = (prob / prob.max(1, keepdims=True).clip(_SMALLEST)) ** (1 / temperature)
    return powers / powers.sum(1, keepdims=True).clip(_SMALLEST)
