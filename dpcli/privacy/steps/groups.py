"""Steps from a unit's cells to a vector with a place for each group.

Where `of` is "users", a cell counts as one row, which holds the cell's mean.
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, structs

from dpcli.core.units import Cells, Entries, Floats, Ints
from dpcli.privacy.steps.step import Count, Numbers, Step
from dpcli.privacy.steps.totals import Vectors, with_values

MOST_TERMS = 16
Factors = Annotated[
    tuple[Annotated[int, Meta(ge=-1, le=MOST_TERMS)], ...], Meta(max_length=MOST_TERMS)
]


class Keep(Step, frozen=True):
    """Of groups that were not declared, these in this order. No message can hold this step."""

    groups: tuple[tuple[str, ...], ...]

    def apply(self, data: Cells, owners: Ints) -> Cells:
        places = {group: place for place, group in enumerate(self.groups)}
        place_of = np.array([places.get(name, -1) for name in data.names], np.int64)
        keys, width = (
            place_of[data.key // data.bins] * data.bins + data.key % data.bins,
            len(places) * data.bins,
        )
        kept = np.flatnonzero(keys >= 0)
        kept = kept[np.argsort(data.unit[kept] * width + keys[kept], kind="stable")]
        return data.take(kept, key=keys[kept], shape=(data.shape[0], width), names=())


class WithValue(Step, frozen=True):
    """The cells without the rows that are blank in `column`, where each column has its own."""

    column: Count

    does = "leaves out its rows that lack a value"

    def apply(self, data: Cells, owners: Ints) -> Cells:
        rows = data.rows - data.column(data.columns // 2 + self.column).astype(np.int64)
        return replace(data, rows=rows).take(np.flatnonzero(rows > 0))


class Amounts(Step, frozen=True):
    """In each cell: the unit's rows, 1 if it has any, or its sum of `column`."""

    of: Literal["rows", "users", "sums"]
    column: Count = 0

    def consent(self) -> str:
        amount = {"rows": "counts its rows", "users": "notes whether it has any row"}
        return f"{amount.get(self.of, 'adds up its values')} in each group"

    def apply(self, data: Cells, owners: Ints) -> Entries:
        if self.of == "sums":
            return Entries(data.unit, data.key, data.column(self.column), data.shape)
        amounts = data.rows.astype(float) if self.of == "rows" else np.ones(len(data.key))
        return Entries(data.unit, data.key, amounts, data.shape)


class WithNegatives(Step, frozen=True):
    """The vector, and one more number: `weight` times the ℓ₂ norm of its negative numbers."""

    weight: float

    does = "adds a measure of the negative numbers in that"

    def apply(self, data: Entries, owners: Ints) -> Entries:
        units, width = data.shape
        norms = np.sqrt(np.bincount(data.unit, np.minimum(data.value, 0) ** 2, units))
        holders = np.flatnonzero(norms)
        ends = np.searchsorted(data.unit, holders, side="right")
        return Entries(
            np.insert(data.unit, ends, holders),
            np.insert(data.key, ends, width),
            np.insert(data.value.astype(float), ends, self.weight * norms[holders]),
            (units, width + 1),
        )


class Residuals(Step, frozen=True):
    """Two numbers for each group: the sum of value − centre, and `scale` times the rows.

    A single centre serves every group. With `of` users, a unit's mean counts as its one row.
    """

    of: Literal["rows", "users"]
    column: Count
    centres: Numbers
    scale: float

    does = "counts its rows in each group and measures their distance from a public centre"

    def apply(self, data: Cells, owners: Ints) -> Entries:
        rows, sums = _weighted(data, self.of, self.column)
        centres = np.broadcast_to(self.centres, data.shape[1])[data.key]
        return _in_pairs(data, sums - centres * rows, self.scale * rows)


class Clipped(Step, frozen=True):
    """The cells, with the unit's mean in each counted between `lo` and `hi`."""

    lo: float
    hi: float

    does = "limits its mean in each group to a public range"

    def apply(self, data: Cells, owners: Ints) -> Cells:
        rows = data.rows[:, None].astype(float)
        return data.with_sums(np.clip(data.sums, self.lo * rows, self.hi * rows))


class Halves(Step, frozen=True):
    """Two numbers for each group, which add up to its rows: (1 + x)/2 and (1 − x)/2 of them.

    x is the place of the unit's mean there, from -1 at `lo` or below to 1 at `hi` or above.
    """

    of: Literal["rows", "users"]
    column: Count
    lo: float
    hi: float

    does = "measures how near its mean in each group is to each end of a public range"

    def apply(self, data: Cells, owners: Ints) -> Entries:
        rows, sums = _weighted(data, self.of, self.column)
        upper = np.clip((sums / rows - self.lo) / (self.hi - self.lo), 0, 1)
        return _in_pairs(data, rows * upper, rows * (1 - upper))


class Scatter(Step, frozen=True):
    """Two numbers for each group: its first one of `Residuals` squared, and times the baseline's.

    The second is 0 in the baseline itself, so the norm is at most the square of the residuals'.
    """

    of: Literal["rows", "users"]
    column: Count
    centres: Numbers
    baseline: Count = 0

    does = "measures how far it lies from a public centre in each group"

    def apply(self, data: Cells, owners: Ints) -> Vectors:
        pairs = Residuals(self.of, self.column, self.centres, 0.0).apply(data, owners)
        residuals, in_baseline = pairs.value[::2], data.key == self.baseline
        base = np.bincount(data.unit[in_baseline], residuals[in_baseline], data.shape[0])
        products = np.where(in_baseline, 0, residuals * base[data.unit])
        return with_values(pairs, np.column_stack([residuals**2, products]).ravel())


class Terms(Step, frozen=True):
    """`outputs` numbers for each group: `mix` times the unit's totals of some products there.

    A cell's factor 0 is 1, factor j is (its mean − centre)/scale in the j-th of `columns`, and
    factor −1 is one over its rows. Each product of a `left` and a `right` factor counts once for
    each row or, with `of` users, once. `mix` is one matrix, or one for each group, given row
    after row.
    """

    of: Literal["rows", "users"]
    columns: Annotated[tuple[Count, ...], Meta(max_length=MOST_TERMS)]
    centre: Numbers
    scale: Numbers
    left: Factors
    right: Factors
    outputs: Annotated[int, Meta(ge=1, le=MOST_TERMS)]
    mix: Numbers
    own_blanks: bool = False  # a mean is of the rows that have it, and a cell needs all its means
    pooled: bool = False  # all groups are one

    does = "adds up products of its values in each group, and combines them with public weights"

    def changed(self, **changes: object) -> "Terms":
        return structs.replace(self, **changes)

    def apply(self, data: Cells, owners: Ints) -> Entries:
        groups = 1 if self.pooled else data.shape[1]
        pairs, pair_of = np.unique(data.unit * groups + data.key % groups, return_inverse=True)
        factors, weights = self._factors(data)
        totals = [
            np.bincount(pair_of, weights * factors[left] * factors[right], len(pairs))
            for left, right in zip(self.left, self.right, strict=True)
        ]
        unit, group = np.divmod(pairs, groups)
        shape = (groups, self.outputs, len(totals))
        mix = np.broadcast_to(np.reshape(self.mix, (-1, *shape[1:])), shape)
        mixed = np.zeros((len(pairs), self.outputs))
        for place, total in enumerate(totals):
            mixed += mix[group, :, place] * total[:, None]
        keys = (self.outputs * group[:, None] + np.arange(self.outputs)).ravel()
        size = (data.shape[0], groups * self.outputs)
        return Entries(unit.repeat(self.outputs), keys, mixed.ravel(), size)

    def _factors(self, data: Cells) -> tuple[list[Floats], Floats]:
        rows, factors, whole = data.rows.astype(float), [], np.ones(len(data.rows), bool)
        for column, centre, scale in zip(self.columns, self.centre, self.scale, strict=True):
            held = rows - data.column(data.columns // 2 + column) if self.own_blanks else rows
            factors.append((data.column(column) / np.maximum(held, 1) - centre) / scale)
            whole &= held > 0
        weights = whole * (rows if self.of == "rows" else 1.0)
        return [np.ones(len(rows)), *factors, 1 / np.maximum(rows, 1)], weights


class OverallMean(Step, frozen=True):
    """The unit's mean over all groups, or that of its groups' distances from `around`.

    That is the sum of the cells' sums, or of |sum − around·rows|, over the sum of their rows. It is
    NaN for a unit that is in no group.
    """

    of: Literal["rows", "users"]
    column: Count
    around: float | None = None

    does = "averages over all groups its values or their distances from a public centre"

    def apply(self, data: Cells, owners: Ints) -> Floats:
        rows, sums = _weighted(data, self.of, self.column)
        if self.around is not None:
            sums = np.abs(sums - self.around * rows)
        total, weight = (np.bincount(data.unit, each, data.shape[0]) for each in (sums, rows))
        return (total / weight)[:, None]


class Sides(Step, frozen=True):
    """(1 + x)/2 and (1 − x)/2, for the number's place x from -1 at `lo` to 1 at `hi`, or 0 for NaN.

    The two add up to a count, and differ by a sum. With `log`, the number's logarithm is placed.
    x is clipped to [-1, 1].
    """

    lo: float
    hi: float
    log: bool = False

    does = "measures how near that is to each end of a public range"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        share = np.clip(
            ((np.log(data) if self.log else data) - self.lo) / (self.hi - self.lo), 0, 1
        )
        return np.nan_to_num(np.hstack([share, 1 - share]))


def _in_pairs(data: Cells, first: Floats, second: Floats) -> Entries:
    keys, pairs = 2 * data.key[:, None] + np.arange(2), np.column_stack([first, second])
    shape = data.shape[0], 2 * data.shape[1]
    return Entries(data.unit.repeat(2), keys.ravel(), pairs.ravel(), shape)


def _weighted(data: Cells, of: str, column: int) -> tuple[Floats, Floats]:
    rows, sums = data.rows.astype(float), data.column(column)
    return (rows, sums) if of == "rows" else (np.ones(len(rows)), sums / rows)
