"""Parties that hold raw data and answer queries: the one door from data to a release."""

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query, Report
from dpcli.core.units import Cells, Entries, Ints, Rows, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.meter import Meter
from dpcli.privacy.rules import check_summary
from dpcli.privacy.steps.step import summarise


class Parties:
    """Plays every party whose usable units are in `data`: the first `sizes[0]` are party 0's.

    A party with none answers all the same. `positions` gives the parties' ascending places in a
    study's list, where they are not the whole of it. A budget of None means no privacy, and is the
    only way to get an exact answer. A `meter` that is given takes the place of one for the budget.
    """

    def __init__(
        self,
        data: UnitData,
        sizes: Ints,
        budget: Budget | None,
        entropy: Entropy,
        positions: Ints | None = None,
        neighbours: Neighbours = Neighbours.REPLACE,
        row_counts: Ints | None = None,
        meter: Meter | None = None,
    ) -> None:
        self._data, self._row_counts, self._neighbours = data, row_counts, neighbours
        self._sizes = sizes = np.asarray(sizes, np.int64)
        self._entropy = entropy
        self._positions = positions
        self._first_units = None if np.all(sizes == 1) else np.cumsum(sizes) - sizes
        self.meter = None if budget is None else meter or Meter(budget, len(sizes))

    def answer(self, query: Query) -> Report:
        """The answers of those who are asked and are played here. They pay before they answer."""
        check_summary(query.summary)
        asked = held = query.parties
        if self._positions is not None:
            asked = asked[np.isin(asked, self._positions)]
            held = np.searchsorted(self._positions, asked)
        if self.meter is not None:
            self.meter.charge(held, query.mechanism.cost(self._neighbours))
        if not len(held):
            return Report(asked, np.zeros((0, 1), np.int64))
        sizes = self._sizes[held]
        owners = asked if self._first_units is None else np.repeat(asked, sizes)
        # A warning about an overflow or a NaN would tell something exact about the data.
        with np.errstate(all="ignore"):
            numbers = self._data
            if len(owners):
                numbers = summarise(query.summary, self._data_of(query, held, sizes), owners)
            return Report(asked, query.mechanism.run(numbers, sizes, self._entropy))

    def _data_of(self, query: Query, held: Ints, sizes: Ints) -> UnitData:
        data = self._data
        if query.about_rows:
            assert self._row_counts is not None
            data = np.log2(self._row_counts, dtype=float)[:, None]
        if len(held) == len(self._sizes):
            return data
        units = held if self._first_units is None else _ranges(self._first_units[held], sizes)
        return _select(data, units)


def _select(data: UnitData, units: Ints) -> UnitData:
    if isinstance(data, Rows):
        firsts, counts = (np.cumsum(data.counts) - data.counts)[units], data.counts[units]
        return Rows(data.values[_ranges(firsts, counts)], counts)
    if isinstance(data, Entries | Cells):
        wanted = units.astype(data.unit.dtype)
        firsts = np.searchsorted(data.unit, wanted)
        counts = np.searchsorted(data.unit, wanted, side="right") - firsts
        kept, renumbered = _ranges(firsts, counts), np.repeat(np.arange(len(units)), counts)
        shape = (len(units), data.shape[1])
        if isinstance(data, Cells):
            return data.take(kept, unit=renumbered, shape=shape)
        return Entries(renumbered, data.key[kept], data.value[kept], shape)
    return np.take(data, units, axis=0)


def _ranges(firsts: Ints, counts: Ints) -> Ints:
    """firsts[0], firsts[0] + 1, ... for counts[0] numbers; then the same from firsts[1]; ..."""
    ends = np.cumsum(counts)
    return np.repeat(firsts - (ends - counts), counts) + np.arange(ends[-1])
