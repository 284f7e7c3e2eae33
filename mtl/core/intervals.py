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
    """Return how many groups of equal size would say as much as these do (Kish's formula).

    `groups` has each row's group.
    """
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def quantile(freedom: float) -> float:
    """Return how many standard errors a 95% interval reaches to each side, by Student's t.

    `freedom` is the degrees of freedom. Less than 1 counts as 1.
    """
    return float(stats.t.ppf(0.975, max(freedom, 1)))


def resampled_rows(groups: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield the row indices of each of `RESAMPLES` bootstrap samples, which draw whole groups."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    for _ in range(RESAMPLES):
        drawn = random.integers(len(distinct), size=len(distinct))
        times = np.bincount(drawn, minlength=len(distinct))
        yield np.repeat(np.arange(len(groups)), times[group_of])


def share_interval(right: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Return the ends of the interval for the share of rows that are right.

    `right` says whether each row is right, and `groups` has each row's group. The interval is
    Wilson's, for as many independent rows as would vary as much as these groups do (Korn and
    Graubard 1998). Unlike a bootstrap's, it is not empty at a perfect score.
    """
    _, group_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    share = float(right.mean())
    rows = len(right)
    if len(sizes) == rows:
        return _wilson(share, rows)
    if len(sizes) == 1:
        return 0.0, 1.0
    count = effective_count(groups)
    if share in (0, 1):  # nothing shows how alike a group's rows are, so each counts as one row
        return _wilson(share, count)
    residuals = np.bincount(group_of, right) - share * sizes
    variance = float(residuals @ residuals) / rows**2 * count / (count - 1)
    independent_rows = min(share * (1 - share) / max(variance, 1e-30), rows)
    # The variance is estimated from the groups, so it has fewer degrees of freedom than the rows.
    correction = (quantile(rows - 1) / quantile(count - 1)) ** 2
    return _wilson(share, independent_rows * correction)


def _wilson(share: float, rows: float) -> tuple[float, float]:
    """Return the ends of Wilson's interval for a share of so many independent rows."""
    centre = (share + _Z**2 / (2 * rows)) / (1 + _Z**2 / rows)
    reach = _Z * math.sqrt(share * (1 - share) * rows + _Z**2 / 4) / (rows + _Z**2)
    low = 0.0 if share == 0 else centre - reach
    high = 1.0 if share == 1 else centre + reach
    return low, high


def is_gain(gains: np.ndarray, groups: np.ndarray, standard_errors: float) -> bool:
    """Return whether the rows' mean gain lies above zero by more than so many standard errors."""
    group_of = np.unique(groups, return_inverse=True)[1]
    deviations = np.bincount(group_of, gains - gains.mean())
    return bool(gains.sum() > standard_errors * np.linalg.norm(deviations))
