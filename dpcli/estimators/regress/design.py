"""A regression as the parties are to see it, and the way back to the data's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.notes import Stage
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.moments import Design
from dpcli.estimators.primitives.sampling import Spread
from dpcli.estimators.primitives.scales import Scale, scaled_rows
from dpcli.privacy.steps.regression import Standardise

# Before any fit, the terms are expected to explain this share of the response's variance.
USUALLY_EXPLAINED = 0.3


@dataclass(frozen=True)
class Wanted:
    """What is asked of a regression."""

    logistic: bool = False
    sparsity: int | None = None
    population: bool = False  # the variance of sampling, beside that of the noise
    parties_are_draws: bool = False  # for that variance, and not their units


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
    has_ridge: bool = False
    capped: bool = False  # whether a unit could lose weight
    steps: tuple[Stage, ...] = ()
    settled: bool = True  # False where the last step of a logistic fit was still a long one
    sampling: Sequence[Spread] = ()  # of each coefficient, where that is known


def linear_design(
    scales: Sequence[Scale],
    features: Sequence[int],
    anchor: Floats,
    mix: Floats | None = None,
    doubt: float | None = None,
) -> Design:
    """An intercept and these features. The last scale is the response's."""
    columns, count, response = [*features, len(scales) - 1], len(features), scales[-1]
    mix = np.eye(count + 1) if mix is None else mix
    extremes = np.array([1, *(scales[index].extreme for index in features)])
    terms = np.abs(mix) @ extremes
    longest = float(terms.sum()), float(np.linalg.norm(terms))
    if not all(scales[index].clips for index in columns):
        longest = math.inf, math.inf
    # One standard deviation above the mean, were the features normal.
    usual = 1 + 0.8 * count + 0.6 * math.sqrt(count), math.sqrt(1 + count + math.sqrt(2 * count))
    return Design(
        rows=(scaled_rows(scales, columns),),
        mix=mix,
        anchor=anchor,
        doubt=doubt or USUALLY_EXPLAINED / (count + 1),
        pairs=np.triu_indices(count + 1),
        usual=usual,
        longest=longest,
        largest_residual=response.extreme + float(np.abs(anchor @ mix) @ extremes),
        rare_events=response.tied,
    )


def logistic_design(
    scales: Sequence[Scale],
    features: Sequence[int],
    anchor: Floats,
    mix: Floats,
    doubt: float | None = None,
) -> Design:
    """`mix` must give the terms a mean square of about 1 under the rows' weights, p(1 − p)."""
    design = linear_design(scales, features, anchor, mix, doubt)
    # No weight is above 1/4, and no residual above 1, which a usual weight's root scales up.
    longest, residual = (design.longest[0] / 2, design.longest[1] / 2), max(float(mix[0, 0]), 2)
    return replace(
        design, longest=longest, largest_residual=residual, rare_events=True, logistic=True
    )


def to_data_units(step: Standardise) -> tuple[Floats, Floats]:
    """The matrix and the offset that turn coefficients into those for the columns as they are."""
    centre, scale = np.array(step.centre), np.array(step.scale)
    matrix = np.diag(scale[-1] / np.append(1, scale[:-1]))
    matrix[0, 1:] = -centre[:-1] * np.diag(matrix)[1:]
    return matrix, np.append(centre[-1], np.zeros(len(centre) - 1))


def strongest(coefficients: Floats, gram: Floats, count: int) -> tuple[Ints, Floats]:
    """The intercept and `count` features, refitted. The weakest are dropped one at a time."""
    kept, inverse = np.arange(len(coefficients)), np.linalg.pinv(gram, hermitian=True)
    while len(kept) > count + 1:
        spread = np.maximum(np.diag(inverse), np.finfo(float).tiny)
        weakest = 1 + int(np.argmin((coefficients**2 / spread)[1:]))
        along = inverse[weakest] / spread[weakest]
        coefficients = np.delete(coefficients - along * coefficients[weakest], weakest)
        inverse = inverse - np.outer(along, inverse[weakest])
        inverse = np.delete(np.delete(inverse, weakest, 0), weakest, 1)
        kept = np.delete(kept, weakest)
    return kept, coefficients
