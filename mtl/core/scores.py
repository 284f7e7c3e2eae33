"""Reading the scores that an objective gives."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Scores = dict[str, int | float]  # by metric, with the number of `examples`
METRIC_NAMES = {
    "accuracy": "accuracy",
    "micro_f1": "micro-F1",
    "macro_f1": "macro-F1",
    "loss": "loss",
}


class Confusion(NamedTuple):
    """How many rows of one label were given another."""

    rows: int
    truth: str
    guess: str


def score_by(scores: Mapping[str, Any], metric: str) -> float:
    """Return the value of `metric`. With one label a row, micro-F1 is the accuracy."""
    if metric == "micro_f1" and metric not in scores:
        return scores["accuracy"]
    return scores[metric]


def merit(value: float, metric: str) -> float:
    """Return a metric's value, signed so that more is better."""
    return -value if metric == "loss" else value


def counted_metric(metric: str) -> str:
    """Return the metric for baselines and intervals. They count right answers, and have no loss."""
    return "accuracy" if metric == "loss" else metric


def commonest_confusions(counts: dict[str, dict[str, int]], most: int) -> list[Confusion]:
    """Return at most `most` of the mistakes in a report's `confusion`, the commonest first."""
    mistakes = [
        Confusion(rows, truth, guess)
        for truth, guesses in counts.items()
        for guess, rows in guesses.items()
        if guess != truth
    ]
    return sorted(mistakes, key=lambda mistake: -mistake.rows)[:most]
