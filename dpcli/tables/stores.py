"""The sums that are kept of each group's rows. A group is a user at a site, or a site of row units.

Each store adds batches, merges with another whose groups have other codes, and finishes.
"""

from typing import Self

import numpy as np

from dpcli.core.units import Floats
from dpcli.tables import sums
from dpcli.tables.index import SLAB, Codes, DenseIndex, grown

KEY_BITS = 32
KEY_MASK = 2**KEY_BITS - 1
# With more keys than this, a unit's cells would keep growing with its rows.
FEW_KEYS = 32


class MeanStore:
    """Each group's sum of each column."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._digits: sums.Digits = {}  # each flat: (groups × width,)

    def add(self, groups: Codes, values: Floats) -> None:
        count, step = int(groups.max(initial=0)) + 1, max(SLAB // max(self._width, 1), 1)
        for start in range(0, len(groups), step):
            places = self._places(groups[start : start + step])
            for position, digits in sums.split(values[start : start + step].ravel()):
                np.add.at(self._room(position, count), places, digits)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        for position in other._digits:
            digits = other._rows(position, theirs).ravel()
            self._room(position, int(ours.max()) + 1)[self._places(ours)] += digits

    def means(self, groups: Codes, counts: Codes) -> Floats:
        means = np.empty((len(groups), self._width))
        step = max(SLAB // max(self._width, 1), 1)
        for start in range(0, len(groups), step):
            slab = slice(start, start + step)
            digits = {position: self._rows(position, groups[slab]) for position in self._digits}
            means[slab] = sums.join(digits, means[slab].shape) / self._terms(
                groups[slab], counts[slab]
            )
        return means

    def _terms(self, groups: Codes, counts: Codes) -> Floats | Codes:
        return counts[:, None]

    def _places(self, groups: Codes) -> Codes:
        if self._width == 1:
            return groups
        return (groups[:, None] * self._width + np.arange(self._width)).ravel()

    def _room(self, position: int, count: int) -> Codes:
        known = self._digits.get(position, np.zeros(0, np.int64))
        self._digits[position] = grown(known, count * self._width)
        return self._digits[position]

    def _rows(self, position: int, groups: Codes) -> Codes:
        return self._room(position, int(groups.max()) + 1).reshape(-1, self._width)[groups]


class BlankedMeanStore(MeanStore):
    """Where each column has its own blanks. A group with no value in one has the mean NaN."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self._blanks = MeanStore(width)

    def add(self, groups: Codes, values: Floats) -> None:
        blank = np.isnan(values)
        if (lacking := blank.any(axis=1)).any():
            self._blanks.add(groups[lacking], blank[lacking].astype(float))
            values = np.where(blank, 0, values)
        super().add(groups, values)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        super().merge(other, theirs, ours)
        self._blanks.merge(other._blanks, theirs, ours)

    def _terms(self, groups: Codes, counts: Codes) -> Floats:
        terms = counts[:, None] - self._blanks.means(groups, np.ones_like(counts))
        return np.where(terms > 0, terms, np.nan)


class CellStore:
    """Each group's rows and sums at each of a few keys that it holds."""

    def __init__(self, width: int, keys: int) -> None:
        self._keys, self._index = keys, DenseIndex()
        self._rows, self._sums = np.zeros(0, np.int64), MeanStore(width)

    def add(self, groups: Codes, keys: Codes, values: Floats) -> None:
        cells = self._counted(groups * self._keys + keys, 1)
        if values.size:
            self._sums.add(cells, values)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        if count := other._index.count:
            cells = self._counted(other._recoded(theirs, ours), other._rows[:count])
            self._sums.merge(other._sums, np.arange(count), cells)

    def cells(self, groups: Codes) -> tuple[Codes, Codes, Codes, Floats]:
        """Each cell's unit, key, rows and sums, with the units in the order of `groups`."""
        pairs = self._recoded(groups, np.arange(len(groups)))
        self._index = DenseIndex()
        order = pairs.argsort()
        units, keys = np.divmod(pairs[order], self._keys)
        totals = self._sums.means(order, np.ones(len(order), np.int64))
        return units, keys, self._rows[order], totals

    def _counted(self, pairs: Codes, rows: Codes | int) -> Codes:
        cells = self._index.add(pairs.view(np.uint64))[0]
        self._rows = grown(self._rows, self._index.count)
        np.add.at(self._rows, cells, rows)
        return cells

    def _recoded(self, old: Codes, new: Codes) -> Codes:
        groups, keys = np.divmod(self._index.keys.view(np.int64), self._keys)
        return recoding(old, new)[groups] * self._keys + keys


def recoding(old: Codes, new: Codes) -> Codes:
    """For each old code, the new one that stands beside it."""
    codes = np.zeros(old.max(initial=0) + 1, np.int64)
    codes[old] = new
    return codes
