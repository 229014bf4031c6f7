"""Borrowing for one site from the sites that agree with it.

The outline is that of Li, Tian, Feng and Yu. The test is set from the known variances, and the
weight of the borrowed sites falls as they differ among themselves or from the target.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.intervals import NORMAL_95

# The chance of turning away a site that is truly like the target.
FALSE_REJECTION = 0.004
# The borrowed sites together start to lose weight at a gap that chance exceeds this often.
SUSPECT_GAP = 0.04
# A site with this many times the target's variance in every direction has nothing to lend. Nor
# has one with this much variance, as values are scaled to about 1.
USELESS = 1e4
# The borrowed sites are taken to be off by at least this many of the target's standard errors.
LEAST_SHIFT = 0.5
# Every interval takes in this many of the target's own errors. One-sided limits need 1.645; a
# little more pays for the runs in which the target strays away from the sources and stands alone.
OWN_ERRORS = 1.8


@dataclass(frozen=True)
class Borrowed:
    value: Floats
    covariance: Floats  # allows for the borrowed sites being off
    sources: Ints
    own_value: Floats  # from the target alone
    own_covariance: Floats

    def mapped(self, matrix: Floats, offset: Floats) -> "Borrowed":
        return Borrowed(
            matrix @ self.value + offset,
            matrix @ self.covariance @ matrix.T,
            self.sources,
            matrix @ self.own_value + offset,
            matrix @ self.own_covariance @ matrix.T,
        )

    def intervals(self, reach: float = NORMAL_95) -> tuple[Floats, Floats]:
        """The 95% intervals and the worst-case ones, each (coordinates, 2).

        No test sees a small shift that all sources share. It can only mislead in one direction,
        so the interval takes in the target's own one-sided limits (Pratt 1961). The worst case
        takes in the target's whole interval, which owes nothing to the sources.
        """
        sides = np.array([-1, 1])
        around = self.value[:, None] + reach * np.sqrt(np.diag(self.covariance))[:, None] * sides
        own_error = np.sqrt(np.diag(self.own_covariance))[:, None] * sides

        def with_own(errors: float) -> Floats:
            own = self.own_value[:, None] + errors * own_error
            return np.maximum(around * sides, own * sides) * sides

        return with_own(OWN_ERRORS), with_own(reach)


def borrow(
    values: Floats, covariances: Floats, target: int, growing: Floats | None = None
) -> Borrowed:
    """`values` is (sites, coordinates). The covariances hold both noise and sampling error.

    `growing` is the part of each covariance that grows with the value. Sites that are alike have
    it alike, so a test takes the smaller of two: a far site must not excuse itself by being far.
    """
    own, own_covariance, size = values[target], covariances[target], values.shape[1]
    growing = 0 * covariances if growing is None else growing
    amounts = np.trace(growing, axis1=1, axis2=2)[:, None, None] + 1e-100
    excuses = growing * np.maximum(1 - amounts[target] / amounts, 0)
    own_excuses = growing[target] * np.maximum(1 - amounts / amounts[target], 0)
    if_alike = covariances + own_covariance - excuses - own_excuses
    agree = _distances(values - own, if_alike) <= _chi_square(size, FALSE_REJECTION)
    worth = np.einsum("sij,ji->s", np.linalg.inv(covariances), own_covariance)
    lends = (worth > 1 / USELESS) & (np.trace(covariances, axis1=1, axis2=2) < USELESS)
    sources = np.flatnonzero(agree & lends & (np.arange(len(values)) != target))
    if not len(sources):
        return Borrowed(own, own_covariance, sources, own, own_covariance)
    lent, lent_covariance = _pool(values[sources], covariances[sources])
    gap, gap_covariance = lent - own, lent_covariance + own_covariance
    distance = _distances(gap, gap_covariance - own_excuses[sources].mean(axis=0))
    suspect = max(float(distance) - _chi_square(size, SUSPECT_GAP), 0)
    lent_covariance = lent_covariance + suspect / size * gap_covariance
    gain = np.linalg.solve(lent_covariance + own_covariance, own_covariance).T
    shift = gain @ own_covariance @ gain.T * LEAST_SHIFT**2
    covariance = gain @ lent_covariance + shift
    return Borrowed(own + gain @ gap, (covariance + covariance.T) / 2, sources, own, own_covariance)


def _pool(values: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The sources' weighted mean, and its covariance as a guess at one more site like them."""
    mean, covariance = _weighted_mean(values, covariances)
    freedom = values.size - values.shape[1]
    if not freedom:
        return mean, covariance
    # Cochran's statistic, less one standard deviation so that chance alone seldom counts.
    excess = _distances(values - mean, covariances).sum() - freedom - math.sqrt(2 * freedom)
    between = max(float(excess), 0) / freedom * len(values) * covariance
    mean, covariance = _weighted_mean(values, covariances + between)
    return mean, covariance + between


def _weighted_mean(values: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    precisions = np.linalg.inv(covariances)
    covariance = np.linalg.inv(precisions.sum(axis=0))
    return covariance @ np.einsum("sij,sj->i", precisions, values), covariance


def _distances(gaps: Floats, covariances: Floats) -> Floats:
    """Squared, in standard errors."""
    return (gaps * np.linalg.solve(covariances, gaps[..., None])[..., 0]).sum(axis=-1)


def _chi_square(freedom: int, chance: float) -> float:
    """The value exceeded with this chance, by Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return freedom * (1 - variance - NormalDist().inv_cdf(chance) * math.sqrt(variance)) ** 3
