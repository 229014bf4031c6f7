"""A least-squares fit from the latest scores, and the products of the same terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.privacy.steps.regression import Mix, Products, Scores, Splines, Standardise, spline_knots
from dpcli.privacy.steps.step import Summary
from dpcli.study.readout.solve import is_clear
from dpcli.study.readout.totals import Total, Totals

# The error bars are of the first order in the products' noise, so that may distort the fit by no
# more than this share. The least of these penalties that keeps it so is added.
MOST_DISTORTION = 0.25
PENALTIES = (0, *2.0 ** np.arange(-12, 13))
# Scores that were asked apart were taken at a fit from the same products, whose noise so enters
# twice.
REUSED_NOISE = 3


@dataclass(frozen=True)
class Fit:
    """For the terms and the response as `scaling` and any `splines` leave them."""

    scaling: Standardise
    splines: Splines | None
    coefficients: Floats
    covariance: Floats
    penalty: float

    def at(self, weights: Floats) -> tuple[Floats, Floats]:
        """For each row of weights, that sum of the coefficients, and its standard error."""
        return weights @ self.coefficients, np.sqrt((weights @ self.covariance * weights).sum(1))


def least_squares(totals: Totals) -> Fit | None:
    totals = {
        source: found
        for source, found in totals.items()
        if all(is_clear(each.units, each.units_error) for each in found.values())
    }
    measured = [source[:-1] for source in totals if isinstance(source[-1], Products)]
    for source in reversed(totals):
        *rows, step = source
        if isinstance(step, Products) and isinstance(rows[-1], Mix):
            size = math.isqrt(len(rows[-1].matrix)) - 1
            if size in step.right:
                return _from_one_total(totals, tuple(rows), rows[-1], size)
        # Terms that were mixed after their products were measured can be mixed back.
        cuts = [at for at in range(len(rows), 0, -1) if all(type(s) is Mix for s in rows[at:])]
        cut = next((at for at in cuts if source[:at] in measured), None)
        if isinstance(step, Scores) and cut:
            return _from_scores(
                totals, source[:cut], source[cut:-1], step, [*totals[source].values()]
            )
    return None


def _from_one_total(totals: Totals, rows: Summary, mix: Mix, size: int) -> Fit | None:
    """The last row of `mix` made a residual, whose products are the scores."""
    matrix, found = np.reshape(mix.matrix, (size + 1, size + 1)), _products(totals, rows, size + 1)
    anchor = np.linalg.solve(matrix[:-1, :-1].T, -matrix[-1, :-1])
    return _solved(rows, found[:, :-1, :-1], found[:, :-1, -1], anchor, np.eye(size), reused=1)


def _from_scores(
    totals: Totals, rows: Summary, mixes: Summary, step: Scores, scores: Sequence[Total]
) -> Fit | None:
    size = len(step.coefficients)
    late, found = _mixing(mixes, size), [(t.mean, t.mean_variance, t.drift) for t in scores]
    products, anchor = _products(totals, rows, size), late.T @ step.coefficients
    return _solved(rows, products, np.transpose(found), anchor, np.linalg.inv(late), REUSED_NOISE)


def _solved(
    rows: Summary, products: Floats, scores: Floats, anchor: Floats, unmix: Floats, reused: float
) -> Fit | None:
    """`products` and `scores` each hold means, variances and drifts."""
    size, scaling = len(anchor), rows[0]
    assert isinstance(scaling, Standardise)
    splines = next((each for each in rows if isinstance(each, Splines)), None)
    (gram, noise, drift), (score, variances, drifts), early = products, scores, _mixing(rows, size)
    roughness = early @ _roughness(size, splines) @ early.T
    penalty = next((p for p in PENALTIES if _is_resolved(gram + p * roughness, noise)), None)
    if penalty is None:
        return None
    inverse = np.linalg.inv(gram + penalty * roughness)
    move = inverse @ (unmix @ score - penalty * roughness @ anchor)
    by_counts = np.array([unmix @ drifts, drift @ move])
    scatter = unmix * variances @ unmix.T + by_counts.T @ by_counts
    scatter += np.diag(reused * noise @ move**2)
    covariance = early.T @ inverse @ scatter @ inverse @ early
    return Fit(scaling, splines, early.T @ (anchor + move), covariance, penalty)


def _mixing(steps: Summary, size: int) -> Floats:
    """The matrix that these steps multiply the terms by."""
    matrix = np.eye(size)
    for step in steps:
        if isinstance(step, Mix):
            matrix = np.reshape(step.matrix, (size + 1, size + 1))[:-1, :-1] @ matrix
    return matrix


def _products(totals: Totals, rows: Summary, size: int) -> Floats:
    """Three matrices: the mean products, their variances and their drifts."""
    found = np.zeros((3, size, size))
    # Splines that were not multiplied do not overlap. Of other terms nothing is known.
    found[1] = not any(isinstance(step, Splines) for step in rows)
    for source, by_place in totals.items():
        if source[:-1] == rows and isinstance(step := source[-1], Products):
            for place, each in by_place.items():
                one, other = step.left[place], step.right[place]
                figures = each.mean, each.mean_variance, each.drift
                found[:, one, other] = found[:, other, one] = figures
    return found


def _roughness(size: int, splines: Splines | None) -> Floats:
    """What a penalty weighs: the slopes of a regression, and the bends of a curve."""
    if splines is None or size < 3:
        return np.diag(np.arange(size) > 0).astype(float)
    knots, degree = spline_knots(size)
    times = np.convolve(knots[1:-1], np.ones(degree) / degree, "valid")
    slopes = np.diff(np.eye(size), axis=0) / np.diff(times)[:, None] / size
    bends = np.diff(slopes, axis=0)
    return bends.T @ bends


def _is_resolved(gram: Floats, noise: Floats) -> bool:
    sizes, axes = np.linalg.eigh(gram)
    if sizes[0] <= 0:
        return False
    root = axes / np.sqrt(sizes)
    squares = root.T * (noise @ (root**2).sum(axis=1)) @ root
    return bool(np.linalg.eigvalsh(squares)[-1] <= MOST_DISTORTION**2)
