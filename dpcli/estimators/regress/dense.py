"""Private linear regression on given features: noisy moments, then a round on the residuals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.column_ranges import ColumnRange, scaled_rows
from dpcli.estimators.primitives.intervals import reach_95
from dpcli.estimators.primitives.noisy_means import Means
from dpcli.estimators.primitives.norm_bins import can_see_bins
from dpcli.estimators.regress.design import Design, linear_design, to_data_units
from dpcli.estimators.regress.moments import gram_error, measure, measure_score, with_weights
from dpcli.estimators.regress.solve import Conclusion, Equations, conclude, strongest

# The first round aims at a Gram matrix with this relative error, within these shares of the budget.
# It is the only round if it would miss by more than the worst error.
WANTED_GRAM_ERROR, WORST_GRAM_ERROR = 0.04, 0.4
FIRST_SHARES = (0.25, 0.5)
# While features that go together leave the Gram matrix with this relative error, the moments are
# measured again with these shares of what is left.
POOR_GRAM_ERROR, REPEAT_SHARES = 0.4, (0.55, 0.55)
# With more relative error than this, the residuals are asked for twice: first with this share.
ROUGH_GRAM_ERROR, EARLY_SHARE = 0.15, 0.45
# The last step is made by the same noise in the Gram matrix that then distorts it. The square of
# that noise has this many times the variance of a product of two independent ones.
REUSED_NOISE = 3.0
DENSE_ROUNDS = Rounds(1, 3)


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
    trimmed: bool = False  # whether a few extreme units may have been left out
    steps: tuple[Stage, ...] = ()


@dataclass(frozen=True)
class _Measured:
    equations: Equations
    design: Design
    mix: Floats  # turns the scaled columns into the design's terms
    steps: tuple[Stage, ...]


def dense_regression(
    allowance: Allowance,
    ranges: Sequence[ColumnRange],
    features: Sequence[int],
    target: int | None,
    anchor: Floats | None = None,
    keep: int | None = None,
) -> Asking[Regression]:
    """The last range is the response's. `anchor` is a first guess, for the scaled columns.

    With `keep`, the result is the fit on that many features: those that explain most.
    """
    columns, sizes = [*features, len(ranges) - 1], allowance.setting.party_sizes
    design = linear_design(ranges, columns)
    anchor = np.zeros(design.size) if anchor is None else anchor
    measured = yield from _rounds(allowance, design, anchor, target)
    equations, reach = measured.equations, reach_95(len(sizes) if target is None else 1)
    found = conclude(equations, target)
    terms, refit, doubt = _pruned(found, measured, keep or len(features), target or 0)
    to_data, offset = to_data_units(scaled_rows(ranges, columns))
    matrix, offset = to_data[np.ix_(terms, terms)] @ refit, offset[terms]
    fit = replace(found.borrowed, covariance=found.borrowed.covariance + doubt).mapped(
        matrix, offset
    )
    intervals, worst_cases = fit.intervals(reach)
    wider = []
    if measured.design.weighted:
        # Nobody has counted the rows that lost weight. But no fit outgrows its response.
        room = design.extremes[-1] * np.sqrt(np.diag(matrix @ np.linalg.inv(found.gram) @ matrix.T))
        wider.append(offset[:, None] + room[:, None] * [-1, 1])
    elif equations.whole_score is not None:
        whole = conclude(replace(equations, score=equations.whole_score), target)
        wider.append(whole.borrowed.mapped(matrix, offset).intervals(reach)[1])
    return Regression(
        features=[features[term - 1] for term in terms[1:]],
        coefficients=fit.value,
        errors=np.sqrt(np.diag(fit.covariance)),
        intervals=intervals,
        worst_cases=np.sort(np.hstack([worst_cases, *wider]))[:, [0, -1]],
        sources=fit.sources,
        resolved=found.resolved,
        swamped=found.swamped,
        trimmed=bool(wider),
        steps=measured.steps,
    )


def _pruned(
    found: Conclusion, measured: _Measured, keep: int, site: int
) -> tuple[Ints, Floats, Floats]:
    """The terms kept, the matrix that refits on them, and the covariance that this refit adds."""
    unmix, value = np.linalg.inv(measured.mix), measured.mix.T @ found.borrowed.value
    gram = unmix @ found.gram @ unmix.T
    terms, refitted = strongest(value, gram, keep)
    value[terms] -= refitted
    # What the dropped terms explained is handed on through a noisy Gram matrix.
    noise = float(measured.equations.gram.variances[site].mean() * (value @ gram @ value))
    refit = np.linalg.solve(gram[np.ix_(terms, terms)], gram[terms]) @ measured.mix.T
    return terms, refit, min(noise, 1) * np.linalg.inv(found.gram)


def _rounds(
    whole: Allowance, design: Design, anchor: Floats, target: int | None
) -> Asking[_Measured]:
    """After each round the terms are made uncorrelated, and the anchor moves to the fit."""
    by_site, mix = target is not None, np.eye(design.size)
    share = float(np.clip(gram_error(whole, design) / WANTED_GRAM_ERROR, *FIRST_SHARES))
    if not _can_divide(whole, share, design):
        weighted = with_weights(whole, design)
        equations = yield from measure(whole, weighted, anchor, by_site)
        return _Measured(equations, weighted, mix, (whole.stage("paid for the moments"),))
    rest = whole
    for each in (share, *REPEAT_SHARES):
        spent, rest = rest.take(each)
        weighted = with_weights(spent, design)
        equations = yield from measure(spent, weighted, anchor, by_site)
        start = conclude(equations, target)
        if target is not None:
            rest = replace(rest, parties=np.union1d(start.borrowed.sources, [target]))
        # Uncorrelated terms share the noise evenly. A triangular mix keeps the first term at 1.
        root = np.linalg.cholesky(start.gram)
        root[:, 0] /= root[0, 0]
        turn, anchor = np.linalg.inv(root), root.T @ start.borrowed.value
        values, variances = equations.gram.values, equations.gram.variances
        gram = Means(turn @ values @ turn.T, turn**2 @ variances @ turn.T**2)
        design, weighted, mix = design.mixed(turn), weighted.mixed(turn), turn @ mix
        poor = _relative_error(gram, rest, by_site) > POOR_GRAM_ERROR
        if not poor or not _can_divide(rest, REPEAT_SHARES[0], design):
            break
    equations = yield from _corrected(rest, weighted, gram, anchor, target)
    steps = (
        whole.less(rest).stage("paid for the moments"),
        rest.stage("corrected the fit from its residuals"),
    )
    return _Measured(equations, weighted, mix, steps)


def _can_divide(allowance: Allowance, share: float, design: Design) -> bool:
    """Whether this share buys a usable Gram matrix, and the rest a look at the residuals."""
    spent, rest = allowance.take(share)
    affordable = gram_error(spent, design) <= WORST_GRAM_ERROR and can_see_bins(rest)
    return affordable and allowance.rounds >= 2


def _corrected(
    allowance: Allowance, design: Design, gram: Means, anchor: Floats, target: int | None
) -> Asking[Equations]:
    """Each step on the residuals leaves the Gram matrix's relative error of what it corrects."""
    by_site, (early, late) = target is not None, allowance.take(EARLY_SHARE)
    rough = _relative_error(gram, allowance, by_site) > ROUGH_GRAM_ERROR
    twice = rough and can_see_bins(early) and allowance.rounds >= 2
    gram = Means(gram.values, REUSED_NOISE * gram.variances)
    if twice:
        score = yield from measure_score(early, design, anchor, by_site)
        equations = Equations.of(gram, anchor, score, design.size)
        anchor = conclude(equations, target).borrowed.value
    score = yield from measure_score(late if twice else allowance, design, anchor, by_site)
    return Equations.of(gram, anchor, score, design.size)


def _relative_error(gram: Means, allowance: Allowance, by_site: bool) -> float:
    """Of a Gram matrix near the identity, pooled over the allowance's sites."""
    precisions = (1 / gram.variances[allowance.sites if by_site else [0]]).sum(axis=0)
    return math.sqrt((1 / precisions).sum(axis=1).max())
