"""Where the users lie: a posterior over the centre and spread of a logistic law of their numbers.

Positions are in the data's units. Candidate centres are densest where thresholds have been asked,
so the grid zooms in with the questions.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.threshold_questions import (
    ThresholdCounts,
    normalised,
    weighted_quantiles,
)

CENTRES, LEAST_CENTRES_PER_GAP = 80, 2
# Logistic scales as shares of the bounds' width.
SPREADS = 2.0 ** -np.arange(2, 24, 0.8)
# The prior halves with about every second halving of the spread: very loose bounds are the rarer.
SPREAD_PRIOR_POWER = 0.6
# Prior odds for a candidate that fits what a range search has already found.
LIKELY_ODDS = 300
# Candidates this much less likely than the best are dropped from the predictive law.
NEGLIGIBLE = 1e-3
# The predictive quantiles among which the next thresholds are chosen.
PLACES = np.linspace(0.04, 0.96, 24).tolist()
_SHARES = (np.arange(8) + 0.5) / 8
LOGISTIC_POINTS = np.log(_SHARES / (1 - _SHARES))


@dataclass(frozen=True)
class Location:
    """Weighted candidates."""

    centres: Floats
    spreads: Floats
    weights: Floats

    @property
    def centre(self) -> float:
        return float(weighted_quantiles(self.centres, self.weights, [0.5])[0])

    @property
    def spread(self) -> float:
        return float(weighted_quantiles(self.spreads, self.weights, [0.5])[0])

    @property
    def least_spread(self) -> float:
        return float(weighted_quantiles(self.spreads, self.weights, [0.05])[0])

    @property
    def doubt(self) -> float:
        """The width of the centre's 90% interval, in units of a spread that is likely exceeded."""
        lo, hi = weighted_quantiles(self.centres, self.weights, [0.05, 0.95])
        return float((hi - lo) / self.least_spread)

    def predictive(self, shares: list[float]) -> Floats:
        """Where these shares of the users are expected to lie below."""
        points = self.centres[:, None] + self.spreads[:, None] * LOGISTIC_POINTS
        weights = np.repeat(self.weights, len(LOGISTIC_POINTS))
        return weighted_quantiles(points.ravel(), weights, shares)

    def questions(self, count: int, bounds: Bounds) -> list[float]:
        """Thresholds spread over the places where the candidates disagree most."""
        places = np.clip(self.predictive(PLACES), *bounds)
        above = np.tanh((self.centres[:, None] - places) / (2 * self.spreads[:, None]))
        disagreement = np.maximum(self.weights @ above**2 - (self.weights @ above) ** 2, 1e-9)
        # At a bound the answer is known, though the logistic law does not know it.
        disagreement[(places == bounds.lo) | (places == bounds.hi)] *= 1e-4
        shares = (np.arange(count) + 0.5) / count
        return weighted_quantiles(places, np.sqrt(disagreement), shares).tolist()


def locate(counts: ThresholdCounts, bounds: Bounds, likely: Bounds | None = None) -> Location:
    """`likely` is a part of the bounds in which the users are already thought to lie."""
    knots = np.unique(np.clip([*bounds, *(likely or ()), *counts.thresholds], *bounds))
    gaps = np.diff(knots)
    per_gap = max(CENTRES // len(gaps), LEAST_CENTRES_PER_GAP)
    centres = (knots[:-1, None] + gaps[:, None] * (np.arange(per_gap) + 0.5) / per_gap).ravel()
    # Spreads far below the gaps between thresholds cannot be told apart yet.
    finest = max(np.sort(gaps)[len(gaps) // 4] / bounds.width / 16, SPREADS[-1])
    spreads = bounds.width * SPREADS[finest <= SPREADS]
    log_prior = np.log(np.repeat(gaps, per_gap))[:, None] + SPREAD_PRIOR_POWER * np.log(spreads)
    if likely is not None:
        fits = (abs(centres - likely.centre) < likely.width / 2)[:, None] & (
            spreads < likely.width / 4
        )
        log_prior += np.log(LIKELY_ODDS) * fits
    # (centres, spreads, thresholds), in single precision because this is most of the work
    offsets = ((centres[:, None] - counts.thresholds) / bounds.width).astype(np.float32)
    halves = offsets[:, None, :] * (bounds.width / 2 / spreads[:, None]).astype(np.float32)
    weights = normalised(log_prior + counts.log_likelihood(0.5 + 0.5 * np.tanh(halves)))
    rows, columns = np.nonzero(weights > NEGLIGIBLE * weights.max())
    return Location(centres[rows], spreads[columns], weights[rows, columns])
