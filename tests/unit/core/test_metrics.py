import numpy as np
import pytest
from sklearn import metrics

from mtl.core.metrics import calibration, threshold_for
from mtl.core.objectives.one_label_metrics import report, score


def test_the_report_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    second = random.random(300).round(1)  # with ties
    prob, labels = np.stack([1 - second, second], 1), (random.random(300) < second).astype(int)
    predicted = prob.argmax(1)
    found = report((prob, predicted), labels, np.arange(300), ["n", "p"])
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(labels, second))
    ours = [
        [found["classes"][x][k] for x in "np"] for k in ("precision", "recall", "f1", "examples")
    ]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(labels, predicted))
    assert [[found["confusion"][a][b] for b in "np"] for a in "np"] == metrics.confusion_matrix(
        labels, predicted
    ).tolist()


def test_the_calibration_error():
    found = calibration(np.array([0.9, 0.9, 0.9, 0.9, 0.55]), np.array([1, 1, 0, 0, 1], bool))
    assert found["ece"] == pytest.approx((4 * 0.4 + 0.45) / 5)


@pytest.mark.parametrize(
    ("wanted", "threshold", "coverage"), [(1, 0.9, 0.2), (0.75, 0.7, 0.8), (0.5, 0.6, 1)]
)
def test_the_threshold_for_a_precision(wanted, threshold, coverage):
    found = threshold_for(
        np.array([0.6, 0.8, 0.9, 0.8, 0.7]), np.array([0, 1, 1, 0, 1], bool), np.arange(5), wanted
    )
    assert (found["threshold"], found["coverage"]) == (threshold, coverage)


@pytest.mark.parametrize(("rows", "low", "too_few"), [(20, 0.699, True), (2000, 0.886, False)])
def test_a_threshold_comes_with_its_interval(rows, low, too_few):
    found = threshold_for(np.full(rows, 0.8), np.arange(rows) % 10 > 0, np.arange(rows), 0.9)
    assert (found["answered"], found["too_few_rows"]) == (rows, too_few)
    assert found["interval"][0] == pytest.approx(low, abs=1e-3)


def test_a_label_that_the_model_lacks_counts_as_wrong():
    prob = np.array([[0.5, 0.5], [0.25, 0.75], [0.25, 0.75], [0.9, 0.1]])
    assert score(prob, np.array([0, 1, 0, -1])) == pytest.approx(
        {"examples": 4, "accuracy": 0.5, "macro_f1": (0 + 1 / 2 + 2 / 3) / 3, "loss": 0.789041}
    )


def test_a_thresholds_interval_counts_groups():
    groups = np.arange(2000) // 100
    found = threshold_for(np.full(2000, 0.8), groups % 10 > 0, groups, 0.9)
    assert (found["too_few_rows"], round(found["interval"][0], 2)) == (True, 0.68)
