"""Paired confidence intervals that allow for both the luck of the rows and that of the seeds."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from mtl.core import multi_label_metrics
from mtl.core.metrics import wilson_interval

RESAMPLES = 300
# Five rows that all change one way are chance to a sign test, and a bootstrap cannot tell.
LEAST_MARGIN_ROWS = 5.5
# For one task: the true labels, and two variants' predictions, each [seeds, rows].
Contest = tuple[np.ndarray, np.ndarray, np.ndarray]


def counted_metric(metric: str) -> str:
    """Baselines and intervals count right answers, so a run by loss is judged by accuracy."""
    return "accuracy" if metric == "loss" else metric


def quick_score(predicted: np.ndarray, truth: np.ndarray, metric: str) -> float:
    """As `metrics.label_scores`. A bootstrap would spend minutes in scikit-learn's input checks."""
    if truth.ndim == 2:
        return multi_label_metrics.label_scores(predicted, truth)[metric]
    if metric != "macro_f1":
        return float(np.mean(predicted == truth))
    both = np.bincount(np.concatenate([predicted, truth]) + 1)
    right = np.bincount(truth[predicted == truth] + 1, minlength=len(both))
    return float(np.mean(2 * right[both > 0] / both[both > 0]))


def paired_interval(contests: Sequence[Contest], metric: str) -> tuple[float, float, float]:
    """The first variant's lead over the second, averaged over tasks, with its 95% interval.

    The variance is that of a bootstrap over rows, plus that of the mean over seeds.
    """

    def leads(resample: np.random.Generator | None) -> np.ndarray:
        by_task = []
        for truth, *variants in contests:
            rows = resample.integers(len(truth), size=len(truth)) if resample else slice(None)
            a, b = ([quick_score(p[rows], truth[rows], metric) for p in v] for v in variants)
            by_task.append(np.subtract(a, b))
        return np.mean(by_task, 0)

    by_seed, random = leads(None), np.random.default_rng(0)
    resampled = np.array([leads(random) for _ in range(RESAMPLES)])
    of_rows, of_seeds = float(resampled.mean(1).var(ddof=1)), 0.0
    if len(by_seed) > 1:
        # Seeds also differ just by erring on other rows, and the bootstrap has counted that.
        counted = (resampled - by_seed).var(1, ddof=1).mean()
        of_seeds = max(float(by_seed.var(ddof=1) - counted), 0) / len(by_seed)
    variance, lead = of_rows + of_seeds, float(by_seed.mean())
    margin = LEAST_MARGIN_ROWS / sum(len(truth) for truth, *_ in contests)
    if variance:
        rows = max(sum(len(truth) - 1 for truth, *_ in contests), 1)
        # Welch and Satterthwaite's degrees of freedom: a few seeds say little about their spread.
        freedom = variance**2 / (of_rows**2 / rows + of_seeds**2 / max(len(by_seed) - 1, 1))
        margin = max(margin, float(stats.t.ppf(0.975, freedom) * np.sqrt(variance)))
    return lead, max(lead - margin, -1), min(lead + margin, 1)


def score_interval(predicted: np.ndarray, truth: np.ndarray, metric: str) -> tuple[float, float]:
    """At 95%: Wilson's for accuracy, else a bootstrap over the rows."""
    if metric == "accuracy":
        return wilson_interval(quick_score(predicted, truth, metric), len(truth))
    draws = np.random.default_rng(0).integers(len(truth), size=(RESAMPLES, len(truth)))
    scores = [quick_score(predicted[rows], truth[rows], metric) for rows in draws]
    low, high = np.quantile(scores, [0.025, 0.975]).tolist()
    return low, high


def in_points(lead: list[float]) -> str:
    middle, low, high = (f"{round(100 * x, 1) + 0.0:+.1f}" for x in lead)
    return f"{middle} points, 95% interval {low} to {high}"


def verdict(low: float, high: float) -> str:
    return "helped" if low > 0 else "hurt" if high < 0 else "no difference"
