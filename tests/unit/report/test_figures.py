import pytest

from mtl.report.chart import Axis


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
