"""Private linear regression on given features: noisy moments, then a round on the residuals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.design import Design, linear_design, scaled_rows, to_data_units
from dpcli.estimators.regress.equations import (
    Equations,
    can_refine,
    gram_error,
    largest_residual,
    measure,
    refine,
)
from dpcli.estimators.regress.solve import Conclusion, conclude, strongest
from dpcli.estimators.regress.spans import Span
from dpcli.estimators.regress.sums import reach_95

# The first round aims at a Gram matrix with this relative error, within these shares of the budget.
# There is no second round if it would miss by more than the worst error.
WANTED_GRAM_ERROR, WORST_GRAM_ERROR = 0.03, 0.3
FIRST_SHARES = (0.25, 0.55)
# Of the first round, or the only one.
GRAM_SHARE = 0.5


@dataclass(frozen=True)
class Regression:
    """The intercept and then the slopes, in the data's units."""

    features: list[int]
    coefficients: Floats
    errors: Floats
    intervals: Floats  # (coefficients, 2)
    worst_cases: Floats
    sources: Ints
    resolved: bool  # False where the fit is singular, or noise hides some direction
    swamped: bool = False
    clipped: bool = False  # whether unusual rows may have lost weight
    steps: tuple[str, ...] = ()


def dense_regression(
    allowance: Allowance,
    spans: Sequence[Span],
    features: Sequence[int],
    target: int | None,
    sparsity: int | None = None,
) -> Asking[Regression]:
    """With a sparsity, only that many of the features are kept in the end."""
    design, sizes = linear_design(spans, features, allowance.units), allowance.setting.party_sizes
    equations, steps = yield from _equations(allowance, design, target)
    found, terms = conclude(equations, sizes, target), np.arange(design.size)
    if sparsity is not None and sparsity < len(features):
        terms = strongest(found.borrowed.value, found.gram, sparsity)
        equations = equations.keeping(terms)
        found = conclude(equations, sizes, target)
    swamped = np.trace(found.borrowed.covariance @ found.gram) > design.response.variance
    if swamped:
        found = _tempered(found, design)
    matrix, offset = to_data_units(scaled_rows(spans, features))
    matrix = matrix[np.ix_(terms, terms)]
    fit = found.borrowed.mapped(matrix, offset[terms])
    intervals, worst_cases = fit.intervals(reach_95(len(sizes) if target is None else 1))
    pull = _worst_pull(design, equations, found, terms, target or 0)
    excess = pull * np.sqrt(np.diag(matrix @ np.linalg.inv(found.gram) @ matrix.T))
    return Regression(
        features=[features[term - 1] for term in terms[1:]],
        coefficients=fit.value,
        errors=np.sqrt(np.diag(fit.covariance)),
        intervals=intervals,
        worst_cases=worst_cases + excess[:, None] * [-1, 1],
        sources=fit.sources,
        resolved=found.resolved,
        swamped=bool(swamped),
        clipped=pull > 0,
        steps=steps,
    )


def _equations(
    allowance: Allowance, design: Design, target: int | None
) -> Asking[tuple[Equations, tuple[str, ...]]]:
    by_site = target is not None
    error = gram_error(allowance, design) / GRAM_SHARE
    share = float(np.clip(error / WANTED_GRAM_ERROR, *FIRST_SHARES))
    first, rest = allowance.take(share)
    if error / share > WORST_GRAM_ERROR or not can_refine(rest):
        equations = yield from measure(allowance, design, GRAM_SHARE, by_site)
        return equations, (f"{allowance.describe()} paid for the moments, in one round",)
    equations = yield from measure(first, design, GRAM_SHARE, by_site)
    start = conclude(equations, allowance.setting.party_sizes, target)
    if target is not None:
        rest = replace(rest, parties=np.union1d(start.borrowed.sources, [target]))
    anchor = _tempered(start, design).borrowed.value
    equations = yield from refine(rest, design, equations, anchor, start.gram)
    return equations, (
        f"{first.describe()} paid for the moments and a first fit",
        f"{rest.describe()} corrected it from the residuals",
    )


def _tempered(found: Conclusion, design: Design) -> Conclusion:
    """Pull a noisy fit towards a flat one, since no fit varies more than its response."""
    fit, size = found.borrowed, len(found.gram)
    prior = np.linalg.inv(found.gram) * design.response.variance
    prior[0, 0] += 1
    value = prior @ np.linalg.solve(prior + fit.covariance + 1e-12 * np.eye(size), fit.value)
    return replace(found, borrowed=replace(fit, value=value))


def _worst_pull(
    design: Design, equations: Equations, found: Conclusion, terms: Ints, site: int
) -> float:
    """How far the units that lost weight could move the fit, in the Gram matrix's norm.

    Each may lie in the farthest corner of the bounds, with the largest residual that they allow.
    """
    share = 0.0 if equations.clipped is None else float(equations.clipped[site])
    if design.weighted:
        # The intercept's square is a row's weight.
        weight, variance = equations.gram[site, 0, 0], equations.gram_variance[site, 0, 0]
        share += max(1 - weight, 0) + 2 * variance**0.5
    if design.response.reach > 1 and not equations.anchor.any():
        share = 1.0  # nothing has counted the responses beyond the window
    coefficients = np.zeros(design.size)
    coefficients[terms] = found.borrowed.value
    corner = design.extremes[terms]
    leverage = np.sqrt(corner @ np.abs(np.linalg.inv(found.gram)) @ corner)
    return float(min(share, 1) * leverage * largest_residual(design, coefficients))
