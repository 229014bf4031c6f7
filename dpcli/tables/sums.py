"""Sums that come out the same, to the bit, in any order and on any number of machines.

A value is written in base 2^32, on a grid of digit positions that is fixed here, and the digits at
each position are added as integers. A value's digits depend on that value alone, so one unit's
sum cannot show anything of another's. Positions that hold only zeros are simply not stored.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dpcli.core.units import Floats

DIGIT_BITS = 32
# Position 0 counts in 2^-10, so that values from 5e-7 to 2e6 fit in three digits.
UNIT_EXPONENT = -10
LOWEST_POSITION = -13  # steps of 6e-129, far finer than the narrowest bounds allow for
MOST_TERMS = 2**32 - 1  # digits lie within ±2^31, so this many fit in 64 bits

Digits = dict[int, NDArray[np.int64]]


def split(values: Floats) -> Iterator[tuple[int, NDArray[np.int64]]]:
    """The digits of finite `values`, position by position from the highest that is needed."""
    if not values.size:
        return
    _, exponent = math.frexp(max(values.max(), -values.min()))
    top = math.ceil((exponent + 1 - UNIT_EXPONENT) / DIGIT_BITS) - 1
    rest = values * _unit(max(top, LOWEST_POSITION)) ** -1
    for position in range(top, LOWEST_POSITION - 1, -1):
        digits = np.rint(rest)
        if (digits != 0).any():
            yield position, digits.astype(np.int64)
        if (digits == rest).all():
            return
        rest -= digits  # exact, like every step here
        rest *= 2.0**DIGIT_BITS


def join(digits: Digits, shape: tuple[int, ...]) -> Floats:
    """Summed digits as floats."""
    total = np.zeros(shape)
    for position in sorted(digits):
        total += digits[position] * _unit(position)
    return total


def _unit(position: int) -> float:
    return 2.0 ** (DIGIT_BITS * position + UNIT_EXPONENT)
