"""A chart's geometry. The template `chart.html` draws it as SVG, and so escapes all its text."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Point = Sequence[float]
WIDTH, HEIGHT = 440, 270
LEFT, RIGHT, TOP, BOTTOM = 50, WIDTH - 22, 22, HEIGHT - 42
INK, GREY = "#1b1f24", "#8a929c"
_COLOURS = (
    *("#1f6fc5", "#e8710a", "#1e8e3e", "#d93025", "#9334e6", "#8d5a2b", "#e55fb0", "#00a3b4"),
    *("#b5b000", "#12306b", "#f5b183", "#7ed07e", "#7a0c2e", "#c4a7f0", "#5c6b00", "#8ec5f5"),
)


def colour(number: int) -> str:
    if number < len(_COLOURS):
        return _COLOURS[number]
    return f"hsl({number * 137.5 % 360:.0f} 60% {35 + number % 3 * 13}%)"


@dataclass
class Axis:
    name: str
    low: float
    high: float
    step: float  # between ticks; 0 for none
    percent: bool = False

    @classmethod
    def around(
        cls, name: str, values: Iterable[float], *, percent: bool = False, least_step: float = 0.01
    ) -> "Axis":
        """Round ends and about five ticks."""
        low, high = min(known := list(values)), max(known)
        wanted = max((high - low) / 5, least_step)
        power = 10 ** math.floor(math.log10(wanted))
        step = next(power * n for n in (1, 2, 5, 10) if power * n >= wanted * 0.999)
        first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
        if first == last:
            first, last = (first - 1, last) if first > 0 else (first, last + 1)
        return cls(name, first * step, last * step, step, percent)

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        count = round((self.high - self.low) / self.step) + 1 if self.step else 0
        values = (round(self.low + number * self.step, 9) + 0.0 for number in range(count))
        return [(v, f"{100 * v:g}%" if self.percent else f"{v:,.10g}") for v in values]


@dataclass
class Series:
    name: str
    points: Sequence[Point]
    colour: str
    style: str = "line"  # line, thin, dashed or dots


@dataclass
class Chart:
    title: str
    x_axis: Axis
    y_axis: Axis
    series: list[Series]
    best: Point | None = None
    stop: float | None = None
    box = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    def x(self, value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * self.x_axis.share(value), 1)

    def y(self, value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * self.y_axis.share(value), 1)

    @property
    def dots(self) -> list[tuple[Series, Point]]:
        """In turns, so that no series covers the others."""
        dots = [(n, s, p) for s in self.series if s.style == "dots" for n, p in enumerate(s.points)]
        return [(series, point) for _, series, point in sorted(dots, key=lambda dot: dot[0])]
