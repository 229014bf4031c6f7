"""The mean curve: a regression on B-splines in time, smoothed as far as its noise calls for.

B-splines are ≥ 0 and add up to 1. So a subject's sums lie in the ℓ₁ ball however many terms
there are, and more terms cost no more noise each.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.curve.smoothing import smooth
from dpcli.estimators.curve.times import Gram, denoised, overlapping
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.column_ranges import (
    ColumnRange,
    find_ranges,
    ranges_rounds,
    scaled_rows,
)
from dpcli.estimators.primitives.exact import (
    exact_moments,
    exact_products,
    exact_quantiles,
    exact_scales,
)
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.noisy_means import Means, mean_of_sums, product_blocks, unit_noise
from dpcli.estimators.primitives.norm_bins import BinnedMeans, Reach, binned_means
from dpcli.estimators.primitives.range_notes import looking_stages, range_stages
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.regression import Products, Scores, Splines, spline_basis
from dpcli.privacy.steps.step import Summary, as_tuple

# Beyond the rate's own count, so that the smoothing and not the basis limits the fit.
SPARE_TERMS, MOST_DEFAULT_TERMS = 4, 40
# The first round aims to measure an average spline's weight with this relative error, within these
# shares of the budget. It is the only round if it would miss by more than the worst error.
WANTED_WEIGHT_ERROR, WORST_WEIGHT_ERROR = 0.02, 0.15
FIRST_SHARES = (0.25, 0.45)
# The Gram matrix's share of the first of two rounds, and of a single one.
GRAM_SHARE, LONE_GRAM_SHARE = 0.55, 0.4
# A private fit and an exact one share their sampling error, but for how much each smooths it.
SHARED_ERROR = 0.7
# A point touches about this many splines, in the sense of (ℓ₁ norm / ℓ₂ norm)².
SPLINES_A_POINT = 2.1
FIT_ROUNDS = Rounds(1, 2)
# Times such as dates lie far from 0, and the curve spans whatever the looks leave of their range.
TIME_ROUNDS = Rounds(4, 5)


@dataclass(frozen=True)
class Curve:
    times: Bounds
    values: ColumnRange  # gives the units of the coefficients
    coefficients: Floats
    covariance: Floats
    trimmed: bool  # whether a few extreme subjects may have been left out
    steps: tuple[Stage, ...]

    def tabulated(self, count: int, limits: Bounds) -> list[list[float]]:
        """At even times: the time, the height within `limits`, its error and its interval."""
        times = np.linspace(*self.times, count)
        heights, errors = self.at(times)
        heights, errors = np.clip(heights, *limits), np.minimum(errors, limits.width / 2)
        ends = np.clip([heights - NORMAL_95 * errors, heights + NORMAL_95 * errors], *limits)
        return np.column_stack([times, heights, errors, *ends]).tolist()

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """The curve's heights and their standard errors, in the data's units."""
        scaled = (times - self.times.centre) / (self.times.width / 2)
        basis, scale = spline_basis(scaled, len(self.coefficients)), self.values.scale
        variances = np.maximum(((basis @ self.covariance) * basis).sum(axis=1), 0)
        return self.values.mean + scale * basis @ self.coefficients, scale * np.sqrt(variances)


def default_terms(points: float, smoothness: float) -> int:
    """The same with privacy and without, so that the two fits can be compared."""
    return min(round(points ** (1 / (2 * smoothness + 1))) + SPARE_TERMS, MOST_DEFAULT_TERMS)


def curve_rounds(request: Request) -> Rounds:
    return _looking_rounds(request).plus(FIT_ROUNDS)


def _looking_rounds(request: Request) -> Rounds:
    return ranges_rounds(request.bounds) if request.bounds[0] else TIME_ROUNDS


def table_curve(
    whole: Allowance, request: Request, terms: int, smoothness: float
) -> Asking[tuple[Curve, list[ColumnRange]]]:
    """The curve and, in a private run, the ranges of the times and the values."""
    declared = request.bounds
    if whole.model == Model.NONE:
        span = declared[0] or (yield from _exact_span(whole))
        return (yield from exact_curve(whole, span, terms, smoothness)), []
    first = whole.sharing(_looking_rounds(request), FIT_ROUNDS)
    (times, values), rest = yield from find_ranges(first, declared, wanted=[1], at_least=[1])
    rest = rest.until(whole)
    # Scarce times in a long tail would otherwise all count at the end, and bend the curve there.
    span = times.searched.likely if times.searched and times.searched.long_tail else times.seen
    fit = yield from private_curve(rest, span, values, terms, smoothness)
    found = range_stages(request.columns[1:], declared[1:], [values])
    return replace(fit, steps=(*looking_stages(whole, rest), *found, *fit.steps)), [times, values]


def private_curve(
    allowance: Allowance, times: Bounds, values: ColumnRange, terms: int, smoothness: float
) -> Asking[Curve]:
    """A row holds a time and then a value."""
    rows, units, anchor = _rows(times, values, terms), allowance.units, np.zeros(terms)
    error = unit_noise(allowance) * terms / GRAM_SHARE
    share = float(np.clip(error / WANTED_WEIGHT_ERROR, *FIRST_SHARES))
    alone = error / share > WORST_WEIGHT_ERROR or allowance.rounds < 2
    first, rest = (allowance, None) if alone else allowance.take(share)
    for_gram, for_score = first.take(LONE_GRAM_SHARE if alone else GRAM_SHARE)
    asking: list[Asking[Any]] = [
        _gram(for_gram, rows, terms),
        _score(for_score, rows, values, anchor),
    ]
    gram, score = yield from together(asking)
    fit = smooth(gram, anchor, score, units, smoothness)
    steps = [first.stage(f"paid for a fit on {terms} splines")]
    if rest is not None:
        anchor = np.clip(fit.coefficients, -values.extreme, values.extreme)
        score = yield from _score(rest, rows, values, anchor)
        fit = smooth(gram, anchor, score, units, smoothness)
        steps.append(rest.stage("corrected it from the residuals"))
    covariance = fit.covariance - SHARED_ERROR * fit.exact_covariance
    if values.searched:  # the splines add up to 1, so this moves every height alike
        covariance = covariance + (max(values.searched.cut) / values.scale / NORMAL_95) ** 2
    trimmed = score.whole is not None
    return Curve(times, values, fit.coefficients, covariance, trimmed, tuple(steps))


def exact_curve(
    allowance: Allowance, times: Bounds, terms: int, smoothness: float
) -> Asking[Curve]:
    """Without privacy. The error is that of sampling subjects."""
    (_, mean), (_, spread) = yield from exact_scales(allowance, 2)
    near = Bounds(float(mean - spread), float(mean + spread))
    values = ColumnRange(Bounds(-LARGEST_BOUND, LARGEST_BOUND), near, float(mean), float(spread))
    rows, units = _rows(times, values, terms), allowance.units
    gram = yield from exact_products(allowance, rows, *overlapping(terms))
    moments, _ = yield from exact_moments(allowance, (*rows, Scores((0.0,) * terms)))
    least_squares = np.linalg.pinv(gram, 1e-10, hermitian=True) @ moments
    scores = (*rows, Scores(as_tuple(least_squares)))
    scatter = yield from exact_products(allowance, scores, *np.triu_indices(terms))
    # Residuals are too small by the terms that were fitted to them.
    scatter *= units / max(units - terms, 1)
    mean_square = float(np.trace(scatter if units > terms else scatter + gram))
    score = BinnedMeans(Means(moments[None], np.zeros((1, terms))), None, mean_square)
    fit = smooth(Gram(gram, np.zeros((0, terms, terms))), np.zeros(terms), score, units, smoothness)
    # The smoother took a subject's points to be independent; its error bar need not.
    dependence = fit.gain @ (scatter - mean_square / np.trace(gram) * gram) @ fit.gain.T / units
    covariance = fit.covariance + (dependence if units > terms else 0)
    steps = (Stage(f"A smoothed fit on {terms} splines was computed exactly"),)
    return Curve(times, values, fit.coefficients, covariance, False, steps)


def _exact_span(allowance: Allowance) -> Asking[Bounds]:
    """From the first time to the last."""
    first, last = (yield from exact_quantiles(allowance, (0, 1))).tolist()
    return Bounds(first, last) if first < last else Bounds(first, first + max(abs(first) / 1e6, 1))


def _rows(times: Bounds, values: ColumnRange, terms: int) -> Summary:
    onto_unit_range = ColumnRange(times, times, times.centre, times.width / 2)
    return scaled_rows([onto_unit_range, values], (0, 1)), Splines(terms)


def _gram(allowance: Allowance, rows: Summary, terms: int) -> Asking[Gram]:
    blocks = product_blocks(*overlapping(terms), allowance.units)

    def ask(part: Allowance, block: Products) -> Asking[Means]:
        # All products add up to 1, and those off the diagonal stand in that sum twice.
        scale = np.where(np.equal(block.left, block.right), 1, 0.5)
        summary = (*rows, block, Rescale((0.0,), as_tuple(scale)))
        found = yield from mean_of_sums(part, summary, part.noisy_sum(len(scale), "l1"))
        return Means(found.values * scale, found.variances * scale**2)

    found = yield from together(list(map(ask, allowance.divide(len(blocks)), blocks)))
    values, variances = zip(*((each.values, each.variances) for each in found), strict=True)
    return denoised(Means(np.hstack(values), np.hstack(variances)), terms)


def _score(
    allowance: Allowance, rows: Summary, values: ColumnRange, anchor: Floats
) -> Asking[BinnedMeans]:
    residual = values.extreme + float(np.abs(anchor).max())
    # A subject's points touch more splines than one point does, though far from all alike.
    touched = min(SPLINES_A_POINT * (allowance.setting.rows_per_unit or 1), len(anchor) / 2 + 0.5)
    reach = Reach(np.full(len(anchor), residual), math.sqrt(touched), residual, values.stretch)
    return (yield from binned_means(allowance, (*rows, Scores(as_tuple(anchor))), reach, False))
