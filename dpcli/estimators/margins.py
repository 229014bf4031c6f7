"""Margins and shares of a table of noisy totals. They ask nothing, and so cost nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from dpcli.core.selection import ALL, Group, Grouping, in_order
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.intervals import fieller
from dpcli.estimators.primitives.sums import Sums
from dpcli.estimators.total import Measured, total_figures


@dataclass(frozen=True)
class Table:
    """The groups and their margins. Each has an entry for each bin, and the groups' are cells."""

    groups: Sequence[Group]
    bins: int
    # The entry that each cell adds to, for each choice of the keys to add over: none comes first.
    places: Sequence[Ints]

    @classmethod
    def of(cls, groups: Sequence[Group], by: Sequence[Grouping], bins: int) -> "Table":
        choices = list(product((False, True), repeat=len(by)))
        added = [[added_over(group, choice) for group in groups] for choice in choices]
        ranks = [_ranks({group[at] for group in groups}, each) for at, each in enumerate(by)]
        every = sorted(set().union(*added), key=lambda group: [*map(dict.get, ranks, group)])
        first_of = {group: place * bins for place, group in enumerate(every)}
        firsts = [[first_of[group] for group in each] for each in added]
        return cls(every, bins, [np.add.outer(each, range(bins)).ravel() for each in firsts])

    def totals(self, cells: Floats) -> Floats:
        entries = len(self.groups) * self.bins
        return np.sum([np.bincount(each, cells, entries) for each in self.places], axis=0)

    def sums(self, cells: Sums) -> Sums:
        values, variances = self.totals(cells.values), self.totals(cells.variances)
        return replace(cells, values=values, variances=variances)


def added_over(group: Group, choice: Sequence[bool]) -> Group:
    return tuple(ALL if added else key for key, added in zip(group, choice, strict=True))


def _ranks(keys: set[str], grouping: Grouping) -> dict[str, int]:
    ordered = [key for (key,) in in_order([(key,) for key in keys], [grouping])]
    return {key: rank for rank, key in enumerate([*ordered, ALL])}


def with_margins(table: Table, found: Measured) -> Figures:
    """Every entry. Its interval is that of the plain sum, which the projection cannot bias."""
    if not found.sums.variances.any():
        exact = table.totals(found.sums.values)
        return Figures.exact(exact, 0 * exact)
    signed = found.held.signed
    cells = found.unfloored if signed else _not_negative(found.unfloored)
    values, plain = table.totals(_summable(cells)), table.totals(found.unfloored)
    moved = values - (plain if signed else np.maximum(plain, 0))
    wide = total_figures(table.sums(found.sums), signed)
    lost = wide.lost | found.blind
    lost[table.places[0]] = found.figures.lost
    errors = np.sqrt(table.totals(found.figures.errors**2) + moved**2)
    return Figures(values, errors, _holding(wide.intervals, values), lost)


def _not_negative(noisy: Floats) -> Floats:
    """The nearest cells that keep the grand total: all are lowered alike, and floored at 0."""
    if (total := noisy.sum()) <= 0:
        return np.zeros(len(noisy))
    shifts = (np.cumsum(np.sort(noisy)[::-1]) - total) / np.arange(1, len(noisy) + 1)
    return np.maximum(noisy - shifts.max(), 0)


def _summable(cells: Floats) -> Floats:
    """Without the last bits, so that no sum of them rounds, in whatever order it is taken."""
    step = 2 * math.ulp(np.abs(cells).sum())
    return np.rint(cells / step) * step


def _holding(intervals: Floats, values: Floats) -> Floats:
    lo, hi = intervals.T
    return np.column_stack([np.minimum(lo, values), np.maximum(hi, values)])


def shares(table: Table, sums: Sums, values: Floats, within: int | None) -> tuple[Floats, Floats]:
    """Each entry over its total, and the intervals. `within` is the key that a total keeps.

    `sums` are the cells' and `values` the entries'. A share of nothing is NaN.
    """
    places = {group: place for place, group in enumerate(table.groups)}
    choice = [at != within for at in range(len(table.groups[0]))]
    wholes = np.array([places[added_over(group, choice)] for group in table.groups])
    found = values / np.where(values[wholes] > 0, values[wholes], np.nan)
    if not sums.variances.any():
        return found, np.column_stack([found, found])
    sums = table.sums(sums)
    bottom, own = np.maximum(sums.values[wholes], 0), sums.variances
    # A part is among the terms of its whole, so their covariance is its own variance.
    ends = fieller(np.clip(sums.values, 0, bottom), bottom, (own, own[wholes]), sums.reach, own)
    is_whole = wholes == np.arange(len(wholes))
    found = np.where(is_whole, 1, np.nan_to_num(found))
    return found, np.where(is_whole[:, None], 1, _holding(np.clip(ends, 0, 1), found))
