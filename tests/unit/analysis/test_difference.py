import numpy as np
import pytest

from mtl.analysis.difference import difference
from mtl.core.objectives.multi_label import MultiLabel
from mtl.core.objectives.one_label import OneLabel
from mtl.core.objectives.regression import Regression


def compared(fixed, broken, same=200):
    truth = [("a",)] * (fixed + broken) + [("b",)] * same
    old = [("b",)] * fixed + truth[fixed:]
    new = truth[:fixed] + [("b",)] * (broken + same)
    return difference(
        OneLabel(),
        "accuracy",
        (truth, old, new),
        names=["a", "b"],
        groups=np.arange(len(truth)),
        left_out=0,
    )


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict"),
    [(116, 84, "better"), (84, 116, "worse"), (106, 94, "no difference"), (0, 0, "no difference")],
)
def test_the_verdict_goes_by_the_paired_interval(fixed, broken, verdict):
    found = compared(fixed, broken)
    assert (found["verdict"], found["fixed"], found["broken"]) == (verdict, fixed, broken)


@pytest.mark.parametrize(
    ("broken", "same", "verdict"),
    [(1, 0, "no difference"), (5, 0, "no difference"), (5, 200, "no difference"), (6, 0, "worse")],
)
def test_a_few_changed_rows_prove_nothing(broken, same, verdict):
    found = compared(0, broken, same)
    assert found["verdict"] == verdict
    assert -1 <= found["interval"][0] < found["interval"][1] <= 1


def test_the_figures():
    found = compared(116, 84)
    assert (found["old"], found["new"], found["difference"]) == pytest.approx((0.71, 0.79, 0.08))
    assert found["interval"] == pytest.approx([0.011, 0.149], abs=0.01)
    assert found["classes"]["a"] == pytest.approx(
        {"examples": 200, "old": 168 / 284, "new": 232 / 316, "change": 232 / 316 - 168 / 284}
    )


def test_with_several_labels_a_row_is_right_only_as_a_whole():
    truth, old, new = [("a", "b"), ()], [("a",), ()], [("a", "b"), ("c",)]
    found = difference(
        MultiLabel(),
        "micro_f1",
        (truth, old, new),
        names=["a", "b", "c"],
        groups=np.arange(len(truth)),
        left_out=0,
    )
    assert (found["fixed_rows"], found["broken_rows"]) == ([0], [1])
    assert (found["old"], found["new"]) == pytest.approx((2 / 3, 0.8))


def test_numbers_that_are_all_too_large_are_worse():
    truth = [(float(number),) for number in range(100)]
    new = [(number + 30,) for (number,) in truth]
    found = difference(
        Regression(), "mae", (truth, truth, new), names=[], groups=np.arange(100), left_out=0
    )
    assert (found["verdict"], found["old"], found["new"], found["broken"]) == ("worse", 0, 30, 100)
    assert found["difference"] == pytest.approx(30)
