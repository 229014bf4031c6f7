"""A clip from noisy histograms, where a holder or the sites add the noise.

Cheap looks close in on the bulk of the units. A last one, whose cells widen with their distance
from the centre, follows each tail out to where the noise hides it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cdf import Number, cell_counts
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.estimators.primitives.sums import sum_error

# Powers of two: close together for usual sizes, and further apart out to the largest bound.
ANY_SIZE = 2.0 ** np.array([*range(-332, -20, 12), *range(-20, 44), *range(44, 333, 12)])
TINY = float(ANY_SIZE[0])
FINE_SIZES = np.union1d(ANY_SIZE, 2.0 ** np.arange(-9.5, 34))
# The same for distances from a centre, in spreads.
DISTANCES = 2.0 ** np.array([*range(-20, -2, 3), *np.arange(-2, 14, 0.5), *range(14, 50, 3)])
# A cheap look counts each cell to this share of the units. All take at most this part of a search.
LOOK_ERROR, CHEAP_PART = 0.018, 0.6
MOST_LOOKS, ZOOM_CELLS, FINEST_SPREAD = 8, 32, 2.0**-24
# A cell or two with this share of the units hold the bulk.
BULK = 0.7
# The chance that some empty cell passes for the fullest one, and for one beside a fuller.
FALSE_ALARM, FAR_ALARM = 0.005, 1e-6
# Beyond the last clear cell, the units must add up to this many standard errors for each factor e
# in distance. With less, noise alone would now and then widen the clip many times over.
PRICE_OF_REACH = 5
# A tail's thinning is measured between where so many standard errors of units are left. It is
# followed at most so many times as far again.
LAST_SEEN, LONGEST_TAIL = (3, 15), 8
# The standard errors of units that are expected outside, and the least multiple of the distance
# of the last that were seen: for the bounds, and for the window.
GENEROUS, SNUG = (0.002, 3), (1, 1.2)
# Each site sends some two hundred counts, so a sample of this many stands in for more.
MOST_SITES = 20_000
# Beyond this many counts from all sites, sizes that are not usual get wider cells.
MOST_COUNTS = 2**15
# Units too thinly spread to show in any cell may show in this many together.
RUN = 6


def trusted_clip(
    whole: Allowance, number: Number, within: Bounds | None, share: float, room: float
) -> Asking[tuple[Clip | None, Allowance]]:
    """It spends at most this share. Inside bounds under `room` spreads wide, only cheap looks."""
    tails = not within or room < math.inf
    centre, spread, rest = yield from _find_bulk(whole, number, within, share, tails)
    if within and (not tails or rest.rounds < 1 or (spread or 0) * room > within.width):
        return Clip(within, within, within.clip(centre), spread or 0), rest
    last, rest = rest.take(1 - (1 - share) * whole.alpha / rest.alpha)
    clip = yield from _follow_tails(last, number, centre, spread)
    return clip and clip.within(within), rest


def _follow_tails(
    allowance: Allowance, number: Number, centre: float, spread: float | None
) -> Asking[Clip | None]:
    steps = FINE_SIZES if spread is None else spread * DISTANCES
    look = yield from _look(allowance, number, centre + np.concatenate([-steps, steps]))
    if not look.clear[~look.is_zero].any():
        return None
    if look.clear.sum() == 1 and look.shown.max() > BULK * allowance.units:
        # All may be tied but a few, of whom nothing is known.
        bounds = Bounds(*sorted((0, 2 * look.quantile(0.5))))
        return Clip(bounds, bounds, bounds.centre, 0)
    if spread is None:
        centre = look.quantile(0.5)
        spread = abs(centre)
    sides = [look.side(centre, side, spread / 2) for side in (-1, 1)]
    bounds, window = (_around(centre, sides, *each) for each in (GENEROUS, SNUG))
    return Clip(bounds, window, centre, (look.quantile(0.85) - look.quantile(0.15)) / 2)


def _around(centre: float, sides: list["_Side"], outside: float, margin: float) -> Bounds:
    below, above = (
        max(each.reach(outside * each.error), margin * each.reach(LAST_SEEN[0] * each.error))
        for each in sides
    )
    # A side that shows nobody may hide a few, unless that would take them below 0.
    lo, hi = centre - max(below, above / 4), centre + max(above, below / 4)
    return Bounds(max(lo, 0) if centre >= 0 and not sides[0].passes(centre) else lo, hi)


def trusted_cap(
    allowance: Allowance, norm: Number, sizes: Bounds, outside: float
) -> Asking[float | None]:
    """A size that about so many units pass."""
    steps = sizes.lo * 2.0 ** np.arange(0, math.log2(sizes.hi / sizes.lo) + 0.5, 0.5)
    if len(steps) * len(allowance.parties) > MOST_COUNTS and len(steps) > len(FINE_SIZES):
        steps = FINE_SIZES
    return (yield from _look(allowance, norm, steps)).side(0, 1).reach(outside) or None


@dataclass(frozen=True)
class _Side:
    """The cells on one side of a centre, out to the last that shows units."""

    ends: Floats  # their distances, after that of the centre's own cell
    beyond: Floats  # the units past each
    error: float
    last_clear: float

    @property
    def last(self) -> float:
        return float(self.ends[-1]) if len(self.ends) > 1 else 0.0

    def passes(self, distance: float) -> bool:
        return bool(self.beyond[self.ends > distance * (1 - 1e-9)].max(initial=0) > 4 * self.error)

    def passed_by(self, units: float) -> float:
        """The distance that about so many pass. Inside a cell they are taken to thin out evenly."""
        cell = max(int(np.argmax(np.append(self.beyond[:-1], 0) <= units)), 1)
        near, far = self.ends[cell - 1 : cell + 1].tolist()
        more, fewer = np.maximum(self.beyond[cell - 1 : cell + 1], self.error / 2).tolist()
        if cell == 1 or not more > units > fewer:
            return far
        return near * (far / near) ** (math.log(more / units) / math.log(more / fewer))

    def reach(self, units: float) -> float:
        """The same for fewer than the noise lets show: the tail goes on as it was last seen to."""
        few, many = (min(each * self.error, self.beyond[0] / 2) for each in LAST_SEEN)
        if not self.last or units >= few:
            return self.last and self.passed_by(units)
        outer, inner = self.passed_by(few), self.passed_by(max(many, 1.5 * few))
        steps = math.log(few / units) / math.log(max(many / few, 1.5))
        # Between a power law, whose steps multiply, and an exponential one, whose steps add.
        further = (1 + steps * (1 - math.sqrt(inner / outer))) ** 2
        return max(outer * min(further, LONGEST_TAIL), self.last_clear)


@dataclass(frozen=True)
class _Look:
    ends: Floats  # cell i reaches from ends[i] up to and with ends[i + 1]
    counts: Floats
    error: float
    shown: Floats  # the counts that stand out, and 0 for the others
    clear: NDArray[np.bool_]  # the cells that surely hold units

    @property
    def is_zero(self) -> NDArray[np.bool_]:
        return (self.ends[:-1] < 0) & (self.ends[1:] == 0) & (self.ends[:-1] >= -TINY)

    def cell(self, share: float) -> int:
        return int(np.searchsorted(self.shown.cumsum(), share * self.shown.sum()))

    def quantile(self, share: float) -> float:
        lo, hi = self.ends[self.cell(share) :][:2].tolist()
        return 0.0 if max(-lo, hi) <= TINY else (lo + hi) / 2

    def side(self, centre: float, side: int, least: float = 0) -> _Side:
        """The tail is followed from the last clear cell, or else from the distance `least`."""
        cells = slice(int(np.searchsorted(self.ends[1:-1], centre)), None, side)
        ends = np.abs((self.ends[1:] if side > 0 else self.ends[:-1])[cells] - centre)
        counts, clear = self.counts[cells], self.clear[cells]
        start = last = int(np.flatnonzero(clear).max(initial=0))
        if nearest := max(ends[start] * (start > 0), least):
            price = PRICE_OF_REACH * self.error * np.log(np.maximum(ends[start:] / nearest, 1))
            last += int(np.argmax(counts[start:].cumsum() - price))
        # Empty cells would add only noise.
        kept = np.where(counts > self.error, counts, 0)[1 : last + 1]
        beyond = np.append(kept[::-1].cumsum()[::-1], 0) + _hidden(kept, self.error)
        return _Side(ends[: last + 1], beyond, self.error, float(ends[start]))


def _hidden(counts: Floats, error: float) -> float:
    """The units that noise would hide past these cells, if those go on thinning."""
    before, last = np.append([0, 0], counts)[-2:].tolist()
    ratio = min(last / before, 0.7) if before else 0
    return min(last * ratio / (1 - ratio), 2 * error)


def _find_bulk(
    whole: Allowance, number: Number, within: Bounds | None, share: float, tails: bool
) -> Asking[tuple[float, float | None, Allowance]]:
    """A centre, a spread unless most units are 0 or nothing was seen, and what is left."""
    centre, spread, rest = within.centre if within else 0.0, within and within.width / 4, whole
    edges = (
        np.linspace(*within, ZOOM_CELLS + 1) if within else np.concatenate([-ANY_SIZE, ANY_SIZE])
    )
    cost = min(look_share(whole), CHEAP_PART * share) if within else look_share(whole)
    for turn in range(min(int(CHEAP_PART * share / cost + 1e-9), MOST_LOOKS)):
        if rest.rounds < 1 + tails:
            break
        part, rest = rest.take(cost * whole.alpha / rest.alpha)
        look = yield from _look(part, number, edges)
        seen = look.shown.sum() / max(whole.units, 1)
        # After a zoom, units that are spread too thinly to show fill the range that it found.
        if seen < (BULK if turn else 1e-9):
            break
        first, last, centre = look.cell(0.15), look.cell(0.85), look.quantile(0.5)
        if centre == 0:
            return 0.0, None, rest
        lo, hi = look.ends[[first, last + 1]].tolist()
        spread = min((hi - lo) / 2, 16 * abs(centre)) / min(seen, 1) or abs(centre)
        cells = last + 1 - first - (2 if lo < 0 < hi else 0)  # 0 has a cell, and splits another
        if seen < BULK or cells > 2 or spread < FINEST_SPREAD * abs(centre):
            break
        edges = np.linspace(lo, hi, ZOOM_CELLS + 1)
    return centre, spread, rest


def look_share(allowance: Allowance) -> float:
    """The share of an allowance that one cheap look takes."""
    return max(sum_error(allowance, 1, "l1") / (LOOK_ERROR * max(allowance.units, 1)), 1e-3)


def _look(allowance: Allowance, number: Number, edges: Floats) -> Asking[_Look]:
    edges = np.unique(np.append(edges, [-TINY, 0]).clip(-LARGEST_BOUND, LARGEST_BOUND))
    if len(allowance.parties) > MOST_SITES:
        allowance, _ = allowance.take_parties(MOST_SITES)
    found = yield from cell_counts(allowance, number, edges)
    # At a large α a cell holds one unit or none.
    counts, error = found.values, max(float(found.errors[0]), 0.03)
    tries, sites = len(counts), len(allowance.parties)
    least, far = (
        error * errors_to_stand_out(sites, each / tries) for each in (FALSE_ALARM, FAR_ALARM)
    )
    look = _Look(
        np.concatenate([edges[:1], edges, edges[-1:]]),
        counts,
        error,
        counts * (counts > least),
        counts > far,
    )
    others = np.where(look.is_zero, 0, counts)
    if others.max() > least:
        look.clear[np.argmax(others)] = True
        return look
    runs = np.convolve(others, np.ones(RUN))
    if runs.max() > error * math.sqrt(RUN) * errors_to_stand_out(sites * RUN, FALSE_ALARM / tries):
        cells = slice(max((last := int(np.argmax(runs))) - RUN + 1, 0), last + 1)
        look.shown[cells] = np.maximum(counts[cells], 0)
        look.clear[cells.start + np.argmax(others[cells])] = True
    return look
