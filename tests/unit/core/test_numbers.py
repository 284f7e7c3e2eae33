import numpy as np
import pytest
from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import cohen_kappa_score

from mtl.core.numbers import decimal_of, number_in
from mtl.core.objectives import amount_metrics
from mtl.core.objectives.regression import Regression


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        ("3,5", 3.5),
        ("1,200", 1200),
        ("12%", 12),
        ("$4", 4),
        ("-$1,234.50", -1234.5),
        ("1.234,50 €", 1234.5),
        ("1 200", 1200),
        ("−2e3", -2000),
        ("4 hours", None),
        ("1,2,3", None),
        ("nan", None),
    ],
)
def test_a_number_is_read_as_people_write_it(cell, number):
    assert number_in(cell) == number


@pytest.mark.parametrize(
    ("cells", "decimal"),
    [
        (["1,200", "3,5"], ","),
        (["1,200", "3.5"], "."),
        (["1,200", "950"], "."),
        (["1,200", "3,400"], None),
        (["1,200", "3,5", "2.5"], None),
    ],
)
def test_the_other_cells_settle_a_number_that_reads_two_ways(cells, decimal):
    assert decimal_of(cells) == decimal


def test_the_scores_agree_with_scipy_and_scikit_learn():
    truth, noise = np.random.default_rng(0).integers(0, [[5], [3]], (2, 200))
    answers = (truth + noise - 1).clip(0, 4)
    kappa = cohen_kappa_score(truth, answers, weights="quadratic")
    assert amount_metrics.kappa(answers, truth) == pytest.approx(kappa)
    assert amount_metrics.pearson(answers, truth) == pytest.approx(pearsonr(answers, truth)[0])
    assert amount_metrics.spearman(answers, truth) == pytest.approx(spearmanr(answers, truth)[0])


def test_the_interval_of_skewed_numbers_holds_nine_in_ten_of_small_and_of_large_ones():
    told, noise = np.random.default_rng(0).normal(size=(2, 6000))
    hours = np.exp(2 + told + 0.5 * noise)
    objective = Regression.of(hours)
    targets = objective.targets([(value, 1.0) for value in hours], 0)
    logits = np.outer(objective.standard(np.exp(2 + told)), [0, 1])
    objective = objective.tuned(objective.link(logits[:1000]), targets[:1000])
    outside = objective.wrong(objective.answer(objective.link(logits)), targets)
    assert 0.07 < outside[told < 0].mean() < 0.13
    assert 0.07 < outside[told > 0].mean() < 0.13
