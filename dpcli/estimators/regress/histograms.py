"""Noisy histograms, and which of their cells stand out of the noise."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dpcli.core.mechanisms import quietest_sum
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.sums import ball_means, exact_moments, unit_noise

# The chance that some empty cell of a histogram passes for an occupied one.
FALSE_ALARM = 0.02


@dataclass(frozen=True)
class Histogram:
    shares: Floats
    threshold: float  # noise alone seldom lifts a share above this

    @property
    def occupied(self) -> Ints:
        return np.flatnonzero(self.shares > self.threshold)

    def holds_some(self, cells: slice) -> bool:
        """Whether these cells stand out together, though none may on its own."""
        shares = self.shares[cells]
        return bool(shares.sum() > self.threshold * math.sqrt(len(shares)))


def histogram(
    allowance: Allowance, summary: Summary, cells: int, false_alarm: float = FALSE_ALARM
) -> Asking[Histogram]:
    """`summary` spreads each unit's weight of 1 over the cells."""
    if allowance.model == Model.NONE:
        shares, _ = yield from exact_moments(allowance, summary)
        return Histogram(shares, 0.0)
    found = yield from ball_means(allowance, summary, quietest_sum(allowance.budget, cells, "l1"))
    errors = _errors_to_stand_out(len(allowance.parties), false_alarm / cells)
    return Histogram(found.values[0], errors * math.sqrt(found.variances[0, 0]))


def least_visible(allowance: Allowance, cells: int, false_alarm: float = FALSE_ALARM) -> float:
    """The threshold that a histogram bought with all of `allowance` would have."""
    if allowance.model == Model.NONE:
        return 0.0
    return unit_noise(allowance) * _errors_to_stand_out(len(allowance.parties), false_alarm / cells)


def _errors_to_stand_out(parties: int, chance: float) -> float:
    """From Laplace's quantile for one party towards the normal one for many."""
    normal, laplace = -NormalDist().inv_cdf(chance), -math.log(2 * chance) / math.sqrt(2)
    return normal + (laplace - normal) / parties**0.7
