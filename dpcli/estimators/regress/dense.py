"""Private linear regression on given features: noisy moments, then a round on the residuals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.design import Design, linear_design, scaled_rows, to_data_units
from dpcli.estimators.regress.equations import Equations, gram_error, measure, measure_score
from dpcli.estimators.regress.shells import can_see_shells
from dpcli.estimators.regress.solve import conclude
from dpcli.estimators.regress.spans import Span
from dpcli.estimators.regress.sums import Means, reach_95
from dpcli.estimators.regress.weighted import loses_weight, measure_weighted

# The first round aims at a Gram matrix with this relative error, within these shares of the budget.
# It is the only round if it would miss by more than the worst error.
WANTED_GRAM_ERROR, WORST_GRAM_ERROR = 0.08, 0.3
FIRST_SHARES = (0.25, 0.5)
# Of a round that measures both sides of the equations.
GRAM_SHARE = 0.5
# The second round measures the Gram matrix again, with this share, if features that go together
# have left it with this relative error.
SECOND_GRAM_SHARE, POOR_GRAM_ERROR = 0.35, 0.35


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
    steps: tuple[str, ...] = ()


def dense_regression(
    allowance: Allowance,
    spans: Sequence[Span],
    features: Sequence[int],
    target: int | None,
    anchor: Floats | None = None,
) -> Asking[Regression]:
    """The last span is the response's. `anchor` is a first guess, for the scaled columns."""
    columns, sizes = [*features, len(spans) - 1], allowance.setting.party_sizes
    design = linear_design(spans, columns)
    anchor = np.zeros(design.size) if anchor is None else anchor
    first, rest = _rounds(allowance, design)
    steps = [f"{first.describe()} paid for the moments"]
    if rest is None:
        equations = yield from measure_weighted(first, design, anchor, target is not None)
        mix = np.eye(design.size)
    else:
        equations, mix = yield from _two_rounds(first, rest, design, anchor, target)
        steps.append(f"{rest.describe()} corrected the fit from its residuals")
    matrix, offset = to_data_units(scaled_rows(spans, columns))
    matrix = matrix @ mix.T
    found = conclude(equations, sizes, target)
    fit, reach = (
        found.borrowed.mapped(matrix, offset),
        reach_95(len(sizes) if target is None else 1),
    )
    intervals, worst_cases = fit.intervals(reach)
    wider = None
    if rest is None and loses_weight(design):
        # Nobody has counted the rows that lost weight. But no fit outgrows its response.
        room = design.extremes[-1] * np.sqrt(np.diag(matrix @ np.linalg.inv(found.gram) @ matrix.T))
        wider = offset[:, None] + room[:, None] * [-1, 1]
    elif equations.whole_score is not None:
        whole = conclude(replace(equations, score=equations.whole_score), sizes, target)
        _, wider = whole.borrowed.mapped(matrix, offset).intervals(reach)
    if wider is not None:
        worst_cases = np.sort(np.hstack([worst_cases, wider]))[:, [0, -1]]
    return Regression(
        features=list(features),
        coefficients=fit.value,
        errors=np.sqrt(np.diag(fit.covariance)),
        intervals=intervals,
        worst_cases=worst_cases,
        sources=fit.sources,
        resolved=found.resolved,
        swamped=found.swamped,
        trimmed=wider is not None,
        steps=tuple(steps),
    )


def _rounds(allowance: Allowance, design: Design) -> tuple[Allowance, Allowance | None]:
    """What the first round spends, and the second if there is one."""
    error = gram_error(allowance, design) / GRAM_SHARE
    share = float(np.clip(error / WANTED_GRAM_ERROR, *FIRST_SHARES))
    first, rest = allowance.take(share)
    if error / share > WORST_GRAM_ERROR or not can_see_shells(first.take(GRAM_SHARE)[0]):
        return allowance, None
    return first, rest


def _two_rounds(
    first: Allowance, rest: Allowance, design: Design, anchor: Floats, target: int | None
) -> Asking[tuple[Equations, Floats]]:
    """The equations for a mix of the terms, and the matrix that mixes them."""
    equations = yield from measure(first, design, anchor, GRAM_SHARE, target is not None)
    start = conclude(equations, first.setting.party_sizes, target)
    if target is not None:
        rest = replace(rest, parties=np.union1d(start.borrowed.sources, [target]))
    # Uncorrelated terms share the noise evenly. A triangular mix keeps the first of them at 1.
    root = np.linalg.cholesky(start.gram)
    root[:, 0] /= root[0, 0]
    mix, anchor = np.linalg.inv(root), root.T @ start.borrowed.value
    gram = Means(mix @ equations.gram.values @ mix.T, mix**2 @ equations.gram.variances @ mix.T**2)
    equations = yield from _second_round(rest, design.mixed(mix), anchor, gram, target)
    return equations, mix


def _second_round(
    allowance: Allowance, design: Design, anchor: Floats, gram: Means, target: int | None
) -> Asking[Equations]:
    by_site = target is not None
    precisions = 1 / gram.variances[allowance.parties if by_site else [0]]
    if math.sqrt((1 / precisions.sum(axis=0)).sum(axis=1).max()) <= POOR_GRAM_ERROR:
        score = yield from measure_score(allowance, design, anchor, by_site)
        return Equations.of(gram, anchor, score, design.size)
    equations = yield from measure(allowance, design, anchor, SECOND_GRAM_SHARE, by_site)
    again = equations.gram
    gain = gram.variances / (gram.variances + again.variances)
    both = Means(gram.values + gain * (again.values - gram.values), gain * again.variances)
    return replace(equations, gram=both)
