"""`noisy_sum`: totals of the units' clipped vectors, with their noise, under any private model."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives import local_sums
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.intervals import NORMAL_95, fieller, reach_95
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.step import Summary

# What a vector is clipped to: ±cap in each number, or a ball of that radius. "shares" is the part
# of the ℓ₁ ball with no negative number, and "counts" the same where no two sums will be combined.
# Local users can say more about those two, and have no "l1".
Shape = Literal["box", "l1", "l2", "shares", "counts"]
# Stands for the variance of a site's answer that never came: far more than any total could be.
SILENT = 1e30


@dataclass(frozen=True)
class Sums:
    """Unbiased for the whole table, or for the sites that answered. The noises are uncorrelated."""

    values: Floats
    variances: Floats
    reach: float  # standard errors in half of a 95% interval, for any weighted sum of them
    count: float  # the usable units: noisy if they were counted, and otherwise as planned
    count_variance: float = 0

    @property
    def errors(self) -> Floats:
        return np.sqrt(self.variances)

    def means(self, cap: float = 1) -> tuple[Floats, Floats, Floats]:
        """Each sum over the count, its variance, and its interval as (width, 2)."""
        count = max(self.count, self.count_variance**0.5, 1e-9)
        values = self.values / count
        scaling = np.minimum(values**2, cap**2) * self.count_variance
        ends = fieller(self.values, self.count, (self.variances, self.count_variance), self.reach)
        return values, (self.variances + scaling) / count**2, ends


@dataclass(frozen=True)
class SiteSums:
    values: Floats  # (sites, width)
    variances: Floats  # (sites, 1)
    reach: float  # for one site
    counts: Floats  # (sites, 1)
    count_variance: float


def noisy_sum(
    allowance: Allowance,
    summary: Summary,
    width: int = 1,
    shape: Shape = "box",
    cap: float = 1,
    counted: bool = False,
) -> Asking[Sums]:
    """One round, with all of `allowance`. `counted` also finds how many units are usable."""
    scaled = summary if cap == 1 else (*summary, Rescale((0.0,), (float(cap),)))
    ask = _from_users if allowance.model.is_local else _from_holders
    found = yield from ask(allowance, scaled, width, shape, counted)
    return Sums(
        cap * found.values, cap**2 * found.variances, found.reach, found.count, found.count_variance
    )


def site_sums(
    allowance: Allowance, summary: Summary, width: int, shape: Shape, counted: bool = False
) -> Asking[SiteSums]:
    """The same with a cap of 1, for each of the allowance's sites apart."""
    mechanism, sites = allowance.noisy_sum(width, _ball(shape), counted), allowance.sites
    (report,) = yield [allowance.query(summary, mechanism)]
    counts = allowance.setting.party_sizes[sites, None].astype(float)
    values, heard = np.zeros((len(sites), width)), np.isin(sites, report.parties)
    variances = np.where(
        heard[:, None], mechanism.variance + (counts / mechanism.grid) ** 2, SILENT
    )
    if report.answered:
        values[heard], noisy_counts = mechanism.read(report.values)
        if mechanism.counted:
            counts[heard] = noisy_counts
    count_variance = mechanism.count_variance if mechanism.counted else 0
    reach = NORMAL_95 if mechanism.budget.delta else reach_95(1)
    return SiteSums(values, variances, reach, counts, count_variance)


def sum_error(allowance: Allowance, width: int = 1, shape: Shape = "box") -> float:
    """The standard error to expect of each total under a cap of 1, from public numbers alone."""
    if allowance.model.is_local:
        variance = local_sums.answer_variance(allowance.budget, width, shape)
        return len(allowance.setting.party_sizes) * (variance / max(allowance.units, 1)) ** 0.5
    mechanism = allowance.noisy_sum(width, _ball(shape), for_mean=False)
    return (len(allowance.parties) * mechanism.variance) ** 0.5


def _ball(shape: Shape) -> Literal["box", "l1", "l2"]:
    return "l1" if shape == "shares" or shape == "counts" else shape


def _from_holders(
    allowance: Allowance, summary: Summary, width: int, shape: Shape, counted: bool
) -> Asking[Sums]:
    setting, mechanism = allowance.setting, allowance.noisy_sum(width, _ball(shape), counted)
    (report,) = yield [allowance.query(summary, mechanism)]
    if not (sites := report.answered):
        return _unknown(width, allowance.units)
    sums, counts = mechanism.read(report.values.sum(axis=0, dtype=float, keepdims=True))
    count, count_variance = float(setting.party_sizes[report.parties].sum()), 0.0
    # Each unit's numbers are rounded to the grid, which shows only at an enormous α.
    variances = np.full(width, sites * mechanism.variance + (count / mechanism.grid) ** 2)
    if mechanism.counted:
        listed = np.inf if setting.roster is None else setting.roster[report.parties].sum()
        count, count_variance = float(min(counts.item(), listed)), sites * mechanism.count_variance
    reach = NORMAL_95 if mechanism.budget.delta else reach_95(sites)
    return Sums(sums[0], variances, reach, count, count_variance)


def _from_users(
    allowance: Allowance, summary: Summary, width: int, shape: Shape, counted: bool
) -> Asking[Sums]:
    listed = len(allowance.setting.party_sizes)
    found = yield from local_sums.ask_means(allowance, summary, width, shape, counted)
    if found is None:
        return _unknown(width, listed)
    values, variances, usable, usable_variance = found
    return Sums(
        listed * values,
        listed**2 * variances,
        NORMAL_95,
        listed * min(usable, 1),
        listed**2 * usable_variance,
    )


def _unknown(width: int, units: int) -> Sums:
    """Nobody answered, so any total is possible."""
    units = max(units, 1)
    return Sums(np.zeros(width), np.full(width, float(units) ** 2), NORMAL_95, units)
