"""Steps from a unit's rows to its residual ranks.

The residual rank at t is the sum of 1[x ≤ t] − q over the unit's rows in a group, or with `of`
users the mean. Over all units it crosses 0 at the group's q-quantile. q is a step's `share`.

A unit's part in a group is the root of its rows there (1 with `of` users), over the sum of those
roots. These steps follow cells that are not summed.
"""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from dpcli.core.errors import require
from dpcli.core.units import Cells, Entries, Floats, Ints
from dpcli.privacy.steps.step import Count, Numbers, Step

Of = Literal["rows", "users"]
# How a cap is shared among a unit's groups: as a limit on a norm, or by the roots of their rows.
Sharing = Literal["l1", "l2", "roots"]
# Each costs a pass over the data.
MOST_SHARES = 100


class OneGroup(Step, frozen=True):
    """The rows of all groups as one group."""

    does = "merges the groups"

    def apply(self, data: Cells, owners: Ints) -> Cells:
        return replace(data, key=np.zeros_like(data.key), shape=(data.shape[0], 1), names=())


class Distances(Step, frozen=True):
    """Each row's distance from `centre` in one column, as the only column."""

    column: Count
    centre: float

    does = "takes its values' distances from a public point"

    def apply(self, data: Cells, owners: Ints) -> Cells:
        return data.with_sums(np.abs(data.column(self.column)[:, None] - self.centre))


class Ranks(Step, frozen=True):
    """The residual rank in each group, at that group's point. A single point serves all."""

    of: Of
    column: Count
    share: float
    points: Numbers

    does = "compares with a target how many of its values in each group lie up to a public point"

    def apply(self, data: Cells, owners: Ints) -> Entries:
        pairs, points = _Pairs(data, self.of), np.broadcast_to(self.points, data.shape[1])
        ranks = pairs.ranks(data.column(self.column) <= points[data.key], self.share)
        return Entries(pairs.unit, pairs.group, ranks, data.shape)


class CappedRanks(Ranks, frozen=True):
    """The same, each clipped to its group's part of `cap`. The parts have a norm of 1.

    They depend on no point, so a group's total rises with its own point whatever the others are.
    With `power` 2 the roots are divided by their ℓ₂ norm, in place of their sum.
    """

    cap: float
    power: Literal[1, 2]

    def apply(self, data: Cells, owners: Ints) -> Entries:
        pairs, points = _Pairs(data, self.of), np.broadcast_to(self.points, data.shape[1])
        ranks = pairs.ranks(data.column(self.column) <= points[data.key], self.share)
        most = self.cap * pairs.parts(self.power)
        return Entries(pairs.unit, pairs.group, np.clip(ranks, -most, most), data.shape)


class RankPaths(Step, frozen=True, dict=True):
    """The residual rank in each group at each of `count` edges, as a share of `cap`.

    `edges` holds one list for all groups, or one after another for each. A rank is clipped to its
    group's part of the cap. It is stored at the first edge, and wherever it changes.
    """

    of: Of
    column: Count
    share: float
    edges: Numbers
    count: Count
    cap: float

    does = (
        "compares with a target how many of its values in each group lie up to each of "
        "several public points"
    )

    def apply(self, data: Cells, owners: Ints) -> Entries:
        pairs, cells = _Pairs(data, self.of), self._cells(data)
        firsts = np.arange(len(pairs.rows)) * self.count
        counted = np.sort((firsts[pairs.of_row] + cells)[cells < self.count])
        places = np.sort(np.append(firsts, counted), kind="stable")
        places = places[np.diff(places, prepend=-1) > 0]
        pair, edge = np.divmod(places, self.count)
        up_to = np.searchsorted(counted, places, "right") - np.searchsorted(counted, firsts)[pair]
        ranks = (up_to - self.share * pairs.rows[pair]) * pairs.weights[pair] / self.cap
        part, keys = pairs.parts()[pair], pairs.group[pair] * self.count + edge
        shape = (data.shape[0], data.shape[1] * self.count)
        return Entries(pairs.unit[pair], keys, np.clip(ranks, -part, part), shape)

    def _cells(self, data: Cells) -> Ints:
        """How many of its group's edges lie below each row."""
        every, in_turn = self._ranked_edges
        own = np.broadcast_to(np.arange(len(in_turn)), data.shape[1])[data.key]
        below = np.searchsorted(every, data.column(self.column))
        return np.searchsorted(in_turn.ravel(), own * len(every) + below) - own * self.count

    @cached_property
    def _ranked_edges(self) -> tuple[Floats, Ints]:
        """In whole numbers the lists can stand one after another, so one search serves them all."""
        lists = np.sort(np.reshape(self.edges, (-1, self.count)), axis=1)
        every = np.unique(lists)
        return every, np.searchsorted(every, lists) + np.arange(len(lists))[:, None] * len(every)


class RankSize(Step, frozen=True):
    """The least cap that leaves the unit's residual ranks whole, at and just below each point.

    Each point has its share q, and its ranks count in rows of the largest effect, max(q, 1 − q).
    Off the median, a unit with no row at the point or farther out has no size. Such units are many
    and small, and would hide the few that balance them.

    So a point is skipped unless some row has (value − point)(q − ½) ≥ 0. By `sharing`, the size at
    a point is the ranks' ℓ₁ or ℓ₂ norm, or the largest |rank|/part. The largest size is given.
    """

    of: Of
    column: Count
    shares: Numbers
    points: Numbers
    sharing: Sharing

    does = "measures how unevenly its values lie around public points"

    def check(self) -> None:
        require(len(self.shares) <= MOST_SHARES, "a step has too many quantiles")

    def apply(self, data: Cells, owners: Ints) -> Floats:
        pairs, values = _Pairs(data, self.of), data.column(self.column)
        sizes = np.zeros(data.shape[0])
        for share, point in zip(self.shares, self.points, strict=True):
            outward = np.sign(values - point) * (share - 0.5) >= 0
            counts = np.bincount(data.unit, outward, len(sizes)) > 0
            for up_to in (values < point, values <= point):
                ranks = np.abs(pairs.ranks(up_to, share)) / max(share, 1 - share)
                sizes = np.maximum(sizes, counts * self._needed(pairs, ranks))
        return sizes[:, None]

    def _needed(self, pairs: "_Pairs", ranks: Floats) -> Floats:
        if self.sharing != "roots":
            power = 1 if self.sharing == "l1" else 2
            return np.bincount(pairs.unit, ranks**power, pairs.units) ** (1 / power)
        largest = np.zeros(pairs.units)
        np.maximum.at(largest, pairs.unit, ranks / pairs.parts())
        return largest


class _Pairs:
    """Each unit with each group that it has rows in, sorted."""

    def __init__(self, data: Cells, of: Of) -> None:
        self.units, groups = data.shape
        pairs, self.of_row, self.rows = np.unique(
            data.unit.astype(np.int64) * groups + data.key, return_inverse=True, return_counts=True
        )
        self.unit, self.group = np.divmod(pairs, groups)
        self.weights = np.ones(len(pairs)) if of == "rows" else 1 / self.rows

    def ranks(self, up_to: np.ndarray, share: float) -> Floats:
        return (np.bincount(self.of_row, up_to, len(self.rows)) - share * self.rows) * self.weights

    def parts(self, power: int = 1) -> Floats:
        """Each pair's part of its unit's cap. Residuals cancel, so they grow like a root."""
        roots = np.sqrt(self.rows * self.weights)
        if power == 2:
            return roots / np.sqrt(np.bincount(self.unit, roots * roots, self.units))[self.unit]
        return roots / np.bincount(self.unit, roots, self.units)[self.unit]
