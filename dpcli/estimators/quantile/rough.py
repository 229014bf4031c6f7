"""The rough passes, over all groups together and with each unit weighing the same.

They tell the last pass where to look, so that noise seldom carries it into an empty tail, and they
give the points at which the cap is measured.
"""

import math
from collections.abc import Sequence

import numpy as np

from dpcli.core.public_data import SHARES
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.quantile import bisection, selection
from dpcli.estimators.quantile.grid import MEASURED, Guess
from dpcli.estimators.quantile.search import Column, Search

# A search takes the share of what is left that puts about nine scales of its noise between its
# quantile and the nearer end of the data, within these limits.
ROUGH_COST, ROUGH_SHARES = 6.5, (0.02, 0.14)
# One pass takes no more than this.
MOST_SHARE = 0.25
# A probe lies no farther out than where this over √information of the units are beyond it. Fewer
# would not show in the search for a cap, though they may hold every row beyond the quantile.
SEEN_BEYOND, LOCAL_BEYOND = 55.0, 0.2
# A probe that is this close to the median would tell little more.
NEAR_MEDIAN = 0.26
# The spread is this many times the median distance from the median.
SPREAD = 2.0


def probe_shares(allowance: Allowance, shares: Floats) -> list[float]:
    """For each quantile, the share at which its cap is measured."""
    beyond = SEEN_BEYOND / _precision(allowance)
    beyond = min(beyond, LOCAL_BEYOND if allowance.model.is_local else 0.5)
    probes = np.clip(shares, beyond, 1 - beyond).tolist()
    return [0.5 if abs(probe - 0.5) < NEAR_MEDIAN else probe for probe in probes]


def rough_rounds(allowance: Allowance, lone_median: bool, needed: bool) -> Rounds:
    least, usual = _pass_rounds(allowance)
    return Rounds(least * needed, usual * (1 if lone_median else 2))


def rough_guesses(
    allowance: Allowance, column: Column, shares: Floats, probes: Sequence[float]
) -> Asking[tuple[list[Guess], Allowance]]:
    """A guess that is centred on each probe, and what is left to spend."""
    pooled, bounds = column.pooled(), column.bounds
    if public := column.public:
        # The prior keeps its long tails, so that private answers can lead the search away.
        places = np.interp(probes if column.by_user else shares, SHARES, public.quantiles).clip(
            *bounds or (-math.inf, math.inf)
        )
        spread = min(public.spread, bounds.width if bounds else math.inf)
        return [Guess(centre, spread, bounds) for centre in places.tolist()], allowance
    blind, each = Guess.blind(bounds), _pass_rounds(allowance)
    if allowance.rounds < each.least:
        return [blind] * len(probes), allowance
    if allowance.rounds < 2 * each.least or (column.groups == 1 and shares.tolist() == [0.5]):
        distinct = sorted(set(probes))
        values, rest = yield from _pass(allowance, [Search(pooled, at, blind) for at in distinct])
        return [Guess.near(values[distinct.index(probe)], bounds) for probe in probes], rest
    (middle,), rest = yield from _pass(allowance.sharing(each, each), [Search(pooled, 0.5, blind)])
    near, rest = Guess.near(middle, bounds), rest.until(allowance)
    apart, outer = pooled.distances(middle), sorted(set(probes) - {0.5})
    searches = [Search(pooled, probe, near) for probe in outer]
    searches.append(Search(apart, 0.5, Guess(0.0, near.spread, apart.bounds)))
    (*values, distance), rest = yield from _pass(rest, searches)
    centres = dict(zip(outer, values, strict=True)) | {0.5: middle}

    def guess(centre: float) -> Guess:
        if distance <= 0:  # most values are tied, which says nothing of the others
            return Guess.near(centre, bounds)
        return Guess(centre, max(SPREAD * distance, abs(centre - middle)), bounds, MEASURED)

    return [guess(centres[probe]) for probe in probes], rest


def _pass_rounds(allowance: Allowance) -> Rounds:
    return selection.ROUGH if allowance.model.is_central else bisection.ROUGH


def _pass(
    allowance: Allowance, searches: Sequence[Search]
) -> Asking[tuple[list[float], Allowance]]:
    method = selection if allowance.model.is_central else bisection
    tails = np.array([min(each.share, 1 - each.share) for each in searches])
    wanted = np.clip(ROUGH_COST / _precision(allowance) / tails, *ROUGH_SHARES)
    wanted *= min(MOST_SHARE / wanted.sum(), 1)
    asking, rest = [], allowance
    for search, share, earlier in zip(searches, wanted, wanted.cumsum() - wanted, strict=True):
        spent, rest = rest.take(float(share / (1 - earlier)))
        asking.append(method.roughly(spent, search))
    found = yield from together(asking)
    return [values.item() for values in found], rest


def _precision(allowance: Allowance) -> float:
    return math.sqrt(max(allowance.information, 1))
