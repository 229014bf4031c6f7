"""Who a table's id columns list. That is the same for every request, so it is worked out once."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.request import Request
from dpcli.tables.cells import Markers, tidy_all
from dpcli.tables.ids import Ids
from dpcli.tables.index import ABSENT, Codes, Index, grown
from dpcli.tables.names import name_order
from dpcli.tables.part import Batch, Part
from dpcli.tables.stores import KEY_BITS, KEY_MASK


class Listed(NamedTuple):
    """A batch of rows, as their ids place them."""

    on_roll: NDArray[np.bool_]
    has_ids: NDArray[np.bool_]  # where a row is the unit, its user's id is one more of its cells
    groups: Codes  # of the rows on the roll


class Sorted(NamedTuple):
    """The groups that have a row, in the order of their names."""

    groups: Codes
    users: pl.Series | None  # in the order of their codes, which `order` sorts
    order: Codes
    site_names: list[str]
    site_starts: Codes


class Roll:
    """Numbers the groups of rows. A group is a user at a site, or a site of row units."""

    def __init__(self, request: Request, markers: Markers, decimal: str) -> None:
        self._users, self._sites = Ids(markers, decimal), Ids(markers, decimal)
        self._missing = markers.labels
        self.by_user = request.by_user and request.user_column is not None
        self.by_site = request.site_column is not None
        self._pairs = Index() if self.by_user and self.by_site else None
        self.rows = np.zeros(0, np.int64)  # of each group

    def add(self, part: Part, batch: Batch, user: int | None, site: int | None) -> Listed:
        """`user` and `site` are the positions of the id columns."""
        users = self._users.read(part, batch, user) if self.by_user and user is not None else None
        sites = None if site is None else self._sites.read(part, batch, site)
        has_ids = on_roll = np.ones(len(batch.lines), bool) if sites is None else sites != ABSENT
        if users is not None:
            has_ids = on_roll = on_roll & (users != ABSENT)
        elif user is not None:
            has_ids = on_roll & ~tidy_all(batch.columns[user]).is_in(self._missing).to_numpy()
        groups = self._groups(only(users, on_roll), only(sites, on_roll), int(on_roll.sum()))
        self.rows = with_counts(self.rows, groups, 1)
        return Listed(on_roll, has_ids, groups)

    def merge(self, other: Self) -> tuple[Codes, Codes]:
        """Take in the other's groups, and return their codes there and here."""
        theirs = np.flatnonzero(other.rows)
        users, sites = other._names(theirs)
        ours = self._groups(
            None if users is None else self._users.add(users),
            None if sites is None else self._sites.add(sites),
            len(theirs),
        )
        self.rows = with_counts(self.rows, ours, other.rows[theirs])
        return theirs, ours

    @property
    def has_user_at_two_sites(self) -> bool:
        users, _ = self._names(np.flatnonzero(self.rows))
        return users is not None and users.n_unique() < len(users)

    @cached_property
    def sorted(self) -> Sorted:
        """Nothing can be added afterwards."""
        groups = np.flatnonzero(self.rows)
        users, sites = self._names(groups)
        names = [each for each in (sites, users) if each is not None]
        order = name_order(names) if names and len(groups) else np.arange(len(groups))
        if sites is None:
            return Sorted(groups[order], users, order, [], np.zeros(1, np.int64))
        sites = sites.gather(order)
        starts = sites.is_first_distinct().arg_true().to_numpy().astype(np.int64)
        return Sorted(groups[order], users, order, sites.gather(starts).to_list(), starts)

    def _groups(self, users: Codes | None, sites: Codes | None, rows: int) -> Codes:
        if users is None:
            return np.zeros(rows, np.int64) if sites is None else sites
        if sites is None or self._pairs is None:
            return users
        return self._pairs.add((sites << KEY_BITS | users).view(np.uint64))[0]

    def _names(self, groups: Codes) -> tuple[pl.Series | None, pl.Series | None]:
        """The user and the site of each group, where groups have one."""
        users = sites = groups
        if self._pairs is not None:
            pairs = self._pairs.keys[groups].view(np.int64)
            users, sites = pairs & KEY_MASK, pairs >> KEY_BITS
        return (
            self._users.texts.gather(users) if self.by_user else None,
            self._sites.texts.gather(sites) if self.by_site else None,
        )


def only(array: Any, rows: NDArray[np.bool_]) -> Any:
    return array if array is None or rows.all() else array.take(np.flatnonzero(rows), axis=0)


def with_counts(counts: Codes, groups: Codes, added: Codes | int) -> Codes:
    counts = grown(counts, (last := groups.max(initial=-1)) + 1)
    if last == 0 and isinstance(added, int):  # as wherever rows are units, and there is no site
        counts[0] += added * len(groups)
    else:
        np.add.at(counts, groups, added)
    return counts
