"""Steps for least squares on a unit's rows.

`Standardise` and `Splines` turn each row into its terms followed by its response. `Products`,
`Scores` and `Leanings` then average over the unit's rows, which so share one unit of weight.
The terms are 1 and the features. A residual is the response minus the terms times `coefficients`.
"""

from typing import Annotated

import numpy as np
from msgspec import Meta

from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.arithmetic import row_lengths, row_totals, rows_times
from dpcli.privacy.steps.step import Count, Counts, Numbers, Step, require_ascending
from dpcli.privacy.steps.totals import row_shares

CUBIC = 3
# Beyond these log odds a chance is 0 or 1 to a float, and a row's weight must not vanish.
LARGEST_LOG_ODDS = 60


class Standardise(Step, frozen=True):
    """Each row as 1 and then (x − centre)/scale for `columns`, each first clipped to [lo, hi].

    The last of the columns is the response.
    """

    columns: Counts
    lo: Numbers
    hi: Numbers
    centre: Numbers
    scale: Numbers

    does = "limits and rescales chosen columns"

    def apply(self, data: Rows, owners: Ints) -> Rows:
        # Stored column by column, as the steps that follow read it.
        rows = np.ones((len(data.values), len(self.columns) + 1), order="F")
        rows[:, 1:] = data.values[:, list(self.columns)]
        values = rows[:, 1:]
        np.clip(values, self.lo, self.hi, out=values)
        values -= self.centre
        values /= self.scale
        return Rows(rows, data.counts)


class Downweight(Step, frozen=True):
    """Shrink each row as a whole, response too, until its features' ℓ₂ norm is within `radius`."""

    radius: float

    does = "scales down unusually large rows"

    def apply(self, data: Rows, owners: Ints) -> Rows:
        lengths = row_lengths(data.values[:, 1:-1])[:, None]
        return Rows(data.values / np.maximum(lengths / self.radius, 1), data.counts)


class Splines(Step, frozen=True):
    """A row that holds 1, a time in [-1, 1] and a response, as B-splines and the response.

    The time is clipped. There are `terms` splines of degree min(3, terms − 1), with even knots on
    [-1, 1] that are repeated at the ends.
    """

    terms: Annotated[int, Meta(ge=0, le=256)]

    does = "turns each time into weights on a smooth curve"

    @property
    def spread(self) -> int:
        return self.terms

    def apply(self, data: Rows, owners: Ints) -> Rows:
        basis = spline_basis(data.values[:, 1], self.terms)
        return Rows(np.concatenate([basis, data.values[:, 2:]], axis=1), data.counts)


class Logistic(Step, frozen=True):
    """Each row as least squares must see it, to take a Newton step of a logistic regression.

    With p the chance that `coefficients` give the row, and w = p(1 − p), the terms are multiplied
    by √w, and the response y becomes (y − p)/√w. The log odds are clipped to ±60.
    """

    coefficients: Numbers

    does = "weighs each row by how unsure a public formula is of its last number"

    def apply(self, data: Rows, owners: Ints) -> Rows:
        log_odds = np.clip(_fitted(data, self.coefficients), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)
        root_odds, response = np.exp(log_odds / 2), data.values[:, -1]
        rows = data.values / (root_odds + 1 / root_odds)[:, None]
        rows[:, -1] = response / root_odds - (1 - response) * root_odds
        return Rows(rows, data.counts)


class Products(Step, frozen=True):
    """The unit's mean of column `left[i]` times column `right[i]`. A vector counts as one row."""

    left: Counts
    right: Counts

    does = "multiplies chosen pairs of these numbers and averages the products"

    @property
    def spread(self) -> int:
        return len(self.left)

    def apply(self, data: Rows | Floats, owners: Ints) -> Floats:
        rows = _as_rows(data)
        columns = np.asfortranarray(rows.values).T
        if len(rows.values) == len(rows.counts):
            return (columns[list(self.left)] * columns[list(self.right)]).T
        # One product at a time, so that memory grows with the units and not with their rows.
        means = np.empty((len(self.left), len(rows.counts)))
        starts = _starts(rows)
        for index, (left, right) in enumerate(zip(self.left, self.right, strict=True)):
            means[index] = _unit_means(columns[left] * columns[right], starts, rows.counts)
        return means.T


class Scores(Step, frozen=True):
    """The unit's mean of each term times the residual."""

    coefficients: Numbers

    does = "measures how the errors of a public formula vary with these numbers"

    def apply(self, data: Rows, owners: Ints) -> Floats:
        residuals = _residuals(data, self.coefficients)
        return _unit_means(data.values[:, :-1] * residuals, _starts(data), data.counts[:, None])


class Leanings(Step, frozen=True):
    """The unit's mean of each feature times the residual's sign, scaled to a mean square of 1.

    The features numbered in `left_out`, from 0, count as 0. Zeros alone stay zeros.
    """

    coefficients: Numbers
    left_out: Counts

    does = "measures in which direction the errors of a public formula lean"

    def apply(self, data: Rows, owners: Ints) -> Floats:
        signed = data.values[:, 1:-1] * np.sign(_residuals(data, self.coefficients))
        means = _unit_means(signed, _starts(data), data.counts[:, None])
        means[:, list(self.left_out)] = 0
        sizes = np.sqrt(row_totals(means**2) / means.shape[1])
        return means / np.where(sizes > 0, sizes, 1)[:, None]


class Mix(Step, frozen=True):
    """A square matrix, given row after row, times each of the unit's rows, or its vector."""

    matrix: Numbers

    does = "combines these numbers with public weights"

    def apply(self, data: Rows | Floats, owners: Ints) -> Rows | Floats:
        values = _as_rows(data).values
        mixed = rows_times(values, np.reshape(self.matrix, (values.shape[1], values.shape[1])).T)
        return Rows(mixed, data.counts) if isinstance(data, Rows) else mixed


class NormBins(Step, frozen=True):
    """The unit's vector in one of several blocks, with zeros in the others.

    The block is that of the least of the ascending `radii` that holds the vector in the ℓ₁ or ℓ₂
    norm, or else the last. It has the vector over that radius, and then the slack: the number
    that brings the block's norm up to 1, or 0 if it is longer. `power` names the norm.
    """

    power: Count
    radii: Numbers

    does = "files that under its size"

    def check(self) -> None:
        require_ascending(self.radii)

    def apply(self, data: Floats, owners: Ints) -> Entries:
        units, width = len(data), data.shape[1] + 1
        lengths = row_lengths(data, self.power)
        chosen = np.searchsorted(self.radii[:-1], lengths)
        radius = np.array(self.radii)[chosen]
        blocks = np.empty((units, width))
        blocks[:, :-1] = data / radius[:, None]
        blocks[:, -1] = np.maximum(1 - (lengths / radius) ** self.power, 0) ** (1 / self.power)
        keys = chosen[:, None] * width + np.arange(width)
        shape = (units, len(self.radii) * width)
        return Entries(np.arange(units).repeat(width), keys.ravel(), blocks.ravel(), shape)


class RowCells(Step, frozen=True):
    """The share of the unit's rows in each cell that the ascending `edges` cut `column` into.

    A row's cell is the number of edges at or below its value. A vector counts as one row.
    """

    column: Count
    edges: Numbers

    does = "takes the share of these numbers in each of several ranges"

    def check(self) -> None:
        require_ascending(self.edges)

    def apply(self, data: Rows | Floats, owners: Ints) -> Entries:
        rows = _as_rows(data)
        cells = np.searchsorted(self.edges, rows.values[:, self.column], side="right")
        return row_shares(rows, cells, len(self.edges) + 1)


class WithSquares(Step, frozen=True):
    """Each number x, clipped to [-1, 1], and then (1 − x²)/2 for each. A pair's ℓ₁ norm is ≤ 1."""

    does = "limits that and adds a measure of its square"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        clipped = np.clip(data, -1, 1)
        return np.concatenate([clipped, (1 - clipped**2) / 2], axis=1)


def spline_knots(terms: int) -> tuple[Floats, int]:
    """Evenly spaced knots on [-1, 1], repeated at the ends, and the degree."""
    degree = min(CUBIC, terms - 1)
    return np.pad(np.linspace(-1, 1, terms - degree + 1), degree, mode="edge"), degree


def spline_basis(times: Floats, terms: int) -> Floats:
    """The B-splines at each time, by de Boor's recursion. They are ≥ 0 and add up to 1."""
    knots, degree = spline_knots(terms)
    times = np.clip(np.nan_to_num(times), -1, 1)
    piece = np.minimum(np.searchsorted(knots, times, side="right") - 1, terms - 1)
    heights = [np.ones(len(times))]
    for order in range(1, degree + 1):
        raised = [np.zeros(len(times))]
        for index, height in enumerate(heights):
            start, end = knots[piece + index + 1 - order], knots[piece + index + 1]
            rising = height * (times - start) / (end - start)
            raised[-1] += height - rising
            raised.append(rising)
        heights = raised
    basis = np.zeros((len(times), terms), order="F")
    for index, height in enumerate(heights):
        basis[np.arange(len(times)), piece - degree + index] = height
    return basis


def _as_rows(data: Rows | Floats) -> Rows:
    return data if isinstance(data, Rows) else Rows(data, np.ones(len(data), np.int64))


def _fitted(data: Rows, coefficients: tuple[float, ...]) -> Floats:
    terms = data.values[:, :-1]
    return row_totals(terms * np.reshape(coefficients, terms.shape[1]))


def _residuals(data: Rows, coefficients: tuple[float, ...]) -> Floats:
    return (data.values[:, -1] - _fitted(data, coefficients))[:, None]


def _starts(data: Rows) -> Ints:
    return np.cumsum(data.counts) - data.counts


def _unit_means(values: Floats, starts: Ints, counts: Ints) -> Floats:
    return values if len(values) == len(starts) else np.add.reduceat(values, starts) / counts
