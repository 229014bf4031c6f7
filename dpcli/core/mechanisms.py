"""The mechanisms that a query may name, as plain data. `privacy.mechanisms` carries them out.

A mechanism's cost and noise follow from its own fields, before it sees any data.
"""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from dpcli.core.budget import Budget
from dpcli.core.calibration import (
    ODDS_PARTS,
    ceil_sqrt,
    gaussian_scale,
    laplace_scale,
    truthful_parts,
)

# Where each unit's vector is clipped to: [-1, 1] in every coordinate, or a unit ball.
Shape = Literal["box", "l1", "l2"]

# Grid steps from 0 to 1. Sums of 2^32 units and squared norms both fit in 64 bits.
FINEST_GRID = 2**30
# The grid is coarsened until the noise's scale is about this, so that draws fit in 64 bits.
LARGEST_SCALE = 2**48


@dataclass(frozen=True)
class RandomisedResponse:
    """A party of one unit reports one of `symbols` symbols, 0 upwards."""

    budget: Budget
    symbols: int = 2

    @property
    def truthful_parts(self) -> int:
        return truthful_parts(self.budget.alpha, self.symbols)

    @property
    def truthful(self) -> float:
        """The chance that the true symbol is kept; otherwise a uniform one is sent."""
        return self.truthful_parts / ODDS_PARTS


@dataclass(frozen=True)
class NoisySum:
    """A party reports the sum of its units' clipped vectors of `width` numbers, plus noise.

    The noise is discrete Gaussian when the budget has a δ, and discrete Laplace otherwise.
    """

    budget: Budget
    width: int = 1
    shape: Shape = "box"

    @cached_property
    def grid(self) -> int:
        """Grid steps from 0 to 1. Reports are whole numbers of steps."""
        return min(FINEST_GRID, max(1, LARGEST_SCALE // self._scale_on(1)))

    @cached_property
    def sensitivity(self) -> int:
        """The most that replacing a unit moves the sum, in steps: ℓ₂ with a δ, ℓ₁ without."""
        return self._sensitivity_on(self.grid)

    @cached_property
    def scale(self) -> int:
        return self._scale_on(self.grid)

    @property
    def variance(self) -> float:
        """Of the noise in each coordinate of one party's report, with 1 as the unit."""
        return (1 if self.budget.delta else 2) * (self.scale / self.grid) ** 2

    def _sensitivity_on(self, grid: int) -> int:
        # Two points of a shape lie at most its diameter apart: twice its largest norm.
        if self.budget.delta:
            stretch = self.width if self.shape == "box" else 1
        else:
            stretch = {"box": self.width**2, "l2": self.width, "l1": 1}[self.shape]
        return 2 * ceil_sqrt(stretch * grid**2)

    def _scale_on(self, grid: int) -> int:
        if self.budget.delta:
            return gaussian_scale(self.budget, self._sensitivity_on(grid))
        return laplace_scale(self.budget.alpha, self._sensitivity_on(grid))


@dataclass(frozen=True)
class SelectQuantile:
    """Each unit names one of `cells` cells; a party reports one with about `share` up to it."""

    budget: Budget
    cells: int
    share: float


@dataclass(frozen=True)
class SelectLargest:
    """A party reports the `count` of `width` coordinates whose sums lie farthest from 0.

    Each unit's numbers are clipped to [-1, 1], or to [0, 1] unless `signed`.
    """

    budget: Budget
    width: int
    count: int = 1
    signed: bool = True


@dataclass(frozen=True)
class ExactMoments:
    """No privacy: a party reports its units' means and then their variances. Model `none` only."""

    budget: None = None


Mechanism = RandomisedResponse | NoisySum | SelectQuantile | SelectLargest | ExactMoments


def quietest_sum(budget: Budget, width: int = 1, shape: Shape = "box") -> NoisySum:
    """Gaussian noise where the budget allows it and it is the smaller; else Laplace."""
    choices = (NoisySum(Budget(budget.alpha), width, shape), NoisySum(budget, width, shape))
    return min(choices, key=lambda mechanism: mechanism.variance)


def bit_signal(alpha: Fraction | float) -> float:
    """tanh(α/2): the share of a yes-or-no answer that survives randomised response."""
    return math.tanh(alpha / 2)
