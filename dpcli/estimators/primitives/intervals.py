"""How many standard errors make half of a 95% interval."""

import math

NORMAL_95 = 1.959963984540054
LAPLACE_95 = math.log(20) / math.sqrt(2)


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
    """Standard errors in half an interval. A sum over many parties loses Laplace's long tails."""
    return NORMAL_95 + (LAPLACE_95 - NORMAL_95) / parties
