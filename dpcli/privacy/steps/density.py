"""Steps for a density. Bins are equal and lie side by side over the bounds, taken as [0, 1]."""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta

from dpcli.core.errors import require
from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.steps.step import Count, Numbers, Step
from dpcli.privacy.steps.totals import row_shares, unit_of_row


class RowQuantiles(Step, frozen=True):
    """For each share, the unit's own row of the nearest rank."""

    shares: Numbers

    does = "picks out values of given ranks among its own rows"

    @property
    def spread(self) -> int:
        return len(self.shares)

    def check(self) -> None:
        require(all(0 <= share <= 1 for share in self.shares), "a share is out of range")

    def apply(self, data: Rows, owners: Ints) -> Floats:
        values = data.values[:, 0]
        # Complex numbers sort by their real part first, and far faster than two keys do.
        keyed = unit_of_row(data).astype(complex)
        keyed.imag = np.nan_to_num(values)
        lasts = data.counts[:, None] - 1
        # A rank beyond the unit's own rows would read its neighbour's.
        ranks = np.clip(np.rint(lasts * np.array(self.shares)).astype(np.int64), 0, lasts)
        firsts = np.cumsum(data.counts) - data.counts
        return np.sort(keyed, kind="stable").imag[firsts[:, None] + ranks]


class Bins(Step, frozen=True):
    """The share of the unit's rows in each of `count` bins from `lo` to `hi`, or nearest to it."""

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
    """From shares in bins, the unit's mean of the first `terms` of `cosines`, at bins' centres."""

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


def bin_centres(count: int) -> Floats:
    return (np.arange(count) + 0.5) / count


def cosines(places: Floats, orders: Floats | Ints) -> Floats:
    """(places, orders): √2·cos(π·order·place). With the constant 1, an orthonormal basis."""
    return math.sqrt(2) * np.cos(np.pi * np.outer(places, orders))


def _merged(cells: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The totals over runs of equal cells."""
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return cells[starts], np.add.reduceat(values, starts)


@lru_cache(maxsize=4)
def _cosine_table(bins: int, terms: int) -> Floats:
    return cosines(bin_centres(bins), np.arange(1, terms + 1))
