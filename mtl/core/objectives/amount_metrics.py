"""How near some numbers come to the true ones. Grades and numbers are both scored by these."""

import numpy as np
from scipy.stats import rankdata


def pearson(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return Pearson's r, or 0 where one side never varies."""
    if np.ptp(predicted) == 0 or np.ptp(truth) == 0:
        return 0.0
    return float(np.corrcoef(predicted, truth)[0, 1])


def spearman(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return Spearman's rho, or 0 where one side never varies."""
    return pearson(rankdata(predicted), rankdata(truth))


def mae(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean absolute error."""
    return float(np.abs(predicted.astype(float) - truth).mean())


def kappa(predicted: np.ndarray, truth: np.ndarray) -> float:
    """Return Cohen's kappa with quadratic weights, for grades that are given by their position.

    It equals scikit-learn's, in whose checks a bootstrap would spend minutes.
    """
    by_chance = predicted.var() + truth.var() + (predicted.mean() - truth.mean()) ** 2
    return float(1 - np.square(predicted - truth).mean() / by_chance) if by_chance else 0.0


METRICS = {"mae": mae, "pearson": pearson, "spearman": spearman}


def scores(predicted: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """Return each of METRICS, and as `constant_mae` the MAE of always answering the median."""
    found = {name: metric(predicted, truth) for name, metric in METRICS.items()}
    return found | {"constant_mae": mae(np.full(len(truth), np.median(truth)), truth)}
