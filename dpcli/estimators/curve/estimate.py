"""The mean curve: a regression on B-splines in time, smoothed as far as its noise calls for.

B-splines are ≥ 0 and add up to 1. So a subject's sums lie in the ℓ₁ ball however many terms
there are, and more terms cost no more noise each.
"""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.curve.smoothing import smooth
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import (
    exact_moments,
    exact_products,
    exact_quantiles,
    exact_scales,
)
from dpcli.estimators.primitives.extent import rounded
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.moments import (
    Design,
    gram_error,
    measure,
    measure_last,
    usual_caps,
)
from dpcli.estimators.primitives.newton import Equations, newton_step
from dpcli.estimators.primitives.scales import (
    ANY_NUMBER,
    Scale,
    find_scales,
    scaled_rows,
    scales_rounds,
    scales_stages,
)
from dpcli.privacy.steps.regression import CUBIC, Scores, Splines, spline_basis
from dpcli.privacy.steps.step import Summary, as_tuple

# Beyond the rate's own count, so that the smoothing and not the basis limits the fit.
SPARE_TERMS, MOST_DEFAULT_TERMS = 4, 40
# A rough fit aims at a Gram matrix with the first relative error, and is not made if it would miss
# the second. It takes this much of the budget at least and at most.
ROUGH_ERRORS, ROUGH_SHARES = (0.1, 0.3), (0.05, 0.2)
# The usual square of a curve's distance from its level, in variances of the values.
USUAL_SWING = 0.3
# A usual eigenvalue of the splines' Gram matrix, times their number.
USUAL_EIGENVALUE = 0.3
# A private fit and an exact one share their sampling error, but for how much each smooths it.
SHARED_ERROR = 0.7
FIT_ROUNDS = Rounds(1, 3)
# Times such as dates lie far from 0, and the curve spans whatever the looks leave of their range.
TIME_ROUNDS = Rounds(4, 5)


@dataclass(frozen=True)
class Spline:
    """Coefficients for the scaled values."""

    coefficients: Floats
    covariance: Floats
    reach: float = NORMAL_95

    def at(self, basis: Floats) -> Floats:
        """Four rows: the heights, their standard errors, and the ends of their intervals."""
        heights = basis @ self.coefficients
        errors = np.sqrt(np.maximum(((basis @ self.covariance) * basis).sum(axis=1), 0))
        margins = self.reach * errors
        return np.array([heights, errors, heights - margins, heights + margins])


@dataclass(frozen=True)
class Curve:
    times: Bounds
    values: Scale
    smoothed: Spline
    # The least-squares fit. The band takes in its band, which owes nothing to the smoother's prior.
    plain: Spline
    steps: tuple[Stage, ...]
    capped: bool = False  # whether a subject could lose weight
    has_ridge: bool = False

    def tabulated(self, count: int, limits: Bounds) -> list[list[float]]:
        """At even times: the time, the height within `limits`, its error and its interval."""
        basis = spline_basis(np.linspace(-1, 1, count), len(self.plain.coefficients))
        (heights, errors, lo, hi), plain = self.smoothed.at(basis), self.plain.at(basis)
        scaled = np.array([heights, np.minimum(lo, plain[2]), np.maximum(hi, plain[3])])
        heights, lo, hi = np.clip(self.values.centre + self.values.spread * scaled, *limits)
        errors = np.minimum(self.values.spread * errors, limits.width / 2)
        return np.column_stack([np.linspace(*self.times, count), heights, errors, lo, hi]).tolist()


def default_terms(points: float, smoothness: float) -> int:
    """The same with privacy and without, so that the two fits can be compared."""
    return min(round(points ** (1 / (2 * smoothness + 1))) + SPARE_TERMS, MOST_DEFAULT_TERMS)


def curve_rounds(request: Request) -> Rounds:
    return _looking_rounds(request).plus(FIT_ROUNDS)


def _looking_rounds(request: Request) -> Rounds:
    return scales_rounds(request.bounds) if request.bounds[0] else TIME_ROUNDS


def table_curve(whole: Allowance, request: Request, terms: int, smoothness: float) -> Asking[Curve]:
    """A row holds a time and then a value."""
    span = request.bounds[0]
    if whole.model == Model.NONE:
        span = span or (yield from _exact_span(whole))
        return (yield from _exact_curve(whole, span, terms, smoothness))
    first = whole.sharing(_looking_rounds(request), FIT_ROUNDS)
    (times, values), rest = yield from find_scales(first, request.bounds, [1] if span else [0, 1])
    span = span or rounded(times.seen)
    fit = yield from _private_curve(rest.until(whole), span, values, terms, smoothness)
    return replace(fit, steps=(*scales_stages(whole, rest), *fit.steps))


def _private_curve(
    whole: Allowance, times: Bounds, values: Scale, terms: int, smoothness: float
) -> Asking[Curve]:
    design, rest, steps = _design(times, values, np.zeros(terms), USUAL_SWING), whole, []
    caps = usual_caps(whole, design)
    error = gram_error(whole, design, caps)
    if whole.rounds >= 2 and error / ROUGH_SHARES[1] <= ROUGH_ERRORS[1]:
        spent, rest = whole.take(float(np.clip(error / ROUGH_ERRORS[0], *ROUGH_SHARES)))
        equations, _ = yield from measure(spent, design, caps)
        rough = smooth(equations.per_unit(spent.units), design.anchor, 1 / spent.units, smoothness)
        anchor = np.clip(rough.coefficients, -values.extreme, values.extreme)
        design = _design(times, values, anchor, float(np.median(np.diag(rough.covariance))))
        steps.append(spent.stage("paid for a rough fit"))
    found = yield from measure_last(rest, design, with_scatter=True)
    equations = found.equations.per_unit(rest.units)
    # The splines' squares add up to about a half.
    fit = smooth(equations, design.anchor, 2 * found.mean_square / rest.units, smoothness)
    step = newton_step(equations)
    return Curve(
        times,
        values,
        Spline(fit.coefficients, fit.covariance - SHARED_ERROR * fit.exact_covariance),
        Spline(design.anchor + step.move, step.covariance, found.reach),
        (*steps, *found.steps),
        found.capped,
        bool(step.held_back.any()),
    )


def _design(times: Bounds, values: Scale, anchor: Floats, doubt: float) -> Design:
    terms = len(anchor)
    return Design(
        rows=_rows(times, values, terms),
        mix=np.eye(terms),
        anchor=anchor,
        doubt=doubt,
        pairs=_overlapping(terms),
        usual=(1, 1),
        longest=(1, 1),
        largest_residual=values.extreme + float(np.abs(anchor).max()),
        level=USUAL_EIGENVALUE / terms,
        rare_events=values.tied,
    )


def _exact_curve(
    allowance: Allowance, times: Bounds, terms: int, smoothness: float
) -> Asking[Curve]:
    """Without privacy. The error is that of sampling subjects."""
    (_, mean), (_, spread) = yield from exact_scales(allowance, 2)
    values = Scale(ANY_NUMBER, ANY_NUMBER, float(mean), float(spread))
    rows, units, zeros = _rows(times, values, terms), allowance.units, np.zeros(terms)
    gram = yield from exact_products(allowance, rows, *_overlapping(terms))
    moments, _ = yield from exact_moments(allowance, (*rows, Scores(as_tuple(zeros))))
    least_squares = np.linalg.pinv(gram, 1e-10, hermitian=True) @ moments
    scores = (*rows, Scores(as_tuple(least_squares)))
    scatter = yield from exact_products(allowance, scores, *np.triu_indices(terms))
    # Residuals are too small by the terms that were fitted to them.
    scatter *= units / max(units - terms, 1)
    sampling = float(np.trace(scatter if units > terms else scatter + gram) / np.trace(gram))
    fit = smooth(Equations(gram, moments, 0 * gram, zeros), zeros, sampling / units, smoothness)
    # The smoother took a subject's points to be independent; its error bar need not.
    dependence = fit.gain @ (scatter - sampling * gram) @ fit.gain.T / units
    spline = Spline(fit.coefficients, fit.covariance + (dependence if units > terms else 0))
    steps = (Stage(f"A smoothed fit on {terms} splines was computed exactly"),)
    return Curve(times, values, spline, spline, steps)


def _exact_span(allowance: Allowance) -> Asking[Bounds]:
    """From the first time to the last."""
    first, last = (yield from exact_quantiles(allowance, (0, 1))).tolist()
    return Bounds(first, last) if first < last else Bounds(first, first + max(abs(first) / 1e6, 1))


def _rows(times: Bounds, values: Scale, terms: int) -> Summary:
    onto_unit_range = Scale(times, times, times.centre, times.width / 2)
    return scaled_rows([onto_unit_range, values], (0, 1)), Splines(terms)


def _overlapping(terms: int) -> tuple[Ints, Ints]:
    """The pairs of splines whose product is not 0 everywhere."""
    left, right = np.triu_indices(terms)
    return left[right - left <= CUBIC], right[right - left <= CUBIC]
