"""Pearson's test that the rows and the columns of a table of counts are independent.

Units are the independent draws. One that has many rows makes the counts vary more than Pearson
allows for, so the statistic is compared with a χ² that is scaled to match (Rao and Scott).
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincc

from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import laplace_share
from dpcli.estimators.primitives.sums import noisy_sum, sum_error
from dpcli.estimators.total import Measured
from dpcli.privacy.mechanisms.exact import ExactProducts
from dpcli.privacy.steps.independence import Misfit
from dpcli.privacy.steps.step import as_tuple

# Of the fit, whose weights follow the fit before. It starts at the margins, and so nearly there.
PASSES = 8
# The fourth cumulant of Laplace noise, over the square of its variance.
LAPLACE_KURTOSIS = 3
VARIANCES_TRIED = 32
# Anything so much smaller than the rest is rounding.
NEGLIGIBLE = 1e-9


@dataclass(frozen=True)
class Fit:
    """The nearest table of independence. All is flat, with a number for each cell."""

    expected: Floats
    weights: Floats  # one over the most that a cell's variance can be
    statistic: float
    directions: Floats  # (cells, parameters), orthonormal: those in which the weighted fit moves

    @property
    def kept(self) -> Floats:
        """The share of each cell's variance that the fit leaves in the statistic."""
        return 1 - (self.directions**2).sum(axis=1)


def noisy_test(
    aside: Allowance | None, found: Measured, shape: tuple[int, int], most_rows: float
) -> Asking[float]:
    """The p-value. `most_rows` is the most that one draw adds to the table.

    That bounds the variance of sampling. With an allowance, the variance is measured too.
    """
    sums = found.sums
    fit = _fit(sums.values.reshape(shape), most_rows, sums.variances.reshape(shape))
    noise = fit.kept * fit.weights * sums.variances
    sampling = fit.kept * fit.weights * most_rows * fit.expected
    if aside and most_rows > 1 and sampling.any():
        measured = yield from _sampling(aside, found, fit)
        sampling *= min(measured / sampling.sum(), 1)
    mean = noise.sum() + sampling.sum()
    # No direction has a variance above 1, and the tail is longest if all of it lies in few.
    variance = 2 * mean * min(mean, 1)
    # Laplace noise has long tails, and so has a cell that few draws fill.
    more = LAPLACE_KURTOSIS * laplace_share(sums.reach) * noise @ noise
    more += sampling @ (fit.kept * fit.weights) * _most_in_a_cell(found, most_rows) ** 2
    # That is only a bound, and past some point more variance thins the tail again.
    possible = np.geomspace(variance, variance + more, VARIANCES_TRIED)
    return max(_tail(fit.statistic, mean, each) for each in possible)


def _most_in_a_cell(found: Measured, most_rows: float) -> float:
    cap = found.figures.cap
    return cap.size if cap and cap.power == 2 and cap.size > 1 else most_rows


def _sampling(aside: Allowance, found: Measured, fit: Fit) -> Asking[float]:
    """What sampling adds to the statistic's mean, with a standard error more to be safe."""
    cap = found.figures.cap
    assert cap is not None
    step = Misfit(as_tuple(np.sqrt(fit.weights)), as_tuple(fit.directions.T))
    # No unit within the table's cap has more. In ℓ₁, the most comes with all of it in one cell.
    most = cap.size**2 * (fit.weights * (fit.kept if cap.power == 1 else 1)).max()
    total = yield from noisy_sum(aside, (*found.held.summary, step), cap=most)
    # Less noise than planned means that a site was silent, and its users are missing.
    if total.errors.item() < (1 - NEGLIGIBLE) * most * sum_error(aside):
        return math.inf
    return max(total.values.item(), 0) + total.errors.item()


def exact_test(
    whole: Allowance, found: Measured, places: tuple[Ints, Ints], rows_are_draws: bool
) -> Asking[tuple[float, float] | None]:
    """The p-value and the least expected count. `places` has each group's row and column."""
    counts = np.zeros([each.max() + 1 for each in places])
    counts[places] = found.sums.values
    rows, columns = counts.any(axis=1), counts.any(axis=0)
    if not (freedom := max(rows.sum() - 1, 0) * (columns.sum() - 1)):
        return None
    table = counts[rows][:, columns]
    fit = _fit(table, 1, 0 * table)
    effect, spread = 1.0, 1.0
    if not rows_are_draws:
        (report,) = yield [whole.query(found.held.summary, ExactProducts())]
        filled, sizes = found.sums.values > 0, table.ravel()
        products = np.zeros((table.size, table.size))
        products[np.ix_(sizes > 0, sizes > 0)] = _in_order(report.values, places, filled)
        # Beside what the same counts would give if each were a draw, so that those give 1.
        (mean, square), (plain, plain_square) = (
            _traces(fit, x) for x in (products, np.diag(sizes))
        )
        if mean < NEGLIGIBLE * plain:
            return 1.0, fit.expected.min()
        effect, spread = mean / plain, max(square / mean**2 * plain**2 / plain_square, 1)
    p_value = _tail(fit.statistic / effect, freedom, 2 * freedom * spread)
    return p_value, fit.expected.min() / max(effect, 1)


def _in_order(products: Floats, places: tuple[Ints, Ints], filled: np.ndarray) -> Floats:
    """Those of the filled cells, row by row."""
    order = np.lexsort(places[::-1])
    return products[np.ix_(order[filled[order]], order[filled[order]])]


def _traces(fit: Fit, products: Floats) -> tuple[float, float]:
    """Of the weighted residuals' covariance, and of its square."""
    roots, along = np.sqrt(fit.weights), fit.directions
    covariance = roots[:, None] * products * roots
    for _ in range(2):
        covariance = (covariance - along @ (along.T @ covariance)).T
    return float(np.trace(covariance)), float((covariance**2).sum())


def _fit(counts: Floats, most_rows: float, noise: Floats) -> Fit:
    """By weighted least squares. Without noise, this is the product of the margins."""
    floored = np.maximum(counts, np.sqrt(noise))
    rows, columns = floored.sum(axis=1), floored.sum(axis=0) / floored.sum()
    for _ in range(PASSES):
        expected = np.maximum(np.outer(rows, columns), 0)
        weights = 1 / (most_rows * expected + noise)
        rows = (weights * counts) @ columns / (weights @ columns**2)
        columns = rows @ (weights * counts) / (rows**2 @ weights)
    statistic = (weights * (counts - np.outer(rows, columns)) ** 2).sum()
    moves = np.hstack(
        [
            np.kron(np.eye(len(rows)), columns[:, None]),
            # Scaling all columns is the same as scaling all rows, so one is left out.
            np.delete(np.kron(rows[:, None], np.eye(len(columns))), np.abs(columns).argmax(), 1),
        ]
    )
    directions, _ = np.linalg.qr(np.sqrt(weights).reshape(-1, 1) * moves)
    return Fit(expected.ravel(), weights.ravel(), float(statistic), directions)


def _tail(statistic: float, mean: float, variance: float) -> float:
    """Of the scaled χ² that has this mean and variance."""
    return float(gammaincc(mean**2 / variance, statistic * mean / variance))
