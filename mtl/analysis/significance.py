"""Confidence intervals that allow for the luck of the rows' groups, and for that of the seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mtl.core.intervals import effective_count, quantile, resampled_rows, share_interval
from mtl.core.objectives.objective import Objective
from mtl.core.scores import SHARES, merit

# Five groups that all change one way are chance to a sign test, and a bootstrap cannot tell. So an
# interval reaches past zero if no more have changed, and always past as many rows.
CHANCE_CHANGES, PAST = 5, 1.1


class Lead(NamedTuple):
    """How far one score is ahead of another, with the ends of the 95% interval."""

    middle: float
    low: float
    high: float

    def choose(self, *, ahead: str, behind: str, level: str) -> str:
        """Return the word that the interval bears out."""
        if self.low > 0:
            return ahead
        return behind if self.high < 0 else level


class Contest(NamedTuple):
    """Two variants' answers for one task's rows."""

    objective: Objective
    truth: np.ndarray
    groups: np.ndarray
    ours: np.ndarray  # [seeds, rows]
    theirs: np.ndarray
    own_metric: str | None = None  # for where the objective lacks the one that is asked for

    def leads(self, rows: np.ndarray | slice, metric: str) -> np.ndarray:
        """Return for each seed how much better our score on these rows is, in `Objective.unit`s."""
        objective, truth = self.objective, self.truth[rows]
        metric = objective.judged_by(metric, self.own_metric)
        ours = [objective.quick_score(answers[rows], truth, metric) for answers in self.ours]
        theirs = [objective.quick_score(answers[rows], truth, metric) for answers in self.theirs]
        return merit(1, metric) * np.subtract(ours, theirs) / objective.unit(self.truth, metric)

    @property
    def changed_groups(self) -> int:
        """The groups in which the variants answer some row differently."""
        differs = np.moveaxis(self.ours != self.theirs, 1, 0).reshape(len(self.truth), -1)
        return len(np.unique(self.groups[differs.any(1)]))


def paired_interval(contests: Sequence[Contest], metric: str) -> Lead:
    """Return our lead over the other variant, averaged over tasks.

    The variance is that of a bootstrap over groups, plus that of the mean over seeds.
    """
    by_seed = np.mean([contest.leads(slice(None), metric) for contest in contests], 0)
    lead = float(by_seed.mean())
    counts = [effective_count(contest.groups) for contest in contests]
    if max(counts) == 1:
        return Lead(lead, -1.0, 1.0)
    random = np.random.default_rng(0)
    by_task = [
        [contest.leads(rows, metric) for rows in resampled_rows(contest.groups, random)]
        for contest in contests
    ]
    resampled = np.mean(by_task, 0)
    freedom = sum(counts) - len(counts)
    # A bootstrap of few groups varies too little, by this factor.
    of_rows = float(resampled.mean(1).var(ddof=1)) * sum(counts) / freedom
    of_seeds = 0.0
    if len(by_seed) > 1:
        # Seeds also differ just by erring on other rows, and the bootstrap has counted that.
        counted = (resampled - by_seed).var(1, ddof=1).mean()
        of_seeds = max(float(by_seed.var(ddof=1) - counted), 0) / len(by_seed)

    margin = PAST * CHANCE_CHANGES / sum(len(contest.truth) for contest in contests)
    if sum(contest.changed_groups for contest in contests) <= CHANCE_CHANGES:
        margin = max(margin, PAST * abs(lead))
    variance = of_rows + of_seeds
    if variance:
        # Welch and Satterthwaite's degrees of freedom: a few seeds say little about their spread.
        freedom = variance**2 / (of_rows**2 / freedom + of_seeds**2 / max(len(by_seed) - 1, 1))
        margin = max(margin, quantile(freedom) * variance**0.5)
    if metric in SHARES:
        return Lead(lead, max(lead - margin, -1), min(lead + margin, 1))
    return Lead(lead, lead - margin, lead + margin)


def score_interval(
    objective: Objective, predicted: np.ndarray, truth: np.ndarray, groups: np.ndarray, metric: str
) -> tuple[float, float]:
    """Return the ends of the score's 95% interval. Only an accuracy's is no bootstrap."""
    if metric == "accuracy":
        return share_interval((predicted == truth).reshape(len(truth), -1).all(1), groups)
    count = effective_count(groups)
    lowest = 0.0 if metric in SHARES else -1.0
    if count == 1:
        return lowest, 1.0
    draws = resampled_rows(groups, np.random.default_rng(0))
    scores = [objective.quick_score(predicted[rows], truth[rows], metric) for rows in draws]
    score = objective.quick_score(predicted, truth, metric)
    # A bootstrap takes the spread of its groups for certain, which that of a few is not.
    widening = quantile(count - 1) / quantile(np.inf) * (count / (count - 1)) ** 0.5
    ends = score + widening * (np.quantile(scores, [0.025, 0.975]) - score)
    low, high = ends.clip(lowest, 1).tolist()
    return min(low, score), max(high, score)


def in_points(lead: Lead) -> str:
    """Return the lead and its interval in words, as percentage points."""
    middle, low, high = (f"{round(100 * x, 1) + 0.0:+.1f}" for x in lead)
    return f"{middle} points, 95% interval {low} to {high}"
