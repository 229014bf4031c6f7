"""A smooth curve from noisy normal equations, with an error that includes what smoothing loses.

The curve is given a Gaussian prior of the stated Sobolev order. Its amplitude is not known, so
the posteriors for many amplitudes are mixed by how well each explains the answers.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.steps.regression import spline_knots
from dpcli.core.units import Floats
from dpcli.estimators.regress.equations import Equations

# Of the slowest wave, in standard deviations of the values.
AMPLITUDES = 2.0 ** np.arange(-5, 7, 0.5)
# Amplitudes above this grow unlikely, since a curve varies less than the values do.
LIKELY_AMPLITUDE = 3.0
# Of the curve's level about the values' presumed mean.
LEVEL_VARIANCE = 4.0
# A spline's equation is dropped unless its weight stands this many errors above 0. Otherwise the
# noise in its row of the Gram matrix would pass for information.
SEEN_ERRORS = 1.5
# The Gram matrix's noise counts in proportion to the fit, so the two are worked out in turns.
TURNS = 3
# Keeps an exact fit to noiseless points within what floats can invert.
LEAST_VARIANCE = 1e-13


@dataclass(frozen=True)
class Smoothed:
    coefficients: Floats
    covariance: Floats  # about the true curve
    exact_covariance: Floats  # what that would be with no privacy noise
    gain: Floats  # how the coefficients move with the score
    resolved: bool  # whether every spline was seen


def smooth(equations: Equations, units: int, smoothness: float) -> Smoothed:
    gram, anchor = equations.gram.values[0], equations.anchor
    size = len(anchor)
    seen = gram.sum(axis=1) > SEEN_ERRORS * np.sqrt(equations.gram.variances[0].sum(axis=1))
    values, vectors = np.linalg.eigh(gram * np.outer(seen, seen))
    positive = (vectors * np.maximum(values, LEAST_VARIANCE)) @ vectors.T
    sampling = equations.scatter * positive / units + LEAST_VARIANCE * np.eye(size)
    priors = LEVEL_VARIANCE + AMPLITUDES[:, None, None] ** 2 * _roughness(size, smoothness)
    observed, moments = gram * seen[:, None], (equations.score.values[0] + gram @ anchor) * seen
    mean, covariance = anchor, np.zeros((size, size))
    for _ in range(TURNS):
        noise = equations.noise(mean - anchor, np.diag(covariance))
        gains, covariances, weights = _posteriors(priors, observed, sampling + noise[0], moments)
        means = gains @ moments
        mean = weights @ means
        covariance = np.tensordot(weights, covariances, 1) + (
            (means - mean).T * weights @ (means - mean)
        )
    _, without_noise, _ = _posteriors(priors, positive, sampling, moments)
    gain, exact = np.tensordot(weights, gains, 1), np.tensordot(weights, without_noise, 1)
    return Smoothed(mean, covariance, exact, gain, bool(seen.all()))


def _posteriors(
    priors: Floats, gram: Floats, noise: Floats, moments: Floats
) -> tuple[Floats, Floats, Floats]:
    """For each prior: the gain, the posterior covariance, and the prior's posterior weight."""
    total = gram @ priors @ gram.T + noise
    gains = np.linalg.solve(total, gram @ priors).swapaxes(1, 2)
    # Joseph's form, which stays positive however small the noise is.
    left = np.eye(len(gram)) - gains @ gram
    covariances = left @ priors @ left.swapaxes(1, 2) + gains @ noise @ gains.swapaxes(1, 2)
    misfit = np.linalg.solve(total, moments[:, None])[..., 0] @ moments
    logs = -(misfit + np.linalg.slogdet(total)[1]) / 2 - np.log1p(AMPLITUDES / LIKELY_AMPLITUDE)
    weights = np.exp(logs - logs.max())
    return gains, covariances, weights / weights.sum()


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
