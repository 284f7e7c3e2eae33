"""The last step of a model with class weights. `mtl.model.calibration` fits it."""

import numpy as np

# The chosen label keeps at least this share of its lead, so that it stays the likeliest.
LEAST_GAP = 0.05


def calibrated(logits: np.ndarray, scale: float | np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Return the logits scaled and shifted, but with no label lifted past a row's first choice."""
    gaps = logits - logits.max(1, keepdims=True)
    shifted = gaps * scale + shift
    chosen = np.where(gaps >= 0, shifted, -np.inf).max(1, keepdims=True)
    return np.minimum(shifted - chosen, LEAST_GAP * gaps)
