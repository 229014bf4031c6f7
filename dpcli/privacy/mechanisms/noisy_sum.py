"""A sum of clipped vectors, with Laplace or Gaussian noise."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.privacy.calibration import ceil_sqrt, gaussian_scale, laplace_scale
from dpcli.privacy.clipping import Shape, clipped_sums
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import FAR, Mechanism, WorstCase, zeros
from dpcli.privacy.samplers import discrete_gaussian, discrete_laplace
from dpcli.privacy.steps.step import WIDEST

# Grid steps from 0 to 1. Sums of 2^32 units and squared norms both fit in 64 bits.
FINEST_GRID = 2**30
# The grid is coarsened until the noise's scale is about this, so that draws fit in 64 bits.
LARGEST_SCALE = 2**48
# Honest noise goes this many scales out with a chance of e^-40, or 4e-18.
FARTHEST_NOISE = 40
# At a usual δ, Gaussian noise shows its loss only in events too rare to count. Here it does not.
LOOSE_DELTA = Fraction(1, 100)


class NoisySum(Mechanism, frozen=True):
    """A party reports the sum of its units' clipped vectors of `width` numbers, plus noise.

    The noise is discrete Gaussian when the budget has a δ, and discrete Laplace otherwise.
    (α, δ)-private: each vector is put on the grid inside the shape before it is summed, so
    replacing one moves the sum by at most the shape's diameter, to which the noise is scaled.
    """

    width: int = 1
    shape: Shape = "box"

    takes_delta = True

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

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        return clipped_sums(data, sizes, self.width, self.shape, self.grid)

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        sample = discrete_gaussian if self.budget.delta else discrete_laplace
        return totals + sample(entropy, self.scale, totals.size).reshape(totals.shape)

    def check(self, local: bool) -> None:
        require(1 <= self.width <= WIDEST, "a sum's width is out of range")

    @property
    def answer_length(self) -> int:
        return self.width

    @property
    def draws(self) -> int:
        return self.answer_length

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return max(map(abs, numbers)) <= units * self.grid + FARTHEST_NOISE * self.scale

    def neutral(self, units: int, entropy: Entropy) -> UnitData:
        return zeros(self.width, units)

    def consent(self) -> str:
        sums = "a clipped sum" if self.width == 1 else f"{self.width:,} clipped sums"
        return f"{sums} with {'Gaussian' if self.budget.delta else 'Laplace'} noise"

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        pure, loose = Budget(budget.alpha), Budget(budget.alpha, LOOSE_DELTA)
        low, high = [-FAR, -FAR], [FAR, FAR]
        yield WorstCase("discrete Laplace", cls(pure), -FAR, FAR)
        yield WorstCase("discrete Laplace, box", cls(pure, 2), low, high)
        yield WorstCase("discrete Laplace, ℓ₁ ball", cls(pure, 2, "l1"), low, high)
        yield WorstCase("discrete Laplace, ℓ₂ ball", cls(pure, 2, "l2"), low, high)
        yield WorstCase(
            "discrete Laplace, sparse", cls(pure, 2, "l1"), [1, -FAR], [1, FAR], keyed=True
        )
        if budget.delta:
            yield WorstCase("discrete Gaussian", cls(budget), -FAR, FAR)
            yield WorstCase("discrete Gaussian, box, large δ", cls(loose, 2), low, high)
            yield WorstCase("discrete Gaussian, ℓ₂ ball, large δ", cls(loose, 2, "l2"), low, high)

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        one, other = (sent - first) / self.scale, (sent - second) / self.scale
        if self.budget.delta:
            return ((one - other) * (one + other)).sum(axis=1) / 2
        return (np.abs(one) - np.abs(other)).sum(axis=1)


def least_noisy_sum(budget: Budget, width: int = 1, shape: Shape = "box") -> NoisySum:
    """Gaussian noise where the budget allows it and it is the smaller; else Laplace."""
    choices = (NoisySum(Budget(budget.alpha), width, shape), NoisySum(budget, width, shape))
    return min(choices, key=lambda mechanism: mechanism.variance)
