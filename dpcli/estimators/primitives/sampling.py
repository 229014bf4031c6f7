"""How much a mean would vary with another sample of users, measured within the budget.

A mean errs by the sum of its draws' residuals over its size, so its variance follows from their
squares. Those are noisy too, and get a standard error added: too small a variance costs coverage.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking, together
from dpcli.core.release import Estimate
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.capped import (
    Cap,
    Contributions,
    capped_totals,
    find_cap,
    totals_under,
)
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.local_sums import column_allowances
from dpcli.privacy.steps.basic import Holding, Power, Rescale
from dpcli.privacy.steps.groups import Amounts, Residuals, Scatter
from dpcli.privacy.steps.step import Summary

# Of the budget, and of local users. Their noise hides the sampling, so a rough figure will do.
TRUSTED_SHARE, LOCAL_SHARE = 0.2, 0.05
# The variance of a squared Laplace draw, over the square of its own.
SQUARED_NOISE = 5
MEASURED = "measured the variance of sampling"


@dataclass(frozen=True)
class Design:
    """What the independent draws are, and the place of the group that others are compared with."""

    parties_are_draws: bool = False  # and not their units
    baseline: int | None = None
    tests: bool = False  # a p-value is wanted


@dataclass(frozen=True)
class Spread:
    """The variance of sampling, with its degrees of freedom."""

    variance: float
    freedom: float = math.inf


@dataclass(frozen=True)
class Sampling:
    of_mean: Spread
    of_difference: Spread | None = None  # from the baseline


def set_aside(allowance: Allowance) -> tuple[Allowance, Allowance]:
    """A part for the variance, and the rest."""
    return allowance.take(LOCAL_SHARE if allowance.model.is_local else TRUSTED_SHARE)


def column_sampling(
    allowance: Allowance, means: Sequence[Estimate], design: Design
) -> Asking[list[Sampling]]:
    """For the mean of each column, as it was clipped."""
    parts = zip(column_allowances(allowance, len(means)), means, strict=True)
    return together(
        [_of_column(part, (Holding((at,)),), mean, design) for at, (part, mean) in enumerate(parts)]
    )


def _of_column(
    allowance: Allowance, number: Summary, mean: Estimate, design: Design
) -> Asking[Sampling]:
    # A method that measures outside its window too has no worse case than its interval.
    clipped_to = mean.bounds if mean.interval == mean.worst_case_interval else mean.window
    assert clipped_to is not None
    ends, centre = Bounds(*clipped_to), mean.estimate
    farthest = max(centre - ends.lo, ends.hi - centre)
    residual = (*number, Rescale((centre,), (farthest,)))
    if design.parties_are_draws:
        sums, noise, units = yield from _party_sums(allowance, residual, 1, counted=True)
        squares, error = _party_squares(sums, noise)
        return Sampling(Spread((max(squares.item(), 0) + error.item()) * (farthest / units) ** 2))
    found = yield from average(allowance, (*residual, Power(2)), Bounds(0, 1))
    variance = (max(found.value, 0) + math.sqrt(found.variance)) * farthest**2
    # No numbers between two ends vary more than those that sit on them.
    inmost = Bounds(*mean.interval).clip(ends.centre)
    most = max((ends.hi - inmost) * (inmost - ends.lo), 0)
    return Sampling(Spread(min(variance, most) / found.units))


def group_sampling(
    allowance: Allowance,
    cells: Summary,
    scatter: Scatter,
    sizes: Floats,
    cap: Cap,
    design: Design,
) -> Asking[list[Sampling]]:
    """For groups of these sizes, whose units' residuals had this cap."""
    # All is in units of the cap, since the variance of a square would overflow in wide bounds.
    width = 2 * len(sizes)
    if design.parties_are_draws:
        residuals = Residuals(scatter.of, scatter.column, scatter.centres, 0.0)
        summary = (*cells, residuals, Rescale((0.0,), (cap.size,)))
        sums, noise, _ = yield from _party_sums(allowance, summary, width, counted=False)
        sums = sums[:, ::2]
        squares, errors = _party_squares(sums, noise)
        products: Floats = sums.T @ sums[:, scatter.baseline]
    else:
        held = Contributions((*cells, scatter, Rescale((0.0,), (cap.size**2,))), width, signed=True)
        found = yield from totals_under(allowance, held, Cap(1, cap.power))
        (squares, products), errors = found.values.reshape(-1, 2).T, found.errors[::2]
    variances, errors = squares / sizes**2, errors / sizes**2
    of_means = map(Spread, (cap.size**2 * (np.maximum(variances, 0) + errors)).tolist())
    if (base := design.baseline) is None:
        return list(map(Sampling, of_means))
    apart = variances + variances[base] - 2 * products / (sizes * sizes[base])
    doubts = np.sqrt(errors**2 + errors[base] ** 2 + 4 * errors * errors[base])
    of_differences = map(Spread, (cap.size**2 * (np.maximum(apart, 0) + doubts)).tolist())
    return list(map(Sampling, of_means, of_differences))


def summed_squares(
    allowance: Allowance, influences: Summary, width: int, design: Design
) -> Asking[Floats]:
    """Of what each draw adds to the error of each figure. That is its variance of sampling."""
    squares = (*influences, Power(2))
    if allowance.model == Model.NONE:
        return allowance.units * (yield from exact_moments(allowance, squares))[0]
    if design.parties_are_draws:
        held = Contributions(influences, width, signed=True, may_be_empty=True)
        cap, _, rest = yield from find_cap(allowance, held)
        scaled = (*influences, Rescale((0.0,), (cap.size,)))
        sums, noise, _ = yield from _party_sums(rest, scaled, width, counted=False)
        found, errors = _party_squares(sums, noise)
        return cap.size**2 * (np.maximum(found, 0) + errors)
    held = Contributions(squares, width, signed=False, may_be_empty=True)
    totals = (yield from capped_totals(allowance, held)).sums
    return np.maximum(totals.values, 0) + totals.errors


def exact_group_sampling(
    allowance: Allowance, cells: Summary, scatter: Scatter, sizes: Floats
) -> Asking[list[Sampling]]:
    """Without privacy. For groups that share no unit, this gives Welch's test."""
    shares, _ = yield from exact_moments(allowance, (*cells, Amounts("users")))
    means, _ = yield from exact_moments(allowance, (*cells, scatter))
    squares, products = allowance.units * means.reshape(-1, 2).T
    freedoms, base = np.rint(allowance.units * shares) - 1, scatter.baseline
    weights = np.sqrt(1 + 1 / np.maximum(freedoms, 1)) / sizes
    variances = squares * weights**2
    both = variances + variances[base]
    apart = np.maximum(both - 2 * products * weights * weights[base], 0)
    own = variances / np.maximum(both, np.finfo(float).tiny)
    doubts = own**2 / np.maximum(freedoms, 1) + (1 - own) ** 2 / np.maximum(freedoms[base], 1)
    welch = np.maximum(1 / doubts, 1)
    # A unit in both groups is one draw and not two.
    least = np.minimum(freedoms, freedoms[base])
    welch = np.where((products == 0) & (least > 0), welch, least)
    of_means = map(Spread, variances.tolist(), freedoms.tolist())
    return list(map(Sampling, of_means, map(Spread, apart.tolist(), welch.tolist())))


def _party_sums(
    allowance: Allowance, summary: Summary, width: int, counted: bool
) -> Asking[tuple[Floats, float, float]]:
    """(parties, width): each one's noisy sums. Then the noise's variance, and all their units."""
    mechanism = allowance.noisy_sum(width, "l1", counted)
    (report,) = yield [allowance.query(summary, mechanism)]
    if not len(report.parties):
        return np.zeros((1, width)), mechanism.variance, 1
    sums, counts = mechanism.read(report.values)
    return sums, mechanism.variance, max(float(counts.sum()), len(sums))


def _party_squares(sums: Floats, noise: float) -> tuple[Floats, Floats]:
    """The sum of the squares less the noise's part, and its standard error."""
    squares = (sums**2).sum(axis=0) - len(sums) * noise
    return squares, np.sqrt(
        noise * (SQUARED_NOISE * len(sums) * noise + 4 * np.maximum(squares, 0))
    )
