"""Steps for a density. Bins are equal and lie side by side over the bounds, taken as [0, 1]."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from dpcli.core.errors import require
from dpcli.core.public_random import uniforms
from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.arithmetic import row_totals
from dpcli.privacy.steps.step import Count, Label, Numbers, Step
from dpcli.privacy.steps.totals import row_shares, unit_of_row

# The "exponential of a semicircle" kernel of non-uniform Fourier transforms, at its usual width.
TAPS, SHARPNESS = np.arange(-2, 3), 11.5


class RowQuantiles(Step, frozen=True):
    """For each share, the first column's value of rank share·(rows − 1), rounded half to even."""

    shares: Numbers

    does = "picks out values of given ranks among its own rows"

    @property
    def spread(self) -> int:
        return len(self.shares)

    def check(self) -> None:
        require(all(0 <= share <= 1 for share in self.shares), "a share is out of range")

    def apply(self, data: Rows, owners: Ints) -> Floats:
        return _at_ranks(data, np.rint((data.counts[:, None] - 1) * np.array(self.shares)))


class AnyRow(Step, frozen=True):
    """The first column's value of rank ⌊u·rows⌋, where u is uniform(seed, p)."""

    seed: Label

    does = "picks one of its own rows by public lot"

    def apply(self, data: Rows, owners: Ints) -> Floats:
        return _at_ranks(data, np.floor(data.counts * uniforms(self.seed, owners))[:, None])


class Bins(Step, frozen=True):
    """The share of the unit's rows in each of `count` bins from `lo` to `hi`, or nearest to it.

    The bins are equal, and of the first column.
    """

    lo: float
    hi: float
    count: Count

    does = "takes the share of its rows in each of several ranges"

    def apply(self, data: Rows, owners: Ints) -> Entries:
        if self.count < 1:
            raise ValueError("there must be a bin")
        places = (data.values[:, 0] - self.lo) / (self.hi - self.lo) * self.count
        keys = np.minimum(np.fmax(places, 0), self.count - 1).astype(np.int64)
        return row_shares(data, keys, self.count)


class Cosines(Step, frozen=True):
    """From shares in bins, the unit's mean of the first `terms` of `cosines`, at bins' centres.

    For k from 1 to terms, that is Σ xⱼ·√2·cos(πk(j + ½)/d).
    """

    terms: Annotated[int, Meta(ge=0, le=2**10)]

    widest_input = 2**14

    does = "sums up the shape of that in smooth waves"

    @property
    def spread(self) -> int:
        return self.terms

    def apply(self, data: Entries, owners: Ints) -> Floats:
        units, bins = data.shape
        table, means = _cosine_table(bins, self.terms), np.zeros((units, self.terms))
        if np.all(data.unit[1:] != data.unit[:-1]):
            # One bin a unit. This gives the very bits of the sums below, a zero's sign too.
            means[data.unit] = data.value[:, None] * table[data.key] + 0.0
            return means
        unit, key = data.unit.astype(np.intp), data.key.astype(np.intp)  # once, not for each term
        for term, heights in enumerate(table.T):
            means[:, term] = np.bincount(unit, data.value * heights[key], units)
        return means


class Knots(Step, frozen=True):
    """From shares in bins, shares at the `gaps` + 1 points 0, 1/gaps, ..., 1.

    A bin's share is divided between the two nearest points, so that its centre of mass stays put.
    With t = gaps·(j + ½)/d, the part t − ⌊t⌋ of xⱼ goes to number ⌊t⌋ + 1, and the rest to ⌊t⌋.
    """

    gaps: Count

    must_be_last = True

    does = "spreads that over evenly spaced points"

    def apply(self, data: Entries, owners: Ints) -> Entries:
        if self.gaps < 1:
            raise ValueError("knots need a gap between them")
        knots = self.gaps + 1
        past, below = np.modf(bin_centres(data.shape[1]) * self.gaps)
        cells: Ints = data.unit.astype(np.int64) * knots + below.astype(np.int64)[data.key]
        upper = data.value * past[data.key]
        cells, parts = _merged(cells, np.column_stack([data.value - upper, upper]))
        cells, shares = _merged((cells[:, None] + np.arange(2)).ravel(), parts.ravel())
        return Entries(*np.divmod(cells, knots), shares, (data.shape[0], knots))


class Smear(Step, frozen=True):
    """From shares in fine bins, shares in `count` coarse ones.

    Each is spread over the five nearest, and reflected at the ends. The first count/2 cosines then
    come out the same, but for a known factor, wherever in a coarse bin a share lay.

    With t = count·(j + ½)/d, xⱼ is divided among the numbers k from ⌊t⌋ − 2 to ⌊t⌋ + 2, in
    proportion to exp(11.5·√(1 − ((k + ½ − t)/2.5)²)). A k of −1 is 0, and count is count − 1.
    """

    count: Count

    widest_input = 2**14
    must_be_last = True

    does = "spreads that over fewer, wider ranges"

    def apply(self, data: Entries, owners: Ints) -> Entries:
        if (count := self.count) < 1:
            raise ValueError("there must be a bin")
        nearest, weights = _smear_table(data.shape[1], count)
        cells: Ints = data.unit.astype(np.int64) * count + nearest[data.key]
        cells, parts = _merged(cells, data.value[:, None] * weights[data.key])
        own = cells % count
        around = (own[:, None] + TAPS) % (2 * count)
        cells = ((cells - own)[:, None] + np.minimum(around, 2 * count - 1 - around)).ravel()
        order = np.argsort(cells, kind="stable")
        cells, shares = _merged(cells[order], parts.ravel()[order])
        return Entries(*np.divmod(cells, count), shares, (data.shape[0], count))


def smear_weights(offsets: Floats) -> Floats:
    """(offsets, TAPS): the parts of a share that lies so many bins, within ±½, past a centre."""
    distances = (TAPS - offsets[:, None]) / (len(TAPS) / 2)
    weights = np.exp(SHARPNESS * np.sqrt(np.maximum(1 - distances**2, 0)))
    return weights / row_totals(weights)[:, None]


def bin_centres(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def cosines(places: Floats, orders: Floats | Ints) -> Floats:
    """(places, orders): √2·cos(π·order·place). With the constant 1, an orthonormal basis."""
    return math.sqrt(2) * np.cos(np.pi * np.outer(places, orders))


def _at_ranks(data: Rows, ranks: Floats) -> Floats:
    # Complex numbers sort by their real part first, and far faster than two keys do.
    keyed = unit_of_row(data).astype(complex)
    keyed.imag = np.nan_to_num(data.values[:, 0])
    # A rank beyond the unit's own rows would read its neighbour's.
    own = np.clip(ranks.astype(np.int64), 0, data.counts[:, None] - 1)
    firsts = np.cumsum(data.counts) - data.counts
    return np.sort(keyed, kind="stable").imag[firsts[:, None] + own]


def _merged(cells: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The totals over runs of equal cells."""
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return cells[starts], np.add.reduceat(values, starts)


@lru_cache(maxsize=4)
def _cosine_table(bins: int, terms: int) -> Floats:
    return cosines(bin_centres(bins), np.arange(1, terms + 1))


@lru_cache(maxsize=4)
def _smear_table(bins: int, count: int) -> tuple[Ints, Floats]:
    past, nearest = np.modf(bin_centres(bins) * count)
    return nearest.astype(np.int64), smear_weights(past - 0.5)
