"""`adaptive` where a curator or the sites add the noise: a private median, then a radius."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.quantiles import quantile_cell, quantile_rounds, rank_error
from dpcli.estimators.primitives.shared_value import mostly_at, usual_value_near
from dpcli.estimators.scalar.direct import mean_in_window
from dpcli.privacy.steps.basic import Cell, GridCell, Norm, Rescale
from dpcli.privacy.steps.step import Summary

CENTRES = 2**16
# As shares of the bounds' width. The smallest is half of a centre's cell.
RADII = tuple(2 ** (step / 2) for step in range(-34, 1))
# How far, as a share of the units, each of the two quantiles may miss.
MEDIAN_ERROR, RADIUS_ERROR = 0.45, 0.25
LEAST_MEDIAN_SHARE, LEAST_RADIUS_SHARE = 0.01, 0.08
# The noise is so small that a handful of clipped units outweighs it. So the window is this many
# radii, plus more for each share of the units that the radius left out: enough for lognormal tails.
MARGIN, MARGIN_PER_SHARE_OUTSIDE = 5.0, 100.0
# A look measures one share of the units to this standard error, with at most this of the budget.
LOOK_ERROR, MOST_LOOK_SHARE = 0.04, 0.06
# Standard errors by which it must show the users too far apart. A false alarm loses the window.
LOOK_ALARM = 4.5
# A window wider than this share of the bounds gains too little to be worth its risk.
WIDEST_WINDOW = 0.4


def window_cost(allowance: Allowance) -> float:
    """The share of the budget that finding a window would take."""
    return sum(_shares(allowance))


def window_rounds(allowance: Allowance) -> Rounds:
    """Two quantiles, two looks and the mean. One more lets a count overrule the window."""
    least = quantile_rounds(allowance, CENTRES) + quantile_rounds(allowance, len(RADII)) + 3
    return Rounds(least, least + 1)


def adaptive_trusted(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    window, rest = yield from _find_window(allowance, summary, bounds)
    fit = yield from mean_in_window(rest, summary, window, bounds)
    outcome = "found no window worth using" if window == bounds else "located the window"
    return replace(fit, method="adaptive", steps=(allowance.less(rest).stage(outcome), *fit.steps))


def _shares(allowance: Allowance) -> tuple[float, float]:
    return (
        max(rank_error(allowance, CENTRES) / MEDIAN_ERROR, LEAST_MEDIAN_SHARE),
        max(rank_error(allowance, len(RADII)) / RADIUS_ERROR, LEAST_RADIUS_SHARE),
    )


def _find_window(
    whole: Allowance, summary: Summary, bounds: Bounds
) -> Asking[tuple[Bounds, Allowance]]:
    """The window, and what is left. Cheap looks come first, and may spare the radius."""
    median_share, radius_share = _shares(whole)
    for_median, rest = whole.take(median_share)
    grid = GridCell(bounds.lo, bounds.width / CENTRES, CENTRES)
    cell = yield from quantile_cell(for_median, (*summary, grid), CENTRES, 0.5)
    centre = bounds.lo + (cell + 0.5) * grid.width
    distance = (*summary, Rescale((centre,), (bounds.width,)), Norm())
    outside = rank_error(whole, len(RADII)) / radius_share
    margin = MARGIN + MARGIN_PER_SHARE_OUTSIDE * outside

    look_share = min(1 / (2 * LOOK_ERROR * whole.information**0.5), MOST_LOOK_SHARE)
    if (value := usual_value_near(centre, grid.width, bounds)) is not None:
        look, rest = rest.take(look_share)
        if (yield from mostly_at(look, summary, value, bounds.width)):
            return bounds, rest
    look, rest = rest.take(look_share)
    to_bound = min(centre - bounds.lo, bounds.hi - centre) / bounds.width
    largest_radius = max(WIDEST_WINDOW / 2, WIDEST_WINDOW - to_bound) / margin
    farther = yield from average(look, (*distance, Cell((largest_radius,))), Bounds(0, 1))
    if farther.value - LOOK_ALARM * farther.variance**0.5 > outside:
        return bounds, rest

    for_radius, rest = rest.take(radius_share * whole.alpha / rest.alpha)
    cell = yield from quantile_cell(
        for_radius, (*distance, Cell(RADII[:-1])), len(RADII), 1 - outside
    )
    if cell == 0 and value is None:
        # Nearly all units share some other value, and the radius says nothing of the rest.
        return bounds, rest
    reach = RADII[cell] * bounds.width * margin
    window = bounds.narrowed(centre - reach, centre + reach)
    return window if window.width <= WIDEST_WINDOW * bounds.width else bounds, rest
