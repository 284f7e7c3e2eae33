"""Reading the scores that an objective gives."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from mtl.core.numbers import in_words

Scores = dict[str, int | float]  # by metric, with the number of `examples`
METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "kappa": "quadratic kappa",
    "pearson": "Pearson's r",
    "spearman": "Spearman's rho",
    "mae": "MAE",
    "covered": "in the interval",
    "score": "score",  # each output's own metric
    "loss": "loss",
}
# Those that can stop training. All but the loss reach 1 at best, so outputs can be averaged.
WATCHED = ("accuracy", "micro_f1", "macro_f1", "kappa", "pearson", "spearman", "score", "loss")
ALL_RIGHT = "all_right"  # the share of a table's rows that have all their labels right
SHARES = ("accuracy", "micro_f1", "macro_f1", "covered", ALL_RIGHT)  # shown as percentages


class Confusion(NamedTuple):
    """How many rows of one label were given another."""

    rows: int
    truth: str
    guess: str


def score_by(scores: Mapping[str, Any], metric: str) -> float:
    """Return the value of `metric`. Scores of another kind of answer give their own main one."""
    mains = ("score", "kappa", "spearman", "micro_f1", "accuracy")
    return next(scores[name] for name in (metric, *mains) if name in scores)


def by_output(tasks: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Return reports by task and split, with each table replaced by its outputs as TASK.OUTPUT."""
    found: dict[str, dict[str, Any]] = {}
    for task, splits in tasks.items():
        if not any("outputs" in report for report in splits.values()):
            found[task] = dict(splits)
        for split, report in splits.items():
            for name, own in report.get("outputs", {}).items():
                found.setdefault(f"{task}.{name}", {})[split] = own
    return found


def mean_scores(outputs: Sequence[Scores], examples: int) -> Scores:
    """Return the scores of a table with so many rows, as the means of its outputs' scores."""
    means = {metric: fmean(score_by(each, metric) for each in outputs) for metric in WATCHED}
    had = {metric for each in outputs for metric in each}
    return {"examples": examples} | {metric: means[metric] for metric in WATCHED if metric in had}


def as_text(value: float, metric: str) -> str:
    """Return a score as people read it: 75.0% for a share, and 0.750 for a correlation."""
    if metric in SHARES:
        return f"{value:.1%}"
    return in_words(value) if metric == "mae" else f"{value:z.3f}"


def merit(value: float, metric: str) -> float:
    """Return a metric's value, signed so that more is better."""
    return -value if metric in ("loss", "mae") else value


def commonest_confusions(counts: dict[str, dict[str, int]], most: int) -> list[Confusion]:
    """Return at most `most` of the mistakes in a report's `confusion`, the commonest first."""
    mistakes = [
        Confusion(rows, truth, guess)
        for truth, guesses in counts.items()
        for guess, rows in guesses.items()
        if guess != truth
    ]
    return sorted(mistakes, key=lambda mistake: -mistake.rows)[:most]
