"""Gather rows into summaries per unit. A unit's summary depends on its rows and the request."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.errors import FileError
from dpcli.core.request import AsBins, AsCells, AsKeys, AsMeans, AsRows, Request
from dpcli.core.units import Cells, Entries, Floats, Roster, Rows, UnitData, Units, no_cells
from dpcli.tables.cells import Markers
from dpcli.tables.index import ABSENT, Codes, grown
from dpcli.tables.keys import Groups, Keys
from dpcli.tables.names import LazyNames
from dpcli.tables.roll import Listed, Roll, only, with_counts
from dpcli.tables.stores import CellStore, EntryStore, MeanStore, RowStore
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
        self.roll = Roll(requests[0], markers)
        groupings = {grouping for request in requests for grouping in request.by}
        self.keys = {each: Keys(each.keys, markers, decimal) for each in groupings}
        self.of = {
            request: Tally(request, self.roll, Groups(request.by, self.keys))
            for request in requests
        }

    def merge(self, other: Self) -> None:
        """Take in the rows of `other`, which come after these in the table and which it loses."""
        if other.roll.rows.any():
            theirs, ours = self.roll.merge(other.roll)
            for request, tally in self.of.items():
                tally.merge(other.of[request], theirs, ours)


class Tally:
    """What one request keeps of the rows."""

    def __init__(self, request: Request, roll: Roll, by: Groups) -> None:
        self._request, self._roll, self._by, layout = request, roll, by, request.layout
        self._counts = np.zeros(0, np.int64)  # the usable rows of each group
        self._usable_rows: list[NDArray[np.bool_]] = []  # kept where rows are units, at no site
        limits = np.array([bounds or NO_BOUNDS for bounds in request.bounds], float)
        self._lows, self._highs = limits.reshape(-1, 2).T.copy()
        self._unbounded = np.array([bounds is None for bounds in request.bounds], bool)
        self._beyond = np.zeros_like(self._unbounded)
        self._store: MeanStore | EntryStore | RowStore | CellStore = EntryStore()
        if isinstance(layout, AsCells) and layout.summed and request.by_user:
            keys = by.count * self._bins if by.declared else None
            self._store = CellStore(len(request.columns) * (not layout.edges), keys)
        elif not request.by_user or isinstance(layout, AsRows | AsCells):
            self._store = RowStore()
        elif isinstance(layout, AsMeans):
            self._store = MeanStore(len(request.columns))

    def add(self, rows: Parsed) -> None:
        values, keys, listed = rows.values, rows.keys, rows.listed
        usable = rows.passed & listed.has_ids & ~np.isnan(values).any(axis=1)
        if isinstance(self._request.layout, AsCells):
            keys = self._by.combined(rows.by, usable)
            usable &= keys != ABSENT
        for each in rows.by:
            usable &= each >= 0
        if not self._roll.by_site and not self._roll.by_user:
            self._usable_rows.append(usable)
        if usable.any():
            groups = only(listed.groups, only(usable, listed.on_roll))
            self._counts = with_counts(self._counts, groups, 1)
            values = self._clipped(only(values, usable))
            if isinstance(self._request.layout, AsRows) and rows.by:
                values = np.hstack([*self._indicators(rows.by, usable), values])
            self._keep(groups, values, only(keys, usable))

    def _indicators(self, by: Sequence[Codes], usable: NDArray[np.bool_]) -> Iterator[Floats]:
        for grouping, keys in zip(self._request.by, by, strict=True):
            yield keys[usable, None] == np.arange(1, len(grouping.keys or ()))

    def _clipped(self, values: Floats) -> Floats:
        if (self._unbounded & ~self._beyond).any():
            self._beyond |= self._unbounded & (np.abs(values) > 1).any(axis=0)
        # Row by row in memory, so that a row's norm is summed in the same way in any batch.
        values = np.maximum(values, self._lows, order="C")
        np.minimum(values, self._highs, out=values)
        layout = self._request.layout
        if isinstance(layout, AsMeans) and layout.radius is not None:
            norms = np.sqrt(np.square(values).sum(axis=1, keepdims=True))
            values *= layout.radius / np.maximum(norms, layout.radius)
        return values

    def _keep(self, groups: Codes, values: Floats, keys: Codes | None) -> None:
        layout = self._request.layout
        if isinstance(layout, AsBins):
            shares = (values[:, 0] - self._lows[0]) / (self._highs[0] - self._lows[0])
            keys = np.minimum((shares * layout.count).astype(np.int64), layout.count - 1)
            values = values[:, :0]
        elif isinstance(layout, AsCells) and layout.edges and keys is not None:
            keys = keys * self._bins + np.searchsorted(layout.edges, values[:, 0], side="right")
            values = values[:, :0]
        if isinstance(self._store, MeanStore | RowStore):
            self._store.add(groups, values if keys is None else np.column_stack([keys, values]))
        elif keys is not None:
            self._store.add(groups, keys, values)

    @property
    def _bins(self) -> int:
        return len(getattr(self._request.layout, "edges", ())) + 1

    def _rekey(self, groups: Codes) -> None:
        """Give each group's cells the code that stands at its place."""
        if isinstance(self._store, CellStore | RowStore) and not self._by.declared:
            self._store.rekey(
                lambda keys: groups[keys // self._bins] * self._bins + keys % self._bins
            )

    def merge(self, other: Self, theirs: Codes, ours: Codes) -> None:
        self._counts = with_counts(self._counts, ours, other._usable_in(theirs))
        self._usable_rows += other._usable_rows
        self._beyond |= other._beyond
        other._rekey(self._by.recoded(other._by))
        self._store.merge(other._store, theirs, ours)  # type: ignore[arg-type]

    def _usable_in(self, groups: Codes) -> Codes:
        return grown(self._counts, len(self._roll.rows))[groups]

    @property
    def lacks_units(self) -> bool:
        """Whether there is too little for the request. It never hangs on what a run protects."""
        request = self._request
        if request.may_be_empty and request.site_column is None:
            return False
        return not (self._roll.rows if request.keep_blanks else self._counts).any()

    def finish(self) -> Units:
        """The units, sorted by name. This uses the tally up."""
        if self._counts.max(initial=0) > MOST_TERMS:
            raise FileError(f"One unit has over {MOST_TERMS:,} rows. Give it fewer.")
        groups, users, order, site_names, starts = self._roll.sorted
        listed, counts = self._roll.rows[groups], self._usable_in(groups)
        usable, by_user = counts > 0, self._request.by_user

        def units_at_sites(rows: Codes) -> Codes:
            return np.add.reduceat(np.append(np.minimum(rows, 1) if by_user else rows, 0), starts)

        roster = Roster(
            sizes=units_at_sites(listed),
            median_rows=float(np.median(listed)) if by_user and len(listed) else 1,
            usable=(usable if by_user else self._rows_usable()).view(np.int8),
            user_ids=() if users is None else LazyNames(users, order),
        )
        row_counts = counts[usable] if by_user else np.ones(counts.sum(), np.int64)
        data: UnitData = np.zeros((0, 0))
        if isinstance(self._request.layout, AsCells):
            data = self._cells(groups[usable], row_counts)
        elif usable.any():
            data = self._data(groups[usable], row_counts)
        units = Units(
            data=data,
            row_counts=row_counts,
            site_names=site_names,
            site_sizes=units_at_sites(counts) if self._roll.by_site else None,
            user_ids=() if users is None else LazyNames(users, order[usable]),
            beyond_unit_range=tuple(self._beyond.tolist()),
            roster=roster,
        )
        return _with_empty_units(units) if self._request.empty_units else units

    def _cells(self, groups: Codes, row_counts: Codes) -> Cells:
        names, places = self._by.sorted_names()
        self._rekey(places)
        cells = no_cells((len(row_counts), self._by.count * self._bins), len(self._request.columns))
        if len(groups) and isinstance(self._store, CellStore):
            cells = Cells(*self._store.cells(groups), cells.shape)
        elif len(groups) and isinstance(self._store, RowStore):
            rows = self._store.rows(groups, self._request.canonical_order)
            unit, ones = (
                np.repeat(np.arange(len(row_counts)), row_counts),
                np.ones(len(rows), np.int8),
            )
            cells = Cells(unit, rows[:, 0].astype(np.int64), ones, rows[:, 1:], cells.shape)
        return replace(cells, bins=self._bins, names=names)

    def _rows_usable(self) -> NDArray[np.bool_]:
        usable = np.concatenate([np.zeros(0, bool), *self._usable_rows])
        return np.sort(usable) if self._request.canonical_order else usable

    def _data(self, groups: Codes, row_counts: Codes) -> UnitData:
        layout, store = self._request.layout, self._store
        if isinstance(store, MeanStore):
            means = store.means(groups, row_counts)
            in_ball = isinstance(layout, AsMeans) and layout.radius is not None
            # Rounding can carry a mean just past its bounds.
            return means if in_ball else means.clip(self._lows, self._highs, out=means)
        width = len(layout.keys) if isinstance(layout, AsKeys) else getattr(layout, "count", 0)
        if isinstance(store, EntryStore):
            return store.means(groups, row_counts, width)
        assert isinstance(store, RowStore)
        rows = store.rows(groups, self._request.canonical_order)
        if isinstance(layout, AsMeans):
            return rows
        if isinstance(layout, AsRows):
            return Rows(rows, row_counts)
        units = np.flatnonzero(rows[:, 0] != ABSENT)
        values = rows[units, 1] if rows.shape[1] > 1 else np.ones(len(units))
        return Entries(units, rows[units, 0].astype(np.int64), values, (len(rows), width))


def _with_empty_units(units: Units) -> Units:
    cells, roster = units.data, units.roster
    assert isinstance(cells, Cells)
    assert roster is not None
    places, everyone = np.flatnonzero(roster.usable), np.ones_like(roster.usable)
    row_counts = np.ones(len(everyone), np.int64)
    row_counts[places] = units.row_counts
    cells = replace(cells, unit=places[cells.unit], shape=(len(everyone), cells.shape[1]))
    return Units(
        cells, row_counts, user_ids=roster.user_ids, roster=replace(roster, usable=everyone)
    )
