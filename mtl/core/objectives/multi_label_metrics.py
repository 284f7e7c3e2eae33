"""Scores where a row has any number of labels. Targets and decisions are those of `MultiLabel`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mtl.core.metrics import calibration, scores_by_class, threshold_for
from mtl.core.objectives.objective import SMALLEST
from mtl.core.scores import Scores


def label_scores(predicted: np.ndarray, targets: np.ndarray) -> dict[str, float]:
    """Return the scores of decided targets. Accuracy is the share of rows that are all right.

    The labels that the model lacks count as missed, and in macro-F1 as one label. That is the mean
    over those that occur or are chosen. A bootstrap would spend minutes in scikit-learn's checks.
    """
    right = (predicted & targets).sum(0)
    both = predicted.sum(0) + targets.sum(0)
    return {
        "accuracy": float((predicted == targets).all(1).mean()),
        "micro_f1": float(2 * right.sum() / both.sum()) if both.any() else 1.0,
        "macro_f1": float(np.mean(2 * right[both > 0] / both[both > 0])) if both.any() else 1.0,
    }


def score(prob: np.ndarray, predicted: np.ndarray, targets: np.ndarray) -> Scores:
    """Return the rows' scores. A row's loss is the sum over its labels."""
    likelihood = np.where(targets[:, :-1] > 0, prob, 1 - prob).astype(np.float64).clip(SMALLEST)
    loss = float(-np.log(likelihood).sum(1).mean())
    return {"examples": len(targets), **label_scores(predicted, targets), "loss": loss}


def report(
    prob: np.ndarray,
    predicted: np.ndarray,
    targets: np.ndarray,
    groups: np.ndarray,
    names: Sequence[str],
    precision: float | None,
) -> dict[str, Any]:
    """Return the scores, with details for each label and on the confidence.

    The confidence is judged on each row's chosen labels, and on its likeliest.
    """
    chosen = predicted[:, :-1] > 0
    present = targets[:, :-1] > 0
    offered = chosen | (prob == prob.max(1, keepdims=True))
    found: dict[str, Any] = score(prob, predicted, targets)
    found |= calibration(prob[offered], present[offered])
    if precision is not None:
        given = chosen if chosen.any() else offered
        owners = groups[np.nonzero(given)[0]]
        found["at_precision"] = threshold_for(prob[given], present[given], owners, precision)
    found["classes"] = scores_by_class(present, chosen, names)
    # By missed label: the rows in which each other one was wrongly chosen. Found ones are diagonal.
    counts = (present & ~chosen).T.astype(np.float32) @ (chosen & ~present).astype(np.float32)
    np.fill_diagonal(counts, (present & chosen).sum(0))
    found["confusion"] = {
        name: {names[guess]: int(row[guess]) for guess in np.flatnonzero(row).tolist()}
        for name, row in zip(names, counts, strict=True)
    }
    return found
