"""From the logits of a model that weighs its classes to probabilities of the classes as they occur.

Class weights make a model choose a rare class more readily, which is what they are for. They also
inflate that class's probability. Calibration takes the inflation out and leaves the choice alone.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from mtl.backend import tf
from mtl.core.objectives.objective import Objective
from mtl.files import Arrays
from mtl.linear.mixing import PULL
from mtl.network.layers import Weights
from mtl.runtime.calibration import LEAST_GAP, SCALE, SHIFT, calibrated


class Calibration(NamedTuple):
    scale: float
    shift: np.ndarray  # for each class

    def apply(self, logits: np.ndarray) -> np.ndarray:
        return calibrated(logits, self.scale, self.shift)

    def weights(self) -> Arrays:
        """As a kept model has them."""
        return {SCALE: np.array(self.scale, np.float32), SHIFT: self.shift.astype(np.float32)}


def fit_calibration(
    objective: Objective,
    logits: np.ndarray,
    labels: np.ndarray,
    row_weights: np.ndarray,
    class_weights: np.ndarray,
) -> Calibration | None:
    """Undo the class weights, and find the scale with the least log loss on these held-out rows.

    Returns None where the classes weigh alike, or where each label has a threshold of its own.
    """
    if not objective.exclusive or np.ptp(class_weights) == 0:
        return None
    known, shift = objective.is_known(labels), -np.log(class_weights)

    def loss(scale: float) -> float:
        found = objective.log_likelihood(calibrated(logits[known], scale, shift), labels[known])
        return -row_weights[known] @ found + PULL * (scale - 1) ** 2 / 2

    return Calibration(float(minimize_scalar(loss, bounds=(0.2, 5), method="bounded").x), shift)


def graph_calibrated(weights: Weights, logits: tf.Tensor) -> tf.Tensor:
    """`runtime.calibration.calibrated` in graph ops."""
    gaps = logits - tf.reduce_max(logits, 1, keepdims=True)
    shifted = gaps * weights[SCALE] + weights[SHIFT]
    chosen = tf.reduce_max(tf.where(gaps >= 0, shifted, -1e9), 1, keepdims=True)
    return tf.minimum(shifted - chosen, LEAST_GAP * gaps)
