"""Scores of probabilities where a row has one label. The label -1 is one that the model lacks."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics

from mtl.core.metrics import calibration, quiet_fitting, scores_by_class, threshold_for
from mtl.core.objectives.objective import SMALLEST, Answer
from mtl.core.scores import Scores


def score(prob: np.ndarray, labels: np.ndarray) -> Scores:
    """Return the rows' scores. A row of the label -1 is wrong, and has no loss."""
    known = labels >= 0
    likelihood = prob[known, labels[known]].astype(np.float64).clip(SMALLEST)
    loss = float(-np.log(likelihood).sum() / max(known.sum(), 1))
    return {"examples": len(labels), **label_scores(prob.argmax(1), labels), "loss": loss}


def label_scores(predicted: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Return the accuracy and macro-F1 of predicted classes.

    Macro-F1 is the mean over the classes that occur or are predicted, with -1 as one class.
    """
    with quiet_fitting():
        macro_f1 = float(metrics.f1_score(labels, predicted, average="macro"))
        return {"accuracy": float(metrics.accuracy_score(labels, predicted)), "macro_f1": macro_f1}


def report(
    answer: Answer,
    labels: np.ndarray,
    groups: np.ndarray,
    names: Sequence[str],
    precision: float | None = None,
) -> dict[str, Any]:
    """Return the scores, with details for each class and on the confidence."""
    prob, predicted = answer
    confidence = prob[np.arange(len(prob)), predicted]
    known = labels >= 0
    found: dict[str, Any] = score(prob, labels) | label_scores(predicted, labels)
    found |= calibration(confidence, predicted == labels)
    if len(names) == 2 and len(np.unique(labels[known])) == 2:
        found["auc"] = float(metrics.roc_auc_score(labels[known], prob[known, 1]))
    if precision is not None:
        found["at_precision"] = threshold_for(confidence, predicted == labels, groups, precision)
    found["classes"] = scores_by_class(labels, predicted, names)
    # By true label, then by predicted label, without the zeros.
    found["confusion"] = {name: {} for name in names}
    counts = Counter(zip(labels[known].tolist(), predicted[known].tolist(), strict=True))
    for (truth, guess), count in sorted(counts.items()):
        found["confusion"][names[truth]][names[guess]] = count
    return found
