"""Coefficients and their covariance from noisy normal equations."""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.regress.equations import Equations, diagonal, times
from dpcli.estimators.transfer import Borrowed, borrow

# An eigenvalue of the Gram matrix is resolved when it stands this many errors above 0.
RESOLVED = 2.0
# Keeps the condition number within what floats can invert.
SMALLEST_EIGENVALUE = 1e-6
# Where noise hides it, a site's Gram matrix is taken to be within this share of all sites'.
SITES_DIFFER_BY = 0.3


@dataclass(frozen=True)
class Solution:
    """Arrays start with an axis of sites, or of one pool."""

    coefficients: Floats
    covariance: Floats
    gram: Floats  # as it was inverted: positive definite
    resolved: Floats  # whether every direction stood out of the noise


@dataclass(frozen=True)
class Conclusion:
    """The fit for the pool or the target. In a pool, `borrowed` has no sources."""

    borrowed: Borrowed
    gram: Floats
    resolved: bool


def conclude(equations: Equations, sizes: Ints, target: int | None) -> Conclusion:
    if target is None:
        solution = solve(equations)
        fit = solution.coefficients[0], solution.covariance[0]
        alone = Borrowed(*fit, np.zeros(0, np.int64), *fit)
        return Conclusion(alone, solution.gram[0], bool(solution.resolved[0]))
    solution = solve(_towards_the_pool(equations))
    sampling = equations.scatter * np.linalg.inv(solution.gram) / sizes[:, None, None]
    borrowed = borrow(solution.coefficients, solution.covariance + sampling, target)
    return Conclusion(borrowed, solution.gram[target], bool(solution.resolved[target]))


def solve(equations: Equations) -> Solution:
    size = len(equations.anchor)
    level = np.maximum(np.trace(equations.gram, axis1=1, axis2=2) / size, 0)
    sphere = level[:, None, None] * np.eye(size)
    # Pulling the matrix towards a multiple of the identity is a ridge sized from the noise.
    kept = _share_of_signal(equations.gram - sphere, equations.gram_variance)
    values, vectors = np.linalg.eigh(sphere + kept * (equations.gram - sphere))
    errors = np.sqrt(np.einsum("sik,sij->sk", vectors**2, equations.gram_variance))
    hidden = values < RESOLVED * errors + SMALLEST_EIGENVALUE
    floor = errors * np.maximum(kept[:, 0], size**-0.5)
    values = np.maximum(values, np.maximum(floor, SMALLEST_EIGENVALUE))

    def matrix(eigenvalues: Floats) -> Floats:
        return vectors @ diagonal(eigenvalues) @ vectors.swapaxes(1, 2)

    inverse = matrix(1 / values)
    step = times(inverse, equations.score)
    covariance = inverse @ equations.score_covariance @ inverse
    noise = equations.gram_noise(step, np.diagonal(covariance, axis1=1, axis2=2))
    # Along a hidden direction, all that is known is that a fit explains no more than there is.
    covariance = (
        covariance + inverse @ noise @ inverse + equations.scatter * matrix(hidden / values)
    )
    return Solution(equations.anchor + step, covariance, matrix(values), ~hidden.any(axis=1))


def strongest(coefficients: Floats, gram: Floats, count: int) -> Ints:
    """The intercept and `count` features: the one that explains least is dropped, again and again."""
    kept, inverse = np.arange(len(coefficients)), np.linalg.pinv(gram, hermitian=True)
    while len(kept) > count + 1:
        spread = np.maximum(np.diag(inverse), np.finfo(float).tiny)
        weakest = 1 + int(np.argmin((coefficients**2 / spread)[1:]))
        along = inverse[weakest] / spread[weakest]
        coefficients = np.delete(coefficients - along * coefficients[weakest], weakest)
        inverse = inverse - np.outer(along, inverse[weakest])
        inverse = np.delete(np.delete(inverse, weakest, 0), weakest, 1)
        kept = np.delete(kept, weakest)
    return kept


def _towards_the_pool(equations: Equations) -> Equations:
    """A small site's Gram matrix is mostly noise, so the others' stand in for it."""
    own = equations.gram_variance
    weights = 1 / (own + np.median(own, axis=0))
    pool = np.average(equations.gram, axis=0, weights=weights)
    pool_variance = (weights**2 * own).sum(axis=0) / weights.sum(axis=0) ** 2
    kept = _share_of_signal(equations.gram - pool, 2 * own)
    unseen = SITES_DIFFER_BY**2 * np.abs(np.outer(np.diag(pool), np.diag(pool)))
    variance = kept * own + (1 - kept) * np.minimum(own, pool_variance + unseen)
    return replace(equations, gram=pool + kept * (equations.gram - pool), gram_variance=variance)


def _share_of_signal(matrices: Floats, variances: Floats) -> Floats:
    """James and Stein's factor for each matrix: the share of its energy that is not noise."""
    energy, noise = (each.sum(axis=(1, 2), keepdims=True) for each in (matrices**2, variances))
    return 1 - noise / np.maximum(energy, noise)
