"""From a noisy series to a true density, its distribution function and quantiles, on [0, 1].

The error bars are those of the series before it is made non-negative, which on the whole only
brings it nearer to any true density.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpcli.core.steps.density import cosines
from dpcli.core.units import Floats
from dpcli.estimators.density import Series
from dpcli.estimators.intervals import NORMAL_95

# Eight points for each half wave of the last term that there may be.
GAPS = 4096
GRID = np.arange(GAPS + 1) / GAPS


@dataclass(frozen=True)
class Shape:
    series: Series

    def density(self, places: Floats) -> Floats:
        return np.interp(places, GRID, self._heights)

    def cdf(self, places: Floats) -> Floats:
        return np.interp(places, GRID, self._running)

    def quantile(self, share: float) -> float:
        """Where the distribution function first reaches `share`."""
        if not 0 < share < 1:
            return float(share >= 1)
        after = int(np.searchsorted(self._running, share))
        return float(np.interp(share, self._running[after - 1 : after + 1], GRID[after - 1 :][:2]))

    def density_error(self, places: Floats) -> Floats:
        return self._error(cosines(places, self._orders))

    def cdf_error(self, places: Floats) -> Floats:
        waves = np.pi * self._orders
        return self._error(math.sqrt(2) * np.sin(np.outer(places, waves)) / waves)

    def quantile_interval(self, share: float) -> tuple[float, float]:
        """Woodruff's interval: the quantiles at the two ends of the share's own 95% interval."""
        margin = NORMAL_95 * float(self.cdf_error(np.array([self.quantile(share)]))[0])
        return self.quantile(share - margin), self.quantile(share + margin)

    @property
    def _orders(self) -> Floats:
        return np.arange(1.0, len(self.series.values) + 1)

    def _error(self, weights: Floats) -> Floats:
        return np.sqrt(np.maximum(((weights @ self.series.covariance) * weights).sum(axis=1), 0))

    @cached_property
    def _heights(self) -> Floats:
        """The nearest density in L²: the series less a constant, cut off at 0."""
        # A cosine series is the real part of a Fourier series of twice the period.
        waves = np.fft.rfft(np.append(1, math.sqrt(2) * self.series.values), 2 * GAPS).real
        lo, hi = 0.0, float(waves.max())
        for _ in range(60):
            level = (lo + hi) / 2
            too_much = np.trapezoid(np.maximum(waves - level, 0), GRID) > 1
            lo, hi = (level, hi) if too_much else (lo, level)
        heights = np.maximum(waves - lo, 0)
        return heights / np.trapezoid(heights, GRID)

    @cached_property
    def _running(self) -> Floats:
        running = np.append(0, np.cumsum(self._heights[1:] + self._heights[:-1]))
        return running / running[-1]
