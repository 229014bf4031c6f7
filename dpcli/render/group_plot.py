"""The figure of a release that has groups, quantiles or bins."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from dpcli.core.release import Estimate
from dpcli.core.text import printable
from dpcli.core.view import Intervals, keys_of
from dpcli.render.figures import figure, wrapped
from dpcli.render.group_table import edge_name, labels_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Item = TypeVar("Item")
Key = TypeVar("Key")
Label = tuple[str, ...]
Estimates = Sequence[Estimate]

# A figure is for reading, and text and panels are slow to draw. The other formats carry every row.
MOST_ROWS, MOST_LABELS, MOST_COLUMNS, MOST_COLOURS = 2000, 150, 12, 6
MOST_HISTOGRAMS, MOST_ON_ONE_SCALE, MOST_EDGES_NAMED = 120, 12, 12
# A bin that is a smaller part of the range than this would be a hairline.
NARROWEST_BIN = 1 / 100
LONGEST_LABEL = 36
# In inches.
WIDTH, MARGIN, ROW_HEIGHT, TALLEST = 7.5, 1.8, 0.17, 27
LETTERS_PER_INCH = 10
LOST_COLOUR = "0.6"


def plot_intervals(path: str, intervals: Intervals, title: str) -> None:
    """Write the estimates as a PNG or SVG figure: bars if they have bins, or else dots."""
    estimates = intervals.estimates
    with figure(path) as drawing:
        if not estimates:
            drawing.text(0.5, 0.5, "This release has no estimates.", ha="center")
            notes, drawn = list[str](), 0
        elif estimates[0].bin is None:
            notes, drawn = _draw_groups(drawing, estimates)
        else:
            notes, drawn = _draw_histograms(drawing, estimates, intervals.axis)
        if any(each.interval[0] < each.interval[1] for each in estimates):
            notes.insert(0, "Lines are 95% intervals.")
        if more := len(estimates) - drawn:
            notes.append(f"--format csv lists {more:,} more estimates.")
        letters = int(drawing.get_figwidth() * LETTERS_PER_INCH)
        drawing.suptitle(wrapped(_shortened([title], 4 * letters), letters), fontsize="medium")
        drawing.supxlabel(wrapped(" ".join(notes), letters), fontsize="small", color="0.3")


def _draw_groups(drawing: Figure, estimates: Estimates) -> tuple[list[str], int]:
    """A panel for each value column, a row for each group, and a colour for each quantile."""
    quantiles = list(dict.fromkeys(each.q for each in estimates))
    coloured = bool(estimates[0].group) and 1 < len(quantiles) <= MOST_COLOURS

    def row_of(each: Estimate) -> Label:
        return tuple(keys_of(each) if coloured else labels_of(each, "").values())

    rows = {row: at for at, row in enumerate(_split(estimates, row_of, MOST_ROWS))}
    shown = (each for each in estimates if row_of(each) in rows)
    panels = _split(shown, lambda each: each.name, MOST_COLUMNS)
    series = quantiles if coloured else [None]
    height = min(MARGIN + ROW_HEIGHT * max(len(rows) * (1 + len(series)) / 2, 6), TALLEST)
    drawing.set_size_inches(max(WIDTH, 2.5 * (1 + len(panels))), height)
    every_axes = drawing.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    size = 4.5 if len(rows) <= MOST_LABELS else 2
    for axes, (name, panel) in zip(every_axes, panels.items(), strict=True):
        for at, q in enumerate(series):
            own = [each for each in panel if not coloured or each.q == q]
            shift = 0.7 * (at - (len(series) - 1) / 2) / len(series)
            _draw_dots(axes, own, [rows[row_of(each)] + shift for each in own], f"C{at}", size)
        _name_values(axes, name, tall=height > WIDTH)
    titles = (estimates[0].group or {}) if coloured else labels_of(estimates[0], "")
    notes = _name_rows(every_axes[0], list(rows), [title.strip() for title in titles])
    if coloured:
        _name_colours(every_axes[-1], [f"{q:g}" for q in quantiles])
    if any(each.lost for each in estimates):
        notes.insert(0, "Hollow dots are lost in the noise.")
    return notes, sum(map(len, panels.values()))


def _draw_dots(
    axes: Axes, estimates: Estimates, places: Sequence[float], colour: str, size: float
) -> None:
    for lost, kept in _split(range(len(places)), lambda at: estimates[at].lost).items():
        own, heights = [estimates[at] for at in kept], [places[at] for at in kept]
        lows, highs = zip(*(each.interval for each in own), strict=True)
        axes.hlines(heights, lows, highs, colour, linewidth=size / 3, alpha=0.4 if lost else 1)
        axes.plot(
            [each.estimate for each in own],
            heights,
            "o",
            color=colour,
            markersize=size,
            markerfacecolor="white" if lost else colour,
        )


def _name_values(axes: Axes, name: str, tall: bool) -> None:
    axes.set_xlabel(_shortened([name]))
    axes.locator_params(axis="x", nbins="auto", steps=[1, 2, 5, 10])
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.tick_params(axis="x", labeltop=tall, labelsize="small")


def _name_rows(axes: Axes, rows: Sequence[Label], titles: Sequence[str]) -> list[str]:
    step = math.ceil(len(rows) / MOST_LABELS)
    axes.set_yticks(range(0, len(rows), step), map(_shortened, rows[::step]), fontsize="small")
    axes.set_ylim(len(rows) - 1 + 0.6 * step, -0.6 * step)
    axes.set_ylabel(_shortened(titles))
    return [f"One row in {step} is named."] * (step > 1)


def _name_colours(axes: Axes, names: Sequence[str]) -> None:
    from matplotlib.lines import Line2D

    dots = [Line2D([], [], color=f"C{at}", marker="o") for at in range(len(names))]
    axes.legend(
        dots, names, title="quantile", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
    )


def _draw_histograms(drawing: Figure, estimates: Estimates, axis: str) -> tuple[list[str], int]:
    """A panel for each group. Every group has every bin."""
    panels = _split(estimates, lambda each: tuple(keys_of(each)), MOST_HISTOGRAMS)
    bins: list[Any] = [each.bin for each in next(iter(panels.values()))]
    edges, dated = [bins[0][0], *(hi for _, hi in bins)], isinstance(bins[0][0], str)
    # Months differ in length, and are still meant to look alike.
    widths = [1 if dated else hi - lo for lo, hi in bins]
    even = math.isclose(min(widths), max(widths), rel_tol=1e-6)
    to_scale = not dated and (even or min(widths) >= NARROWEST_BIN * sum(widths))
    # A wide bin must not look fuller for its width, so its area is its count.
    by_area = to_scale and not even
    places = edges if to_scale else list(range(len(edges)))
    grid = _grid(drawing, len(panels), _shortened([estimates[0].name]), axis, by_area)
    for axes, (keys, panel) in zip(grid, panels.items(), strict=True):
        _draw_bars(axes, panel, places, widths if by_area else [1] * len(bins))
        if not to_scale:
            _name_edges(axes, edges, (MOST_EDGES_NAMED if len(grid) == 1 else 4) // (1 + dated))
        # A fixed height spares matplotlib a slow search for one.
        axes.set_title(_shortened(keys, 24), fontsize="small", y=1)
    notes = ["Hatched bars are lost in the noise."] * any(each.lost for each in estimates)
    notes += ["The bins differ in width, so a bar's area is its count."] * by_area
    notes += ["The bins differ in width, and are not drawn to scale."] * (
        not to_scale and not dated
    )
    notes.append("The outer bins also hold what lies beyond.")
    if estimates[0].group:
        notes.append(f"One panel for each {_shortened(list(estimates[0].group))}.")
    return notes + _settle_scales(grid), sum(map(len, panels.values()))


def _grid(drawing: Figure, count: int, name: str, axis: str, by_area: bool) -> list[Axes]:
    across = math.ceil(math.sqrt(count)) if count > 3 else count
    down = math.ceil(count / across)
    drawing.set_size_inches(max(WIDTH, 2.1 * across), max(4.5, 1 + 1.5 * down))
    grid = [drawing.add_subplot(down, across, at + 1) for at in range(count)]
    for axes in grid[-across:]:
        axes.set_xlabel(name if count == 1 else _shortened([name], 24))
    for axes in grid[::across]:
        axes.set_ylabel(f"{axis} per unit" if by_area else axis)
    for axes in grid if count > 1 else ():
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize="small")
    return grid


def _draw_bars(
    axes: Axes, estimates: Estimates, edges: Sequence[float], divisors: Sequence[float]
) -> None:
    import numpy as np
    from matplotlib.collections import PolyCollection

    figures = np.array([(each.estimate, *each.interval) for each in estimates]).T / divisors
    heights, lows, highs = figures
    left, right, floor = np.array(edges[:-1]), np.array(edges[1:]), np.zeros(len(estimates))
    # (bars, corners, x and y). One collection draws far faster than a patch for each bar.
    corners = np.array([(left, floor), (left, heights), (right, heights), (right, floor)])
    bars, lost = corners.transpose(2, 0, 1), np.array([bool(each.lost) for each in estimates])
    thin = min(1, 30 / len(estimates))
    solid: dict[str, Any] = {"facecolor": "C0", "edgecolor": "white", "alpha": 0.75}
    hatched: dict[str, Any] = {"facecolor": "none", "edgecolor": LOST_COLOUR, "hatch": "////"}
    for chosen, style in ((~lost, solid), (lost, hatched)):
        if chosen.any():
            axes.add_collection(PolyCollection(list(bars[chosen]), linewidth=thin / 2, **style))
    colours = [LOST_COLOUR if each else "0.1" for each in lost]
    axes.vlines((left + right) / 2, lows, highs, colours, linewidth=max(thin, 0.2))
    axes.set_xlim(edges[0], edges[-1])
    axes.set_ylim(1.05 * min(figures.min(), 0), 1.05 * max(figures.max(), 0) or 1)
    axes.set_axisbelow(True)


def _name_edges(axes: Axes, edges: Sequence[float | str], most: int) -> None:
    step = math.ceil(len(edges) / most)
    axes.set_xticks(range(0, len(edges), step), map(edge_name, edges[::step]))


def _settle_scales(grid: Sequence[Axes]) -> list[str]:
    """A few panels share a scale, to be compared. Among many, that would flatten most."""
    if len(grid) > MOST_ON_ONE_SCALE:
        return ["Each has its own vertical scale."]
    bottoms, tops = zip(*(axes.get_ylim() for axes in grid), strict=True)
    for axes in grid:
        axes.set_ylim(min(bottoms), max(tops))
    return []


def _split(
    items: Iterable[Item], key: Callable[[Item], Key], most: int | None = None
) -> dict[Key, list[Item]]:
    """The items under each of the first `most` keys, in the order of meeting."""
    found: dict[Key, list[Item]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return dict(islice(found.items(), most))


def _shortened(texts: Sequence[str], room: int = LONGEST_LABEL) -> str:
    """Users' texts on one line. Each loses its middle, as long keys often share their start."""
    parts = [printable(text) for text in texts]
    if sum(map(len, parts)) > room:
        half = max(room // len(parts) // 2, 3)
        parts = [f"{t[:half]}…{t[-half:]}" if len(t) > 2 * half + 1 else t for t in parts]
    return ", ".join(parts)
