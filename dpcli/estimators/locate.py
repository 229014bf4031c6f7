"""Where the users lie: a posterior over the centre and spread of a logistic law of their numbers.

Positions are in the data's units. Candidate centres are densest where thresholds have been asked,
so the grid zooms in with the questions.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.estimators.thresholds import Tally, normalised, weighted_quantiles

CENTRES_PER_GAP = 6
# Logistic scales as shares of the bounds' width, in steps of √2.
SPREADS = 2.0 ** (-np.arange(3, 46) / 2)
# The prior halves with about every second halving of the spread: very loose bounds are the rarer.
SPREAD_PRIOR_POWER = 0.4
# Candidates this much less likely than the best are dropped from the predictive law.
NEGLIGIBLE = 1e-4
_SHARES = (np.arange(16) + 0.5) / 16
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
    def doubt(self) -> float:
        """The width of the centre's 90% interval, in units of a spread that is likely exceeded."""
        lo, hi = weighted_quantiles(self.centres, self.weights, [0.05, 0.95])
        return float((hi - lo) / weighted_quantiles(self.spreads, self.weights, [0.2])[0])

    def predictive(self, shares: list[float]) -> Floats:
        """Where these shares of the users are expected to lie below."""
        points = self.centres[:, None] + self.spreads[:, None] * LOGISTIC_POINTS
        weights = np.repeat(self.weights, len(LOGISTIC_POINTS))
        return weighted_quantiles(points.ravel(), weights, shares)


def locate(tally: Tally, bounds: Bounds) -> Location:
    knots = np.unique(np.clip([*bounds, *tally.thresholds], *bounds))
    gaps = np.diff(knots)
    offsets = (np.arange(CENTRES_PER_GAP) + 0.5) / CENTRES_PER_GAP
    centres = (knots[:-1, None] + gaps[:, None] * offsets).ravel()
    # Spreads far below the gaps between thresholds cannot be told apart yet.
    spreads = bounds.width * SPREADS[min(gaps.min() / bounds.width / 32, SPREADS[0]) <= SPREADS]
    log_prior = np.log(np.repeat(gaps, CENTRES_PER_GAP))[:, None]
    log_prior = log_prior + SPREAD_PRIOR_POWER * np.log(spreads)
    # (centres, spreads, thresholds)
    scores = (centres[:, None] - tally.thresholds)[:, None, :] / spreads[:, None]
    weights = normalised(log_prior + tally.log_likelihood(0.5 + 0.5 * np.tanh(scores / 2)))
    rows, columns = np.nonzero(weights > NEGLIGIBLE * weights.max())
    return Location(centres[rows], spreads[columns], weights[rows, columns])
