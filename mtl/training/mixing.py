"""The weights that add the network's logits and the linear models' margins into one answer."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

NETWORK_WEIGHT, MARGIN_WEIGHT = 0.5, 1.5  # an SVM's margin is about a third of a logit
# How firmly a mix is held: to its prior, and to that of its pool's dev rows together.
PULL, PULL_TO_POOL = 4.0, 40.0


def even_mix(linear_models: int) -> np.ndarray:
    if not linear_models:
        return np.ones(1)
    return np.array([NETWORK_WEIGHT, *[MARGIN_WEIGHT / linear_models] * linear_models])


def fit_mix(
    parts: np.ndarray, labels: np.ndarray, row_weights: np.ndarray, prior: np.ndarray, pull: float
) -> np.ndarray:
    """The non-negative weights with the least log loss, which also calibrates the result.

    `parts` is [rows, classes, models]. `pull` holds the weights near `prior`, so that a small or
    perfectly separated dev set cannot drive them to extremes.
    """
    known = labels >= 0
    parts, labels, row_weights = parts[known].astype(np.float64), labels[known], row_weights[known]
    rows, scale = np.arange(len(labels)), even_mix(len(prior) - 1)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_prob = log_softmax(parts @ weights, 1)
        expected = np.einsum("rc,rcm->rm", np.exp(log_prob), parts)
        distance = (weights - prior) / scale
        loss = pull * distance @ distance / 2 - row_weights @ log_prob[rows, labels]
        return loss, pull * distance / scale + row_weights @ (expected - parts[rows, labels])

    # The network's weight stays above zero, so that rows never tie for want of any evidence.
    bounds = [(0.01, None), *[(0, None)] * (len(prior) - 1)]
    return minimize(objective, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
