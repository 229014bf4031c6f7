"""How far noise reaches when it has many tries."""

import math
from statistics import NormalDist

from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95

# The chance that any zero is listed as an entry.
FALSE_ALARM = 0.025
# The number of zeros that may be expected on a shortlist, where the estimates will weed them out.
SPARE = 0.6
# An entry that lies this many standard errors beyond a threshold passes it in 19 runs of 20.
POWER = 1.645


def luck(tries: float, laplace_share: float = 0, chance: float = FALSE_ALARM) -> float:
    """The standard errors that any of `tries` noisy zeros exceeds with at most this chance.

    `laplace_share` is 1/m for a sum of m Laplace draws, and 0 for normal noise.
    """
    each = min(chance / tries, 1)
    normal = -NormalDist().inv_cdf(each / 2)
    laplace = -math.log(each) / math.sqrt(2)
    return normal + math.sqrt(laplace_share) * max(laplace - normal, 0)


def laplace_share(reach: float) -> float:
    """From the standard errors in half of an estimate's 95% interval."""
    return min(max((reach - NORMAL_95) / (LAPLACE_95 - NORMAL_95), 0), 1)
