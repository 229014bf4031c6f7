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
        # (groups × width, positions). A sum's digits share a line of the processor's cache.
        self._digits = np.zeros((0, 0), np.int64)
        self._positions: list[int] = []

    def add(self, groups: Codes, values: Floats) -> None:
        self._make_room(groups)
        step = max(SLAB // 4 // max(self._width, 1), 1)
        for start in range(0, len(groups), step):
            places = self._places(groups[start : start + step])
            for position, digits in sums.split(values[start : start + step].ravel()):
                np.add.at(self._column(position), places, digits)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        self._make_room(ours)
        for position, digits in other._of(theirs).items():
            self._column(position)[self._places(ours)] += digits.ravel()

    def means(self, groups: Codes, counts: Codes) -> Floats:
        means = np.empty((len(groups), self._width))
        step = max(SLAB // max(self._width, 1), 1)
        for start in range(0, len(groups), step):
            slab = slice(start, start + step)
            totals = sums.join(self._of(groups[slab]), means[slab].shape)
            means[slab] = totals / self._terms(groups[slab], counts[slab])
        return means

    def _terms(self, groups: Codes, counts: Codes) -> Floats | Codes:
        return counts[:, None]

    def _places(self, groups: Codes) -> Codes:
        if self._width == 1:
            return groups
        return (groups[:, None] * self._width + np.arange(self._width)).ravel()

    def _make_room(self, groups: Codes) -> None:
        self._digits = grown(self._digits, (int(groups.max(initial=0)) + 1) * self._width)

    def _column(self, position: int) -> Codes:
        if position not in self._positions:
            self._positions.append(position)
            self._digits = np.pad(self._digits, ((0, 0), (0, 1)))
        return self._digits[:, self._positions.index(position)]

    def _of(self, groups: Codes) -> sums.Digits:
        self._make_room(groups)
        found = self._digits.take(self._places(groups), axis=0)
        return {
            at: each.reshape(-1, self._width)
            for at, each in zip(self._positions, found.T, strict=True)
        }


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
