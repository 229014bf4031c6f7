"""A least-squares problem as the sites are to see it, with limits on what one row can add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.column_ranges import ColumnRange, scaled_rows
from dpcli.estimators.primitives.norm_bins import Reach
from dpcli.privacy.steps.regression import Downweight, Mix, Standardise
from dpcli.privacy.steps.step import Summary, as_tuple

# The mean of |x| squared, over the mean of x², for a normal number.
NORMAL_EVENNESS = 2 / math.pi


@dataclass(frozen=True)
class Design:
    rows: Summary  # turns each row into its terms and then its response
    extremes: Floats  # the largest size of each term and of the response, inside the bounds
    lumps: Floats  # 1 for each of those that has one value in nearly all rows, else 0
    longest: float = math.inf  # a limit on the features' ℓ₂ norm, beside that from `extremes`
    weighted: bool = False  # whether some row inside the bounds may lose weight
    stretch: float = 0  # the response's

    @property
    def size(self) -> int:
        return len(self.extremes) - 1

    @property
    def radius(self) -> float:
        return min(self.longest, float(np.linalg.norm(self.extremes[1:-1])))

    def downweighted(self, radius: float) -> "Design":
        if radius >= self.radius:
            return self
        extremes = np.append(np.minimum(self.extremes[:-1], radius), self.extremes[-1])
        rows = (*self.rows, Downweight(radius))
        return replace(self, rows=rows, extremes=extremes, longest=radius, weighted=True)

    def mixed(self, matrix: Floats) -> "Design":
        """The same problem with `matrix` times the terms in their place."""
        with_response = np.eye(self.size + 1)
        with_response[:-1, :-1] = matrix
        rows = (*self.rows, Mix(as_tuple(with_response)))
        longest = float(np.linalg.norm(matrix, 2)) * math.hypot(1, self.radius)
        extremes = np.abs(with_response) @ self.extremes
        return replace(self, rows=rows, extremes=extremes, longest=longest)

    def largest_residual(self, anchor: Floats) -> float:
        return float(self.extremes[-1] + np.abs(anchor) @ self.extremes[:-1])

    def score_reach(self, anchor: Floats) -> Reach:
        terms = self.extremes[:-1]
        # The few rows off a lump may be too few to see, and yet they make the fit.
        stretch = math.inf if self.lumps[-1] else float((terms * self.lumps[:-1]).max())
        l1_per_l2 = math.sqrt(1 + NORMAL_EVENNESS * (self.size - 1))
        return Reach(terms * self.largest_residual(anchor), l1_per_l2, stretch=stretch)


def linear_design(ranges: Sequence[ColumnRange], columns: Sequence[int]) -> Design:
    """An intercept, and then these columns."""
    extremes = np.array([1, *(ranges[index].extreme for index in columns)])
    lumps = np.array([0.0, *(ranges[index].lump for index in columns)])
    rows, response = (scaled_rows(ranges, columns),), ranges[columns[-1]]
    return Design(rows, extremes, lumps, stretch=response.stretch)


def to_data_units(step: Standardise) -> tuple[Floats, Floats]:
    """The matrix and the offset that turn coefficients into those for the columns as they are."""
    centre, scale = np.array(step.centre), np.array(step.scale)
    matrix = np.diag(scale[-1] / np.append(1, scale[:-1]))
    matrix[0, 1:] = -centre[:-1] * np.diag(matrix)[1:]
    return matrix, np.append(centre[-1], np.zeros(len(centre) - 1))
