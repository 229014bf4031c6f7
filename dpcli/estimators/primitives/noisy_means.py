"""The noisy mean of a vector, over all sites or at each."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.intervals import NORMAL_95, reach_95
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.regression import Products
from dpcli.privacy.steps.step import Summary

# Units times products in one query. The party that answers holds a few arrays of this size.
MOST_NUMBERS = 2**23
# Stands for the variance of an answer that never came, with the unit ball as the unit.
SILENT = 1e6
# Before a sum brings its own count, that is expected within this share of the planned size.
PLANNED_SIZE_DOUBT = 0.5


@dataclass(frozen=True)
class Envelope:
    """Every unit's vector of `width` numbers lies within both of these norms."""

    width: int
    l1_norm: float
    l2_norm: float

    def quietest(self, allowance: Allowance) -> tuple[NoisySum, float]:
        """The mechanism that leaves the least noise, and the norm that goes with it."""
        choices = (
            (allowance.noisy_sum(self.width, "l1"), self.l1_norm),
            (allowance.noisy_sum(self.width, "l2"), self.l2_norm),
        )
        return min(choices, key=lambda each: each[0].variance * each[1] ** 2)

    def noise(self, allowance: Allowance) -> float:
        """The standard error of each number's mean, if it is bought with all of `allowance`."""
        mechanism, norm = self.quietest(allowance)
        return math.sqrt(len(allowance.parties) * mechanism.variance) * norm / allowance.units


@dataclass(frozen=True)
class Means:
    """A row for each of the setting's sites, or one row for all of them together."""

    values: Floats
    variances: Floats  # of the privacy noise
    parties: Ints | None = None  # those that answered, where that is kept track of
    reach: float = NORMAL_95  # standard errors in half of a 95% interval for all sites together
    units: Floats = field(default_factory=lambda: np.ones((1, 1)))  # (rows, 1): those averaged
    count_error: Floats | float = 0  # the variance of `units`, over its square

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
    mechanism, norm = envelope.quietest(allowance)
    into_ball = Rescale((0.0,), (float(norm),))
    found = yield from mean_of_sums(allowance, (*summary, into_ball), mechanism, by_site)
    return replace(found, values=found.values * norm, variances=found.variances * norm**2)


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
    setting, sites = allowance.setting, len(report.parties)
    units = setting.party_sizes[:, None].astype(float) if by_site else np.ones((1, 1))
    values, count_error = np.zeros((len(units), mechanism.width)), np.zeros(units.shape)
    variances = np.full(values.shape, SILENT)
    if sites:
        rows, pooled = (report.parties, 1) if by_site else (np.zeros(1, np.int64), sites)

        def total(by_party: Floats | Ints) -> Floats:
            return by_party.reshape(len(rows), pooled, -1).sum(axis=1, dtype=float)

        sums, counts = mechanism.read(total(report.values))
        units[rows] = total(setting.party_sizes[report.parties])
        if mechanism.counted:
            most = np.inf if setting.roster is None else total(setting.roster[report.parties])
            doubt = (PLANNED_SIZE_DOUBT * units[rows]) ** 2 + pooled * (
                setting.size_error or 0
            ) ** 2
            units[rows], count_error[rows] = _likely_count(
                counts, pooled * mechanism.count_variance, units[rows], doubt, most
            )
        values[rows] = sums / units[rows]
        variances[rows] = pooled * mechanism.variance / units[rows] ** 2
        variances += np.minimum(values**2 + variances, 1) * count_error
    reach = NORMAL_95 if mechanism.budget.delta or not sites else reach_95(sites)
    variances += rounding / mechanism.grid**2
    return Means(values, variances, report.parties, reach, units, count_error)


def _likely_count(
    noisy: Floats, noise: float, planned: Floats, doubt: Floats, most: Floats | float
) -> tuple[Floats, Floats]:
    """A count to divide by, which noise cannot bring near 0, and its relative variance."""
    trust = doubt / (doubt + noise)
    count = np.maximum(planned + trust * (noisy - planned), np.maximum(np.sqrt(trust * noise), 1))
    count = np.minimum(count, most)
    return count, trust * noise / count**2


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
