"""A row's familiarity: the share of held-out rows that looked less like the training rows.

Its signs are how sure the model is of the row, and how like the training rows its text is.
Each is ranked among the held-out rows', and the product of the ranks is ranked again.
"""

from collections.abc import Sequence

import numpy as np

from mtl.core.module import Weights

UNFAMILIAR = 0.05  # rows below this familiarity are counted, to notice drift
LEAST_RANK = 0.002
UNKNOWN_WORDS = 3  # each text counts as if it had these too, so a few common words are not enough
# A rank rises smoothly at each held-out value, over about this width, so rounding cannot move it.
CONFIDENCE_WIDTH, SCORE_WIDTH = 0.005, 0.02


def rank(values: np.ndarray, knots: np.ndarray, width: float | np.ndarray) -> np.ndarray:
    """Return for each value the share of the `knots` that lie below it. Both may have columns."""
    return np.tanh((values[:, None] - knots) / (2 * width)).sum(1) / (2 * len(knots)) + 0.5


def confidence_of(probabilities: Sequence[np.ndarray]) -> np.ndarray:
    """Return how sure a model is of each row, given the `prob` of its outputs that have labels."""
    return np.asarray(sum(prob.max(1) for prob in probabilities)) / len(probabilities)


def joined_signs(
    weights: Weights, likeness: np.ndarray, probabilities: Sequence[np.ndarray]
) -> np.ndarray:
    """Return the logarithm of the product of each row's ranks. `Familiarity` has the weights."""
    of_likeness = rank(likeness, weights["likeness"], weights["width"])
    score = np.log(of_likeness + LEAST_RANK) @ weights["powers"]
    if "confidence" in weights:
        of_confidence = rank(confidence_of(probabilities), weights["confidence"], CONFIDENCE_WIDTH)
        score += np.log(of_confidence + LEAST_RANK)
    return score


def familiarity_of(
    weights: Weights, likeness: np.ndarray, probabilities: Sequence[np.ndarray]
) -> np.ndarray:
    """Return each row's familiarity, from its likeness and the `prob` of outputs with labels."""
    score = joined_signs(weights, likeness, probabilities)
    return rank(score, weights["scores"], SCORE_WIDTH).astype(np.float32)


def word_likeness(usage: np.ndarray, ids: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return [texts, 1]: how usual their words are. `usage` has a value for each word, then a 0."""
    sums = np.add.reduceat(usage[np.minimum(ids, len(usage) - 1)], np.cumsum(lengths) - lengths)
    return (sums / (lengths + UNKNOWN_WORDS))[:, None]


def surplus(unfamiliar: int, rows: int, held_out: int) -> float:
    """Return by how many standard errors more of these rows are unfamiliar than should be.

    The `held_out` rows that set the scale are a sample too.
    """
    variance = UNFAMILIAR * (1 - UNFAMILIAR) * (1 / rows + 1 / held_out)
    return (unfamiliar / rows - UNFAMILIAR) / variance**0.5
