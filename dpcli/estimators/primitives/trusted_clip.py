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
# A cheap look counts each cell to this share of the units, with at most this of what is left.
LOOK_ERROR, DEAREST_LOOK = 0.015, 0.3
MOST_LOOKS, ZOOM_CELLS, FINEST_SPREAD = 6, 128, 2.0**-24
# A cell or two with this share of the units hold the bulk.
BULK = 0.7
# The chance that some empty cell passes for the fullest one, and for one beside a fuller.
FALSE_ALARM, FAR_ALARM = 0.005, 1e-6
# Beyond the last clear cell, the units must add up to this many standard errors for each factor e
# in distance. With less, noise alone would now and then widen the clip many times over.
PRICE_OF_REACH = 3.6
# A tail is taken to go on as far again as it did since this many standard errors of units were
# left, but at most so many times as far.
THINNING, LONGEST_TAIL = 15, 8
# Bounds reach at least this many times as far as the last units that were seen.
LEAST_MARGIN = 2
# Each site sends some two hundred counts, so a sample of this many stands in for more.
MOST_SITES = 20_000


def trusted_clip(
    allowance: Allowance, number: Number, within: Bounds | None
) -> Asking[Clip | None]:
    centre, spread, rest = yield from _find_bulk(_sample(allowance), number)
    steps = FINE_SIZES if spread is None else spread * DISTANCES
    look = yield from _look(rest, number, np.append(centre + np.array([-steps, steps]), [-TINY, 0]))
    if not look.clear[~look.is_zero].any():
        return None
    centre = look.quantile(0.5) if spread is None else centre
    if (
        look.clear.sum() == 1 and look.shown.max() > BULK * rest.units
    ):  # all may be tied but a few, of whom nothing is known
        bounds = Bounds(*sorted((0, 2 * look.quantile(0.5))))
        return Clip(bounds, bounds, centre, 0).within(within)
    lower, upper = (look.side(centre, side, (spread or 0) / 2) for side in (-1, 1))
    below, above = (side.last * max(side.thinning, LEAST_MARGIN) for side in (lower, upper))
    # A side that shows nobody may hide a few, unless that would take them past 0.
    lo, hi = centre - max(below, above / 4), centre + max(above, below / 4)
    if centre >= 0 and not lower.passes(centre):
        lo = max(lo, 0)
    elif centre <= 0 and not upper.passes(-centre):
        hi = min(hi, 0)
    spread = (look.quantile(0.85) - look.quantile(0.15)) / 2
    return Clip(Bounds(lo, hi), Bounds(lo, hi), centre, spread).within(within)


def trusted_cap(
    allowance: Allowance, norm: Number, sizes: Bounds, outside: float | None
) -> Asking[float | None]:
    """A size that this share of the units passes, or with None next to nobody."""
    allowance, least, most = _sample(allowance), sizes.lo, sizes.hi
    if most / least > 2.0**80:
        share = _look_share(allowance)
        if allowance.rounds < 2 or share > DEAREST_LOOK:
            return (yield from _cap(allowance, norm, FINE_SIZES, outside))
        look, allowance = allowance.take(share)
        usual = (yield from _cap(look, norm, ANY_SIZE, 0.5)) or 2.0**10
        least, most = max(usual * 2.0**-24, least), min(usual * 2.0**32, most)
    steps = least * 2.0 ** np.arange(0, math.log2(most / least) + 0.5, 0.5)
    return (yield from _cap(allowance, norm, steps, outside))


def _cap(
    allowance: Allowance, norm: Number, steps: Floats, outside: float | None
) -> Asking[float | None]:
    side = (yield from _look(allowance, norm, np.append([-TINY, 0], steps))).side(0, 1)
    if not side.last:
        return None
    return (
        side.last * side.thinning if outside is None else side.passed_by(outside * side.beyond[0])
    )


@dataclass(frozen=True)
class _Side:
    """The cells on one side of a centre, out to the last that shows units."""

    ends: Floats  # their distances, after that of the centre's own cell
    beyond: Floats  # the units past each
    error: float

    @property
    def last(self) -> float:
        return float(self.ends[-1]) if len(self.ends) > 1 else 0.0

    def passes(self, distance: float) -> bool:
        return bool(self.beyond[self.ends > distance * (1 - 1e-9)].max(initial=0) > 4 * self.error)

    def passed_by(self, units: float) -> float:
        """The nearest end that at most so many pass."""
        return float(self.ends[max(int(np.argmax(self.beyond <= max(units, 0))), 1)])

    @property
    def thinning(self) -> float:
        """The factor in distance over which the last units that show thinned out."""
        if not self.last:
            return 1.0
        many = min(THINNING * self.error, self.beyond[0] / 2)
        return min(self.last / self.passed_by(many), LONGEST_TAIL)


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
        return 0.0 if lo <= 0 <= hi else (lo + hi) / 2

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
        return _Side(ends[: last + 1], np.append(kept[::-1].cumsum()[::-1], 0), self.error)


def _find_bulk(
    allowance: Allowance, number: Number
) -> Asking[tuple[float, float | None, Allowance]]:
    """A centre, a spread if any was found, and what is left for the last look."""
    centre, spread, edges = 0.0, None, np.concatenate([-ANY_SIZE, [0], ANY_SIZE])
    for _ in range(MOST_LOOKS):
        if allowance.rounds < 2 or (share := _look_share(allowance)) > DEAREST_LOOK:
            break
        part, allowance = allowance.take(share)
        look = yield from _look(part, number, edges)
        if not look.shown.any() or look.quantile(0.5) == 0:
            break
        first, last, centre = look.cell(0.15), look.cell(0.85), look.quantile(0.5)
        lo, hi = look.ends[[first, last + 1]].tolist()
        spread, held = (
            min((hi - lo) / 2, 4 * abs(centre)),
            look.counts[first : last + 1].sum() / allowance.units,
        )
        if held < BULK:  # the others are spread too thinly to show, and so more widely
            spread = max(
                spread,
                (edges.max() - edges.min()) / 8 if edges.min() * edges.max() > 0 else abs(centre),
            )
        if held < BULK or last - first > 1 or lo <= 0 <= hi or spread < FINEST_SPREAD * abs(centre):
            break
        edges = np.linspace(lo, hi, ZOOM_CELLS + 1)
    return centre, spread, allowance


def _look_share(allowance: Allowance) -> float:
    return sum_error(allowance, 1, "l1") / (LOOK_ERROR * max(allowance.units, 1))


def _look(allowance: Allowance, number: Number, edges: Floats) -> Asking[_Look]:
    edges = np.unique(edges.clip(-LARGEST_BOUND, LARGEST_BOUND))
    found = yield from cell_counts(allowance, number, edges)
    # At a large α a cell holds one unit or none.
    counts, error = found.values, max(float(found.errors[0]), 0.03)
    least, far = (
        error * errors_to_stand_out(len(allowance.parties), chance / len(counts))
        for chance in (FALSE_ALARM, FAR_ALARM)
    )
    ends = np.concatenate([edges[:1], edges, edges[-1:]])
    look = _Look(ends, counts, error, counts * (counts > least), counts > far)
    fullest = int(np.argmax(np.where(look.is_zero, 0, counts)))
    look.clear[fullest] = counts[fullest] > least
    return look


def _sample(allowance: Allowance) -> Allowance:
    return (
        allowance.take_parties(MOST_SITES)[0] if len(allowance.parties) > MOST_SITES else allowance
    )
