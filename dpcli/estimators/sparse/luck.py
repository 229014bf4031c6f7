"""How far noise reaches when it has many tries."""

import math
from statistics import NormalDist

from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95

# The chance that one stage of a run takes any zero for an entry.
FALSE_ALARM = 0.025
# An entry that lies this many standard errors beyond a threshold passes it in 19 runs of 20.
POWER = 1.645


def luck(tries: float, reach: float = NORMAL_95, chance: float = FALSE_ALARM) -> float:
    """The standard errors that any of `tries` noisy zeros exceeds with at most this chance.

    `reach` is the noise's 95% point, which tells how near it is to Laplace noise.
    """
    each = min(chance / tries, 1)
    normal = -NormalDist().inv_cdf(each / 2)
    laplace = -math.log(each) / math.sqrt(2)
    # Far out, a sum over sites keeps more of its long tails than it does at the 95% point.
    weight = math.sqrt(min(max((reach - NORMAL_95) / (LAPLACE_95 - NORMAL_95), 0), 1))
    return normal + weight * max(laplace - normal, 0)
