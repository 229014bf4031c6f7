"""A smooth curve from noisy normal equations, with an error that includes what smoothing loses.

The curve is given a Gaussian prior of the stated Sobolev order. Its amplitude is not known, so
the posteriors for many amplitudes are mixed by how well each explains the answers.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.newton import Equations
from dpcli.privacy.steps.regression import spline_knots

# Of the slowest wave, in standard deviations of the values.
AMPLITUDES = 2.0 ** np.arange(-4, 7, 0.75)
# Amplitudes above this grow unlikely, since a curve varies less than the values do.
LIKELY_AMPLITUDE = 3.0
# Of the curve's level about the values' presumed mean.
LEVEL_VARIANCE = 4.0
# The prior weight of a curve that is rougher than was stated, by this much.
ROUGHER_WEIGHT, ROUGHER_BY = 0.3, 0.75
# The Gram matrix's noise counts in proportion to the fit, so the two are worked out in turns.
TURNS = 3
# Keeps an exact fit to noiseless points within what floats can invert.
LEAST_VARIANCE, ROUNDING = 1e-13, 1e-14


@dataclass(frozen=True)
class Smoothed:
    coefficients: Floats
    covariance: Floats  # about the true curve
    exact_covariance: Floats  # what that would be with no privacy noise
    gain: Floats  # how the coefficients move with the score


def smooth(equations: Equations, anchor: Floats, scatter: float, smoothness: float) -> Smoothed:
    """The equations are of means. The score's sampling covariance is `scatter` Gram matrices."""
    sizes, axes = np.linalg.eigh(equations.gram)
    matrix, size = axes * np.maximum(sizes, 0) @ axes.T, len(anchor)
    sampling = scatter * matrix + LEAST_VARIANCE * np.eye(size)
    priors, log_weights = _priors(size, smoothness)
    moments = equations.score + matrix @ anchor
    mean, covariance = anchor, np.eye(size)
    for _ in range(TURNS if equations.gram_variances.any() else 1):
        noise = equations.noise(np.outer(mean - anchor, mean - anchor) + covariance)
        gains, covariances, logs = _posteriors(priors, matrix, sampling + noise, moments)
        weights = np.exp(logs + log_weights - np.max(logs + log_weights))
        weights, means = weights / weights.sum(), gains @ moments
        mean = weights @ means
        between = (means - mean).T * weights @ (means - mean)
        covariance = np.tensordot(weights, covariances, 1) + between
    _, without_noise, _ = _posteriors(priors, matrix, sampling, moments)
    gain, exact = np.tensordot(weights, gains, 1), np.tensordot(weights, without_noise, 1)
    return Smoothed(mean, covariance, exact, gain)


def _posteriors(
    priors: Floats, gram: Floats, noise: Floats, moments: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each prior: the gain, the posterior covariance, and the log likelihood."""
    total = gram @ priors @ gram + noise
    total += ROUNDING * total.max(axis=(1, 2), keepdims=True) * np.eye(len(gram))
    gains = np.linalg.solve(total, gram @ priors).swapaxes(1, 2)
    # Joseph's form, which stays positive however small the noise is.
    left = np.eye(len(gram)) - gains @ gram
    covariances = left @ priors @ left.swapaxes(1, 2) + gains @ noise @ gains.swapaxes(1, 2)
    misfit = np.linalg.solve(total, moments[:, None])[..., 0] @ moments
    return gains, covariances, -(misfit + np.linalg.slogdet(total)[1]) / 2


def _priors(terms: int, smoothness: float) -> tuple[Floats, Floats]:
    """Covariances of the splines' coefficients, and the logarithm of each one's weight."""
    shapes = [_roughness(terms, order) for order in (smoothness, max(smoothness - ROUGHER_BY, 0.5))]
    priors = np.concatenate([AMPLITUDES[:, None, None] ** 2 * shape for shape in shapes])
    by_amplitude = -np.log1p(AMPLITUDES / LIKELY_AMPLITUDE)
    return LEVEL_VARIANCE + priors, np.append(by_amplitude, by_amplitude + np.log(ROUGHER_WEIGHT))


def _roughness(terms: int, smoothness: float) -> Floats:
    """The prior covariance of the splines' coefficients at amplitude 1, less the constant."""
    knots, degree = spline_knots(terms)
    # A spline's coefficient is about the curve's height at the mean of its inner knots.
    places = np.array(
        [knots[index + 1 : index + 1 + max(degree, 1)].mean() for index in range(terms)]
    )
    orders = np.arange(1, 2 * terms)
    waves = np.cos(np.outer(places + 1, orders) * np.pi / 2) * orders**-smoothness
    # Cosines are flat at both ends, which real curves are not.
    shapes = np.column_stack([waves, places / 2, (places**2 - 1 / 3) / 2])
    return shapes @ shapes.T
