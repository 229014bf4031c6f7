"""The figure of `dpcli rate --plot`: error against T, with the phase transition marked.

Both axes hold powers of ten as plain numbers, since a log axis stops at 1e308.
"""

import math
from typing import TYPE_CHECKING, Any

from dpcli.cli.figures import check_plot, figure
from dpcli.cli.rate_words import from_log10, settings, title
from dpcli.core.models import Model
from dpcli.rates.report import ModelRate, RateReport
from dpcli.rates.sweep import sweep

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
    known = [row.log10_boundary for row in report.rates if row.log10_boundary is not None]
    boundary = known[0] if known else None
    grids = [[end * step / POINTS for step in range(POINTS + 1)] for end in _ends(report, boundary)]
    sweeps = [sweep(report, grid) for grid in grids]
    with figure(path, (5 + 3.5 * len(grids), 4.8)) as drawing:
        drawing.suptitle(f"{title(report)}\n{settings(report.problem, report.sizes)}")
        panels = drawing.subplots(1, len(grids), squeeze=False)[0]
        for axes, grid, lines in zip(panels, grids, sweeps, strict=True):
            _draw_lines(axes, grid, lines)
            _label_axes(axes, grid[-1])
        _mark_rows(panels[0], report)
        if boundary is not None:
            _mark_boundary(panels[-1], boundary, grids[-1][-1])
        drawing.legend(
            *panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False
        )


def _log10_rows(report: RateReport) -> float | None:
    rows = report.sizes["rows_per_user"]
    return None if rows in (None, math.inf) else math.log10(rows)


def _ends(report: RateReport, boundary: float | None) -> list[float]:
    """The largest power of ten in each panel."""
    usual = max(USUAL_ROWS, (_log10_rows(report) or 0) + 1)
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


def _mark_rows(axes: "Axes", report: RateReport) -> None:
    if (rows := _log10_rows(report)) is not None:
        axes.axvline(rows, color="#555555", linewidth=0.8, label=f"T = {from_log10(rows)}")


def _mark_boundary(axes: "Axes", boundary: float, end: float) -> None:
    label = f"phase transition of user-ldp: T ≈ {from_log10(boundary)}"
    if 0 <= boundary <= end:
        axes.axvline(boundary, color="#c0392b", linewidth=1, linestyle="--")
        axes.axvspan(boundary, end, color="#c0392b", alpha=0.06, linewidth=0)
    else:
        label += ", off the chart"
    axes.set_title(label, color="#c0392b", fontsize="medium", loc="right")
