import numpy as np
import pytest

from mtl.analysis.significance import (
    Contest,
    paired_interval,
    score_interval,
)
from mtl.core.objectives.one_label import OneLabel
from mtl.core.objectives.one_label_metrics import label_scores

TRUTH, APART, ONE = np.zeros(1000, int), np.arange(1000), OneLabel()


def verdict(contest):
    lead = paired_interval([contest], "accuracy")
    return lead.choose(ahead="helped", behind="hurt", level="no difference")


def wrong(*counts):
    """For each seed, predictions whose first rows are wrong."""
    return np.array([np.arange(1000) < count for count in counts], int)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        pytest.param(wrong(100, 102, 98), wrong(150, 151, 149), "helped", id="a steady gain"),
        pytest.param(wrong(150, 151, 149), wrong(100, 102, 98), "hurt", id="a steady loss"),
        pytest.param(wrong(100, 100, 100), wrong(102, 102, 102), "no difference", id="two rows"),
        pytest.param(wrong(20, 160, 120), wrong(150, 150, 150), "no difference", id="a lucky seed"),
        pytest.param(wrong(100), wrong(100), "no difference", id="equal"),
    ],
)
def test_verdicts(first, second, expected):
    assert verdict(Contest(ONE, TRUTH, APART, first, second)) == expected


def test_the_interval_is_the_paired_one():
    # 50 of 1,000 rows differ: 1.96 × √(0.05 × 0.95 / 1000) = 0.0135.
    found = paired_interval([Contest(ONE, TRUTH, APART, wrong(100), wrong(150))], "accuracy")
    assert found == pytest.approx((0.05, 0.0365, 0.0635), abs=0.0015)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_the_quick_score_is_scikit_learns(metric):
    random = np.random.default_rng(0)
    truth, predicted = random.choice([-1, 0, 1, 4], 50), random.choice([0, 1, 2], 50)
    expected = label_scores(predicted, truth)[metric]
    assert ONE.quick_score(predicted, truth, metric) == pytest.approx(expected)


@pytest.mark.parametrize(("right", "ends"), [(90, (0.8256, 0.9448)), (100, (0.9630, 1.0))])
def test_the_accuracy_of_rows_apart_has_wilsons_interval(right, ends):
    found = score_interval(ONE, wrong(100 - right)[0, :100], TRUTH[:100], APART[:100], "accuracy")
    assert found == pytest.approx(ends, abs=1e-4)


@pytest.mark.parametrize(
    ("size", "expected"),
    [(1, "helped"), (5, "helped"), (10, "no difference"), (1000, "no difference")],
)
def test_fifty_changed_rows_count_as_their_groups(size, expected):
    contest = Contest(ONE, TRUTH, APART // size, wrong(100), wrong(150))
    assert verdict(contest) == expected


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
@pytest.mark.parametrize("count", [8, 30])
def test_guessing_for_whole_groups_seldom_seems_beyond_noise(metric, count):
    random, claims = np.random.default_rng(0), np.zeros(2)
    for _ in range(40):
        groups = np.repeat(np.arange(count), random.integers(5, 25, count))
        truth, ours, theirs = random.integers(2, size=(3, count))[:, groups]
        _, low, high = paired_interval(
            [Contest(ONE, truth, groups, ours[None], theirs[None])], metric
        )
        claims += low > 0 or high < 0, score_interval(ONE, ours, truth, groups, metric)[0] > 0.5
    assert (claims <= 4).all()
