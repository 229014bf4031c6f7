"""An interval for any formula of noisy totals: all that it takes within their noise.

For a plain ratio that is Fieller's interval, and for small noise it is the delta method's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import Bounds
from dpcli.core.formula import Formula
from dpcli.core.units import Floats

# Each climb tries these shares of the way to the edge, since a square may peak before it.
CLIMBS, STRIDES = 12, (1, 1 / 2, 1 / 5, 1 / 20)
# A step along the imaginary axis gives a slope with no loss of digits.
TINY_STEP = 1e-20
Function = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Quotients:
    """Each group's totals are `mix` times those of the terms, and have uncorrelated noise."""

    formula: Formula
    totals: Floats  # (groups, terms)
    errors: Floats
    reach: float  # standard errors in half of a 95% interval
    mix: Floats  # its last row is a weight times the size
    scales: Sequence[float]

    def figures(self, limits: Bounds) -> tuple[Floats, Floats, Floats, NDArray[np.bool_]]:
        """The values, their errors, their intervals, and which are lost in the noise."""
        with np.errstate(all="ignore"):
            weak = np.abs(self.totals[:, -1]) <= self.reach * self.errors[:, -1]
            for divisor in self.formula.divisors:
                weak |= ~(self._extreme(self._of_means(divisor), -1) > 0)
            ends = np.column_stack([self._extreme(self.value, side) for side in (-1, 1)])
            weak |= ~np.isfinite(ends).all(axis=1)
            ends = np.where(weak[:, None], limits, ends).clip(*limits)
            values = np.nan_to_num(self.value(self._steadied(weak)), nan=limits.clip(0))
            errors = np.linalg.norm(self._slopes(self.value, self.totals, self.errors), axis=1)
        values, half = values.clip(*ends.T), np.diff(ends)[:, 0] / 2
        errors = np.where(weak, half, np.fmin(errors, np.maximum(half, errors / self.reach)))
        lost = weak | (half >= limits.width / 4) | ((ends[:, 0] <= 0) & (limits.lo == 0))
        return values, errors, ends, lost

    def value(self, totals: Floats) -> Floats:
        size = totals[:, -1].real / self.mix[-1, -1]
        return self.formula.value(self.means(totals), size, self.scales)

    def means(self, totals: Floats) -> list[Floats]:
        mixed = totals[:, :-1] / totals[:, -1:] * self.mix[-1, -1] - self.mix[:-1, -1]
        return list(np.linalg.inv(self.mix[:-1, :-1]) @ mixed.T)

    def influence(self) -> Floats:
        """(groups, terms): how far a group's value moves with each term's own total."""
        with np.errstate(all="ignore"):
            sizes = np.abs(self.totals).max(axis=1, keepdims=True) + 0 * self.totals
            slopes = self._slopes(self.value, self.totals, sizes) / sizes
        return np.where(np.isfinite(slopes), slopes, 0) @ self.mix

    def _of_means(self, function: Callable[[Sequence[Floats]], Floats]) -> Function:
        return lambda totals: function(self.means(totals))

    def _steadied(self, weak: NDArray[np.bool_]) -> Floats:
        """A divisor that may be 0 would throw the value anywhere, so it stays at its anchor."""
        return np.where(weak[:, None], np.eye(len(self.mix))[-1] * self.errors, self.totals)

    def _extreme(self, function: Function, side: int) -> Floats:
        """The least or the most within `reach` standard errors, by climbing along its slope."""
        point, best = self.totals, side * function(self.totals)
        for _ in range(CLIMBS):
            slopes = self._slopes(function, point, self.errors)
            slopes /= np.maximum(np.abs(slopes).max(axis=1, keepdims=True), 1e-300)
            length = np.maximum(np.linalg.norm(slopes, axis=1, keepdims=True), 1)
            start, edge = point, self.totals + side * self.reach * self.errors * slopes / length
            for stride in STRIDES:
                tried = start + stride * (edge - start)
                height = side * function(tried)
                point = np.where((height > best)[:, None], tried, point)
                best = np.maximum(best, height)
        return side * best

    def _slopes(self, function: Function, point: Floats, steps: Floats) -> Floats:
        """The change in the function over one step in each total."""
        moves = (1j * TINY_STEP * steps * each for each in np.eye(point.shape[1]))
        return np.column_stack([function(point + each).imag for each in moves]) / TINY_STEP


def rooted(values: Floats, errors: Floats, ends: Floats) -> tuple[Floats, Floats, Floats]:
    roots = np.sqrt(np.maximum(values, 0))
    return (
        roots,
        errors / np.maximum(np.maximum(2 * roots, np.sqrt(errors)), 1e-300),
        np.sqrt(np.maximum(ends, 0)),
    )
