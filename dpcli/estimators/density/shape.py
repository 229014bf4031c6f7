"""From a noisy series to a true density, its distribution function and quantiles, on [0, 1].

The error bars are those of the series before it is made non-negative, which on the whole only
brings it nearer to any true density.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.estimators.density.estimate import Series
from dpcli.privacy.steps.density import cosines

# Eight points for each half wave of the last term that there may be.
GAPS = 4096
GRID = np.arange(GAPS + 1) / GAPS
# Standard errors by which making the series a density may move its distribution function.
MOST_MOVED = 2.0


@dataclass(frozen=True)
class Curves:
    series: Series

    def density(self, places: Floats) -> Floats:
        return np.interp(places, GRID, self._heights)

    def cdf(self, places: Floats) -> Floats:
        return np.interp(places, GRID, self._running)

    def quantile(self, share: float) -> float:
        """Where the distribution function first reaches `share`."""
        after = int(np.searchsorted(self._running, share))
        return float(np.interp(share, self._running[after - 1 : after + 1], GRID[after - 1 :][:2]))

    def density_error(self, places: Floats) -> Floats:
        return self._error(cosines(places, self._orders))

    def cdf_error(self, places: Floats) -> Floats:
        return self._error(cosine_integrals(places, self._orders))

    def rank_error(self, share: float) -> float:
        return float(self.cdf_error(np.array([self.quantile(share)]))[0])

    @property
    def _orders(self) -> Floats:
        return np.arange(1.0, len(self.series.values) + 1)

    def _error(self, weights: Floats) -> Floats:
        return np.sqrt(np.maximum(((weights @ self.series.covariance) * weights).sum(axis=1), 0))

    @cached_property
    def _heights(self) -> Floats:
        # A cosine series is the real part of a Fourier series of twice the period.
        waves = np.fft.rfft(np.append(1, math.sqrt(2) * self.series.values), 2 * GAPS).real
        heights = _nearest_density(waves)
        moved = np.abs(_integral(heights) - _integral(waves)).max()
        # The ripples beside a sharp peak are not noise. Evening them out everywhere would take mass
        # from the tails, and so move the quantiles by more than their error bars allow.
        if moved > MOST_MOVED * self.cdf_error(GRID[:: GAPS // 16]).max():
            heights = _nearest_distribution(waves)
        return heights / _integral(heights)[-1]

    @cached_property
    def _running(self) -> Floats:
        running = _integral(self._heights)
        return running / running[-1]


def cosine_integrals(places: Floats, orders: Floats) -> Floats:
    """(places, orders): the integral of each of `cosines` from 0 to each place."""
    return math.sqrt(2) * np.sin(np.pi * np.outer(places, orders)) / (np.pi * orders)


def _integral(heights: Floats) -> Floats:
    return np.append(0, np.cumsum(heights[1:] + heights[:-1])) / (2 * GAPS)


def _nearest_density(waves: Floats) -> Floats:
    """The nearest density in L²: the series less a constant, cut off at 0."""
    lo, hi = 0.0, float(waves.max())
    for _ in range(60):
        level = (lo + hi) / 2
        too_much = _integral(np.maximum(waves - level, 0))[-1] > 1
        lo, hi = (level, hi) if too_much else (lo, level)
    return np.maximum(waves - lo, 0)


def _nearest_distribution(waves: Floats) -> Floats:
    """The slope of the rising function that strays least from the series' integral."""
    running = _integral(waves)
    rising = (np.maximum.accumulate(running) + np.minimum.accumulate(running[::-1])[::-1]) / 2
    inside = np.clip(rising, 0, 1)
    inside[[0, -1]] = 0, 1
    return np.gradient(inside, GRID)


def tabulated(density: Curves, bounds: Bounds, span: Bounds, count: int) -> list[list[float]]:
    """At even places of `span`: x, the density and its error, the distribution function and its.

    Outside the series' own `bounds` the density is 0.
    """
    first, last = ((end - bounds.lo) / bounds.width for end in span)
    places = np.linspace(first, last, count)
    inside, places = (places >= 0) & (places <= 1), places.clip(0, 1)
    columns = (
        np.linspace(*span, count),
        inside * density.density(places) / bounds.width,
        inside * density.density_error(places) / bounds.width,
        density.cdf(places),
        density.cdf_error(places),
    )
    return np.column_stack(columns).tolist()
