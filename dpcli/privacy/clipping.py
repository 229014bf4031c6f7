"""Bounding what one unit can contribute, whatever its numbers are.

Floats only propose a point. The bound is then checked on whole numbers, which do not round.
"""

from typing import Literal

import numpy as np

from dpcli.core.units import Cells, Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.arithmetic import row_totals

# Where each unit's vector is clipped to: [-1, 1] in every coordinate, or a unit ball.
Shape = Literal["box", "l1", "l2"]

# Keeps squares finite. Anything beyond is clipped to the same point anyway.
LARGEST_NUMBER = 1e150
# Pulls a clipped vector just inside the ball, so that float error does not fail the exact check.
INSIDE = 1 - 2**-36


def symbols_of(data: UnitData, symbols: int) -> Ints:
    """Each unit's one number as a symbol from 0 to `symbols` − 1."""
    if not isinstance(data, np.ndarray) or data.shape[1] != 1:
        raise ValueError("this mechanism takes one number a unit")
    # fmax turns NaN into 0.
    return np.minimum(np.fmax(data[:, 0], 0), symbols - 1).astype(np.int64)


def clipped_sums(
    data: UnitData, sizes: Ints, width: int, shape: Shape, grid: int, signed: bool = True
) -> Ints:
    """Each party's sum of its units' vectors, each clipped to `shape`, in grid steps.

    `sizes` gives the units of each party in turn. The result is (parties, width).
    """
    if isinstance(data, Rows | Cells) or data.shape[1] != width:
        raise ValueError("the summary is not as wide as the mechanism")
    data = in_order(data) if isinstance(data, Entries) else data
    values = data.value if isinstance(data, Entries) else data
    values = np.clip(values, -LARGEST_NUMBER if signed else 0, LARGEST_NUMBER, dtype=float)
    values[np.isnan(values)] = 0
    if shape == "box":
        steps = np.rint(np.clip(values, -1, 1) * grid).astype(np.int64)
    else:
        steps = _into_ball(values, data, 1 if shape == "l1" else 2, grid)
    if not isinstance(data, Entries):
        return np.add.reduceat(steps, np.cumsum(sizes) - sizes)
    sums = np.zeros(len(sizes) * width, np.int64)
    party_of_unit = np.repeat(np.arange(len(sizes)), sizes)
    np.add.at(sums, party_of_unit[data.unit] * width + data.key, steps)
    return sums.reshape(len(sizes), width)


def in_order(data: Entries) -> Entries:
    """Without the entries that would escape a unit's limit, which no estimator's steps make.

    A key out of range would land in another's sum, and one that stood twice would count double.
    """
    data = _only(data, (data.key >= 0) & (data.key < data.shape[1]))
    positions = data.unit.astype(np.int64) * data.shape[1] + data.key
    return _only(data, np.diff(np.maximum.accumulate(positions), prepend=-1) > 0)


def _only(data: Entries, kept: np.ndarray) -> Entries:
    if kept.all():
        return data
    return Entries(data.unit[kept], data.key[kept], data.value[kept], data.shape)


def _into_ball(values: Floats, data: Floats | Entries, power: int, grid: int) -> Ints:
    norms = _unit_totals(np.abs(values) ** power, data) ** (1 / power)
    # Rounding towards zero cannot lengthen a vector.
    steps = np.trunc(values * (grid * INSIDE / np.maximum(norms, 1))).astype(np.int64)
    return np.where(_unit_totals(np.abs(steps) ** power, data) <= grid**power, steps, 0)


def _unit_totals(values: np.ndarray, data: Floats | Entries) -> np.ndarray:
    """Beside each value, the total of its unit's values."""
    if not isinstance(data, Entries):
        return (row_totals(values) if values.dtype.kind == "f" else values.sum(axis=1))[:, None]
    totals = np.zeros(data.shape[0], values.dtype)
    np.add.at(totals, data.unit, values)
    return totals[data.unit]
