"""A curve with its error band, drawn in the terminal or as a figure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import DAY, EPOCH
from dpcli.core.text import printable
from dpcli.core.view import Chart
from dpcli.render.figures import figure, wrapped

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions
    from rich.text import Text

HEIGHT = 12
# Characters that fit along a figure, and up its side.
FIGURE_WIDTH, FIGURE_HEIGHT = 80, 40
EIGHTHS = " ▁▂▃▄▅▆▇█"
BAND = "░"
# A line passes through one of four heights within a character.
STROKES = "⣀⠤⠒⠉"
# For consoles that cannot show the characters above.
TO_ASCII = str.maketrans("▁▂▃▄▅▆▇█░⣀⠤⠒⠉│┤└┬─", "___#####.****|+++-")


@dataclass(frozen=True)
class TerminalChart:
    chart: Chart

    def __rich_console__(self, console: "Console", options: "ConsoleOptions") -> Iterator["Text"]:
        from rich.text import Text

        for line in _lines(self.chart, options.max_width):
            text = Text(line, no_wrap=True, overflow="crop")
            text.highlight_regex(f"[{EIGHTHS[1:]}{STROKES}]+", "cyan")
            text.highlight_regex(f"{BAND}+", "dim")
            if options.ascii_only:
                text.plain = line.translate(TO_ASCII)
            yield text


def plot_chart(path: str, chart: Chart, title: str) -> None:
    """Write the chart as a PNG or SVG figure."""
    x: Any = [_moment(each) for each in chart.x] if chart.dated else chart.x
    with figure(path) as drawing:
        axes = drawing.subplots()
        axes.plot(x, chart.y, label="estimate")
        if chart.band:
            axes.fill_between(x, *chart.band, alpha=0.25, linewidth=0, label="95% band, pointwise")
        for label, place in chart.marks.items():
            axes.axvline(place, color="0.35", linestyle=":", linewidth=1)
            axes.annotate(
                label,
                (place, 1),
                (-2, -2),
                xycoords=("data", "axes fraction"),
                textcoords="offset points",
                rotation=90,
                ha="right",
                va="top",
                fontsize="small",
            )
        axes.set_xlabel(wrapped(chart.x_label, FIGURE_WIDTH))
        axes.set_ylabel(wrapped(chart.y_label, FIGURE_HEIGHT))
        axes.set_title(wrapped(title, FIGURE_WIDTH), fontsize="medium")
        axes.margins(x=0)
        if chart.area:
            axes.set_ylim(bottom=0)
        if chart.dated:
            drawing.autofmt_xdate()
        axes.legend(frameon=False)


def y_range(chart: Chart) -> tuple[float, float]:
    edges = [*chart.y, *(each for edge in chart.band or () for each in edge)]
    bottom, top = 0 if chart.area else min(edges), max(edges)
    return bottom, top if top > bottom else bottom + (abs(bottom) or 1)


def _lines(chart: Chart, width: int) -> list[str]:
    bottom, top = y_range(chart)
    row_height = (top - bottom) / HEIGHT
    labels = {
        min(int((tick - bottom) / row_height), HEIGHT - 1): text
        for tick, text in ticks(bottom, top, 4)
    }
    margin = max(map(len, labels.values()), default=0) + 1
    columns = max(width - margin - 1, 10)
    heights = [
        [(each - bottom) / row_height for each in _resampled(chart.x, series, columns)]
        for series in (chart.y, *(chart.band or ()))
    ]
    legend = f"   ({BAND} 95% band)" if chart.band else ""
    lines = [printable(chart.y_label) + legend]
    for row in reversed(range(HEIGHT)):
        axis = f"{labels[row]} ┤" if row in labels else "│"
        cells = (_cell(row, chart.area, *column) for column in zip(*heights, strict=True))
        lines.append(axis.rjust(margin + 1) + "".join(cells))
    return [*lines, *(" " * margin + line for line in _x_axis(chart, columns))]


def _cell(row: int, area: bool, height: float, lower: float = 0, upper: float = 0) -> str:
    """One character. Heights count rows from the bottom."""
    if area and (eighths := round(8 * min(height - row, 1))) > 0:
        return EIGHTHS[eighths]
    if not area and row == min(int(height), HEIGHT - 1):
        return STROKES[min(int((height - row) * len(STROKES)), len(STROKES) - 1)]
    return BAND if lower <= row + 0.5 <= upper else " "


def _resampled(x: Sequence[float], y: Sequence[float], columns: int) -> list[float]:
    """The curve's average over each of `columns` equal stretches, so that no peak is skipped."""
    import numpy as np

    samples = 16
    places = x[0] + (x[-1] - x[0]) * (np.arange(columns * samples) + 0.5) / (columns * samples)
    return np.interp(places, x, y).reshape(columns, samples).mean(axis=1).tolist()


def _x_axis(chart: Chart, columns: int) -> list[str]:
    start, end = chart.x[0], chart.x[-1]
    rule, labels = ["─"] * columns, ""
    for tick, text in x_ticks(chart, 8):
        column = min(int((tick - start) / (end - start) * columns), columns - 1)
        first = min(max(column + 1 - len(text) // 2, 0), columns + 1 - len(text))
        if not labels or first > len(labels):
            rule[column], labels = "┬", labels.ljust(first) + text
    return ["└" + "".join(rule), labels, printable(chart.x_label).center(columns).rstrip()]


def x_ticks(chart: Chart, most: int) -> list[tuple[float, str]]:
    start, end = chart.x[0], chart.x[-1]
    return _date_ticks(start, end, most // 2) if chart.dated else ticks(start, end, most)


def ticks(lo: float, hi: float, most: int) -> list[tuple[float, str]]:
    """Round numbers from `lo` to `hi`, at most `most` steps apart, each with its text."""
    if hi <= lo:
        return []
    power = math.floor(math.log10((hi - lo) / most))
    step = next(
        each * 10.0**power for each in (1, 2, 5, 10) if each * 10.0**power * most >= hi - lo
    )
    digits = max(math.floor(math.log10(max(-lo, hi))) - power + 1, 6)
    multiples = range(math.ceil(lo / step - 1e-9), math.floor(hi / step + 1e-9) + 1)
    return [(max(each * step, lo), f"{each * step:,.{digits}g}") for each in multiples]


def _date_ticks(lo: float, hi: float, steps: int) -> list[tuple[float, str]]:
    if hi <= lo:
        return []
    form = "%Y-%m-%d" if hi - lo > 4 * DAY else "%m-%d %H:%M" if hi - lo > 240 else "%H:%M:%S"
    places = [lo + (hi - lo) * step / steps for step in range(steps + 1)]
    return [(each, _moment(each).strftime(form)) for each in places]


def _moment(seconds: float) -> datetime:
    return EPOCH + timedelta(seconds=seconds)
