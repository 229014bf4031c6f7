"""Sums and products of floats whose result for a row, to the last bit, follows from that row alone.

Adding one unit moves all others to new places in new blocks, and BLAS and numpy choose the order of
their additions by place, shape and layout. No sensitivity could allow for the rounding that then
changes: it touches every unit, cancellation magnifies it without limit, and after a threshold it
turns over a unit's whole answer. So steps and clipping use these functions instead.
"""

import numpy as np

from dpcli.core.units import Floats

FLOAT_BITS = 53
# Up to this width it is quicker to add whole columns. Both ways add in the same order.
NARROW = 32


def row_totals(values: Floats) -> Floats:
    """Each row added up from left to right."""
    if values.shape[1] > NARROW:
        return np.cumsum(values, axis=1, dtype=float)[:, -1]
    totals = np.zeros(len(values))
    for column in values.T:
        totals += column
    return totals


def row_lengths(values: Floats, power: int = 2) -> Floats:
    return row_totals(np.abs(values) ** power) ** (1 / power)


def rows_times(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, through products of whole numbers that no order of addition can round.

    Each sum has `len(matrix)` terms of at most 2^(2·bits), so it stays within 2^53 throughout. A
    term errs by about 2^(-2·bits) of its row's largest number times its column's: under 1e-11 of
    that at a width of 4,096. A row that holds an infinity or NaN becomes NaN.
    """
    bits = (FLOAT_BITS - len(matrix).bit_length()) // 2
    high, low, row_steps = _digits(rows, bits)
    upper, lower, column_steps = (each.T for each in _digits(matrix.T, bits))
    product = high @ lower
    product += low @ upper
    product *= 2.0**-bits
    product += high @ upper
    product *= row_steps
    product *= column_steps
    product += 0.0  # the sign of a zero may still follow the order
    return product


def _digits(rows: Floats, bits: int) -> tuple[Floats, Floats, Floats]:
    """Each row as (high + low/2^bits) times a step of its own: whole numbers within ±2^bits."""
    largest = np.abs(rows).max(axis=1, keepdims=True, initial=2.0**-900)  # a step must not vanish
    steps = largest * 2.0**-bits
    rest = rows / steps
    high = np.rint(rest)
    rest -= high
    rest *= 2.0**bits
    return high, np.rint(rest, out=rest), steps
