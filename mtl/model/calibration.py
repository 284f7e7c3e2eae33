"""From the logits of a model that weighs its classes to probabilities of the classes as they occur.

Class weights make a model choose a rare class more readily, which is what they are for. They also
inflate that class's probability. Calibration takes the inflation out and leaves the choice alone.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from mtl.backend import tf
from mtl.core.module import Module
from mtl.linear.mixing import PULL
from mtl.planning.tasks import TrainingOutput
from mtl.runtime.calibration import LEAST_GAP, calibrated
from mtl.text.rows import Rows


@dataclass(frozen=True, kw_only=True)
class Calibration(Module):
    """Its weights are one `scale`, and a `shift` for each class."""

    kind = "calibration"

    def apply(self, logits: np.ndarray) -> np.ndarray:
        """Return the calibrated logits."""
        return calibrated(logits, self.weights["scale"], self.weights["shift"])

    def graph_apply(self, logits: tf.Tensor) -> tf.Tensor:
        """Return what `apply` does, in graph ops."""
        gaps = logits - tf.reduce_max(logits, 1, keepdims=True)
        shifted = gaps * self.weights["scale"] + self.weights["shift"]
        chosen = tf.reduce_max(tf.where(gaps >= 0, shifted, -1e9), 1, keepdims=True)
        return tf.minimum(shifted - chosen, LEAST_GAP * gaps)


def fit_calibration(
    output: TrainingOutput, logits: np.ndarray, held_out: Rows
) -> Calibration | None:
    """Undo the output's class weights, with the scale that has the least log loss on these rows.

    Returns None where the objective has nothing to undo.
    """
    objective = output.objective
    shift = objective.unweighting(output.class_weights)
    if shift is None:
        return None
    known = objective.is_known(held_out.labels)
    logits, rows = logits[known], held_out[known]

    def loss(scale: float) -> float:
        found = objective.log_likelihood(calibrated(logits, scale, shift), rows.labels)
        return -rows.weights @ found + PULL * (scale - 1) ** 2 / 2

    scale = minimize_scalar(loss, bounds=(0.2, 5), method="bounded").x
    return Calibration(weights={"scale": np.array(scale, np.float32), "shift": shift.astype("f")})
