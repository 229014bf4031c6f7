"""Where one holder has the table: select the value at which the units' ranks add up to 0.

The ends of its interval are selected likewise, where the total lies clearly below and above 0.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.quantile.prior import MEASURED, Prior, in_turn, just_below, roundest
from dpcli.estimators.quantile.search import MISS, Column, Found, Search
from dpcli.privacy.mechanisms.select_crossings import SelectCrossings
from dpcli.privacy.steps.ranks import Distances, RankPaths
from dpcli.privacy.steps.step import as_tuple

LOCATE_ROUNDS, ROUNDS = Rounds(1, 2), Rounds(2, 2)
# A rough selection puts this many scales of its noise between its quantile and the nearer end of
# the data, with a share of the budget within these limits. All together take at most the last.
ROUGH_SCALES, ROUGH_SHARES, LOCATE_SHARE = 18, (0.005, 0.12), 0.25
# The median alone gets a second pass, for its spread, only if a selection costs less than this.
CHEAP_SHARE = 0.04
# Each pass finds two or three more digits of a column that is far narrower than its size.
MOST_PASSES = 6
# Of the last budget, for the estimate; the two ends share the rest. Far out, where the outer end
# often stays open whatever it is given, the estimate takes the second share.
ESTIMATE_SHARE, OUTER_SHARE = 0.48, 0.6
# The distances from the estimate at which an end can lie, as multiples of the expected one.
RUNGS = np.exp(1.3 * np.sinh(np.linspace(-2.4, 2.4, 28)))
# An end is selected this many scales from 0. The right cell trails by nothing, and each of the
# wrong ones by at least this, so that it wins with a chance below exp(-scales)/2.
END_SCALES = math.log(len(RUNGS) / (2 * MISS))
# For the typical error, half an interval is at most this many times its shorter side.
LOPSIDED = 1.5
# A selection weighs all cells at once, so it can favour ties more than a bisection does.
GAP_WEIGHT = 0.15
# Of one cap, for the rounding of ranks, which is all the noise that a vast α leaves.
ROUNDING = 0.01
# The cells of all selections together, which bounds the memory; and the points on a side of one.
MOST_CELLS, POINTS = 2**22, (600, 8000)


def rank_error(allowance: Allowance, groups: int) -> float:
    """Of `with_interval`'s estimate, in caps."""
    return math.sqrt(2) * _scale(allowance) / ESTIMATE_SHARE


def locate(
    whole: Allowance, pooled: Column, shares: Sequence[float]
) -> Asking[tuple[list[Prior], Allowance]]:
    """A prior for each of these quantiles, and what is left to spend."""
    blind, outer = Prior.blind(pooled.bounds), sorted(set(shares) - {0.5})
    first = [0.5] if whole.rounds >= 2 else sorted(set(shares))
    values, rest = yield from _pass(whole, whole, [Search(pooled, each, blind) for each in first])
    priors = {share: blind.moved(value) for share, value in zip(first, values, strict=True)}
    is_cheap = _cost(whole, 0.5) < CHEAP_SHARE
    for _ in range(int(min(MOST_PASSES, rest.rounds)) if outer or is_cheap else 0):
        near = priors[0.5]
        searches = [Search(pooled, each, near) for each in (*outer, 0.5)]
        (*values, distance), rest = yield from _pass(whole, rest, [*searches, _apart(pooled, near)])
        priors = {
            each.share: blind.moved(value, max(2 * distance, abs(value - values[-1])), MEASURED)
            for each, value in zip(searches, values, strict=True)
        }
        # A distance that is mostly the last centre's own error has yet to show the spread.
        settled = abs(values[-1] - near.centre) <= distance / 2
        if settled or rest.alpha < (1 - LOCATE_SHARE / 2) * whole.alpha:
            break
    return [priors[share] for share in shares], rest


def _apart(pooled: Column, near: Prior) -> Search:
    """For the median distance from its centre."""
    column = replace(pooled, cells=(*pooled.cells, Distances(pooled.index, near.centre)), index=0)
    return Search(column, 0.5, replace(near, centre=0.0, limits=Bounds(0, near.limits.width)))


def _pass(
    whole: Allowance, rest: Allowance, searches: Sequence[Search]
) -> Asking[tuple[list[float], Allowance]]:
    costs = np.array([_cost(whole, each.tail) for each in searches])
    costs *= min((rest.alpha / whole.alpha - (1 - LOCATE_SHARE)) / costs.sum(), 1)
    asking = []
    for search, cost in zip(searches, costs.tolist(), strict=True):
        part, rest = rest.take(cost * whole.alpha / rest.alpha)
        asking.append(_select(part, search))
    return [values.item() for values in (yield from together(asking))], rest


def _cost(whole: Allowance, tail: float) -> float:
    share = ROUGH_SCALES * _scale(whole) * (1 - tail) / (tail * max(whole.units, 1))
    return float(np.clip(share, *ROUGH_SHARES))


def with_interval(allowance: Allowance, search: Search) -> Asking[Found]:
    first, rest = allowance.take(OUTER_SHARE if search.is_outer else ESTIMATE_SHARE)
    values = yield from _select(first, search)
    lower, upper = rest.divide(2)
    level = END_SCALES * _scale(lower) + ROUNDING
    # In spreads, if the groups are of one size.
    expected = min(level * search.column.groups / (2 * search.tail * max(allowance.units, 1)), 1)
    distances = expected * search.prior.spread * RUNGS
    lows, highs = yield from together(
        [
            _end(lower, search, values, -distances, -level),
            _end(upper, search, values, distances, level),
        ]
    )
    # An end beyond a thin tail is far out, and the nearer one then shows the error.
    nearer, half = np.minimum(highs - values, values - lows), (highs - lows) / 2
    half = np.where(nearer > 0, np.minimum(half, LOPSIDED * nearer), half)
    errors = half * math.sqrt(2) * _scale(first) / level
    return Found(values, lows, highs, np.where(np.isfinite(half), errors, search.prior.spread))


def _select(allowance: Allowance, search: Search) -> Asking[Floats]:
    """Among round numbers, at which values may be tied, and the gaps between them."""
    prior, column = search.prior, search.column
    count = np.clip(allowance.units * allowance.alpha / column.groups, *POINTS)
    knots = prior.knots(int(min(count, MOST_CELLS / (4 * column.figures) - 3)))
    points, steps = roundest(knots[:-1], knots[1:])
    points, firsts = np.unique([prior.centre, *prior.limits, *points], return_index=True)
    steps = np.append([prior.spread] * 3, steps)[firsts]
    gaps = GAP_WEIGHT * np.diff(prior.below(points))
    weights = in_turn(prior.tie(points, steps), gaps).clip(1e-300)
    edges = in_turn(points, just_below(points[1:]))[:-1]
    cells = yield from _crossings(allowance, search, edges, 0, np.log(weights.max() / weights))
    return in_turn(points, (points[1:] + points[:-1]) / 2)[cells]


def _end(
    allowance: Allowance, search: Search, values: Floats, distances: Floats, level: float
) -> Asking[Floats]:
    marks = np.sort(values[:, None] + distances)
    rungs = np.sort(np.column_stack([values, roundest(marks[:, :-1], marks[:, 1:])[0]]))
    cells = yield from _crossings(
        allowance, search, just_below(rungs) if level < 0 else rungs, level
    )
    ends = np.pad(rungs, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    # The cell past the estimate's own rung gives that rung too.
    return ends[np.arange(len(values)), cells + (level > 0)]


def _crossings(
    allowance: Allowance,
    search: Search,
    edges: Floats,
    level: float,
    handicaps: Floats | None = None,
) -> Asking[Ints]:
    """For each group, the cell in which its total of capped ranks crosses `level` caps."""
    column, count = search.column, edges.shape[-1]
    step = RankPaths(column.of, column.index, search.share, as_tuple(edges), count, search.rank_cap)
    mechanism = SelectCrossings(
        Budget(allowance.budget.alpha),
        column.groups,
        count,
        level,
        () if handicaps is None else as_tuple(handicaps),
        allowance.setting.neighbours,
    )
    (report,) = yield [allowance.query((*column.cells, step), mechanism)]
    return report.values[0]


def _scale(allowance: Allowance) -> float:
    """Of a selection's noise, in caps."""
    budget, neighbours = Budget(allowance.budget.alpha), allowance.setting.neighbours
    mechanism = SelectCrossings(budget, 1, 1, neighbours=neighbours)
    return mechanism.scale / mechanism.grid
