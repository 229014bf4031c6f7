"""A density's quantiles. Their intervals hold the column's own, whatever ties and spikes it has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats
from dpcli.estimators.density import BINS
from dpcli.estimators.density.measured import Measured
from dpcli.estimators.density.shape import Curves, cosine_integrals
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import exact_averages
from dpcli.estimators.primitives.exact import exact_quantiles
from dpcli.privacy.steps.density import cosines
from dpcli.privacy.steps.regression import RowCells

# Where an interval may end. Each is the edge of a bin, so binning moves no row across it.
EDGES = np.arange(0, BINS + 1, 16) / BINS


@dataclass(frozen=True)
class Reading:
    value: float
    interval: tuple[float, float]


def read_quantiles(
    curves: Curves, bounds: Bounds, span: Bounds, shares: Sequence[float]
) -> list[Reading]:
    """From the noisy terms alone. An interval at an end of `bounds` goes on to that of `span`."""
    if not shares:
        return []
    least, most = (_share_below(curves.series.measured, side) for side in (-1, 1))
    values, readings = bounds.lo + bounds.width * EDGES, []
    values[[0, -1]] = span
    for share in shares:
        # An end is the outermost edge that is not ruled out. So it is wrong only if the limit at
        # one fixed edge is, the one beside the true quantile, and 95% at each edge is enough.
        first = int(np.argmax(np.append(most[1:-1] >= share, True)))
        last = len(EDGES) - 1 - int(np.argmax(np.append(least[-2:0:-1] <= share, True)))
        lo, hi = sorted((float(values[first]), float(values[last])))
        value = bounds.lo + bounds.width * curves.quantile(share)
        readings.append(Reading(min(max(value, lo), hi), (lo, hi)))
    return readings


def exact_readings(allowance: Allowance, shares: Sequence[float]) -> Asking[list[Reading]]:
    """Without privacy, from the rows. The interval is Woodruff's, for the sampling of units."""
    if not shares:
        return []
    values = (yield from exact_quantiles(allowance, shares)).tolist()
    # At a tie the share up to the value and the share below it both have an error.
    ranks = yield from together(
        [
            exact_averages(allowance, (RowCells(0, (value, math.nextafter(value, math.inf))),))
            for value in values
        ]
    )
    ends = [
        (share - less.margin, share + greater.margin)
        for share, (less, _, greater) in zip(shares, ranks, strict=True)
    ]
    intervals = yield from exact_quantiles(allowance, np.clip(ends, 0, 1).ravel().tolist())
    return [
        Reading(value, (lo, hi))
        for value, (lo, hi) in zip(values, intervals.reshape(-1, 2).tolist(), strict=True)
    ]


def _share_below(measured: Measured, side: int) -> Floats:
    """At each edge, a lower (-1) or upper (1) limit on the share of the rows below it.

    Vaaler's polynomials lie below and above a step, so these hold for any shape.
    """
    orders, cell = np.arange(1.0, len(measured) + 1), 1 / (len(measured) + 1)
    part = orders * cell
    damping = np.pi * part * (1 - part) / np.tan(np.pi * part) + part
    weights = cosine_integrals(EDGES, orders) * damping
    weights += side * cell * (1 - part) * cosines(EDGES, orders)
    return EDGES + side * cell + measured.intervals(weights)[:, int(side > 0)]
