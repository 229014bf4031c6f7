"""A mean and a sum of squares that are gathered in blocks."""

from typing import Any, NamedTuple

from dpcli.core.units import Floats


class Moments(NamedTuple):
    size: int
    mean: Any  # of each column, if there are columns
    squares: Any  # of the distances from the mean

    @classmethod
    def of(cls, numbers: Floats) -> "Moments":
        mean = numbers.mean(axis=0)
        return cls(len(numbers), mean, ((numbers - mean) ** 2).sum(axis=0))

    def joined(self, other: "Moments") -> "Moments":
        """As Chan, Golub and LeVeque do it, so that a large mean costs no precision."""
        size, gap = self.size + other.size, other.mean - self.mean
        between = gap**2 * (self.size * other.size / size)
        return Moments(
            size, self.mean + gap * (other.size / size), self.squares + other.squares + between
        )
