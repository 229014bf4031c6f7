"""The figure of `dpcli simulate --plot`: measured error as points, and the rate as dashes."""

import math
from collections import defaultdict
from itertools import cycle
from typing import TYPE_CHECKING

from dpcli.evidence.simulate import MOST_ROWS_A_USER, Result, Simulation
from dpcli.render.figures import figure
from dpcli.render.rate_plot import STYLES, power_of_ten
from dpcli.render.rate_words import LETTERS, size_text
from dpcli.render.simulate_table import compares_methods, heading, varying

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# In order of preference for the horizontal axis.
AXES = {"rows_per_user": "T, rows per user", "users": "n, users or sites", "alpha": "α"}
MARKERS = "osD^vP"
KEY = "#555555"
# An axis whose ends are within this ratio needs labels between the powers of ten.
NARROW = 50


def draw(simulation: Simulation, path: str) -> None:
    lists = varying(simulation)
    along = next((name for name in AXES if name in lists), "rows_per_user")
    lines: dict[str, list[Result]] = defaultdict(list)
    for each in sorted(simulation.results, key=lambda each: getattr(each, along)):
        others = [f"{LETTERS[n]} = {size_text(getattr(each, n))}" for n in lists if n != along]
        method = [each.asked_method] * compares_methods(simulation)
        lines[", ".join([each.model, *method, *others])].append(each)
    one_a_model = len(lines) == len({each.model for each in simulation.results})
    with figure(path, (8.5, 4.8)) as drawing:
        drawing.suptitle("\n".join(heading(simulation)))
        axes = drawing.subplots()
        axes.set(xscale="log", yscale="log", xlabel=AXES[along], ylabel="mean squared error")
        if len(places := {_place(each, along) for each in simulation.results}) == 1:
            # matplotlib warns when it has to widen an axis itself.
            axes.set_xlim(min(places) / 2, max(places) * 2)
        for index, ((label, line), marker) in enumerate(zip(lines.items(), cycle(MARKERS))):
            colour = STYLES[line[0].model]["color"] if one_a_model else f"C{index}"
            _draw_line(axes, line, along, label, colour, marker)
        _label_ticks(axes)
        axes.plot([], [], "--", color=KEY, linewidth=1, label="minimax rate")
        if any(each.approximation for each in simulation.results):
            axes.plot([], [], "o", color=KEY, markerfacecolor="white", label="from a smaller run")
        drawing.legend(loc="outside right center", frameon=False)


def _place(result: Result, along: str) -> float:
    return float(min(getattr(result, along), MOST_ROWS_A_USER))


def _label_ticks(axes: "Axes") -> None:
    """In plain text, since the figures' style does not read TeX."""
    for axis in (axes.xaxis, axes.yaxis):
        low, high = axis.get_view_interval()
        narrow = high < NARROW * low
        axis.set_major_formatter(_plain if narrow else lambda at, _: power_of_ten(math.log10(at)))
        axis.set_minor_formatter(_plain if narrow else "")


def _plain(place: float, position: float) -> str:
    return size_text(place) if f"{place:e}"[0] in "1235" else ""


def _draw_line(
    axes: "Axes", line: list[Result], along: str, label: str, colour: str, marker: str
) -> None:
    places = [_place(each, along) for each in line]
    # A log axis has no place for 0.
    heights = [each.mse or math.nan for each in line]
    axes.plot(places, [each.rate or math.nan for each in line], "_--", color=colour, linewidth=1)
    axes.plot(places, heights, marker=marker, markersize=5, color=colour, label=label)
    for place, height, each in zip(places, heights, line, strict=True):
        reach = math.exp((each.mse_std_error or 0) / height)
        axes.vlines(place, height / reach, height * reach, color=colour, linewidth=1)
        if each.approximation:
            axes.plot(place, height, marker, markersize=5, color=colour, markerfacecolor="white")
