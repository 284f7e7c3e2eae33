"""Paired confidence intervals that allow for both the luck of the rows and that of the seeds."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from mtl.evaluation import label_scores

RESAMPLES = 300
# For one task: the true labels, and two variants' predictions, each [seeds, rows].
Contest = tuple[np.ndarray, np.ndarray, np.ndarray]


def paired_interval(contests: Sequence[Contest], metric: str) -> tuple[float, float, float]:
    """The first variant's lead over the second, averaged over tasks, with its 95% interval.

    The variance is that of a bootstrap over rows, plus that of the mean over seeds.
    """

    def leads(resample: np.random.Generator | None) -> np.ndarray:
        by_task = []
        for truth, *variants in contests:
            rows = (
                slice(None) if resample is None else resample.integers(len(truth), size=len(truth))
            )
            a, b = (
                np.array([label_scores(p[rows], truth[rows])[metric] for p in v]) for v in variants
            )
            by_task.append(a - b)
        return np.mean(by_task, 0)

    by_seed, random = leads(None), np.random.default_rng(0)
    of_rows = float(np.var([leads(random).mean() for _ in range(RESAMPLES)], ddof=1))
    of_seeds = float(by_seed.var(ddof=1) / len(by_seed)) if len(by_seed) > 1 else 0.0
    variance, lead = of_rows + of_seeds, float(by_seed.mean())
    if variance == 0:
        return lead, lead, lead
    rows = max(sum(len(truth) - 1 for truth, *_ in contests), 1)
    # Welch and Satterthwaite's degrees of freedom: a few seeds say little about their spread.
    freedom = variance**2 / (of_rows**2 / rows + of_seeds**2 / max(len(by_seed) - 1, 1))
    margin = float(stats.t.ppf(0.975, freedom) * np.sqrt(variance))
    return lead, lead - margin, lead + margin


def verdict(low: float, high: float) -> str:
    return "helped" if low > 0 else "hurt" if high < 0 else "no difference"
