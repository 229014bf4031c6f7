"""The noisy mean of a vector, over all sites or at each."""

from dataclasses import dataclass

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.mechanisms import ExactMoments, NoisySum, quietest_sum
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Rescale
from dpcli.core.units import Floats
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95

# Stands for the variance of an answer that never came, with the unit ball as the unit.
SILENT = 1e6


@dataclass(frozen=True)
class Envelope:
    """Less `centre` and over either scale, every unit's vector lies in that norm's unit ball."""

    centre: Floats
    l1_scale: Floats
    l2_scale: Floats

    @classmethod
    def around_zero(cls, width: int, l1_norm: float, l2_norm: float) -> "Envelope":
        return cls(np.zeros(width), np.full(width, l1_norm), np.full(width, l2_norm))

    def quietest(self, budget: Budget) -> tuple[NoisySum, Floats]:
        """The mechanism that leaves the least noise, and the scale that goes with it."""
        choices = (
            (quietest_sum(budget, len(self.centre), "l1"), self.l1_scale),
            (quietest_sum(budget, len(self.centre), "l2"), self.l2_scale),
        )
        return min(choices, key=lambda each: each[0].variance * float(np.sum(each[1] ** 2)))

    def variances(self, allowance: Allowance) -> Floats:
        """Of the mean over all of the allowance's parties."""
        mechanism, scale = self.quietest(allowance.budget)
        return len(allowance.parties) * mechanism.variance * (scale / allowance.units) ** 2


@dataclass(frozen=True)
class Means:
    """A row for each of the setting's sites, or one row for all of them together."""

    values: Floats
    variances: Floats  # of the privacy noise


def noisy_means(
    allowance: Allowance, summary: Summary, envelope: Envelope, by_site: bool = False
) -> Asking[Means]:
    mechanism, scale = envelope.quietest(allowance.budget)
    into_ball = Rescale(as_tuple(envelope.centre), as_tuple(scale))
    found = yield from ball_means(allowance, (*summary, into_ball), mechanism, by_site)
    return Means(envelope.centre + found.values * scale, found.variances * scale**2)


def ball_means(
    allowance: Allowance, summary: Summary, mechanism: NoisySum, by_site: bool = False
) -> Asking[Means]:
    """For a summary that is already scaled to the mechanism's shape."""
    (report,) = yield [allowance.query(summary, mechanism)]
    sizes = allowance.setting.party_sizes
    values = np.zeros((len(sizes) if by_site else 1, mechanism.width))
    variances = np.full(values.shape, SILENT)
    if len(report.parties):
        sums, units = report.values / mechanism.grid, sizes[report.parties, None].astype(float)
        if by_site:
            values[report.parties] = sums / units
            variances[report.parties] = mechanism.variance / units**2
        else:
            values[0] = sums.sum(axis=0) / units.sum()
            variances[0] = len(units) * mechanism.variance / units.sum() ** 2
    # Clipping rounds each unit's numbers towards 0, by up to a step of the grid.
    return Means(values, variances + 1 / mechanism.grid**2)


def exact_moments(allowance: Allowance, summary: Summary) -> Asking[tuple[Floats, Floats]]:
    """Without privacy: the means and the variances over the units."""
    (report,) = yield [allowance.query(summary, ExactMoments())]
    means, variances = np.split(report.values[0], 2)
    return means, variances


def unit_noise(allowance: Allowance) -> float:
    """The standard error of a mean of numbers in [-1, 1] that is bought with all of `allowance`."""
    return float(np.sqrt(Envelope.around_zero(1, 1, 1).variances(allowance)[0]))


def reach_95(parties: int) -> float:
    """Standard errors in half an interval. A sum over many parties loses Laplace's long tails."""
    return NORMAL_95 + (LAPLACE_95 - NORMAL_95) / parties


def as_tuple(numbers: Floats) -> tuple[float, ...]:
    """As a step's field."""
    return tuple(np.ravel(numbers).astype(float).tolist())
