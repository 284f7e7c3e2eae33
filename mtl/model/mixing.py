"""The weights that add the network's logits and the linear models' margins into one answer."""

import numpy as np
from scipy.optimize import minimize

from mtl.core.objective import Objective

NETWORK_WEIGHT, MARGIN_WEIGHT = 0.5, 1.5  # an SVM's margin is about a third of a logit
# How firmly a mix is held: to its prior, and to that of its pool's dev rows together.
PULL, PULL_TO_POOL = 4.0, 40.0


def default_mix(linear_models: int) -> np.ndarray:
    if not linear_models:
        return np.ones(1)
    return np.array([NETWORK_WEIGHT, *[MARGIN_WEIGHT / linear_models] * linear_models])


def fit_mix(
    objective: Objective,
    parts: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    prior: np.ndarray,
    pull: float,
) -> np.ndarray:
    """The non-negative weights with the least log loss, which also calibrates the result.

    `parts` is [rows, classes, models]. `pull` holds the weights near `prior`, so that a small or
    perfectly separated dev set cannot drive them to extremes.
    """
    known = objective.is_known(labels)
    parts, labels, row_weights = parts[known].astype(np.float64), labels[known], row_weights[known]
    truth, scale = objective.as_probabilities(labels, parts.shape[1]), default_mix(len(prior) - 1)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, distance = parts @ weights, (weights - prior) / scale
        loss = -row_weights @ objective.log_likelihood(logits, labels)
        gradient = row_weights @ np.einsum("rc,rcm->rm", objective.link(logits) - truth, parts)
        return loss + pull * distance @ distance / 2, gradient + pull * distance / scale

    # The network's weight stays above zero, so that rows never tie for want of any evidence.
    bounds = [(0.01, None), *[(0, None)] * (len(prior) - 1)]
    return minimize(loss_and_gradient, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
