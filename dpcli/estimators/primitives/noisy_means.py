"""The noisy mean of a vector, over all sites or at each."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.intervals import NORMAL_95, reach_95
from dpcli.privacy.mechanisms.noisy_sum import NoisySum, least_noisy_sum
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.regression import Products
from dpcli.privacy.steps.step import Summary

# Units times products in one query. The party that answers holds a few arrays of this size.
MOST_NUMBERS = 2**23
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
            (least_noisy_sum(budget, self.width, "l1"), self.l1_norm),
            (least_noisy_sum(budget, self.width, "l2"), self.l2_norm),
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
    reach: float = NORMAL_95  # standard errors in half of a 95% interval for all sites together

    @property
    def unanswered(self) -> bool:
        return self.parties is not None and not len(self.parties)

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
    found = yield from mean_of_sums(allowance, (*summary, into_ball), mechanism, by_site)
    return Means(found.values * norm, found.variances * norm**2, found.parties)


def mean_of_sums(
    allowance: Allowance,
    summary: Summary,
    mechanism: NoisySum,
    by_site: bool = False,
    rounding: float = 1,
) -> Asking[Means]:
    """The one place where noisy sums become means. The summary is scaled to the mechanism's shape.

    `rounding` is the mean square, in steps, of the error from putting a number on the grid.
    """
    (report,) = yield [allowance.query(summary, mechanism)]
    sizes, sites = allowance.setting.party_sizes, len(report.parties)
    values = np.zeros((len(sizes) if by_site else 1, mechanism.width))
    variances = np.full(values.shape, SILENT)
    if sites:
        sums, units = report.values / mechanism.grid, sizes[report.parties, None].astype(float)
        if by_site:
            values[report.parties] = sums / units
            variances[report.parties] = mechanism.variance / units**2
        else:
            values[0] = sums.sum(axis=0) / units.sum()
            variances[0] = sites * mechanism.variance / units.sum() ** 2
    reach = NORMAL_95 if mechanism.budget.delta or not sites else reach_95(sites)
    return Means(values, variances + rounding / mechanism.grid**2, report.parties, reach)


def unit_noise(allowance: Allowance) -> float:
    """The standard error of a mean of numbers in [-1, 1] that is bought with all of `allowance`."""
    return Envelope(1, 1, 1).noise(allowance)


def product_blocks(left: Ints, right: Ints, units: int) -> list[Products]:
    """These products, in as few queries as memory allows. None is narrower than a row."""
    count = min(
        math.ceil(len(left) * units / MOST_NUMBERS), math.ceil(len(left) / (right.max() + 1))
    )
    parts = zip(np.array_split(left, count), np.array_split(right, count), strict=True)
    return [Products(tuple(lefts.tolist()), tuple(rights.tolist())) for lefts, rights in parts]
