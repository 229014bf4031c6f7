"""A sum of clipped vectors, with Laplace or Gaussian noise."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.protection import Neighbours, Protection
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.core.wording import roughly
from dpcli.privacy.calibration import ceil_sqrt, gaussian_scale, laplace_scale
from dpcli.privacy.clipping import Shape, clipped_sums
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import FAR, FARTHEST_NOISE, Mechanism, WorstCase
from dpcli.privacy.samplers import discrete_gaussian, discrete_laplace
from dpcli.privacy.steps.step import WIDEST

# Grid steps from 0 to 1. Sums of 2^32 units and squared norms both fit in 64 bits.
FINEST_GRID = 2**30
# The grid is coarsened until the noise's scale is about this, so that draws fit in 64 bits.
LARGEST_SCALE = 2**48
# A count that is this many times as precise as the sums gains nothing from a longer step.
LONGEST_COUNT_STEP = 4
# At a usual δ, Gaussian noise shows its loss only in events too rare to count. Here it does not.
LOOSE_DELTA = Fraction(1, 100)


class NoisySum(Mechanism, frozen=True):
    """A party reports the sum of its units' clipped vectors of `width` numbers, plus noise.

    The noise is discrete Gaussian when the budget has a δ, and discrete Laplace otherwise.
    If `counted`, each usable unit also adds a step c to one more number.

    (α, δ)-private: each vector is put on the grid inside the shape before it is summed, so its
    norm is at most the shape's radius R, and with the step at most ‖(R, c)‖. That much moves when a
    unit comes, goes or turns blank, and 2R when its vector changes. The noise is scaled to the
    first under `add-remove`, and to 2R under `replace`, where c keeps ‖(R, c)‖ within that.
    One counted number x is sent as 1 + x and 1 − x under `add-remove`, of ℓ₁ norm 2 (Kulesza,
    Suresh and Wang 2023).
    """

    width: int = 1
    shape: Shape = "box"
    neighbours: Neighbours = Neighbours.REPLACE
    counted: bool = False

    takes_delta = True

    @cached_property
    def grid(self) -> int:
        """Grid steps from 0 to 1. Reports are whole numbers of steps."""
        return min(FINEST_GRID, max(1, LARGEST_SCALE // self._scale_on(1)))

    @cached_property
    def sensitivity(self) -> int:
        """The most that a neighbour moves the sum, in steps: ℓ₂ with a δ, ℓ₁ without."""
        return self._sensitivity_on(self.grid)

    @cached_property
    def scale(self) -> int:
        return self._scale_on(self.grid)

    @property
    def variance(self) -> float:
        """Of the noise in each of one party's sums, with 1 as the unit."""
        return (1 if self.budget.delta else 2) * (self.scale / self.grid) ** 2 / (1 + self._paired)

    @property
    def count_variance(self) -> float:
        return self.variance * (self.grid / self._count_step(self.grid)) ** 2

    def cost(self, neighbours: Neighbours) -> Budget:
        return Protection(neighbours=neighbours).price(self.budget, self.neighbours)

    def read(self, answers: Ints | Floats) -> tuple[Floats, Floats]:
        """Each party's sums, with 1 as the unit, and its count if there is one."""
        if self._paired:
            above, below = answers[:, :1] / self.grid, answers[:, 1:] / self.grid
            return (above - below) / 2, (above + below) / 2
        counts = answers[:, self.width :] / max(self._count_step(self.grid), 1)
        return answers[:, : self.width] / self.grid, counts

    def pooled(self, answers: Ints) -> Floats:
        """The total of the parties' sums."""
        every = answers.reshape(-1, self.answer_length).sum(axis=0, dtype=float, keepdims=True)
        return self.read(every)[0][0]

    @property
    def _paired(self) -> bool:
        lone = self.counted and self.width == 1 and not self.budget.delta
        return lone and self.neighbours == Neighbours.ADD_REMOVE

    def _radius(self, grid: int) -> int:
        if self.budget.delta:
            stretch = self.width if self.shape == "box" else 1
        else:
            stretch = {"box": self.width**2, "l2": self.width, "l1": 1}[self.shape]
        return ceil_sqrt(stretch * grid**2)

    def _count_step(self, grid: int) -> int:
        if not self.counted:
            return 0
        radius = self._radius(grid)
        if self.neighbours == Neighbours.REPLACE:
            free = math.isqrt(3 * radius**2) if self.budget.delta else radius
            return min(free, LONGEST_COUNT_STEP * grid)
        return grid if self.budget.delta or self._paired else min((radius + 1) // 2, grid)

    def _sensitivity_on(self, grid: int) -> int:
        radius, step = self._radius(grid), self._count_step(grid)
        if self.neighbours == Neighbours.REPLACE:
            return 2 * radius
        return ceil_sqrt(radius**2 + step**2) if self.budget.delta else radius + step

    def _scale_on(self, grid: int) -> int:
        if self.budget.delta:
            return gaussian_scale(self.budget, self._sensitivity_on(grid))
        return laplace_scale(self.budget.alpha, self._sensitivity_on(grid))

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        sums = clipped_sums(data, sizes, self.width, self.shape, self.grid)
        if not self.counted:
            return sums
        counts = sizes[:, None].astype(np.int64) * self._count_step(self.grid)
        return np.hstack([counts + sums, counts - sums] if self._paired else [sums, counts])

    def blank_totals(self) -> Ints:
        return np.zeros(self.answer_length, np.int64)

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        sample = discrete_gaussian if self.budget.delta else discrete_laplace
        return totals + sample(entropy, self.scale, totals.size).reshape(totals.shape)

    def check(self, local: bool) -> None:
        require(1 <= self.width <= WIDEST, "a sum's width is out of range")

    @property
    def answer_length(self) -> int:
        return self.width + self.counted

    @property
    def draws(self) -> int:
        return self.answer_length

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        most = max(self.grid * (1 + self._paired), self._count_step(self.grid))
        return max(map(abs, numbers)) <= min(units * most + FARTHEST_NOISE * self.scale, 2**62)

    def consent(self) -> str:
        totals = "the total" if self.width == 1 else f"{self.width:,} totals"
        return (
            f"{totals} of the results (each limited to between -1 and 1)"
            f"{' and a count of them' * self.counted}, with random "
            f"{'Gaussian' if self.budget.delta else 'Laplace'} noise of about "
            f"±{roughly(self.variance**0.5)} in {'the' if self.width == 1 else 'each'} total"
        )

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
        yield from cls._counted_cases("counted Laplace", pure)
        if budget.delta:
            yield from cls._counted_cases("counted Gaussian, large δ", loose)
        apart = Neighbours.ADD_REMOVE
        paired, at_half = (cls(Budget(pure.alpha / k), 1, "box", apart, True) for k in (1, 2))
        yield WorstCase("paired Laplace, removed", paired, None, FAR, neighbours=apart)
        # Under `replace` it costs twice its budget.
        yield WorstCase("paired Laplace, changed", at_half, -FAR, FAR)
        yield WorstCase(
            "discrete Laplace, removed", cls(pure, 1, "box", apart), None, FAR, neighbours=apart
        )

    @classmethod
    def _counted_cases(cls, name: str, budget: Budget) -> Iterator[WorstCase]:
        apart, high = Neighbours.ADD_REMOVE, [FAR, FAR]
        yield WorstCase(f"{name}, changed", cls(budget, counted=True), -FAR, FAR)
        yield WorstCase(f"{name}, blank", cls(budget, counted=True), None, FAR)
        yield WorstCase(
            f"{name}, removed",
            cls(budget, 2, "l2", apart, True),
            None,
            high,
            [[0, 0]],
            neighbours=apart,
        )

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        one, other = (sent - first) / self.scale, (sent - second) / self.scale
        if self.budget.delta:
            return ((one - other) * (one + other)).sum(axis=1) / 2
        return (np.abs(one) - np.abs(other)).sum(axis=1)


def least_noisy_sum(
    budget: Budget,
    width: int = 1,
    shape: Shape = "box",
    neighbours: Neighbours = Neighbours.REPLACE,
    counted: bool = False,
) -> NoisySum:
    """Gaussian noise where the budget allows it and it is the smaller; else Laplace."""
    choices = (
        NoisySum(each, width, shape, neighbours, counted) for each in (Budget(budget.alpha), budget)
    )
    return min(choices, key=lambda mechanism: mechanism.variance)
