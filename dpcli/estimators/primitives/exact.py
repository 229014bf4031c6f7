"""Moments and quantiles without privacy, for the model `none`."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.mechanisms.exact_quantiles import ExactQuantiles
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.regression import Products, Standardise
from dpcli.privacy.steps.step import Summary, as_tuple

# A column that varies by less than this share of its size is constant, but for rounding.
CONSTANT = 1e-14
# In one pass over the rows. With more, a block would hold too few units to be quick.
MOST_PRODUCTS = 1024


def exact_moments(allowance: Allowance, summary: Summary) -> Asking[tuple[Floats, Floats]]:
    """Without privacy: the means and the variances over the units."""
    means, variances, _ = yield from exact_columns(allowance, summary)
    return means, variances


def exact_columns(allowance: Allowance, summary: Summary) -> Asking[list[Floats]]:
    """The same, and the units that have a value in each column."""
    (report,) = yield [allowance.query(summary, ExactMoments())]
    return np.split(report.values[0], 3)


def exact_quantiles(allowance: Allowance, shares: Sequence[float]) -> Asking[Floats]:
    """Of the rows' first column, with each unit weighing the same."""
    (report,) = yield [allowance.query((), ExactQuantiles(None, "users", 0, tuple(shares)))]
    return report.values[0].astype(float)


def exact_scales(allowance: Allowance, columns: int) -> Asking[tuple[Floats, Floats]]:
    """Each column's mean and standard deviation. A constant column is scaled away to nothing."""
    every = tuple(range(columns))
    centre, _ = yield from exact_moments(allowance, (Columns(every),))
    shifted = tuple(index + 1 for index in every)
    centred = (standardised(every, centre, np.ones(columns)), Products(shifted, shifted))
    squares, _ = yield from exact_moments(allowance, centred)
    scale = np.sqrt(squares)
    return centre, np.where(scale > CONSTANT * np.abs(centre), scale, np.maximum(abs(centre), 1))


def standardised(columns: Sequence[int], centre: Floats, scale: Floats) -> Standardise:
    chosen, count = list(columns), len(columns)
    limits = (-LARGEST_BOUND,) * count, (LARGEST_BOUND,) * count
    return Standardise(tuple(chosen), *limits, as_tuple(centre[chosen]), as_tuple(scale[chosen]))


def exact_products(allowance: Allowance, rows: Summary, left: Ints, right: Ints) -> Asking[Floats]:
    """The symmetric matrix of these mean products; 0 where a pair is not listed."""
    parts = [slice(start, start + MOST_PRODUCTS) for start in range(0, len(left), MOST_PRODUCTS)]
    steps = [Products(tuple(left[part].tolist()), tuple(right[part].tolist())) for part in parts]
    found = yield from together([exact_moments(allowance, (*rows, step)) for step in steps])
    matrix = np.zeros((right.max() + 1, right.max() + 1))
    matrix[left, right] = matrix[right, left] = np.concatenate([means for means, _ in found])
    return matrix
