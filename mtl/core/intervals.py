"""95% intervals for rows that come in groups, such as a customer's tickets or a text's copies.

The rows of a group tend to be right or wrong together, so they say less than as many others.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import stats

RESAMPLES = 300
_Z = float(stats.norm.ppf(0.975))


def effective_count(groups: np.ndarray) -> float:
    """How many groups of equal size would say as much as these (Kish's formula)."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def quantile(freedom: float) -> float:
    """How many standard errors an interval reaches to each side."""
    return float(stats.t.ppf(0.975, max(freedom, 1)))


def resampled_rows(groups: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """The rows of each of a bootstrap's samples, which draw whole groups."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    for _ in range(RESAMPLES):
        drawn = random.integers(len(distinct), size=len(distinct))
        times = np.bincount(drawn, minlength=len(distinct))
        yield np.repeat(np.arange(len(groups)), times[group_of])


def share_interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The interval for the share of rows that are right.

    It is Wilson's, for as many independent rows as would vary as much as these groups do (Korn and
    Graubard 1998). Unlike a bootstrap's, it is not empty at a perfect score.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    share, rows, count = float(right.mean()), len(right), effective_count(groups)
    if len(sizes) == rows:
        return _wilson(share, rows)
    if len(sizes) == 1:
        return 0.0, 1.0
    residuals = np.bincount(group_of, right) - share * sizes
    variance = float(residuals @ residuals) / rows**2 * count / (count - 1)
    if share in (0, 1):  # nothing shows how alike a group's rows are, so each counts as one row
        return _wilson(share, count)
    independent = min(share * (1 - share) / max(variance, 1e-30), rows)
    return _wilson(share, independent * (quantile(rows - 1) / quantile(count - 1)) ** 2)


def _wilson(share: float, rows: float) -> tuple[float, float]:
    centre = (share + _Z**2 / (2 * rows)) / (1 + _Z**2 / rows)
    reach = _Z * math.sqrt(share * (1 - share) * rows + _Z**2 / 4) / (rows + _Z**2)
    low = 0.0 if share == 0 else centre - reach
    high = 1.0 if share == 1 else centre + reach
    return low, high
