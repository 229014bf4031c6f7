"""Intervals for noisy sums, and for ratios of them. They rest on the noise's own distribution."""

import math

import numpy as np
from numpy.typing import NDArray

from dpcli.core.units import Floats

NORMAL_95 = 1.959963984540054
LAPLACE_95 = math.log(20) / math.sqrt(2)
# A figure under a tight clip is given up where the wide one lies this many standard errors off,
# and so many more for each factor e by which it is the quieter. Laplace noise needs both larger.
ALARMS = {"normal": (2.2, 0.55), "laplace": (1.6, 1.7)}
# No gain is worth a figure that is this many off, which noise does in under one run of a thousand.
SURE = 5


def student_95(freedom: int) -> float:
    """Student's t quantile: exact for 1 and 2 degrees of freedom, and within 0.2% beyond."""
    if freedom <= 1:
        return math.tan(0.475 * math.pi)
    if freedom == 2:
        return 0.95 * math.sqrt(2 / (1 - 0.95**2))
    z = NORMAL_95
    # The Cornish-Fisher series in 1/freedom.
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return sum(term / freedom**power for power, term in enumerate(terms))


def normal_cdf(z: float) -> float:
    return math.erfc(-z / math.sqrt(2)) / 2


def reach_95(parties: int) -> float:
    """Standard errors in half an interval, for any weighted sum of each party's Laplace draws."""
    return NORMAL_95 + (LAPLACE_95 - NORMAL_95) / parties**0.7


def fieller(
    top: Floats,
    bottom: Floats | float,
    variances: tuple[Floats, Floats | float],
    reach: float,
    covariance: Floats | float = 0,
) -> Floats:
    """(ratios, 2): each r for which top − r·bottom is within `reach` standard errors of 0.

    That holds however weak the bottom is: where it could be 0, the interval has no ends.
    """
    # In units of the top's noise, so that no square overflows.
    unit = np.sqrt(variances[0]) + 1e-300
    top, covariance = top / unit, covariance / unit
    room = np.maximum(bottom, 0) ** 2 - reach**2 * variances[1] + 0 * top
    middle = top * bottom - reach**2 * covariance
    # middle² − room·(top² − reach²), without the terms that cancel
    spread = (
        room + top**2 * variances[1] - 2 * top * bottom * covariance + (reach * covariance) ** 2
    )
    half = reach * np.sqrt(np.maximum(spread, 0))
    ends = (middle[:, None] + half[:, None] * [-1, 1]) * (unit / np.where(room > 0, room, 1))[
        :, None
    ]
    return np.where(room[:, None] > 0, ends, [-np.inf, np.inf])


def proven_bias(gap: Floats | float, error: Floats | float, reach: float) -> Floats:
    """The part of a gap that noise does not explain. A figure that ignores it errs by as much."""
    return np.maximum(np.abs(gap) - reach * np.asarray(error), 0)


def stands_out(
    gap: Floats | float, error: Floats | float, gain: Floats | float, reach: float
) -> NDArray[np.bool_]:
    """Whether a gap is real, where acting on it makes a figure `gain` times as noisy.

    The threshold rises with the gain, or false alarms alone would set the error.
    """
    least, slope = ALARMS["laplace" if reach > (NORMAL_95 + LAPLACE_95) / 2 else "normal"]
    return np.abs(gap) > error * np.minimum(least + slope * np.log(np.maximum(gain, 1)), SURE)
