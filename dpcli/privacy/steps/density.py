"""The code of the steps for a density."""

from functools import lru_cache

import numpy as np

from dpcli.core.steps.density import Bins, Cosines, Knots, RowQuantiles, bin_centres, cosines
from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.steps.dispatch import apply

# Units whose bins are written out in full at one time. So many fit in a processor's cache.
BLOCK = 256
# Up to this many numbers, shares at knots are quicker to write out in full than as entries.
MOST_DENSE = 2**23


@apply.register(RowQuantiles)
def _row_quantiles(step: RowQuantiles, data: Rows, owners: Ints) -> Floats:
    values = data.values[:, 0]
    # Complex numbers sort by their real part first, and far faster than two keys do.
    keyed = _unit_of_row(data).astype(complex)
    keyed.imag = np.nan_to_num(values)
    lasts = data.counts[:, None] - 1
    # A rank beyond the unit's own rows would read its neighbour's.
    ranks = np.clip(np.rint(lasts * np.array(step.shares)).astype(np.int64), 0, lasts)
    firsts = np.cumsum(data.counts) - data.counts
    return np.sort(keyed, kind="stable").imag[firsts[:, None] + ranks]


@apply.register(Bins)
def _bins(step: Bins, data: Rows, owners: Ints) -> Entries:
    if step.count < 1:
        raise ValueError("there must be a bin")
    places = (data.values[:, 0] - step.lo) / (step.hi - step.lo) * step.count
    keys = np.minimum(np.fmax(places, 0), step.count - 1).astype(np.int64)
    cells, counts = np.unique(_unit_of_row(data) * step.count + keys, return_counts=True)
    unit, key = np.divmod(cells, step.count)
    return Entries(unit, key, counts / data.counts[unit], (len(data.counts), step.count))


@apply.register(Cosines)
def _cosines(step: Cosines, data: Entries, owners: Ints) -> Floats:
    units, bins = data.shape
    table, means = _cosine_table(bins, step.terms), np.zeros((units, step.terms))
    firsts = np.arange(0, units + BLOCK, BLOCK)
    ends = np.searchsorted(data.unit, firsts.astype(data.unit.dtype)).tolist()
    for first, start, end in zip(firsts[:-1].tolist(), ends[:-1], ends[1:], strict=True):
        unit, key, value = data.unit[start:end], data.key[start:end], data.value[start:end]
        if np.all(unit[1:] != unit[:-1]):
            # One bin a unit. This gives the very bits of the product below, a zero's sign too.
            means[unit] = value[:, None] * table[key] + 0.0
        else:
            shares = np.zeros((min(BLOCK, units - first), bins))
            shares[unit - first, key] = value
            means[first : first + BLOCK] = shares @ table + 0.0
    return means


@apply.register(Knots)
def _knots(step: Knots, data: Entries, owners: Ints) -> Entries | Floats:
    if step.gaps < 1:
        raise ValueError("knots need a gap between them")
    knots = step.gaps + 1
    past, below = np.modf(bin_centres(data.shape[1]) * step.gaps)
    cells: Ints = data.unit.astype(np.int64) * knots + below.astype(np.int64)[data.key]
    upper = data.value * past[data.key]
    if (size := data.shape[0] * knots) <= MOST_DENSE:
        dense = np.bincount(cells, data.value - upper, size) + np.bincount(cells + 1, upper, size)
        return dense.reshape(-1, knots).astype(float, copy=False)
    cells, parts = _merged(cells, np.column_stack([data.value - upper, upper]))
    cells, shares = _merged((cells[:, None] + np.arange(2)).ravel(), parts.ravel())
    return Entries(*np.divmod(cells, knots), shares, (data.shape[0], knots))


def _merged(cells: Ints, values: Floats) -> tuple[Ints, Floats]:
    """The totals over runs of equal cells."""
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return cells[starts], np.add.reduceat(values, starts)


def _unit_of_row(rows: Rows) -> Ints:
    return np.repeat(np.arange(len(rows.counts)), rows.counts)


@lru_cache(maxsize=4)
def _cosine_table(bins: int, terms: int) -> Floats:
    return cosines(bin_centres(bins), np.arange(1, terms + 1))
