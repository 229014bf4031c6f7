"""`adaptive` where a curator or the sites add the noise: a private median, then a radius."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Cell, GridCell, Norm, Rescale
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.fit import Fit
from dpcli.estimators.quantiles import quantile_cell, rank_error
from dpcli.estimators.scalar.windowed import mean_in_window
from dpcli.estimators.shared_value import mostly_at, usual_value_near

CENTRES = 2**16
# As shares of the bounds' width. The smallest is half of a centre's cell.
RADII = tuple(2 ** (step / 2) for step in range(-34, 1))
# How far, as a share of the units, each of the two quantiles may miss.
MEDIAN_ERROR, RADIUS_ERROR = 0.45, 0.25
LEAST_MEDIAN_SHARE, LEAST_RADIUS_SHARE = 0.01, 0.08
# The noise is so small that a handful of clipped units outweighs it. So the window is this many
# radii, plus more for each share of the units that the radius left out: enough for lognormal tails.
MARGIN, MARGIN_PER_SHARE_OUTSIDE = 5.0, 100.0
# Of the radius's budget, for asking whether most units sit at 0 or at a bound.
SHARED_VALUE_SHARE = 0.25
# A window wider than this share of the bounds gains too little to be worth its risk.
WIDEST_WINDOW = 0.4


def window_cost(allowance: Allowance) -> float:
    """The share of the budget that finding a window would take."""
    return sum(_shares(allowance))


def adaptive_trusted(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    search, rest = allowance.take(window_cost(allowance))
    median_share, radius_share = _shares(allowance)
    for_median, for_radius = search.take(median_share / (median_share + radius_share))
    window = yield from _find_window(for_median, for_radius, summary, bounds)
    fit = yield from mean_in_window(rest, summary, window, bounds)
    outcome = "found no window worth using" if window == bounds else "located the window"
    return replace(fit, method="adaptive", steps=(f"{search.describe()} {outcome}", *fit.steps))


def _shares(allowance: Allowance) -> tuple[float, float]:
    return (
        max(rank_error(allowance, CENTRES) / MEDIAN_ERROR, LEAST_MEDIAN_SHARE),
        max(rank_error(allowance, len(RADII)) / RADIUS_ERROR, LEAST_RADIUS_SHARE),
    )


def _find_window(
    for_median: Allowance, for_radius: Allowance, summary: Summary, bounds: Bounds
) -> Asking[Bounds]:
    grid = GridCell(bounds.lo, bounds.width / CENTRES, CENTRES)
    cell = yield from quantile_cell(for_median, (*summary, grid), CENTRES, 0.5)
    centre = bounds.lo + (cell + 0.5) * grid.width
    if (value := usual_value_near(centre, grid.width, bounds)) is not None:
        check, for_radius = for_radius.take(SHARED_VALUE_SHARE)
        if (yield from mostly_at(check, summary, value, bounds.width)):
            return bounds
    distance = (*summary, Rescale((centre,), (bounds.width,)), Norm(), Cell(RADII[:-1]))
    outside = rank_error(for_radius, len(RADII))
    cell = yield from quantile_cell(for_radius, distance, len(RADII), 1 - outside)
    if cell == 0 and value is None:
        # Nearly all units share some other value, and the radius says nothing of the rest.
        return bounds
    reach = RADII[cell] * bounds.width * (MARGIN + MARGIN_PER_SHARE_OUTSIDE * outside)
    window = bounds.narrowed(centre - reach, centre + reach)
    return window if window.width <= WIDEST_WINDOW * bounds.width else bounds
