"""Choosing each label's threshold from held-out rows, where a row has any number of labels.

1. A common threshold is chosen for the best micro-F1.
2. Each label gets the threshold that is best for micro-F1 and macro-F1 together.
3. That is pulled back towards the common one, since a few rows would choose it by luck. A label
   with 30 held-out rows ends halfway between the two.
"""

import numpy as np

# As log-odds: probabilities from 1% to 95%.
_CANDIDATES = np.linspace(-4.6, 3, 77)
_NEIGHBOURS = np.exp(-0.5 * (np.subtract.outer(_CANDIDATES, _CANDIDATES) / 0.3) ** 2)
HALFWAY_ROWS = 30  # a label with this many held-out rows moves halfway to its own best threshold


def best_thresholds(prob: np.ndarray, present: np.ndarray) -> tuple[float, ...]:
    """Return a threshold for each label, from probabilities and the truth as [rows, labels].

    The common threshold is the best for micro-F1. A label's own is the best for the sum of micro-F1
    and macro-F1, while the others keep the common one. The fewer rows the label has, the nearer it
    stays to that.
    """
    labels = range(prob.shape[1])
    rows = present.sum(0)
    # These are [labels, candidates]. F1 is twice `right`, divided by `both`.
    right = np.array([_reaching(prob[present[:, label], label]) for label in labels])
    both = np.array([_reaching(prob[:, label]) for label in labels]) + rows[:, None]
    common = _best(2 * right.sum(0) / both.sum(0).clip(1))

    def with_the_others(counts: np.ndarray) -> np.ndarray:
        return counts + counts[:, common].sum() - counts[:, common, None]

    micro_f1 = 2 * with_the_others(right) / with_the_others(both).clip(1)
    share_of_macro_f1 = 2 * right / both.clip(1) / len(rows)
    own = _best(micro_f1 + share_of_macro_f1)
    trust = rows / (rows + HALFWAY_ROWS)
    found = _sigmoid(trust * _CANDIDATES[own] + (1 - trust) * _CANDIDATES[common])
    return tuple(found.round(4).tolist())


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def _reaching(prob: np.ndarray) -> np.ndarray:
    """Count for each candidate the probabilities that reach it."""
    return len(prob) - np.searchsorted(np.sort(prob), _sigmoid(_CANDIDATES))


def _best(score: np.ndarray) -> np.ndarray:
    """Find the best candidate. Scores are smoothed, so that it keeps clear of rows on each side."""
    smooth = score @ _NEIGHBOURS / _NEIGHBOURS.sum(0)
    return np.asarray((smooth - 1e-6 * np.abs(_CANDIDATES)).argmax(-1))
