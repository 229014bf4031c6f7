"""Regression without privacy, with the ordinary sampling error."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import (
    exact_moments,
    exact_products,
    exact_scales,
    standardised,
)
from dpcli.estimators.primitives.intervals import NORMAL_95, student_95
from dpcli.estimators.primitives.sampling import Spread
from dpcli.estimators.regress.design import Regression, Wanted, strongest, to_data_units
from dpcli.privacy.steps.regression import Logistic, Mix, RowCells, Scores, Standardise
from dpcli.privacy.steps.step import Summary, as_tuple

# Eigenvalues of the features' correlations below this share of the largest count as 0.
SINGULAR = 1e-12
# The search for a sparse fit stops sooner when a round changes nothing.
MOST_SEARCH_ROUNDS = 10
# A logistic fit ends with a step this short, whose own error is about its square.
LAST_STEP, MOST_STEPS = 1e-6, 50

NO_SINGLE_FIT = (
    "The fit is singular: a feature is constant or follows from the others, or there are too few "
    "rows.\nName fewer features with --feature-col."
)
SEPARATED = (
    "The features separate the response's ones from its zeros, in all rows or in some group, so no "
    "finite fit exists.\nLeave the feature that does so out of --feature-col."
)
NOT_ZERO_OR_ONE = (
    "--family logistic needs a response of 0 or 1, and this one has other values.\n"
    "Make one, as in --derive 'high=score > 10' --value-col high."
)
ALL_ALIKE = (
    "The response is the same in every row, so no finite fit exists.\n"
    "Choose another --value-col, or keep more rows."
)


@dataclass(frozen=True)
class _Fit:
    coefficients: Floats
    gram: Floats
    inverse: Floats
    rank: int
    scores: Summary  # each unit's


def exact_regression(
    allowance: Allowance, columns: int, wanted: Wanted, by_user: bool
) -> Asking[Regression]:
    """The last of the columns is the response."""
    centre, scale = yield from exact_scales(allowance, columns)
    features, sparsity = list(range(columns - 1)), wanted.sparsity
    if sparsity is not None and sparsity < len(features):
        features = yield from _search(allowance, centre, scale, sparsity)
    if wanted.logistic:
        yield from _check_response(allowance, columns - 1)
        centre, scale = np.append(centre[:-1], 0), np.append(scale[:-1], 1)
    rows = standardised([*features, columns - 1], centre, scale)
    fit = yield from (_logistic if wanted.logistic else _least_squares)(allowance, rows)
    matrix, offset = to_data_units(rows)
    resolved = fit.rank == len(matrix) < allowance.units
    if not resolved and (wanted.logistic or wanted.population):
        raise UsageError(NO_SINGLE_FIT)
    if by_user:
        covariance, freedom = yield from _clustered(allowance, fit)
    elif wanted.logistic:
        covariance, freedom = fit.inverse / allowance.units, math.inf
    else:
        covariance, freedom = yield from _ordinary(allowance, fit)
    coefficients = matrix @ fit.coefficients + offset
    variances = np.maximum(np.diag(matrix @ covariance @ matrix.T), 0)
    errors, reach = (
        np.sqrt(variances),
        NORMAL_95 if freedom == math.inf else student_95(int(freedom)),
    )
    intervals = coefficients[:, None] + reach * errors[:, None] * [-1, 1]
    kind = "maximum-likelihood" if wanted.logistic else "least-squares"
    return Regression(
        features,
        coefficients,
        errors,
        intervals,
        intervals,
        np.zeros(0, np.int64),
        resolved,
        steps=(Stage(f"The {kind} fit was computed exactly"),),
        sampling=[Spread(each, freedom) for each in variances.tolist()],
    )


def _clustered(allowance: Allowance, fit: _Fit) -> Asking[tuple[Floats, float]]:
    """A user's rows are not independent, so the error comes from how the users' scores vary."""
    freedom, influences = max(allowance.units - 1, 1), (*fit.scores, Mix(as_tuple(fit.inverse)))
    meat = yield from exact_products(allowance, influences, *np.triu_indices(len(fit.gram)))
    return meat / freedom, freedom


def _ordinary(allowance: Allowance, fit: _Fit) -> Asking[tuple[Floats, float]]:
    units, freedom = allowance.units, max(allowance.units - fit.rank, 1)
    # The intercept's score is the residual itself.
    _, variances = yield from exact_moments(allowance, fit.scores)
    return fit.inverse * variances[0] * (units - 1) / (units * freedom), freedom


def _solved(allowance: Allowance, rows: Summary, size: int) -> Asking[_Fit]:
    """From the normal equations alone. Its scores are those of a fit of 0."""
    moments = yield from exact_products(allowance, rows, *np.triu_indices(size + 1))
    gram = moments[:-1, :-1]
    inverse = np.linalg.pinv(gram, SINGULAR, hermitian=True)
    scores = (*rows, Scores((0.0,) * size))
    return _Fit(inverse @ moments[:-1, -1], gram, inverse, round(np.trace(gram @ inverse)), scores)


def _least_squares(allowance: Allowance, rows: Standardise) -> Asking[_Fit]:
    fit = yield from _solved(allowance, (rows,), len(rows.columns))
    # One step of refinement wins back the digits that the normal equations lose.
    score, _ = yield from exact_moments(allowance, (rows, Scores(as_tuple(fit.coefficients))))
    refined = fit.coefficients + fit.inverse @ score
    return replace(fit, coefficients=refined, scores=(rows, Scores(as_tuple(refined))))


def _logistic(allowance: Allowance, rows: Standardise) -> Asking[_Fit]:
    """Newton's method from 0. A fit that is singular from the start is returned as it is."""
    size = len(rows.columns)
    coefficients = np.zeros(size)
    for steps in range(MOST_STEPS):
        step = yield from _solved(allowance, (rows, Logistic(as_tuple(coefficients))), size)
        if step.rank < size and steps:
            break
        coefficients = coefficients + step.coefficients
        if step.rank < size or np.abs(step.coefficients).max() <= LAST_STEP:
            return replace(step, coefficients=coefficients)
    raise UsageError(SEPARATED)


def _check_response(allowance: Allowance, column: int) -> Asking[None]:
    edges = (0.0, math.nextafter(0, 1), 1.0, math.nextafter(1, 2))
    (below, zeros, between, ones, above), _ = yield from exact_moments(
        allowance, (RowCells(column, edges),)
    )
    if below or between or above:
        raise UsageError(NOT_ZERO_OR_ONE)
    if not (zeros and ones):
        raise UsageError(ALL_ALIKE)


def _search(allowance: Allowance, centre: Floats, scale: Floats, count: int) -> Asking[list[int]]:
    """Add the features that go most with the residuals, fit, and prune, until nothing changes."""
    response = len(centre) - 1
    every = standardised(range(len(centre)), centre, scale)
    chosen: list[int] = []
    coefficients = np.zeros(len(centre))
    for _ in range(MOST_SEARCH_ROUNDS):
        scores = (every, Scores(as_tuple(coefficients)))
        score, _ = yield from exact_moments(allowance, scores)
        added = np.argsort(-np.abs(score[1:]), kind="stable")[: 2 * count].tolist()
        candidates = sorted({*chosen, *added})
        rows = standardised([*candidates, response], centre, scale)
        fit = yield from _least_squares(allowance, rows)
        terms, refitted = strongest(fit.coefficients, fit.gram, count)
        before, chosen = chosen, [candidates[term - 1] for term in terms[1:]]
        if chosen == before:
            break
        coefficients = np.zeros(len(centre))
        coefficients[[0, *(index + 1 for index in chosen)]] = refitted
    return chosen
