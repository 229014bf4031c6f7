"""Figures from noisy totals: a ratio, a weighted sum, a crossing. None where noise hides one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.study.readout.totals import Total

# Standard errors in half of a 95% interval for Laplace noise, which has the longest tails here.
REACH = 2.12
# The same for all of the runs of points that a crossing is tested on, taken together.
RUNS_REACH = 2.7
ANYWHERE = Bounds(-math.inf, math.inf)


class Figure(NamedTuple):
    value: float
    error: float
    interval: Bounds

    @classmethod
    def around(cls, value: float, error: float) -> "Figure":
        return cls(value, error, Bounds(value - REACH * error, value + REACH * error))

    def within(self, ends: Bounds) -> "Figure | None":
        """None if it says no more than that it lies between them."""
        lo, hi = self.interval
        if lo <= ends.lo and hi >= ends.hi:
            return None
        return Figure(ends.clip(self.value), self.error, Bounds(ends.clip(lo), ends.clip(hi)))


def is_clear(count: float, error: float) -> bool:
    """Whether it can be divided by."""
    return count > REACH * error


def ratio(
    centre: float, top: float, variance: float, count: float, error: float, covariance: float = 0
) -> Figure | None:
    """`centre` plus top/count, with Fieller's interval, which holds however noisy the count is."""
    if not is_clear(count, error):
        return None
    lead, lean, mean = count**2 - (REACH * error) ** 2, REACH**2 * covariance, top / count
    middle = centre + (top * count - lean) / lead
    square = (top * error) ** 2 + lead * variance + covariance * (lean - 2 * top * count)
    half = REACH * math.sqrt(max(square, 0)) / lead
    spread = math.sqrt(max(variance + (mean * error) ** 2 - 2 * mean * covariance, 0)) / count
    return Figure(centre + mean, spread, Bounds(middle - half, middle + half))


def weighted_means(weights: Floats, totals: Sequence[Total]) -> tuple[Floats, Floats]:
    """For each row of weights, that sum of the totals' means, and its standard error."""
    means, variances, drifts = np.array([(t.mean, t.mean_variance, t.drift) for t in totals]).T
    return weights @ means, np.sqrt(weights**2 @ variances + (weights @ drifts) ** 2)


def crossing(points: Sequence[float], heights: Floats, ends: Bounds) -> Figure | None:
    """Where a rising function crosses 0, from its heights in standard errors at ascending points.

    A gap is ruled out if a run of points just after it is clearly below 0, or one before it above.
    """
    edges, sums = [ends.lo, *points, ends.hi], np.append(0, np.cumsum(heights))
    gaps, doubts = np.arange(len(sums)), np.zeros(len(sums))
    for length in 2 ** np.arange(len(points).bit_length()):
        after, before = np.minimum(gaps + length, len(points)), np.maximum(gaps - length, 0)
        against = np.maximum(sums - sums[after], sums - sums[before]) / math.sqrt(length)
        doubts = np.maximum(doubts, against)
    best = int(np.argmin(sums))
    kept = [best, *np.flatnonzero(doubts <= RUNS_REACH)]
    interval = Bounds(edges[min(kept)], edges[max(kept) + 1])
    if not math.isfinite(interval.width):
        return None
    value = (edges[best] + edges[best + 1]) / 2
    return Figure(value, interval.width / (2 * REACH), interval).within(ends)
