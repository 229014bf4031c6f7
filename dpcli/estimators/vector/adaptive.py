"""`adaptive` for several numbers: the mean inside a small ball, or a window for each column.

Numbers are scaled so that each column's bounds are [-1, 1].
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.ball_search import Search, find_centre, find_radius
from dpcli.estimators.primitives.fit import Fit, final_step, with_steps
from dpcli.estimators.primitives.vector_averages import Ball, ball_averages, box_averages, noise_of
from dpcli.estimators.vector.columns import column_by_column, columns_can_adapt
from dpcli.estimators.vector.direct import direct_noise, direct_vector
from dpcli.privacy.steps.basic import Cell, Excess, Norm, Power, onto_unit_range
from dpcli.privacy.steps.step import Summary

# In a bell-shaped column of the usual spread, 65% of the units lie farther from the centre than
# this many times that spread. A column with fewer than NARROW_SHARE there is far narrower.
NARROW_DISTANCE, NARROW_SHARE = 0.45, 0.3
# From this usual spread on, only the narrow columns have room for a window.
WIDE_SPREAD = 0.35
# Beside wide columns, one that seems narrow this near a bound is likely to count rare events, which
# a window would miss.
NEAR_A_BOUND = 0.6
# The standard error wanted of each of those shares, and the least and most spent on them.
COMPARISON_ERROR, COMPARISON_SHARES = 0.1, (0.02, 0.12)

# For measuring what the ball cuts off: a share of the users, or of the budget.
CHECK_SHARE = 0.08
# Standard errors at which that is taken as real. A false alarm only gives up the ball.
CHECK_ALARM = 3.5
# The share of the expected squared bias that enters the error bar.
BIAS_WEIGHT = 0.5


def adaptive_vector(
    allowance: Allowance, summary: Summary, bounds: Sequence[Bounds], on_ball: bool
) -> Asking[list[Fit]]:
    width = len(bounds)
    whole = Ball(np.zeros(width), 1.0 if on_ball else math.sqrt(width))
    scaled, rival = (*summary, onto_unit_range(*bounds)), direct_noise(allowance, width, on_ball)
    search = Search(scaled, whole, rival, allowance, allowance, whole.centre)
    search, distances = yield from find_centre(search)
    spread = distances.holding(0.5) / math.sqrt(width)
    search, narrow = yield from _narrow_columns(search, spread)
    if any(narrow):
        methods = ["auto" if each or spread < WIDE_SPREAD else "direct" for each in narrow]
        fits = yield from column_by_column(search.rest, summary, bounds, methods)
        outcome = "found that the columns differ in spread"
    else:
        search, ball, squared_bias = yield from find_radius(search, distances)
        if ball is None:
            fits = yield from direct_vector(search.rest, summary, bounds, on_ball)
            outcome = "found no ball worth using"
        else:
            fits = yield from _mean_in_ball(search, ball, squared_bias, summary, bounds, on_ball)
            outcome = "located a ball around the mean"
    return with_steps(fits, allowance.less(search.rest).stage(outcome), method="adaptive")


def _narrow_columns(search: Search, spread: float) -> Asking[tuple[Search, list[bool]]]:
    """Which columns are so much narrower than the usual spread that one ball would wrong them."""
    width = search.whole.width
    noise = noise_of(search.start, width, "box") / 4
    share = max((noise / COMPARISON_ERROR**2) ** (1 / search.costs.power), COMPARISON_SHARES[0])
    if share > COMPARISON_SHARES[1] or not columns_can_adapt(search.rest.before(1), width):
        return search, []
    group, search = search.take(share)
    near = Ball(search.centre, NARROW_DISTANCE * spread)
    far = (near.onto_unit_ball, Power(1), Cell((1.0,)), onto_unit_range(Bounds(0.0, 1.0)))
    found = yield from box_averages(group, (*search.summary, *far), width)
    narrow = (found.values + 1) / 2 < NARROW_SHARE
    if spread >= WIDE_SPREAD:
        narrow &= np.abs(search.centre) < NEAR_A_BOUND
    return search, narrow.tolist()


def _mean_in_ball(
    search: Search,
    ball: Ball,
    squared_bias: float,
    summary: Summary,
    bounds: Sequence[Bounds],
    on_ball: bool,
) -> Asking[list[Fit]]:
    check, rest = search.rest.take(CHECK_SHARE)
    asking: list[Asking[Any]] = [
        _cut_off(check, search.summary, ball),
        ball_averages(rest, search.summary, ball),
    ]
    measured = "measured what lies outside it"
    if rest.rounds < 2:
        cut, found = yield from together(asking)
    else:
        cut = yield from asking[0]
        if _is_too_much(cut, search):
            fits = yield from direct_vector(rest, summary, bounds, on_ball)
            return with_steps(fits, check.stage(f"{measured}: too much to leave out"))
        found = yield from asking[1]
    # With no round left to give up the ball, the error bar must own what it cut off.
    bias = BIAS_WEIGHT * squared_bias + _is_too_much(cut, search) * cut.value**2
    found = replace(found, variances=found.variances + bias / ball.width)
    most_cut = max(cut.value, 0) + cut.margin
    fits = []
    for ends, mean, centre in zip(bounds, found.each(bounds), ball.centre.tolist(), strict=True):
        half = ends.width / 2
        middle, reach = ends.centre + half * centre, half * ball.radius
        window = ends.narrowed(middle - reach, middle + reach)
        fits.append(Fit("adaptive", mean, ends, window, (-half * most_cut, half * most_cut)))
    return with_steps(fits, check.stage(measured), final_step(rest, "inside it"))


def _is_too_much(cut: Average, search: Search) -> bool:
    return cut.value > CHECK_ALARM * math.sqrt(cut.variance) and not search.gains(cut.value**2 / 4)


def _cut_off(allowance: Allowance, summary: Summary, ball: Ball) -> Asking[Average]:
    """A bound on the bias of every coordinate: the mean distance by which units lie outside.

    No coordinate moves by more than its distance from the centre, so that much is all that counts.
    """
    outside = (*summary, Ball(ball.centre, 1.0).onto_unit_ball, Norm(), Excess(0.0, ball.radius))
    return average(allowance, outside, Bounds(0.0, 1 + float(np.abs(ball.centre).max())))
