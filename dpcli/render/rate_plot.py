"""The figure of `dpcli rate --plot`: error against T, with the bends marked.

Both axes hold powers of ten as plain numbers, since a log axis stops at 1e308.
"""

import math
from typing import TYPE_CHECKING, Any

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.wording import listed
from dpcli.rates.report import ModelRate, RateReport
from dpcli.rates.sweep import levels_off, sweep
from dpcli.render.figures import check_plot, figure
from dpcli.render.rate_words import from_log10, settings, size_text, title

if TYPE_CHECKING:
    from matplotlib.axes import Axes

POINTS = 200
# These three are powers of ten in T. The first panel reaches at least the first of them.
USUAL_ROWS = 6
# A boundary beyond this gets a panel of its own, or it would squeeze the usual sizes to nothing.
FAR_BOUNDARY = 12
# Beyond this the rates leave the range of their arithmetic, so the boundary is only named.
UNDRAWABLE_BOUNDARY = 1e15

# Models often share a rate, so widths and dashes differ enough for both lines to show.
STYLES: dict[str, dict[str, Any]] = {
    Model.NONE: {"color": "#bbbbbb", "linewidth": 6},
    Model.ITEM_LDP: {"color": "#e69f00", "linewidth": 4.5, "alpha": 0.6},
    Model.USER_LDP: {"color": "#c0392b", "linewidth": 2, "zorder": 3},
    Model.ITEM_CDP: {"color": "#009e73", "linewidth": 2.5, "linestyle": (0, (1, 2)), "zorder": 4},
    Model.USER_CDP: {"color": "#0072b2", "linewidth": 2, "linestyle": (0, (5, 4))},
    Model.FEDERATED: {"color": "#7b3294", "linewidth": 1.2},
    "target_only": {"color": "#e69f00", "linewidth": 4.5, "alpha": 0.5, "zorder": 1},
    "with_sources": {"color": "#56b4e9", "linewidth": 4.5, "alpha": 0.5, "zorder": 1},
    "lower_bound": {"color": "#c0392b", "linewidth": 1.2, "linestyle": ":"},
}


def draw(report: RateReport, path: str) -> None:
    check_plot(path)
    if set(report.listed) - {"rows_per_user"}:
        raise UsageError("--plot draws against T for one -n and one --alpha. Give one of each.")
    first = report.each[0]
    rows = sorted({case.sizes["rows_per_user"] for case in report.each} - {None, math.inf})
    boundary = next((r.log10_boundary for r in first.rates if r.log10_boundary is not None), None)
    crossings = _crossings(first)
    ends = _ends(first, boundary, [*map(math.log10, rows), *crossings.values()])
    grids = [[end * step / POINTS for step in range(POINTS + 1)] for end in ends]
    sweeps = [sweep(first, grid) for grid in grids]
    with figure(path, (5.5 + 3.5 * len(grids), 4.8)) as drawing:
        drawing.suptitle(f"{title(report)}\n{settings(report.problem, report.sizes)}")
        panels = drawing.subplots(1, len(grids), squeeze=False)[0]
        for axes, grid, lines in zip(panels, grids, sweeps, strict=True):
            _draw_lines(axes, grid, lines)
            _label_axes(axes, grid[-1])
        _mark_rows(panels[0], rows)
        _mark_crossings(panels[0], first, crossings)
        _mark_levelling(panels[-1], first, boundary, ends[-1])
        drawing.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False
        )


def _crossings(report: RateReport) -> dict[Model, float]:
    """The powers of ten in T from which privacy is free, where that is not from the start."""
    found = {row.model: row.free_from.rows_per_user for row in report.rates if row.free_from}
    return {model: math.log10(rows) for model, rows in found.items() if rows and rows > 1}


def _ends(report: RateReport, boundary: float | None, marks: list[float]) -> list[float]:
    """The largest power of ten in each panel."""
    usual = max([USUAL_ROWS, *(mark + 1 for mark in marks)])
    if boundary is None or boundary > UNDRAWABLE_BOUNDARY:
        return [usual]
    # The boundary drops a factor of up to d², so the curve may go flat that much later.
    past = 1.3 * max(boundary, 0) + 2 + 2 * math.log10(report.sizes.get("dim") or 1)
    return [usual, past] if boundary > max(FAR_BOUNDARY, usual) else [max(usual, past)]


def _draw_lines(axes: "Axes", grid: list[float], lines: list[list[ModelRate]]) -> None:
    for line in lines:
        series = {str(line[0].model): [row.log10_rate for row in line]}
        for index, beside in enumerate(line[0].beside):
            series[beside.name] = [row.beside[index].log10 for row in line]
        for name, exponents in series.items():
            heights = [math.nan if exponent is None else exponent for exponent in exponents]
            axes.plot(grid, heights, label=name.replace("_", " "), **STYLES[name])


def _label_axes(axes: "Axes", end: float) -> None:
    from matplotlib.ticker import MaxNLocator

    axes.set(xlabel="T, rows per user", ylabel="squared error (rate)", xlim=(0, end))
    # Two whole powers must be in view, even where the rate hardly moves.
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, math.floor(high) - 1.1), high)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda exponent, _: power_of_ten(exponent))


def power_of_ten(exponent: float) -> str:
    if abs(exponent) >= 1e6:
        return from_log10(exponent)
    return "10" + str(round(exponent)).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def _mark_rows(axes: "Axes", rows: list[float]) -> None:
    label = f"T = {listed(list(map(size_text, rows)), 3)}"
    for index, each in enumerate(rows):
        axes.axvline(
            math.log10(each), color="#555555", linewidth=0.8, label=None if index else label
        )


def _mark_crossings(axes: "Axes", report: RateReport, crossings: dict[Model, float]) -> None:
    for model, at in crossings.items():
        (height,) = (row.log10_rate for (row,) in sweep(report, [at]) if row.model == model)
        label = f"{model} is free from\nT = {from_log10(at)} (our result)"
        style = {"color": STYLES[model]["color"], "markerfacecolor": "white", "zorder": 5}
        axes.plot(at, height or 0, "o", label=label, **style)


def _mark_levelling(axes: "Axes", report: RateReport, boundary: float | None, end: float) -> None:
    """Where more rows stop helping: at the floor of `user-ldp`, or where they are dependent."""
    bend = None if boundary is None else levels_off(report, end)
    if bend is not None:
        label = f"phase transition of user-ldp: T ≈ {from_log10(bend)}"
        if not report.sizes["correlation"]:
            label += f" (published order: {from_log10(boundary)})"
    elif correlation := report.sizes["correlation"]:
        bend = -math.log10(correlation)
        label = f"dependent rows stop helping: T ≈ 1/ρ = {from_log10(bend)} (our result)"
    elif boundary is not None and boundary > end:
        label = f"phase transition of user-ldp: T ≈ {from_log10(boundary)}, off the chart"
    else:
        return
    if bend is not None and bend <= end:
        axes.axvline(bend, color="#c0392b", linewidth=1, linestyle="--")
        axes.axvspan(bend, end, color="#c0392b", alpha=0.06, linewidth=0)
    axes.set_title(label, color="#c0392b", fontsize="medium", loc="right")
