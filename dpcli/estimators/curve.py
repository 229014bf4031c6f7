"""The mean curve: a regression on B-splines in time, smoothed as far as its noise calls for.

B-splines are ≥ 0 and add up to 1. So a subject's sums lie in the ℓ₁ ball however many terms
there are, and more terms cost no more noise each.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.queries import Asking
from dpcli.core.steps.regression import CUBIC, Scores, Splines, Standardise, spline_basis
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.curve_smoothing import smooth
from dpcli.estimators.regress.design import Design, Response, product_blocks
from dpcli.estimators.regress.equations import Equations, can_refine, measure, refine
from dpcli.estimators.regress.exact import exact_products, exact_scales
from dpcli.estimators.regress.spans import Span
from dpcli.estimators.regress.sums import Envelope, as_tuple, exact_moments, unit_noise

MOST_TERMS = 100
# Beyond the rate's own count, so that the smoothing and not the basis limits the fit.
SPARE_TERMS, MOST_DEFAULT_TERMS = 4, 40
# The first round aims to measure an average term's weight with this relative error.
WANTED_WEIGHT_ERROR, FIRST_SHARES = 0.03, (0.2, 0.45)
# The Gram matrix's share of the first of two rounds, and of a single one.
GRAM_SHARE, LONE_GRAM_SHARE = 0.55, 0.4
# A private fit and an exact one share their sampling error, but for how much each smooths it.
SHARED_ERROR = 0.85
# An exact fit clips nothing. Its window, of this many standard deviations, only sets the units.
EXACT_WINDOW = 4.0


@dataclass(frozen=True)
class Curve:
    times: Bounds
    response: Response
    coefficients: Floats
    covariance: Floats
    clipped: bool  # whether unusual subjects may have lost weight
    resolved: bool  # False where some stretch of time has too few points to be seen
    steps: tuple[str, ...]

    def at(self, times: Floats) -> tuple[Floats, Floats]:
        """The curve's heights and their standard errors, in the data's units."""
        scaled = (times - self.times.centre) / (self.times.width / 2)
        basis, half = spline_basis(scaled, len(self.coefficients)), self.response.window.width / 2
        variances = np.maximum(((basis @ self.covariance) * basis).sum(axis=1), 0)
        heights = self.response.window.centre + half * basis @ self.coefficients
        return heights, half * np.sqrt(variances)


def default_terms(points: float, smoothness: float) -> int:
    """The same with privacy and without, so that the two fits can be compared."""
    return min(round(points ** (1 / (2 * smoothness + 1))) + SPARE_TERMS, MOST_DEFAULT_TERMS)


def private_curve(
    allowance: Allowance, times: Bounds, values: Span, terms: int, smoothness: float
) -> Asking[Curve]:
    """A row holds a time and then a value."""
    units = allowance.units
    design = _design(times, values.bounds, Response.of(values), terms, units)
    share = unit_noise(allowance) * terms / GRAM_SHARE / WANTED_WEIGHT_ERROR
    first, rest = allowance.take(float(np.clip(share, *FIRST_SHARES)))
    steps: tuple[str, ...]
    if can_refine(rest):
        equations = yield from measure(first, design, GRAM_SHARE)
        start = smooth(equations, units, smoothness)
        anchor = np.clip(start.coefficients, -1, 1)
        equations = yield from refine(rest, design, equations, anchor, start.gram)
        steps = (
            f"{first.describe()} paid for a first fit on {terms} splines",
            f"{rest.describe()} corrected it from the residuals",
        )
    else:
        equations = yield from measure(allowance, design, LONE_GRAM_SHARE)
        steps = (f"{allowance.describe()} paid for a fit on {terms} splines, in one round",)
    fit = smooth(equations, units, smoothness)
    covariance = fit.covariance - SHARED_ERROR * fit.exact_covariance
    clipped = equations.clipped is not None or design.response.reach > 1
    return Curve(times, design.response, fit.coefficients, covariance, clipped, fit.resolved, steps)


def exact_curve(
    allowance: Allowance, times: Bounds, terms: int, smoothness: float
) -> Asking[Curve]:
    """Without privacy. The error is that of sampling subjects."""
    (_, mean), (_, spread) = yield from exact_scales(allowance, 2)
    window = Bounds(float(mean - EXACT_WINDOW * spread), float(mean + EXACT_WINDOW * spread))
    response, units = Response(window, 1.0, EXACT_WINDOW**-2, lump=False), allowance.units
    design = _design(times, Bounds(-LARGEST_BOUND, LARGEST_BOUND), response, terms, units)
    gram = yield from exact_products(allowance, design.rows, *_band(terms))
    origin = (*design.rows, Scores((0.0,) * terms, LARGEST_BOUND))
    moments, _ = yield from exact_moments(allowance, origin)
    least_squares = np.linalg.pinv(gram, 1e-10, hermitian=True) @ moments
    scores = (*design.rows, Scores(as_tuple(least_squares), LARGEST_BOUND))
    scatter = yield from exact_products(allowance, scores, *np.triu_indices(terms))
    # Residuals are too small by the terms that were fitted to them.
    scatter *= units / max(units - terms, 1)
    level = float(np.trace(scatter) / np.trace(gram))
    level = level if units > terms else max(level, design.response.variance)
    silence = np.zeros((1, terms, terms))
    equations = Equations(gram[None], silence, np.zeros(terms), moments[None], silence, level)
    fit = smooth(equations, units, smoothness)
    # The smoother took a subject's points to be independent; its error bar need not.
    dependence = fit.gain @ (scatter - level * gram) @ fit.gain.T / units
    covariance = fit.covariance + (dependence if units > terms else 0)
    steps = (f"A smoothed fit on {terms} splines was computed exactly",)
    return Curve(times, design.response, fit.coefficients, covariance, False, fit.resolved, steps)


def _design(times: Bounds, values: Bounds, response: Response, terms: int, units: int) -> Design:
    scaled = Standardise(
        columns=(0, 1),
        lo=(times.lo, values.lo),
        hi=(times.hi, values.hi),
        centre=(times.centre, response.window.centre),
        scale=(times.width / 2, response.window.width / 2),
    )
    blocks = []
    for block in product_blocks(*_band(terms), units):
        # All products add up to 1, and those off the diagonal stand in that sum twice.
        scale = np.where(np.equal(block.left, block.right), 1, 0.5)
        blocks.append((block, Envelope(0 * scale, scale, scale)))
    within = Envelope.around_zero(terms, 1, 1)
    return Design((scaled, Splines(terms)), response, within, blocks, np.ones(terms), local=True)


def _band(terms: int) -> tuple[Ints, Ints]:
    """The pairs of splines that overlap."""
    left, right = np.triu_indices(terms)
    return left[right - left <= CUBIC], right[right - left <= CUBIC]
