"""Steps for least squares on a unit's rows.

`Standardise` and `Splines` turn each row into its terms followed by its response. `Products`,
`Scores` and `Leanings` then average over the unit's rows, which so share one unit of weight.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.steps import Step
from dpcli.core.units import Floats

CUBIC = 3


@dataclass(frozen=True)
class Standardise(Step):
    """Each row as 1 and then (x − centre)/scale for `columns`, each first clipped to [lo, hi].

    The last of the columns is the response.
    """

    columns: tuple[int, ...]
    lo: tuple[float, ...]
    hi: tuple[float, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]


@dataclass(frozen=True)
class Downweight(Step):
    """Shrink each row as a whole, response too, until its features' ℓ₂ norm is within `radius`."""

    radius: float


@dataclass(frozen=True)
class Splines(Step):
    """A row that holds 1, a time in [-1, 1] and a response, as B-splines and the response."""

    terms: int


@dataclass(frozen=True)
class Products(Step):
    """The unit's mean of column `left[i]` times column `right[i]`. A vector counts as one row."""

    left: tuple[int, ...]
    right: tuple[int, ...]


@dataclass(frozen=True)
class Scores(Step):
    """The unit's mean of each term times the residual."""

    coefficients: tuple[float, ...]


@dataclass(frozen=True)
class Leanings(Step):
    """The unit's mean of each feature times the residual's sign, scaled to a mean square of 1.

    The features numbered in `left_out`, from 0, count as 0.
    """

    coefficients: tuple[float, ...]
    left_out: tuple[int, ...]


@dataclass(frozen=True)
class Mix(Step):
    """A square matrix, given row after row, times each of the unit's rows, or its vector."""

    matrix: tuple[float, ...]


@dataclass(frozen=True)
class Shells(Step):
    """The unit's vector in one of several blocks, with zeros in the others.

    The block is that of the least of the ascending `radii` that holds the vector in the ℓ₁ or ℓ₂
    norm, or else the last. It has the vector over that radius, and then the slack: the number
    that brings the block's norm up to 1.
    """

    power: int
    radii: tuple[float, ...]


@dataclass(frozen=True)
class RowCells(Step):
    """The share of the unit's rows in each cell that the ascending `edges` cut `column` into."""

    column: int
    edges: tuple[float, ...]


@dataclass(frozen=True)
class WithSquares(Step):
    """Each number x, clipped to [-1, 1], and then (1 − x²)/2 for each. A pair's ℓ₁ norm is ≤ 1."""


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
