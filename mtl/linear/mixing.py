"""The weights that add the network's logits and the linear models' margins into one answer."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mtl.core.objectives.objective import Objective

NETWORK_WEIGHT, MARGIN_WEIGHT = 0.5, 1.5  # an SVM's margin is about a third of a logit
# How firmly a mix is held: to its prior, and to that of its pool's dev rows together.
PULL, PULL_TO_POOL = 4.0, 40.0


class Mix(NamedTuple):
    weights: np.ndarray  # the network's, then each linear model's
    bias: np.ndarray | None = None  # for each class

    def logits(self, parts: np.ndarray) -> np.ndarray:
        """`parts` is [rows, classes, models]."""
        return parts @ self.weights + (0 if self.bias is None else self.bias)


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
    with_bias: bool = False,
) -> Mix:
    """The non-negative weights with the least log loss, which also calibrates the result.

    `pull` holds the weights near `prior` and the bias near zero, so that a small or perfectly
    separated dev set cannot drive them to extremes.
    """
    known, (_, classes, models) = objective.is_known(labels), parts.shape
    parts, labels, row_weights = parts[known].astype(np.float64), labels[known], row_weights[known]
    truth = objective.as_probabilities(labels, classes)
    biases = classes if with_bias else 0
    start = np.pad(prior, (0, biases))
    scale = np.pad(default_mix(models - 1), (0, biases), constant_values=1)

    def as_mix(values: np.ndarray) -> Mix:
        return Mix(values[:models], values[models:] if with_bias else None)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits, distance = as_mix(values).logits(parts), (values - start) / scale
        loss = -row_weights @ objective.log_likelihood(logits, labels)
        errors = objective.link(logits) - truth
        by_row = np.hstack([np.einsum("rc,rcm->rm", errors, parts), errors[:, :biases]])
        gradient = row_weights @ by_row
        return loss + pull * distance @ distance / 2, gradient + pull * distance / scale

    # The network's weight stays above zero, so that rows never tie for want of any evidence.
    bounds = [(0.01, None), *[(0, None)] * (models - 1), *[(None, None)] * biases]
    return as_mix(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x)
