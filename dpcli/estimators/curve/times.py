"""Taking the noise out of the splines' Gram matrix, which is set by how the times are spread.

The times' density gets a Gaussian prior about the even one, with a smooth and a rough part. The
sizes of the two parts are those that explain the noisy products best.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.noisy_means import Means
from dpcli.privacy.steps.regression import CUBIC, spline_basis

# Enough to give any spread of times its Gram matrix: a product of two splines has degree 6.
PLACES_A_SPLINE = 8
# Standard deviations of the density, where an even one is 1.
SMOOTH_SIZES, ROUGH_SIZES = (0.25, 0.6, 1.5), (0.3, 1.0, 3.0, 10.0)
# Over which the smooth part changes, where all times span 2.
SMOOTH_LENGTH = 0.4


@dataclass(frozen=True)
class Gram:
    matrix: Floats  # with no negative eigenvalue
    errors: Floats  # matrices, whose sum with independent standard normal weights is its error


def overlapping(terms: int) -> tuple[Ints, Ints]:
    """The pairs of splines whose product is not 0 everywhere."""
    left, right = np.triu_indices(terms)
    return left[right - left <= CUBIC], right[right - left <= CUBIC]


def denoised(products: Means, terms: int) -> Gram:
    """From the noisy mean products of the overlapping pairs."""
    left, right = overlapping(terms)
    count = PLACES_A_SPLINE * terms
    places = (2 * np.arange(count) + 1) / count - 1
    basis = spline_basis(places, terms)
    by_place = (basis[:, left] * basis[:, right]).T / count
    even = by_place.sum(axis=1)
    # The density's integral is known, so only changes that keep it count.
    changes = by_place - even[:, None] / count
    smooth = changes @ np.exp(-(((places[:, None] - places) / SMOOTH_LENGTH) ** 2) / 2) @ changes.T
    rough, noise, gap = (
        changes @ changes.T,
        np.diag(products.variances[0]),
        products.values[0] - even,
    )

    def misfit(prior: Floats) -> float:
        return float(
            gap @ np.linalg.solve(prior + noise, gap) + np.linalg.slogdet(prior + noise)[1]
        )

    # Times that pile up on a knot or an end are only nearly a mix of the places.
    rough += np.trace(rough) / len(rough) / 100 * np.eye(len(rough))
    sizes = product(SMOOTH_SIZES, ROUGH_SIZES)
    prior = min((one**2 * smooth + other**2 * rough for one, other in sizes), key=misfit)
    gain = np.linalg.solve(prior + noise, prior).T
    variances, directions = np.linalg.eigh(gain @ noise)
    bands = np.vstack([even + gain @ gap, (directions * np.sqrt(np.maximum(variances, 0))).T])
    matrices = np.zeros((len(bands), terms, terms))
    matrices[:, left, right] = matrices[:, right, left] = bands
    values, vectors = np.linalg.eigh(matrices[0])
    return Gram((vectors * np.maximum(values, 0)) @ vectors.T, matrices[1:])
