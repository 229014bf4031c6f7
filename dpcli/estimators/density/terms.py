"""Measuring a density's cosine coefficients with no clipping, so with no bias."""

import math

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.density.spectrum import Terms
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.vector_averages import box_averages, noise_of, summed_averages
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.density import Cosines, Knots, bin_centres, cosines
from dpcli.privacy.steps.step import Summary

# With fewer knots, detail that is too fine for the basis would pass for its last terms.
KNOTS_PER_TERM = 2
# Without privacy, the spread among users is measured for this many terms, and extended to the rest.
SPREAD_TERMS = 64
# Keeps a weight finite where a coefficient is the same for every unit.
LEAST_VARIANCE = 1e-14


def unclipped_terms(allowance: Allowance, bins: Summary, size: int) -> Asking[Terms]:
    """A local user answers about a term. Others add noise to a histogram, which needs far less."""
    if allowance.model.is_local:
        scaled = (*bins, Cosines(size), Rescale((0.0,), (math.sqrt(2),)))
        found = yield from box_averages(allowance, scaled, size)
        return Terms(math.sqrt(2) * found.values, np.maximum(2 * found.variances, LEAST_VARIANCE))
    gaps, orders = KNOTS_PER_TERM * size, np.arange(1, size + 1)
    found = yield from summed_averages(allowance, (*bins, Knots(gaps)), gaps + 1, "l1")
    # Dividing a row between two knots damps each cosine by a known factor.
    table = cosines(np.arange(gaps + 1) / gaps, orders) / np.sinc(orders / (2 * gaps)) ** 2
    return Terms(found.values @ table, found.variances @ table**2)


def unclipped_noise(allowance: Allowance, size: int) -> float:
    """The variance that `unclipped_terms` leaves in a term."""
    if allowance.model.is_local:
        return 2 * noise_of(allowance, size, "box")
    knots = KNOTS_PER_TERM * size + 1
    return knots * noise_of(allowance, knots, "l1")


def exact_terms(allowance: Allowance, bins: Summary, size: int) -> Asking[tuple[Terms, Floats]]:
    """Without privacy: the terms with their sampling variances, and their correlations.

    The correlations are those of independent rows.
    """
    shares, spreads = yield from exact_moments(allowance, bins)
    table = cosines(bin_centres(len(shares)), np.arange(1, size + 1))
    values, units = shares @ table, allowance.units
    covariance = (table - values).T * shares @ (table - values)
    of_rows = np.maximum(np.diag(covariance), LEAST_VARIANCE)
    variances = of_rows
    # The squares of a unit's shares add up to 1 only if it lies in a single bin.
    if spreads.sum() * (units - 1) / units + shares @ shares < 1 - 1e-9:
        first = min(size, SPREAD_TERMS)
        _, among_units = yield from exact_moments(allowance, (*bins, Cosines(first)))
        ratios = among_units / of_rows[:first]
        variances = of_rows * np.append(ratios, np.full(size - first, ratios[first // 2 :].mean()))
    terms = Terms(values, np.maximum(variances / units, LEAST_VARIANCE))
    return terms, covariance / np.sqrt(np.outer(of_rows, of_rows))
