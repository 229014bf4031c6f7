"""What a logistic fit adds to least squares: a start, and a care for how far one step is good.

A Newton step takes the rows' weights to stay as they are. A weight changes by at most a factor of
e for each unit that the step adds to its row's log odds, so those changes bound the step's error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cdf import EachRow, cell_counts
from dpcli.estimators.primitives.moments import Design, usual_caps
from dpcli.estimators.primitives.scales import Scale, count_error
from dpcli.estimators.primitives.sums import sum_error
from dpcli.estimators.regress.solve import Solved

# The response is neither centred nor scaled, so coefficients are in log odds.
ZERO_OR_ONE = Scale(Bounds(0.0, 1.0), Bounds(0.0, 1.0), 0.0, 1.0)
# The share of ones is counted to this error, with this much of the budget at least and at most.
START_ERROR, START_SHARES = 0.01, (0.01, 0.06)
# A rough fit aims at this much noise in the log odds, but takes no more than this share for it.
ROUGH_NOISE, MOST_FOR_NOISE = 0.15, 0.2
# It changes a far row's log odds by no more than this. Longer steps can diverge.
LONGEST_CHANGE = 3.0
# Where features separate the ones from the zeros, every step has a `lag` of 0.9 or more, and no
# finite fit exists. Beyond the first lag a fit is reported as such; the second keeps errors finite.
UNSETTLED_LAG, LARGEST_LAG = 0.75, 0.8


@dataclass(frozen=True)
class Change:
    """What a step does to the rows' log odds."""

    usual: float  # the root mean square, under the rows' weights
    noise: float  # the same for the step's noise alone
    far: float  # for a row at the edge of those that were seen
    lag: float  # the usual change, or a larger one that may befall all rows across a feature's gap

    @property
    def error(self) -> float:
        """A standard error for the log odds after the step: half of the bound, usual·far/2."""
        return math.hypot(self.usual, self.noise) * self.far / 4 / (1 - min(self.lag, LARGEST_LAG))

    @property
    def is_settled(self) -> bool:
        return self.lag < UNSETTLED_LAG

    @property
    def leaves_one_step(self) -> bool:
        """The next step errs by about the square of this one's error, which noise should hide."""
        is_noise = self.usual <= 2 * self.noise and self.is_settled
        return is_noise or self.error**2 <= self.noise / 4


def starting_odds(allowance: Allowance, column: int) -> Asking[float]:
    """The log odds of a one among all rows. They err towards 0, from where no step overshoots."""
    found = yield from cell_counts(allowance, EachRow(column), np.array([0.5]))
    zeros, ones = np.maximum(found.values, 0) + found.errors + 1
    return math.log(ones / zeros)


def starting_share(allowance: Allowance) -> float:
    return float(np.clip(count_error(allowance) / START_ERROR, *START_SHARES))


def rough_share(allowance: Allowance, design: Design) -> float:
    """A noisy rough fit leaves a long last step. The rarer the ones, the noisier it is."""
    caps = usual_caps(allowance, design)
    error = sum_error(allowance, design.width, caps.shape) * caps.score / allowance.units
    return min(error * math.sqrt(design.size) * design.mix[0, 0] / ROUGH_NOISE, MOST_FOR_NOISE)


def change_of(found: Solved, design: Design, features: Sequence[Scale]) -> Change:
    move, covariance = found.fit.value - design.anchor, found.fit.covariance
    weight = _mean_weight(found, design)
    usual = math.sqrt(move @ found.gram @ move / weight)
    noise = math.sqrt(np.trace(covariance @ found.gram) / weight)
    shift, slopes = np.split(np.abs(move @ design.mix), [1])
    errors = np.sqrt(np.diag(design.mix.T @ covariance @ design.mix))[1:]
    edges = [max(abs(end - each.centre) for end in each.seen) / each.spread for each in features]
    far = max(shift.item() + math.hypot(*slopes * edges), usual)
    across_gaps = (slopes + errors) * [each.gap / each.spread for each in features]
    return Change(usual, noise, far, max(usual, float(across_gaps.max())))


def shortened(found: Solved, design: Design, change: Change) -> Solved:
    move = (found.fit.value - design.anchor) / max(change.far / LONGEST_CHANGE, 1)
    return replace(found, fit=replace(found.fit, value=design.anchor + move))


def widened(found: Solved, design: Design, change: Change) -> Solved:
    """With the step's own error, which may lie in any direction."""
    room = change.error**2 * _mean_weight(found, design) * np.linalg.inv(found.gram)
    covariance = found.fit.covariance + room
    return replace(found, fit=replace(found.fit, covariance=covariance, own_covariance=covariance))


def _mean_weight(found: Solved, design: Design) -> float:
    """The first term is a constant, however the terms were mixed."""
    return float(found.gram[0, 0] / design.mix[0, 0] ** 2)
