"""The exact rows and users of each group, for `inspect`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.selection import Grouping, declared_groups, in_order
from dpcli.core.shelf import Shelf
from dpcli.core.sorting import in_parts, unchanged
from dpcli.tables.cells import Markers
from dpcli.tables.index import ABSENT, Codes, grown
from dpcli.tables.keys import Groups, Keys
from dpcli.tables.roll import with_counts
from dpcli.tables.stores import KEY_BITS, KEY_MASK


@dataclass(frozen=True)
class GroupSize:
    group: dict[str, str]
    rows: int
    users: int | None


class GroupSizes:
    """For one part, as the decimal mark of its keys is its own. Those of several parts merge."""

    def __init__(self, by: Sequence[Grouping], markers: Markers, decimal: str) -> None:
        self.keys = {each: Keys(each, markers, decimal) for each in by}
        self._by, self._groups = by, Groups(by, self.keys)
        self._rows = np.zeros(0, np.int64)  # of each group
        self._pairs = Shelf(1)  # of a group and a user, which fit in one number

    def add(self, keys: Sequence[Codes], users: Codes, passed: NDArray[np.bool_]) -> None:
        groups = self._groups.combined(keys, passed)
        self._rows = with_counts(self._rows, groups[groups != ABSENT], 1)
        owned = (groups != ABSENT) & (users != ABSENT)
        self._pairs.add(_distinct(groups[owned] << KEY_BITS | users[owned])[:, None])

    def merge(self, other: Self, users: Codes) -> None:
        """`users` has the code here of each user there."""
        groups, met = self._groups.recoded(other._groups), np.flatnonzero(other._rows)
        self._rows = with_counts(self._rows, groups[met], other._rows[met])
        for chunk in other._pairs.chunks():
            pairs = other._pairs[chunk].astype(np.int64)
            self._pairs.add(groups[pairs >> KEY_BITS] << KEY_BITS | users[pairs & KEY_MASK])

    def listed(self, has_users: bool) -> list[GroupSize]:
        """In the order of a release."""
        names, places = self._groups.sorted_names()
        names = declared_groups(self._by) if self._groups.declared else names
        counts = np.zeros((2, len(names)), np.int64)
        counts[0, places] = grown(self._rows, len(places))[: len(places)]
        for pairs in in_parts(self._pairs, 1, unchanged, _distinct, ties_together=True):
            np.add.at(counts[1], places[pairs.astype(np.int64) >> KEY_BITS], 1)
        rows_in, users_in = counts.tolist()
        columns, place = [each.column for each in self._by], {n: at for at, n in enumerate(names)}
        return [
            GroupSize(
                dict(zip(columns, name, strict=True)),
                rows_in[place[name]],
                users_in[place[name]] if has_users else None,
            )
            for name in in_order(names, self._by)
        ]


def _distinct(numbers: NDArray[Any]) -> NDArray[Any]:
    return pl.Series(numbers.ravel()).unique().to_numpy()
