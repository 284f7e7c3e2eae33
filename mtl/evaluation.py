"""Scores of predicted probabilities, over all rows at once."""

from collections.abc import Mapping

import numpy as np

Scores = dict[str, float]
_SMALLEST = 1e-12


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
