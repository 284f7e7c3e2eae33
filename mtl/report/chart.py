"""A chart's geometry. The template `chart.html` draws it as SVG, and so escapes all its text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

Point = Sequence[float]
WIDTH = 440
HEIGHT = 270
# The edges of the plot, inside the margins that hold the ticks and the axes' names.
LEFT = 50
RIGHT = WIDTH - 22
TOP = 22
BOTTOM = HEIGHT - 42
INK = "#1b1f24"
GREY = "#8a929c"
_COLOURS = (
    *("#1f6fc5", "#e8710a", "#1e8e3e", "#d93025", "#9334e6", "#8d5a2b", "#e55fb0", "#00a3b4"),
    *("#b5b000", "#12306b", "#f5b183", "#7ed07e", "#7a0c2e", "#c4a7f0", "#5c6b00", "#8ec5f5"),
)


def colour(number: int) -> str:
    """Return the CSS colour for the series of this number, which counts from 0."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    # Steps of the golden angle keep the hues apart.
    return f"hsl({number * 137.5 % 360:.0f} 60% {35 + number % 3 * 13}%)"


def _round_step(wanted: float) -> float:
    """Return the least step that reaches `wanted` and is 1, 2 or 5 times a power of ten."""
    power = 10 ** math.floor(math.log10(wanted))
    return next(power * n for n in (1, 2, 5, 10) if power * n >= wanted * 0.999)


@dataclass
class Axis:
    """The range of values along one side of a chart, and the spacing of its ticks."""

    name: str
    low: float
    high: float
    step: float  # between ticks; 0 for none
    percent: bool = False
    logarithmic: bool = False  # whether its values stand for these powers of ten

    @classmethod
    def of_powers(cls, name: str, values: Sequence[float]) -> "Axis":
        """Return a logarithmic axis that covers these positive values."""
        axis = cls.around(name, map(math.log10, values), least_step=1)
        return replace(axis, logarithmic=True)

    @classmethod
    def around(
        cls, name: str, values: Iterable[float], *, percent: bool = False, least_step: float = 0.01
    ) -> "Axis":
        """Return an axis that covers `values`, with round ends and about five ticks."""
        known = list(values)
        low = min(known)
        high = max(known)
        step = _round_step(max((high - low) / 5, least_step))
        # The ends, as multiples of the step.
        first = math.floor(low / step + 1e-6)
        last = math.ceil(high / step - 1e-6)
        if first == last:
            if first > 0:
                first -= 1
            else:
                last += 1
        return cls(name, low=first * step, high=last * step, step=step, percent=percent)

    def share(self, value: float) -> float:
        """Return how far along the axis `value` lies: 0 at the low end, and 1 at the high end."""
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The value and the text of each tick."""
        if not self.step:
            return []
        count = round((self.high - self.low) / self.step) + 1
        # Adding zero turns -0.0 into 0.0.
        values = [round(self.low + number * self.step, 9) + 0.0 for number in range(count)]
        if self.logarithmic:
            return [(value, f"{10**value:,.6g}") for value in values]
        if self.percent:
            return [(value, f"{100 * value:g}%") for value in values]
        return [(value, f"{value:,.10g}") for value in values]


@dataclass
class Series:
    """A named set of (x, y) points, drawn as a line or as dots."""

    name: str
    points: Sequence[Point]
    colour: str
    style: str = "line"  # line, thin, dashed or dots


@dataclass
class Chart:
    """Series on two axes, with what the template needs to place them."""

    title: str
    x_axis: Axis
    y_axis: Axis
    series: list[Series]
    best: Point | None = None  # a point to mark as "best"
    stop: float | None = None  # an x value to mark as "stop"
    box = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    def x(self, value: float) -> float:
        """Return the SVG x coordinate of a value on the x axis."""
        return round(LEFT + (RIGHT - LEFT) * self.x_axis.share(value), 1)

    def y(self, value: float) -> float:
        """Return the SVG y coordinate of a value on the y axis."""
        return round(BOTTOM - (BOTTOM - TOP) * self.y_axis.share(value), 1)

    @property
    def dots(self) -> list[tuple[Series, Point]]:
        """Each dot with its series. The series take turns, so that none covers the others."""
        dotted = [series for series in self.series if series.style == "dots"]
        turns = max((len(series.points) for series in dotted), default=0)
        return [
            (series, series.points[turn])
            for turn in range(turns)
            for series in dotted
            if turn < len(series.points)
        ]
