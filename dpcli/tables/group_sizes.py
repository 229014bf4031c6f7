"""The exact rows and users of each group, for `inspect`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.selection import Grouping, declared_groups, in_order
from dpcli.tables.cells import Markers
from dpcli.tables.index import ABSENT, Codes, Index, grown
from dpcli.tables.keys import Groups, Keys
from dpcli.tables.stores import KEY_BITS, KEY_MASK


@dataclass(frozen=True)
class GroupSize:
    group: dict[str, str]
    rows: int
    users: int | None


class GroupSizes:
    """For one part, as the decimal mark of its keys is its own. Those of several parts merge."""

    def __init__(self, by: Sequence[Grouping], markers: Markers, decimal: str) -> None:
        keys = {each: Keys(each.keys, markers, decimal) for each in by}
        self._by, self._groups = by, Groups(by, keys)
        self._pairs = Index()  # of a group and a user
        self._rows = np.zeros(0, np.int64)  # of each pair

    def add(self, keys: Sequence[pl.Series], users: Codes, passed: NDArray[np.bool_]) -> None:
        groups = self._groups.codes(keys, passed)
        self._count(groups[groups != ABSENT], users[groups != ABSENT], 1)

    def merge(self, other: "GroupSizes") -> None:
        """Both must have numbered the users alike."""
        groups, users, rows = other._counted()
        self._count(self._groups.recoded(other._groups)[groups], users, rows)

    def listed(self, has_users: bool) -> list[GroupSize]:
        """In the order of a release."""
        names, places = self._groups.sorted_names()
        names = declared_groups(self._by) if self._groups.declared else names
        groups, users, rows = self._counted()
        rows_in = np.bincount(places[groups], rows, len(names)).astype(np.int64).tolist()
        users_in = np.bincount(places[groups[users != ABSENT]], minlength=len(names)).tolist()
        columns, place = [each.column for each in self._by], {n: at for at, n in enumerate(names)}
        return [
            GroupSize(
                dict(zip(columns, name, strict=True)),
                rows_in[place[name]],
                users_in[place[name]] if has_users else None,
            )
            for name in in_order(names, self._by)
        ]

    def _count(self, groups: Codes, users: Codes, rows: Codes | int) -> None:
        codes, _ = self._pairs.add((groups << KEY_BITS | (users - ABSENT)).view(np.uint64))
        self._rows = grown(self._rows, self._pairs.count)
        np.add.at(self._rows, codes, rows)

    def _counted(self) -> tuple[Codes, Codes, Codes]:
        """The group, the user and the rows of each pair."""
        pairs = self._pairs.keys.view(np.int64)
        return pairs >> KEY_BITS, (pairs & KEY_MASK) + ABSENT, self._rows[: len(pairs)]
