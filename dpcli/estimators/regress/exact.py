"""Least squares without privacy, with the ordinary sampling error."""

from dataclasses import dataclass

import numpy as np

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
from dpcli.estimators.primitives.intervals import student_95
from dpcli.estimators.regress.design import Regression, strongest, to_data_units
from dpcli.privacy.steps.regression import Mix, Scores, Standardise
from dpcli.privacy.steps.step import as_tuple

# Eigenvalues of the features' correlations below this share of the largest count as 0.
SINGULAR = 1e-12
# The search for a sparse fit stops sooner when a round changes nothing.
MOST_SEARCH_ROUNDS = 10


@dataclass(frozen=True)
class _Fit:
    coefficients: Floats
    gram: Floats
    inverse: Floats
    rank: int


def exact_regression(
    allowance: Allowance, columns: int, sparsity: int | None, by_user: bool
) -> Asking[Regression]:
    """The last of the columns is the response."""
    centre, scale = yield from exact_scales(allowance, columns)
    features = list(range(columns - 1))
    if sparsity is not None and sparsity < len(features):
        features = yield from _search(allowance, centre, scale, sparsity)
    rows = standardised([*features, columns - 1], centre, scale)
    fit = yield from _least_squares(allowance, rows)
    scores = (rows, Scores(as_tuple(fit.coefficients)))
    matrix, offset = to_data_units(rows)
    units, freedom = allowance.units, max(allowance.units - fit.rank, 1)
    if by_user:
        # A user's rows are not independent, so the error comes from how the users' scores vary.
        freedom = max(units - 1, 1)
        pairs = np.triu_indices(len(matrix))
        meat = yield from exact_products(allowance, (*scores, Mix(as_tuple(fit.inverse))), *pairs)
        covariance = meat / freedom
    else:
        # The intercept's score is the residual itself.
        _, variances = yield from exact_moments(allowance, scores)
        covariance = fit.inverse * variances[0] * (units - 1) / (units * freedom)
    coefficients = matrix @ fit.coefficients + offset
    errors = np.sqrt(np.maximum(np.diag(matrix @ covariance @ matrix.T), 0))
    intervals = coefficients[:, None] + student_95(freedom) * errors[:, None] * [-1, 1]
    resolved = fit.rank == len(matrix) < units
    steps = (Stage("The least-squares fit was computed exactly"),)
    sources = np.zeros(0, np.int64)
    return Regression(
        features, coefficients, errors, intervals, intervals, sources, resolved, steps=steps
    )


def _least_squares(allowance: Allowance, rows: Standardise) -> Asking[_Fit]:
    moments = yield from exact_products(allowance, (rows,), *np.triu_indices(len(rows.columns) + 1))
    gram = moments[:-1, :-1]
    inverse = np.linalg.pinv(gram, SINGULAR, hermitian=True)
    coefficients = inverse @ moments[:-1, -1]
    # One step of refinement wins back the digits that the normal equations lose.
    scores = (rows, Scores(as_tuple(coefficients)))
    score, _ = yield from exact_moments(allowance, scores)
    return _Fit(coefficients + inverse @ score, gram, inverse, round(np.trace(gram @ inverse)))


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
