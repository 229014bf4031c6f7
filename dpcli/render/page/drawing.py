"""Where the marks of the page's charts lie.

Every place is a percentage, so that a chart stretches to any width while its text keeps its size.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from dpcli.core.release import Estimate, Range
from dpcli.core.selection import ALL
from dpcli.core.view import Chart, keys_of
from dpcli.render.chart import ticks, x_ticks, y_range

# Fewer figures than this are compared as easily by reading them.
LEAST_DRAWN = 3
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Scale:
    lo: float
    hi: float

    def place(self, value: float) -> float:
        return round(100 * (value - self.lo) / (self.hi - self.lo or 1), 2)

    def placed(self, named: Iterable[tuple[float, str]]) -> Ticks:
        return [(self.place(value), text) for value, text in named]


@dataclass(frozen=True)
class Curve:
    chart: Chart
    line: str  # the points of a polyline
    band: str  # of a polygon
    x_ticks: Ticks
    y_ticks: Ticks
    marks: Ticks


@dataclass(frozen=True)
class Mark:
    """An estimate, drawn in its line of a table."""

    at: float
    lo: float
    hi: float


@dataclass(frozen=True)
class Marks:
    lines: list[Mark | None]
    ticks: Ticks
    bars: bool  # from the left edge, in place of dots


def curve_of(chart: Chart) -> Curve:
    bottom, top = y_range(chart)
    across, down = Scale(chart.x[0], chart.x[-1]), Scale(top, bottom)

    def points(heights: Sequence[float]) -> list[str]:
        return [f"{across.place(x)},{down.place(y)}" for x, y in zip(chart.x, heights, strict=True)]

    lower, upper = map(points, chart.band or (chart.y, chart.y))
    return Curve(
        chart,
        line=" ".join(points(chart.y)),
        band=" ".join([*lower, *reversed(upper)]),
        x_ticks=across.placed(x_ticks(chart, 5)),
        y_ticks=down.placed(ticks(bottom, top, 5)),
        marks=across.placed((value, text) for text, value in chart.marks.items()),
    )


def marks_of(estimates: Sequence[Estimate], bars: bool) -> Marks | None:
    """None where they have units of their own. Totals and lost figures would dwarf the rest."""
    spans = [None if each.lost or ALL in keys_of(each) else _span(each) for each in estimates]
    ends = [end for span in spans for end in span or ()]
    if len({each.name for each in estimates}) > 1 or len(ends) < 2 * LEAST_DRAWN:
        return None
    scale = Scale(0 if bars else min(ends), max(ends))
    if scale.hi <= scale.lo:
        return None
    lines = [
        Mark(*(max(scale.place(value), 0) for value in (each.estimate, *span))) if span else None
        for each, span in zip(estimates, spans, strict=True)
    ]
    return Marks(lines, scale.placed(ticks(scale.lo, scale.hi, 4)), bars)


def _span(estimate: Estimate) -> Range:
    return estimate.population_interval or estimate.interval
