"""From a noisy series to a true density and its distribution function on [0, 1], with bands."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.estimators.density import BINS
from dpcli.estimators.density.estimate import Series
from dpcli.estimators.density.measured import Measured
from dpcli.estimators.primitives.intervals import NORMAL_95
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

    def density_band(self, places: Floats) -> Floats:
        """(places, 2): for the table's own series, which may dip below 0 beside a spike."""
        # A tie lies up to half a bin from its bin's centre, and its spike with it.
        here, *beside = (cosines(places + shift / BINS, self._orders) for shift in (0, -0.5, 0.5))
        moved = np.abs((np.array(beside) - here) @ self.series.values).max(axis=0)
        return 1 + self._drawn.intervals(here) + np.outer(moved, [-1, 1])

    def cdf_band(self, places: Floats) -> Floats:
        weights = cosine_integrals(places, self._orders)
        return places[:, None] + self._drawn.intervals(weights)

    @cached_property
    def rank_error(self) -> float:
        """The largest standard error that noise gives the distribution function."""
        weights = cosine_integrals(GRID[:: GAPS // 16], self._orders)
        return math.sqrt((weights**2 @ self._drawn.terms.variances).max())

    @cached_property
    def _drawn(self) -> Measured:
        return self.series.measured.first(len(self.series.values))

    @property
    def _orders(self) -> Floats:
        return np.arange(1.0, len(self.series.values) + 1)

    @cached_property
    def _heights(self) -> Floats:
        # A cosine series is the real part of a Fourier series of twice the period.
        waves = np.fft.rfft(np.append(1, math.sqrt(2) * self.series.values), 2 * GAPS).real
        heights = _nearest_density(waves)
        # The ripples beside a sharp peak are not noise. Evening them out everywhere would take mass
        # from the tails, and so move the quantiles.
        if np.abs(_integral(heights) - _integral(waves)).max() > MOST_MOVED * self.rank_error:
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


def tabulated(curves: Curves, bounds: Bounds, span: Bounds, count: int) -> list[list[float]]:
    """At even places of `span`: x; the density, its error; the cdf, its error; the density's band.

    Outside the series' own `bounds` the density is 0.
    """
    first, last = ((end - bounds.lo) / bounds.width for end in span)
    places = np.linspace(first, last, count)
    scale, places = ((places >= 0) & (places <= 1)) / bounds.width, places.clip(0, 1)
    heights, shares, band = curves.density(places), curves.cdf(places), curves.density_band(places)
    columns = (
        np.linspace(*span, count),
        scale * heights,
        scale * _spanning(heights, band),
        shares,
        _spanning(shares, curves.cdf_band(places)),
        scale * np.minimum(band[:, 0], heights),
        scale * np.maximum(band[:, 1], heights),
    )
    return (np.column_stack(columns) + 0.0).tolist()  # with no −0


def _spanning(values: Floats, band: Floats) -> Floats:
    """Errors such that ±1.96 of them holds the band, however far shrinking moved the values."""
    return np.abs(band - values[:, None]).max(axis=1) / NORMAL_95
