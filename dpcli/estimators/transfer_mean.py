"""The means of some columns at one site, borrowing from the sites that agree with it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.borrowing import Borrowed, borrow
from dpcli.estimators.primitives.noisy_means import Envelope, Means, noisy_means
from dpcli.privacy.steps.basic import Columns, onto_unit_range
from dpcli.privacy.steps.regression import WithSquares

# A site's variance is the sites' common one, unless its own lies this many errors from that.
OWN_VARIANCE_ERRORS = 1.5


def transfer_mean(allowance: Allowance, bounds: Sequence[Bounds], target: int) -> Asking[Borrowed]:
    """One round. The squares, which give the sampling error, fit in the means' ℓ₁ ball for free."""
    columns = len(bounds)
    summary = (Columns(tuple(range(columns))), onto_unit_range(*bounds), WithSquares())
    envelope = Envelope(2 * columns, columns, columns**0.5)
    found = yield from noisy_means(allowance, summary, envelope, by_site=True)
    sites, place = found.heard_and(target)
    found, units = found.at(sites), found.units[sites]
    means, noise = found.values[:, :columns], found.variances[:, :columns]
    sampling = _unit_variances(found) / units
    borrowed = borrow(means, (noise + sampling)[:, :, None] * np.eye(columns), place)
    borrowed = replace(borrowed, sources=sites[borrowed.sources])
    halves = np.diag([each.width / 2 for each in bounds])
    return borrowed.mapped(halves, np.array([each.centre for each in bounds]))


def _unit_variances(found: Means) -> Floats:
    """The variance among each site's units, erring upwards: (sites, columns)."""
    means, squares = np.split(found.values, 2, axis=1)
    noise = np.split(found.variances, 2, axis=1)[0]
    own = 1 - 2 * squares - (means**2 - noise)
    own_variance = 4 * noise * (1 + np.minimum(means**2, 1)) + 2 * noise**2
    # No site counts as exact, or a huge one would set the variance for all.
    weights = 1 / (own_variance + np.median(own_variance, axis=0))
    common = np.average(own, axis=0, weights=weights)
    common_error = np.sqrt((weights**2 * own_variance).sum(axis=0)) / weights.sum(axis=0)
    room = OWN_VARIANCE_ERRORS * np.sqrt(own_variance)
    return np.clip(np.clip(common, own - room, own + room), 0, 1) + np.minimum(common_error, 1) / 2


def transfer_estimates(names: Sequence[str], bounds: list[Bounds], fit: Borrowed) -> list[Estimate]:
    intervals, worst_cases = fit.intervals()
    return [
        Estimate(
            name=name,
            estimate=ends.clip(fit.value[index]),
            std_error=min(float(fit.covariance[index, index]) ** 0.5, ends.width),
            interval=(ends.clip(intervals[index, 0]), ends.clip(intervals[index, 1])),
            worst_case_interval=(
                ends.clip(worst_cases[index, 0]),
                ends.clip(worst_cases[index, 1]),
            ),
            bounds=ends,
        )
        for index, (name, ends) in enumerate(zip(names, bounds, strict=True))
    ]
