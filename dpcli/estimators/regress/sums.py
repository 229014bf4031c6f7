"""The noisy mean of a vector, over all sites or at each."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.mechanisms import ExactMoments, NoisySum, quietest_sum
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Rescale
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95

# Stands for the variance of an answer that never came, with the unit ball as the unit.
SILENT = 1e6


@dataclass(frozen=True)
class Envelope:
    """Every unit's vector of `width` numbers lies within both of these norms."""

    width: int
    l1_norm: float
    l2_norm: float

    def quietest(self, budget: Budget) -> tuple[NoisySum, float]:
        """The mechanism that leaves the least noise, and the norm that goes with it."""
        choices = (
            (quietest_sum(budget, self.width, "l1"), self.l1_norm),
            (quietest_sum(budget, self.width, "l2"), self.l2_norm),
        )
        return min(choices, key=lambda each: each[0].variance * each[1] ** 2)

    def noise(self, allowance: Allowance) -> float:
        """The standard error of each number's mean, if it is bought with all of `allowance`."""
        mechanism, norm = self.quietest(allowance.budget)
        return math.sqrt(len(allowance.parties) * mechanism.variance) * norm / allowance.units


@dataclass(frozen=True)
class Means:
    """A row for each of the setting's sites, or one row for all of them together."""

    values: Floats
    variances: Floats  # of the privacy noise
    parties: Ints | None = None  # those that answered, where that is kept track of

    def heard_and(self, target: int) -> tuple[Ints, int]:
        """The sites that answered, with the target, and its place among them."""
        sites = np.union1d(
            np.arange(len(self.values)) if self.parties is None else self.parties, [target]
        )
        return sites, int(np.searchsorted(sites, target))

    def at(self, sites: Ints) -> "Means":
        return Means(self.values[sites], self.variances[sites])


def noisy_means(
    allowance: Allowance, summary: Summary, envelope: Envelope, by_site: bool = False
) -> Asking[Means]:
    mechanism, norm = envelope.quietest(allowance.budget)
    into_ball = Rescale((0.0,), (float(norm),))
    found = yield from ball_means(allowance, (*summary, into_ball), mechanism, by_site)
    return Means(found.values * norm, found.variances * norm**2, found.parties)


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
    return Means(values, variances + 1 / mechanism.grid**2, report.parties)


def exact_moments(allowance: Allowance, summary: Summary) -> Asking[tuple[Floats, Floats]]:
    """Without privacy: the means and the variances over the units."""
    (report,) = yield [allowance.query(summary, ExactMoments())]
    means, variances = np.split(report.values[0], 2)
    return means, variances


def unit_noise(allowance: Allowance) -> float:
    """The standard error of a mean of numbers in [-1, 1] that is bought with all of `allowance`."""
    return Envelope(1, 1, 1).noise(allowance)


def reach_95(parties: int) -> float:
    """Standard errors in half an interval. A sum over many parties loses Laplace's long tails."""
    return NORMAL_95 + (LAPLACE_95 - NORMAL_95) / parties


def errors_to_stand_out(parties: int, chance: float) -> float:
    """What noise exceeds with this chance: from Laplace's for one party to the normal for many."""
    normal, laplace = -NormalDist().inv_cdf(chance), -math.log(2 * chance) / math.sqrt(2)
    return normal + (laplace - normal) / parties**0.7


def as_tuple(numbers: Floats) -> tuple[float, ...]:
    """As a step's field."""
    return tuple(np.ravel(numbers).astype(float).tolist())
