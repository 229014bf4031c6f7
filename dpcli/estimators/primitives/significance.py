"""Intervals and p-values for a figure that errs by privacy and by sampling at once."""

import math
from dataclasses import dataclass

from dpcli.core.bounds import Bounds
from dpcli.core.release import Estimate, Range
from dpcli.estimators.primitives.intervals import NORMAL_95, student_95
from dpcli.estimators.primitives.sampling import Spread

# Normal standard errors. The tail beyond is the least p-value: about 1e-16.
FARTHEST, HALVINGS = 8.3, 40


@dataclass(frozen=True)
class Uncertain:
    value: float
    # How far the 95% interval for privacy alone reaches, with whatever the method did to the data.
    below: float
    above: float
    spread: Spread
    long_tails: bool  # whether the noise may be one Laplace draw

    @classmethod
    def exact(cls, value: float, spread: Spread) -> "Uncertain":
        return cls(value, 0, 0, spread, False)

    @classmethod
    def noisy(
        cls, found: Estimate, bounds: Bounds | None, spread: Spread, long_tails: bool
    ) -> "Uncertain":
        (lo, hi), value = found.interval, found.estimate
        below, above = value - lo, hi - value
        # A side that a bound cut short says nothing of the noise.
        if bounds and (lo <= bounds.lo or hi >= bounds.hi):
            below = above = max(below, above)
        return cls(value, below, above, spread, long_tails)

    def minus(self, other: "Uncertain", spread: Spread) -> "Uncertain":
        """The two figures' noises are uncorrelated."""
        below, above = math.hypot(self.below, other.above), math.hypot(self.above, other.below)
        return Uncertain(self.value - other.value, below, above, spread, self.long_tails)

    @property
    def interval(self) -> Range:
        below, above = (self._reach(side, NORMAL_95) for side in (self.below, self.above))
        return self.value - below, self.value + above

    def p_value(self, null: float) -> float:
        """Two-sided: the level at which the interval ends at `null`, so the two always agree."""
        side, near, far = self.below if null < self.value else self.above, 0.0, FARTHEST
        for _ in range(HALVINGS):
            middle = (near + far) / 2
            short = self._reach(side, middle) < abs(self.value - null)
            near, far = (middle, far) if short else (near, middle)
        return _both_tails(near)

    def _reach(self, side: float, z: float) -> float:
        """One side of the interval, at the level that `z` has under the normal law."""
        laplace = math.log(_both_tails(z)) / math.log(0.05) * self.long_tails
        sampling = math.sqrt(self.spread.variance) * _student(z, self.spread.freedom)
        return math.hypot(side * max(z / NORMAL_95, laplace), sampling)


def _both_tails(z: float) -> float:
    return math.erfc(z / math.sqrt(2))


def _student(z: float, freedom: float) -> float:
    """Student's quantile at that level: a classic approximation, set right at 95%."""
    if freedom == math.inf:
        return z
    here, at_95 = (math.expm1(each**2 / (freedom - 0.5)) for each in (z, NORMAL_95))
    return student_95(math.floor(freedom + 1e-6)) * math.sqrt(here / at_95)
