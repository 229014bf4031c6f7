"""The means of some columns at one site, borrowing from the sites that agree with it."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.release import Estimate
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.borrowing import borrow
from dpcli.estimators.primitives.intervals import fieller
from dpcli.estimators.primitives.sums import SiteSums, site_sums
from dpcli.privacy.steps.basic import Columns, Holding, onto_unit_range
from dpcli.privacy.steps.regression import WithSquares
from dpcli.privacy.steps.step import Summary

# A site's variance is the sites' common one, unless its own lies this many errors from that.
OWN_VARIANCE_ERRORS = 1.5
# A count within this many standard errors of 0 is too weak to divide by.
WEAK_COUNT = 4


def column_number(column: int, columns: int) -> Summary:
    """Each of several columns has its own blanks."""
    return ((Holding if columns > 1 else Columns)((column,)),)


def transfer_mean(
    allowance: Allowance, names: Sequence[str], bounds: Sequence[Bounds], target: int
) -> Asking[tuple[list[Estimate], Ints]]:
    """One round: the estimates, and the sites that were borrowed from."""
    # The squares, which give the sampling error, fit in a mean's ℓ₁ ball for free.
    summaries = [
        (*column_number(column, len(bounds)), onto_unit_range(ends), WithSquares())
        for column, ends in enumerate(bounds)
    ]
    parts = zip(allowance.divide(len(bounds)), summaries, strict=True)
    found = yield from together([site_sums(*each, 2, "l1", counted=True) for each in parts])
    means, variances = np.transpose([_site_means(each) for each in found], (1, 2, 0))
    place = int(np.searchsorted(allowance.sites, target))
    fit = borrow(means, variances[:, :, None] * np.eye(len(bounds)), place)
    ends = np.stack(fit.intervals(found[0].reach), axis=1)  # (columns, interval or worst case, 2)
    for column, each in enumerate(found):
        ends[column] = _with_weak_count(ends[column], each, place)
    errors = np.sqrt(np.diag(fit.covariance))
    estimates = map(_estimate, names, bounds, fit.value.tolist(), errors.tolist(), ends)
    return list(estimates), allowance.sites[fit.sources]


def _site_means(found: SiteSums) -> tuple[Floats, Floats]:
    """Each site's mean, and its variance from both noise and sampling."""
    counts = np.maximum(found.counts, max(found.count_variance**0.5, 1))
    means, squares = (found.values / counts).T
    noise = (found.variances[:, 0] + np.minimum(means**2, 1) * found.count_variance) / counts.T[
        0
    ] ** 2
    return means, noise + _unit_variances(means, squares, noise) / counts[:, 0]


def _unit_variances(means: Floats, squares: Floats, noise: Floats) -> Floats:
    """The variance among each site's units, erring upwards."""
    own = 1 - 2 * squares - (means**2 - noise)
    own_variance = 4 * noise * (1 + np.minimum(means**2, 1)) + 2 * noise**2
    # No site counts as exact, or a huge one would set the variance for all.
    weights = 1 / (own_variance + np.median(own_variance))
    common = np.average(own, weights=weights)
    common_error = np.sqrt(weights**2 @ own_variance) / weights.sum()
    room = OWN_VARIANCE_ERRORS * np.sqrt(own_variance)
    return np.clip(common, own - room, own + room).clip(0, 1) + min(float(common_error), 1) / 2


def _with_weak_count(ends: Floats, found: SiteSums, place: int) -> Floats:
    """Where few of the target's units have a value, only Fieller's interval holds."""
    count, variances = found.counts[place], (found.variances[place], found.count_variance)
    if count[0] > WEAK_COUNT * found.count_variance**0.5:
        return ends
    ((lo, hi),) = fieller(found.values[place, :1], count, variances, found.reach)
    return np.column_stack([np.minimum(ends[:, 0], lo), np.maximum(ends[:, 1], hi)])


def _estimate(name: str, bounds: Bounds, value: float, error: float, ends: Floats) -> Estimate:
    half = bounds.width / 2
    interval, worst_case = np.clip(bounds.centre + half * ends, *bounds).tolist()
    return Estimate(
        name=name,
        estimate=bounds.clip(bounds.centre + half * value),
        std_error=half * min(error, 2),
        interval=tuple(interval),
        worst_case_interval=tuple(worst_case),
        bounds=bounds,
    )
