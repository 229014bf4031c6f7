"""Gather rows into summaries per unit. A unit's summary depends on its rows and the request."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.errors import FileError
from dpcli.core.records import BLANK, Records, Roster, Shelved, Units
from dpcli.core.request import AsBins, AsCells, AsKeys, AsMeans, AsRows, Request
from dpcli.core.selection import Group, Grouping, indicators
from dpcli.core.sorting import shuffled, sort_rows
from dpcli.core.units import Cells, Floats, Ints, Rows, UnitData, no_cells
from dpcli.tables.cells import Markers
from dpcli.tables.index import ABSENT, Codes, grown
from dpcli.tables.keys import Groups, Keys
from dpcli.tables.names import LazyNames
from dpcli.tables.roll import Listed, Roll, only, with_counts
from dpcli.tables.row_store import (
    Rekey,
    RowStore,
    as_cells,
    as_entries,
    means_by_key,
    summed_by_key,
)
from dpcli.tables.stores import FEW_KEYS, BlankedMeanStore, CellStore, MeanStore
from dpcli.tables.sums import MOST_TERMS

NO_BOUNDS = Bounds(-LARGEST_BOUND, LARGEST_BOUND)


class Parsed(NamedTuple):
    """A batch of rows, ready to be tallied."""

    values: Floats  # (rows, columns), NaN where missing
    listed: Listed
    keys: Codes | None
    passed: NDArray[np.bool_]  # by the conditions
    by: Sequence[Codes]  # each grouping's keys


class Tallies:
    """The summaries of some rows, for requests that have the same id columns.

    Tallies merge, and the result is as if one had seen all the rows.
    """

    def __init__(self, requests: Sequence[Request], markers: Markers, decimal: str = ".") -> None:
        self.roll = Roll(requests[0], markers, decimal)
        groupings = {grouping for request in requests for grouping in request.by}
        self.keys = {each: Keys(each, markers, decimal) for each in groupings}
        self.of = {request: Tally(request, self.roll, self.keys) for request in requests}

    def merge(self, other: Self) -> None:
        """Take in the rows of `other`, which come after these in the table and which it loses."""
        if other.roll.rows.any():
            theirs, ours = self.roll.merge(other.roll)
            for request, tally in self.of.items():
                tally.merge(other.of[request], theirs, ours)


class Tally:
    """What one request keeps of the rows."""

    def __init__(self, request: Request, roll: Roll, keys: Mapping[Grouping, Keys]) -> None:
        self._request, self._roll, layout = request, roll, request.layout
        # Where keys are chosen privately, too many are refused by a count over all rows. A count
        # of the usable ones would let a filter turn one value into an exit status, and so would
        # a count of derived keys.
        private = not request.empty_units
        derived = {each.name for each in request.derived}
        self._chosen = [
            each for each in request.by if private and not each.keys and each.column not in derived
        ]
        self._met = Groups(self._chosen, keys)
        self._by = Groups(request.by, keys, limited=not private)
        self._lost = np.zeros(0, np.int64)  # the rows of each group that are not usable
        limits = np.array([bounds or NO_BOUNDS for bounds in request.bounds], float)
        self._lows, self._highs = limits.reshape(-1, 2).T.copy()
        self._own_blanks = getattr(layout, "own_blanks", False)
        self._bins = len(getattr(layout, "edges", ())) + 1
        self._summed = request.by_user and isinstance(layout, AsCells) and layout.summed
        # A row that is a party answers even if it is blank, and an empty one counts in totals.
        self._keeps_blanks = not request.by_user and (
            request.empty_units or (request.shuffled and request.keep_blanks)
        )
        self.store = self._new_store()

    def _new_store(self) -> MeanStore | CellStore | RowStore:
        request, layout, keys = self._request, self._request.layout, self._by.count * self._bins
        width = 0 if isinstance(layout, AsBins) or self._bins > 1 else len(request.columns)
        width *= 2 if self._own_blanks and isinstance(layout, AsCells) else 1
        if self._summed and self._by.declared and keys <= FEW_KEYS:
            return CellStore(width, keys)
        if request.by_user and isinstance(layout, AsMeans):
            return BlankedMeanStore(width) if self._own_blanks else MeanStore(width)
        width += len(indicators(request.by)) if isinstance(layout, AsRows) else 0
        width += isinstance(layout, AsKeys | AsBins | AsCells)
        return RowStore(width, grouped=request.by_user or self._roll.by_site)

    def add(self, rows: Parsed) -> None:
        values, keys, listed = rows.values, rows.keys, rows.listed
        lacks_values = (np.all if self._own_blanks else np.any)(np.isnan(values), axis=1)
        lacks_values &= not getattr(self._request.layout, "every_row", False)
        usable = rows.passed & listed.has_ids & ~lacks_values
        if self._chosen:
            of = dict(zip(self._request.by, rows.by, strict=True))
            self._met.combined([of[each] for each in self._chosen], np.ones_like(usable))
        if isinstance(self._request.layout, AsCells):
            keys = self._by.combined(rows.by, usable)
            usable &= keys != ABSENT
        for each in rows.by:
            usable &= each >= 0
        among_listed = only(usable, listed.on_roll)
        groups = only(listed.groups, among_listed)
        self._lost = with_counts(self._lost, listed.groups[~among_listed], 1)
        values = self._clipped(only(values, usable))
        if self._own_blanks and isinstance(self._request.layout, AsCells):
            values = np.hstack([np.nan_to_num(values), np.isnan(values)])
        if isinstance(self._request.layout, AsRows) and rows.by:
            values = np.hstack([*self._indicators(rows.by, usable), values])
        keys, values = self._keyed(only(keys, usable), values)
        if isinstance(self.store, RowStore):
            records = values if keys is None else np.column_stack([keys, values])
            if self._keeps_blanks:
                groups, records = listed.groups, _with_blanks(records, among_listed)
            elif keys is not None and self._request.by_user:
                groups, records = only(groups, keys != ABSENT), only(records, keys != ABSENT)
            self.store.add(groups, records)
        elif isinstance(self.store, CellStore):
            assert keys is not None
            self.store.add(groups, keys, values)
        else:
            self.store.add(groups, values)

    def _indicators(self, by: Sequence[Codes], usable: NDArray[np.bool_]) -> Iterator[Floats]:
        for grouping, keys in zip(self._request.by, by, strict=True):
            yield keys[usable, None] == np.arange(1, len(grouping.keys or ()))

    def _clipped(self, values: Floats) -> Floats:
        # Row by row in memory, so that a row's norm is summed in the same way in any batch.
        values = np.clip(values, self._lows, self._highs, order="C")
        layout = self._request.layout
        if isinstance(layout, AsMeans) and layout.radius is not None:
            norms = np.sqrt(np.square(values).sum(axis=1, keepdims=True))
            values *= layout.radius / np.maximum(norms, layout.radius)
        return values

    def _keyed(self, keys: Codes | None, values: Floats) -> tuple[Codes | None, Floats]:
        """A value that is put in a bin becomes a part of the key."""
        layout = self._request.layout
        if isinstance(layout, AsBins):
            shares = (values[:, 0] - self._lows[0]) / (self._highs[0] - self._lows[0])
            bins = np.minimum((shares * layout.count).astype(np.int64), layout.count - 1)
            return bins, values[:, :0]
        if isinstance(layout, AsCells) and layout.edges and keys is not None:
            bins = np.searchsorted(layout.edges, values[:, 0], side="right")
            return keys * self._bins + bins, values[:, :0]
        return keys, values

    def _rekey(self, groups: Codes) -> Rekey:
        """Gives each group's cells the code that stands at its place."""
        if self._by.declared or not isinstance(self._request.layout, AsCells):
            return None
        return lambda keys: groups[keys // self._bins] * self._bins + keys % self._bins

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        self._lost = with_counts(self._lost, ours, other._lost_in(theirs))
        self._met.recoded(other._met)
        store: Any = self.store
        more = [self._rekey(self._by.recoded(other._by))] * isinstance(store, RowStore)
        store.merge(other.store, theirs, ours, *more)

    def _lost_in(self, groups: Codes) -> Codes:
        return grown(self._lost, len(self._roll.rows))[groups]

    @property
    def lacks_units(self) -> bool:
        """Whether there is too little for the request. It never hangs on what a run protects."""
        request = self._request
        if request.may_be_empty and request.site_column is None:
            return False
        return bool(self._roll.rows.sum() == (0 if request.keep_blanks else self._lost.sum()))

    def finish(self, seed: int) -> Units:
        """The units, sorted by name, or shuffled with the seed. This uses the tally up."""
        groups, users, order, site_names, starts = self._roll.sorted
        listed, request = self._roll.rows[groups], self._request
        counts = listed - self._lost_in(groups)
        if listed.max(initial=0) > MOST_TERMS:
            raise FileError(f"One unit has over {MOST_TERMS:,} rows. Give it fewer.")
        # The rows that each group gives its units, or its one unit.
        kept = listed if self._keeps_blanks else counts
        if request.by_user and request.empty_units:
            kept = np.maximum(counts, 1)

        def units_at_sites(rows: Codes) -> Codes:
            units = np.minimum(rows, 1) if request.by_user else rows
            return np.add.reduceat(np.append(units, 0), starts)

        roster = Roster(
            sizes=units_at_sites(listed),
            usable=(kept > 0).view(np.int8)[: None if request.by_user else 0],
            user_ids=() if users is None else LazyNames(users, order),
        )
        row_counts = kept[kept > 0] if request.by_user else np.broadcast_to(1, kept.sum())
        return Units(
            data=self._data(groups[kept > 0], row_counts, seed),
            row_counts=row_counts,
            site_names=site_names,
            site_sizes=units_at_sites(kept) if self._roll.by_site else None,
            user_ids=() if users is None else LazyNames(users, order[kept > 0]),
            roster=roster,
            shuffled=request.shuffled,
        )

    def _data(self, groups: Codes, row_counts: Codes, seed: int) -> UnitData | Records:
        layout, store = self._request.layout, self.store
        del self.store
        if isinstance(store, MeanStore):
            means = store.means(groups, row_counts)
            in_ball = isinstance(layout, AsMeans) and layout.radius is not None
            # Rounding can carry a mean just past its bounds.
            return means if in_ball else means.clip(self._lows, self._highs, out=means)
        if isinstance(store, CellStore):
            shape = (len(groups), self._by.count * self._bins)
            return Cells(*store.cells(groups), shape, self._bins)
        names, places = self._by.sorted_names()
        form, rekey = self._form(names), self._rekey(places)
        if self._request.by_user:
            return Shelved(*store.by_unit(groups, rekey, self._finisher(row_counts)), form)
        shelf = store.one_by_one(groups, rekey, self._request.canonical_order)
        del store  # and its file
        has_blanks = self._keeps_blanks and not self._request.empty_units
        shelf = shuffled(shelf, seed) if self._request.shuffled else shelf
        return Shelved(shelf, None, form, has_blanks)

    def _finisher(self, row_counts: Codes) -> Callable[[Floats], Floats]:
        """What becomes of a user's rows."""
        if self._summed:
            return summed_by_key
        if isinstance(self._request.layout, AsKeys | AsBins):
            return partial(means_by_key, row_counts)
        by_value = self._request.canonical_order
        return lambda rows: sort_rows(rows, rows.shape[1] if by_value else 1)

    def _form(self, names: Sequence[Group]) -> Callable[[Floats, Ints], UnitData]:
        match self._request.layout:
            case AsMeans():
                return lambda records, _: records
            case AsRows():
                return Rows
            case AsKeys(_, keys):
                return partial(as_entries, len(keys))
            case AsBins(count):
                return partial(as_entries, count)
        model = no_cells((0, self._by.count * self._bins), 0)
        return partial(as_cells, replace(model, bins=self._bins, names=names), self._summed)


def _with_blanks(records: Floats, usable: NDArray[np.bool_]) -> Floats:
    every = np.full((len(usable), records.shape[1]), BLANK)
    every[usable] = records
    return every
