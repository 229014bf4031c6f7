"""The noisy normal equations, and the coefficients and covariance that follow from them."""

from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.borrowing import Borrowed, borrow
from dpcli.estimators.primitives.noisy_means import Means
from dpcli.estimators.primitives.norm_bins import BinnedMeans

# An eigenvalue of the Gram matrix is resolved when it stands this many errors above 0.
RESOLVED = 2.0
# Keeps the condition number within what floats can invert.
SMALLEST_EIGENVALUE = 1e-6
# Where noise hides it, a site's Gram matrix is taken to be within this share of all sites'.
SITES_DIFFER_BY = 0.3


@dataclass(frozen=True)
class Equations:
    """gram · (coefficients − anchor) = score. Arrays start with an axis of sites, or one pool."""

    gram: Means
    anchor: Floats
    score: Means
    # The variance of one unit's score, as a multiple of the Gram matrix: for sampling error.
    scatter: float
    whole_score: Means | None = None  # with no unit left out, where `score` may leave some

    @classmethod
    def of(cls, gram: Means, anchor: Floats, score: BinnedMeans, trace: float) -> "Equations":
        """`trace` is about that of the true Gram matrix."""
        return cls(gram, anchor, score.trimmed, score.mean_square / trace, score.whole)

    def noise(self, step: Floats, step_variance: Floats) -> Floats:
        """The covariance of the equations' errors, for a solution this far from the anchor."""
        variances, apart = self.gram.variances, ~np.eye(len(self.anchor), dtype=bool)
        shared = variances * step[..., :, None] * step[..., None, :] * apart
        return shared + _diagonal(self.score.variances + _times(variances, step**2 + step_variance))


@dataclass(frozen=True)
class Solution:
    """Arrays start with an axis of sites, or of one pool."""

    coefficients: Floats
    covariance: Floats
    growing: Floats  # the part of the covariance that comes from the Gram matrix and the step
    gram: Floats  # as it was inverted: positive definite
    resolved: Floats  # whether every direction stood out of the noise


@dataclass(frozen=True)
class Conclusion:
    """The fit for the pool or the target. In a pool, `borrowed` has no sources."""

    borrowed: Borrowed
    gram: Floats
    resolved: bool
    swamped: bool  # the fitted values have more error than the response has spread


def conclude(equations: Equations, target: int | None) -> Conclusion:
    if target is None:
        solution, site = solve(equations), 0
        alone = solution.coefficients[0], solution.covariance[0]
        fit = Borrowed(*alone, np.zeros(0, np.int64), *alone)
    else:
        sites, site = equations.score.heard_and(target)
        grams = _towards_the_pool(equations.gram.at(sites))
        solution = solve(replace(equations, gram=grams, score=equations.score.at(sites)))
        units = equations.score.units[sites, None]
        sampling = equations.scatter * np.linalg.inv(solution.gram) / units
        fit = borrow(solution.coefficients, solution.covariance + sampling, site, solution.growing)
        fit = replace(fit, sources=sites[fit.sources])
    gram = solution.gram[site]
    swamped = bool(np.trace(fit.covariance @ gram) > 1)
    if swamped:
        # No fit varies more than its response, so a wild one is pulled towards a flat one.
        pulled = np.linalg.solve(np.eye(len(gram)) + fit.covariance @ gram, fit.value)
        fit = replace(fit, value=pulled)
    return Conclusion(fit, gram, bool(solution.resolved[site]), swamped)


def solve(equations: Equations) -> Solution:
    size, gram = len(equations.anchor), equations.gram
    level = np.maximum(np.trace(gram.values, axis1=1, axis2=2) / size, 0)
    sphere = level[:, None, None] * np.eye(size)
    # Pulling the matrix towards a multiple of the identity is a ridge sized from the noise.
    kept = _share_of_signal(gram.values - sphere, gram.variances)
    values, vectors = np.linalg.eigh(sphere + kept * (gram.values - sphere))
    errors = np.sqrt(np.einsum("sik,sij->sk", vectors**2, gram.variances))
    hidden = values < RESOLVED * errors + SMALLEST_EIGENVALUE
    floor = errors * np.maximum(kept[:, 0], size**-0.5)
    values = np.maximum(values, np.maximum(floor, SMALLEST_EIGENVALUE))

    def matrix(eigenvalues: Floats) -> Floats:
        return vectors @ _diagonal(eigenvalues) @ vectors.swapaxes(1, 2)

    inverse = matrix(1 / values)
    step = _times(inverse, equations.score.values)
    rough = np.diagonal(inverse @ equations.noise(step, 0 * step) @ inverse, axis1=1, axis2=2)
    covariance = inverse @ equations.noise(step, np.minimum(rough, 1)) @ inverse
    growing = covariance - inverse @ equations.noise(0 * step, 0 * step) @ inverse
    # Along a hidden direction, all that is known is that a fit explains no more than there is.
    covariance += matrix(hidden / values)
    return Solution(
        equations.anchor + step, covariance, growing, matrix(values), ~hidden.any(axis=1)
    )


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


def _towards_the_pool(grams: Means) -> Means:
    """A small site's Gram matrix is mostly noise, so the others' stand in for it."""
    own = grams.variances
    weights = 1 / (own + np.median(own, axis=0))
    pool = np.average(grams.values, axis=0, weights=weights)
    pool_variance = (weights**2 * own).sum(axis=0) / weights.sum(axis=0) ** 2
    kept = _share_of_signal(grams.values - pool, 2 * own)
    unseen = SITES_DIFFER_BY**2 * np.abs(np.outer(np.diag(pool), np.diag(pool))) / len(pool)
    variances = kept * own + (1 - kept) * np.minimum(own, pool_variance + unseen)
    return Means(pool + kept * (grams.values - pool), variances)


def _share_of_signal(matrices: Floats, variances: Floats) -> Floats:
    """James and Stein's factor for each matrix: the share of its energy that is not noise."""
    energy, noise = (each.sum(axis=(1, 2), keepdims=True) for each in (matrices**2, variances))
    return 1 - noise / np.maximum(energy, noise)


def _diagonal(entries: Floats) -> Floats:
    return entries[..., None] * np.eye(entries.shape[-1])


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
