"""The ways to measure the mean of the units' cosine terms. Each takes one round."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats
from dpcli.estimators.density.measured import Measured
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball import Ball, ball_sums
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.intervals import NORMAL_95, student_95
from dpcli.estimators.primitives.sums import Sums, noisy_sum, sum_error
from dpcli.privacy.steps.basic import Excess, Norm, Rescale
from dpcli.privacy.steps.density import TAPS, Cosines, Smear, bin_centres, cosines, smear_weights
from dpcli.privacy.steps.step import Summary, as_tuple

# `Smear` needs this many bins for each term.
BINS_PER_TERM = 2
# Beside a ball, this share of the users says how far outside it they lie.
GUARD_SHARE = 0.25
# Without privacy, the spread among users is measured for this many terms, and extended to the rest.
SPREAD_TERMS = 64


def whole_terms(allowance: Allowance, bins: Summary, size: int) -> Asking[Measured]:
    """With no unit clipped. A local user answers about a term; others send a noisy histogram."""
    if allowance.model.is_local:
        terms = (*bins, Cosines(size))
        found = yield from noisy_sum(allowance, terms, size, "box", math.sqrt(2), counted=True)
        return _of_users(allowance, np.zeros(size), found)
    count = BINS_PER_TERM * size
    found = yield from noisy_sum(allowance, (*bins, Smear(count)), count, "l1")
    damping, slack = _smearing(size)
    table = cosines(bin_centres(count), np.arange(1, size + 1)) / damping
    # The cosines are orthogonal over the bins, and to their total, so the noises are uncorrelated.
    total, noise = float(found.values.sum()), float(found.variances.sum())
    figures = found.values @ table, np.diag(found.variances @ table**2), total, noise, found.reach
    return Measured(np.zeros(size), *figures, slack, _likely_count(allowance, total, noise))


def whole_noise(allowance: Allowance, size: int) -> float:
    """The variance that `whole_terms` leaves in one of the first terms."""
    units = max(allowance.listed, 1)
    if allowance.model.is_local:
        return 2 * (sum_error(allowance, size, "box") / units) ** 2
    return BINS_PER_TERM * size * (sum_error(allowance, BINS_PER_TERM * size, "l1") / units) ** 2


def ball_terms(allowance: Allowance, bins: Summary, ball: Ball) -> Asking[Measured]:
    """Of the users' terms as pulled into the ball. Its intervals are not for the table's own."""
    found = yield from ball_sums(allowance, (*bins, Cosines(ball.width)), ball)
    return _of_users(allowance, ball.centre, found)


def guarded_terms(allowance: Allowance, bins: Summary, ball: Ball) -> Asking[Measured]:
    """The same, with a limit on the weight that was cut, so that its intervals are."""
    guard, inside = allowance.take(GUARD_SHARE)
    # A user at a distance d loses 1 − r/d of its weight, which is below both 1 and (d − r)/r.
    beyond = (
        *distance(bins, ball.centre),
        Excess(0.0, ball.radius),
        Rescale((0.0,), (ball.radius,)),
    )
    asking: list[Asking[Any]] = [
        ball_terms(inside, bins, ball),
        noisy_sum(guard, beyond, shape="shares"),
    ]
    found: Measured
    found, cut = yield from together(asking)
    return replace(found, cut=(cut.values.item(), cut.variances.item()))


def ball_noise(allowance: Allowance, size: int) -> float:
    """The variance that `guarded_terms` leaves in a term, for a radius of 1."""
    return (sum_error(allowance, size, "l2") / max(allowance.listed, 1)) ** 2 / (1 - GUARD_SHARE)


def distance(bins: Summary, centre: Floats) -> Summary:
    return (*bins, Cosines(len(centre)), Rescale(as_tuple(centre), (1.0,)), Norm())


def exact_terms(allowance: Allowance, bins: Summary, size: int) -> Asking[Measured]:
    """Without privacy, with the sampling of units. The correlations are those of single rows."""
    shares, spreads = yield from exact_moments(allowance, bins)
    units, orders = allowance.units, np.arange(1, size + 1)
    # The mean of each cosine, as far as products of two reach.
    waves = np.fft.rfft(np.column_stack([0 * shares, shares]).ravel(), 4 * len(shares)).real
    values = math.sqrt(2) * waves[orders]
    covariance = waves[abs(orders - orders[:, None])] + waves[orders + orders[:, None]]
    covariance -= np.outer(values, values)
    # The squares of a unit's shares add up to 1 only if it lies in a single bin.
    if spreads.sum() * (units - 1) / units + shares @ shares < 1 - 1e-9:
        first = min(size, SPREAD_TERMS)
        _, among_units = yield from exact_moments(allowance, (*bins, Cosines(first)))
        ratios = among_units / np.maximum(np.diag(covariance)[:first], 1e-14)
        scales = np.sqrt(np.append(ratios, np.full(size - first, ratios[first // 2 :].mean())))
        covariance *= np.outer(scales, scales)
    zeros = np.zeros(size)
    return Measured(zeros, values, covariance / units, 1, 0, student_95(units - 1), zeros, 1)


def _of_users(allowance: Allowance, centre: Floats, found: Sums) -> Measured:
    count = found.count, found.count_variance
    figures = found.values, np.diag(found.variances), *count, found.reach
    return Measured(centre, *figures, np.zeros(len(centre)), _likely_count(allowance, *count))


def _likely_count(allowance: Allowance, count: float, variance: float) -> float:
    """For the estimate, all listed units have a value unless many clearly lack one."""
    roster, error = allowance.setting.roster, math.sqrt(variance)
    if roster is not None and roster.sum() - count < NORMAL_95 * error:
        count = float(roster.sum())
    return max(count, error, 1e-9)


def _smearing(size: int) -> tuple[Floats, Floats]:
    """The factor by which `Smear` damps each term, and how far a value's place can alter that."""
    offsets = np.linspace(-0.5, 0.5, 33)
    phases = np.pi / (BINS_PER_TERM * size) * np.arange(1, size + 1)[:, None, None]
    factors = (smear_weights(offsets) * np.exp(1j * phases * (TAPS - offsets[:, None]))).sum(axis=2)
    damping = factors.real.mean(axis=1)
    return damping, math.sqrt(2) * np.abs(factors / damping[:, None] - 1).max(axis=1)
