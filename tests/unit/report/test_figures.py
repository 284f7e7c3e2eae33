import pytest

from mtl.report.chart import Axis
from mtl.report.figures import accuracy_interval


@pytest.mark.parametrize(
    ("values", "ticks"),
    [
        ([0, 4100], ["0", "1,000", "2,000", "3,000", "4,000", "5,000"]),
        ([0.31, 0.69], ["0.3", "0.4", "0.5", "0.6", "0.7"]),
        ([1, 1], ["0.99", "1"]),
        ([0, 0], ["0", "0.01"]),
    ],
)
def test_an_axis_has_round_ticks(values, ticks):
    assert [text for _, text in Axis.around("x", values).ticks] == ticks


@pytest.mark.parametrize(("share", "ends"), [(0.9, (0.8256, 0.9448)), (1.0, (0.9630, 1.0))])
def test_the_accuracys_interval_is_wilsons(share, ends):
    assert accuracy_interval({"accuracy": share, "examples": 100}) == pytest.approx(ends, abs=1e-4)
