"""A mean and a sum of squares that are gathered in blocks."""

from typing import Any, NamedTuple

from dpcli.core.units import Floats


class Moments(NamedTuple):
    size: Any  # of each column too, where they have blanks of their own
    mean: Any  # of each column, if there are columns
    squares: Any  # of the distances from the mean

    @classmethod
    def of(cls, numbers: Floats) -> "Moments":
        mean = numbers.mean(axis=0)
        return cls(len(numbers), mean, ((numbers - mean) ** 2).sum(axis=0))

    def joined(self, other: "Moments") -> "Moments":
        """As Chan, Golub and LeVeque do it, so that a large mean costs no precision."""
        size, gap = self.size + other.size, other.mean - self.mean
        share = other.size / (size + (size == 0))
        between = gap**2 * self.size * share
        return Moments(size, self.mean + gap * share, self.squares + other.squares + between)
