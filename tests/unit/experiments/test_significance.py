import numpy as np
import pytest

from mtl.core.metrics import label_scores
from mtl.experiments.significance import paired_interval, quick_score, verdict

TRUTH = np.zeros(1000, int)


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
    assert verdict(*paired_interval([(TRUTH, first, second)], "accuracy")[1:]) == expected


def test_the_interval_is_the_paired_one():
    # 50 of 1,000 rows differ: 1.96 × √(0.05 × 0.95 / 1000) = 0.0135.
    found = paired_interval([(TRUTH, wrong(100), wrong(150))], "accuracy")
    assert found == pytest.approx((0.05, 0.0365, 0.0635), abs=0.0015)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1"])
def test_the_quick_score_is_scikit_learns(metric):
    random = np.random.default_rng(0)
    truth, predicted = random.choice([-1, 0, 1, 4], 50), random.choice([0, 1, 2], 50)
    expected = label_scores(predicted, truth)[metric]
    assert quick_score(predicted, truth, metric) == pytest.approx(expected)
