"""Telling what stands out from noise that has had many tries."""

import math
from statistics import NormalDist

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.intervals import LAPLACE_95, NORMAL_95

# The chance that any zero is listed as an entry.
FALSE_ALARM = 0.025
# The number of zeros that may be expected on a shortlist, where the estimates will weed them out.
SPARE = 0.6
# An entry that lies this many standard errors beyond a threshold passes it in 19 runs of 20.
POWER = 1.645


def bonferroni_threshold(
    tries: float, laplace_share: float = 0, chance: float = FALSE_ALARM
) -> float:
    """The standard errors that the size of any of `tries` noisy zeros exceeds with this chance.

    `laplace_share` is 1/m for a sum of m Laplace draws, and 0 for normal noise.
    """
    return noise_threshold(min(chance / tries, 1) / 2, math.sqrt(laplace_share))


def noise_threshold(chance: float, laplace_weight: float, chernoff: bool = False) -> float:
    """The standard errors that noise exceeds, on one side, with this chance.

    The weight runs from 0 for normal noise to 1 for a single Laplace draw. With `chernoff` the
    normal tail is bounded, which leaves a margin, and not worked out.
    """
    surprise = -math.log(2 * chance)
    normal = math.sqrt(2 * surprise) if chernoff else -NormalDist().inv_cdf(chance)
    return normal + laplace_weight * max(surprise / math.sqrt(2) - normal, 0)


def errors_to_stand_out(parties: int, chance: float) -> float:
    """For a sum over parties that each add Laplace noise."""
    return noise_threshold(chance, max(parties, 1) ** -0.7)


def laplace_share(reach: float) -> float:
    """From the standard errors in half of an estimate's 95% interval."""
    return min(max((reach - NORMAL_95) / (LAPLACE_95 - NORMAL_95), 0), 1)


def top_k(sizes: Floats, count: int) -> Ints:
    """The places of the `count` largest sizes, largest first. Ties keep their order."""
    return np.argsort(-sizes, kind="stable")[:count]
