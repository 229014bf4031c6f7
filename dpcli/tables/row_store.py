"""Rows that are kept one by one on a shelf, and put in the order of their units at the end."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Self

import numpy as np

from dpcli.core.records import BLANK
from dpcli.core.shelf import Shelf
from dpcli.core.sorting import Change, in_parts, sort_rows
from dpcli.core.units import Cells, Entries, Floats, Ints
from dpcli.tables import sums
from dpcli.tables.index import Codes
from dpcli.tables.stores import KEY_BITS, KEY_MASK, recoding

# Gives keys their codes in another numbering.
Rekey = Callable[[Codes], Codes] | None


class RowStore:
    """A row holds its group, if there are groups, then its key if it has one, and its values."""

    def __init__(self, width: int, grouped: bool) -> None:
        self.shelf, self._grouped = Shelf(grouped + width), int(grouped)

    def add(self, groups: Codes, records: Floats) -> None:
        self.shelf.add(np.column_stack([groups, records]) if self._grouped else records)

    def merge(self, other: Self, theirs: Codes, ours: Codes, rekey: Rekey) -> None:
        recoded = partial(self._recoded, recoding(theirs, ours), rekey)
        for chunk in other.shelf.chunks():
            self.shelf.add(recoded(other.shelf[chunk]))

    def one_by_one(self, groups: Codes, rekey: Rekey, by_value: bool) -> Shelf:
        """For rows as units: in the order of `groups`, and then by value or as in the file."""
        if not (self._grouped or by_value or rekey):
            return self.shelf
        keys = self.shelf.width if by_value else self._grouped
        prepare = partial(self._recoded, recoding(groups, np.arange(len(groups))), rekey)
        parts: Iterator[Floats] = (prepare(self.shelf[chunk]) for chunk in self.shelf.chunks())
        if keys:
            parts = in_parts(self.shelf, keys, prepare, partial(sort_rows, keys=keys), False)
        return Shelf.of(
            self.shelf.width - self._grouped, (each[:, self._grouped :] for each in parts)
        )

    def by_unit(self, groups: Codes, rekey: Rekey, finish: Change) -> tuple[Shelf, Codes]:
        """For groups as units: their records in the order of `groups`, and where each one's start.

        `finish` is given all rows of some units, and returns their records, each after its unit.
        """
        prepare = partial(self._recoded, recoding(groups, np.arange(len(groups))), rekey)
        shelf, counts = None, np.zeros(len(groups) + 1, np.int64)
        for records in in_parts(self.shelf, 1, prepare, finish, ties_together=True):
            shelf = Shelf(records.shape[1] - 1) if shelf is None else shelf
            shelf.add(records[:, 1:])
            np.add.at(counts[1:], records[:, 0].astype(np.int64), 1)
        assert shelf is not None
        return shelf, counts.cumsum()

    def _recoded(self, groups: Codes, rekey: Rekey, rows: Floats) -> Floats:
        rows += 0.0  # -0.0 would tie with 0.0, and so keep its place
        if self._grouped:
            rows[:, 0] = groups[rows[:, 0].astype(np.int64)]
        if rekey:
            keys = rows[:, self._grouped]
            keys[keys != BLANK] = rekey(keys[keys != BLANK].astype(np.int64))
        return rows


def summed_by_key(rows: Floats) -> Floats:
    """From rows of a unit, a key and values: each unit and key once, its rows, and their sums."""
    pairs = rows[:, 0].astype(np.int64) << KEY_BITS | rows[:, 1].astype(np.int64)
    values = rows[:, 2:]
    if values.size:
        order = pairs.argsort()
        pairs, values = pairs[order], values.take(order, axis=0)
    else:
        pairs.sort()
    starts = np.flatnonzero(np.diff(pairs, prepend=-1))
    digits = {at: np.add.reduceat(each, starts) for at, each in sums.split(values)}
    totals = sums.join(digits, (len(starts), values.shape[1]))
    counts = np.diff(starts, append=len(pairs))
    return np.column_stack([pairs[starts] >> KEY_BITS, pairs[starts] & KEY_MASK, counts, totals])


def means_by_key(row_counts: Codes, rows: Floats) -> Floats:
    """Each unit and key once, and the unit's mean there. A row without a value counts 1."""
    summed = summed_by_key(rows)
    return np.column_stack(
        [summed[:, :2], summed[:, -1] / row_counts[summed[:, 0].astype(np.int64)]]
    )


def as_entries(width: int, records: Floats, counts: Ints) -> Entries:
    """From records of a key and perhaps a value."""
    unit, key, values = _keyed(records, counts)
    value = values[:, 0].copy() if values.shape[1] else np.ones(len(key))
    return Entries(unit, key, value, (len(counts), width))


def as_cells(model: Cells, summed: bool, records: Floats, counts: Ints) -> Cells:
    """From records of a key, the rows if they are `summed`, and values."""
    unit, key, values = _keyed(records, counts)
    rows = values[:, 0].astype(np.int64) if summed else np.ones(len(key), np.int8)
    shape = (len(counts), model.shape[1])
    return Cells(unit, key, rows, values[:, int(summed) :], shape, model.bins, model.names)


def _keyed(records: Floats, counts: Ints) -> tuple[Codes, Codes, Floats]:
    """The unit, the key and the rest, of the records that have a key."""
    unit = np.repeat(np.arange(len(counts)), counts)
    if not (keyed := records[:, 0] >= 0).all():
        unit, records = unit[keyed], records[keyed]
    return unit, records[:, 0].astype(np.int64), records[:, 1:]
