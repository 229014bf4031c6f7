"""What is kept of each group's rows. A group is a user at a site, or a site of row units.

Each store adds batches, merges with another whose groups have other codes, and finishes.
"""

from collections.abc import Callable
from typing import Self

import numpy as np
import polars as pl

from dpcli.core.units import Entries, Floats
from dpcli.tables import sums
from dpcli.tables.index import ABSENT, SLAB, Codes, DenseIndex, Index, grown

KEY_BITS = 32
KEY_MASK = 2**KEY_BITS - 1
LEAST_PENDING = 2**23  # entries that may wait unsummed: below this, one sort at the end is cheaper
# Up to this many keys, a slot for each takes a unit no more memory than a hash table takes a pair.
FEW_KEYS = 32


class MeanStore:
    """Each group's sum of each column."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._digits: sums.Digits = {}  # each flat: (groups × width,)

    def add(self, groups: Codes, values: Floats) -> None:
        count, step = int(groups.max()) + 1, max(SLAB // max(self._width, 1), 1)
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
            means[slab] = sums.join(digits, means[slab].shape) / counts[slab, None]
        return means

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


class EntryStore:
    """Each group's sum at each key that it holds. A cell is a group and a key in one integer."""

    def __init__(self, least_pending: int = LEAST_PENDING) -> None:
        self._least_pending = least_pending
        self._ones: list[Codes] = []  # cells that each count 1, and need no digits to sort along
        self._weighted: list[tuple[Codes, sums.Digits]] = []
        self._held, self._limit = 0, least_pending

    def add(self, groups: Codes, keys: Codes, values: Floats) -> None:
        """`values` has one column, or none where each row counts 1."""
        listed = keys != ABSENT
        cells = (groups << KEY_BITS | keys)[listed]
        if not values.shape[1]:
            self._ones.append(cells)
        else:
            self._weighted.append((cells, dict(sums.split(values[listed, 0]))))
        self._note(len(cells))

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        other._recode(theirs, ours)
        self._ones += other._ones
        self._weighted += other._weighted
        self._note(other._held)

    def means(self, groups: Codes, counts: Codes, width: int) -> Entries:
        self._recode(groups, np.arange(len(groups)))
        cells, digits = self._collapse()
        units = cells >> KEY_BITS
        means = sums.join(digits, cells.shape) / counts[units]
        return Entries(units, cells & KEY_MASK, means, (len(groups), width))

    def _note(self, added: int) -> None:
        self._held += added
        if self._held > self._limit:
            self._held = len(self._collapse()[0])
            self._limit = max(2 * self._held, self._least_pending)

    def _recode(self, old: Codes, new: Codes) -> None:
        change = np.zeros(old.max() + 1, np.int64)
        change[old] = (new - old) << KEY_BITS
        for cells in (*self._ones, *(cells for cells, _ in self._weighted)):
            cells += change[cells >> KEY_BITS]

    def _collapse(self) -> tuple[Codes, sums.Digits]:
        """Sum what is held into one sorted piece."""
        pieces = self._weighted
        if self._ones:
            cells = np.concatenate(self._ones)
            self._ones.clear()
            cells.sort()
            starts = _run_starts(cells)
            pieces.append((cells[starts], sums.of_counts(np.diff(starts, append=len(cells)))))
            if len(pieces) == 1:
                return pieces[0]
        cells = np.concatenate([cells for cells, _ in pieces])
        order = cells.argsort()
        cells = cells[order]
        starts, summed = _run_starts(cells), {}
        for position in {position for _, digits in pieces for position in digits}:
            every = [digits.pop(position, np.zeros_like(each)) for each, digits in pieces]
            summed[position] = np.add.reduceat(np.concatenate(every)[order], starts)
        self._weighted = [(cells[starts], summed)]
        return self._weighted[0]


class CellStore:
    """Each group's rows and sums at each key that it holds, in memory that follows those pairs."""

    def __init__(self, width: int, keys: int | None) -> None:
        """`keys` is their number, where that is known beforehand."""
        self._span = keys if keys and keys <= FEW_KEYS else 2**KEY_BITS
        self._index = DenseIndex() if self._span <= FEW_KEYS else Index()
        self._rows, self._sums = np.zeros(0, np.int64), MeanStore(width)

    def add(self, groups: Codes, keys: Codes, values: Floats) -> None:
        cells = self._counted(groups * self._span + keys, 1)
        if values.size:
            self._sums.add(cells, values)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        if count := other._index.count:
            cells = self._counted(other._recoded(theirs, ours), other._rows[:count])
            self._sums.merge(other._sums, np.arange(count), cells)

    def rekey(self, new: Callable[[Codes], Codes]) -> None:
        """Nothing can be added afterwards."""
        pairs = self._index.keys.view(np.int64)
        pairs += new(pairs % self._span) - pairs % self._span

    def cells(self, groups: Codes) -> tuple[Codes, Codes, Codes, Floats]:
        """Each cell's unit, key, rows and sums, with the units in the order of `groups`."""
        pairs = self._recoded(groups, np.arange(len(groups)))
        self._index = Index()
        order = pairs.argsort()
        units, keys = np.divmod(pairs[order], self._span)
        totals = self._sums.means(order, np.ones(len(order), np.int64))
        return units, keys, self._rows[order], totals

    def _counted(self, pairs: Codes, rows: Codes | int) -> Codes:
        cells = self._index.add(pairs.view(np.uint64))[0]
        self._rows = grown(self._rows, self._index.count)
        np.add.at(self._rows, cells, rows)
        return cells

    def _recoded(self, old: Codes, new: Codes) -> Codes:
        codes = np.zeros(old.max() + 1, np.int64)
        codes[old] = new
        groups, keys = np.divmod(self._index.keys.view(np.int64), self._span)
        return codes[groups] * self._span + keys


class RowStore:
    """The rows themselves, in the order of the file."""

    def __init__(self) -> None:
        self._groups: list[Codes] = []
        self._values: list[Floats] = []

    def add(self, groups: Codes, values: Floats) -> None:
        self._groups.append(groups)
        self._values.append(values)

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        self._groups += other._recoded(theirs, ours)
        self._values += other._values

    def rekey(self, new: Callable[[Codes], Codes]) -> None:
        """For rows that start with a key."""
        for values in self._values:
            values[:, 0] = new(values[:, 0].astype(np.int64))

    def rows(self, groups: Codes, by_value: bool) -> Floats:
        """The rows in the order of `groups`; within one, by value or by place in the file."""
        values = np.concatenate(self._values)
        self._values.clear()
        criteria = []
        if len(groups) > 1:
            criteria.append(np.concatenate(self._recoded(groups, np.arange(len(groups)))))
        if by_value:
            values += 0.0  # -0.0 would tie with 0.0, and so keep its place
            if not criteria and values.shape[1] == 1:
                return np.sort(values, axis=0)
            criteria.extend(values.T)
        if not criteria:
            return values
        if not by_value:  # each row's place rides along in the low bits of one fast sort
            places = np.sort(criteria[0] << KEY_BITS | np.arange(len(values))) & KEY_MASK
            return values.take(places, axis=0)
        frame = pl.DataFrame({str(index): column for index, column in enumerate(criteria)})
        order = frame.select(pl.arg_sort_by(frame.columns))
        return values.take(order.to_series().to_numpy(), axis=0)

    def _recoded(self, old: Codes, new: Codes) -> list[Codes]:
        codes = np.zeros(old.max() + 1, np.int64)
        codes[old] = new
        return [codes[groups] for groups in self._groups]


def _run_starts(cells: Codes) -> Codes:
    return np.flatnonzero(np.diff(cells, prepend=-1))
