"""The weights that add several models' logits into one answer."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mtl.core.objectives.objective import Objective
from mtl.linear.threads import few_threads

NETWORK_WEIGHT, MARGIN_WEIGHT = 0.5, 1.5  # an SVM's margin is about a third of a logit
# How firmly a blend is held: to its prior, and to that of its pool's dev rows together.
PULL, PULL_TO_POOL = 4.0, 40.0

# Models come in named groups, such as the parts of an output. All these have the same order.
Logits = Mapping[str, np.ndarray]  # for each group: [rows, classes, models]
ModelWeights = Mapping[str, np.ndarray]  # for each group: [models]


class Blend(NamedTuple):
    """A weight for each model, and perhaps a bias for each class."""

    weights: ModelWeights
    bias: np.ndarray | None = None

    def apply(self, logits: Logits) -> np.ndarray:
        """Return the blended logits, as [rows, classes]."""
        total = _side_by_side(logits) @ _end_to_end(self.weights)
        return total if self.bias is None else total + self.bias


def margin_prior(models: int) -> np.ndarray:
    """Return the weights of so many linear models before any row has had its say."""
    return np.full(models, MARGIN_WEIGHT / models)


def fit_blend(
    objective: Objective,
    logits: Logits,
    targets: np.ndarray,
    row_weights: np.ndarray,
    prior: ModelWeights,
    *,
    pull: float = PULL,
    with_bias: bool = False,
) -> Blend:
    """Return the non-negative weights with the least log loss, which also calibrates the result.

    `pull` holds the weights near `prior` and the bias near zero, so that a small or perfectly
    separated dev set cannot drive them to extremes. The first model is the network, if any is. Its
    weight stays above zero, so that rows never tie for want of any evidence.
    """
    known = objective.is_known(targets)
    stacked = _side_by_side(logits)[known].astype(np.float64)
    targets, row_weights = targets[known], row_weights[known]
    _, classes, models = stacked.shape
    biases = classes if with_bias else 0
    start = np.pad(_end_to_end(prior), (0, biases))
    usual = np.append(NETWORK_WEIGHT, margin_prior(models - 1)) if models > 1 else np.ones(1)
    scale = np.pad(usual, (0, biases), constant_values=1)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        blended = stacked @ values[:models]
        if with_bias:
            blended += values[models:]
        distance = (values - start) / scale
        loss = -row_weights @ objective.log_likelihood(blended, targets)
        errors = objective.residuals(blended, targets)
        by_row = np.hstack([np.einsum("rc,rcm->rm", errors, stacked), errors[:, :biases]])
        gradient = row_weights @ by_row
        return loss + pull * distance @ distance / 2, gradient + pull * distance / scale

    bounds = [(0.01, None), *[(0, None)] * (models - 1), *[(None, None)] * biases]
    with few_threads(sum(group.size for group in logits.values())):
        best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    *by_group, bias = np.split(best, np.cumsum([len(group) for group in prior.values()]))
    return Blend(dict(zip(prior, by_group, strict=True)), bias if with_bias else None)


def _side_by_side(logits: Logits) -> np.ndarray:
    return np.concatenate(list(logits.values()), 2)


def _end_to_end(weights: ModelWeights) -> np.ndarray:
    return np.concatenate(list(weights.values()))
