"""From what the searches found to figures that do not cross, with finite error bars."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.quantile.grid import MEASURED
from dpcli.estimators.quantile.search import Found, Search

# Without bounds, an open end is put this many times the estimate's size or the spread away.
OPEN_END = 100.0
# A quantile is an outer one if less than this share lies beyond it.
OUTER = 0.4
# An interval that reaches this many times the column's measured spread says nothing.
TOO_WIDE = 2.0


def as_figures(
    found: Sequence[Found], searches: Sequence[Search], places: Ints, noise: float
) -> Figures:
    """`places` gives the search of each figure of a group. `noise` is a share of a usual group."""
    # (searches, fields, groups)
    every = np.array([_closed(*each, noise) for each in zip(found, searches, strict=True)])
    # True quantiles ascend, so sorting the estimates and each end only brings them closer.
    order = np.argsort(every[:, :1], axis=0, kind="stable")
    every = np.hstack([np.take_along_axis(every[:, :3], order, 0), np.sort(every[:, 3:], axis=0)])
    values, errors, lost, *ends = every[places].transpose(1, 2, 0).reshape(every.shape[1], -1)
    return Figures(values, errors, np.column_stack(ends[:2]), lost > 0)


def _closed(found: Found, search: Search, noise: float) -> Floats:
    """Rows of values, errors, 1 where noise hides the figure, and the ends of both intervals."""
    bounds = search.column.bounds
    values = found.values if bounds is None else np.clip(found.values, *bounds)
    far = OPEN_END * np.maximum(np.abs(values), search.guess.spread)
    floor, ceiling = values - far, values + far
    if bounds is not None:
        floor[:], ceiling[:] = bounds
    lows, highs = np.clip(found.lows, floor, values), np.clip(found.highs, values, ceiling)
    no_low, no_high = np.isinf([found.lows, found.highs]) & [lows < values, values < highs]
    # Beyond an outer quantile lie too few units to close that end. The other then shows the error.
    upper, lower = (noise < tail < OUTER for tail in (1 - search.share, search.share))
    lost = (no_low & (not lower)) | (no_high & (not upper))
    half = np.select(
        [no_low & ~lost, no_high & ~lost], [highs - values, values - lows], (highs - lows) / 2
    )
    lost |= half > (ceiling - floor) / 4
    guess = search.guess
    if guess.powers == MEASURED:
        lost |= half > TOO_WIDE * np.maximum(guess.spread, np.abs(values - guess.centre))
    errors = half / np.where(lost, NORMAL_95, found.reach)
    # All of the cut could fall on one group, and no answer bounds the quantile under that much.
    shared = search.column.groups > 1 and search.cap.most_cut > 0
    worst = (floor, ceiling) if shared else (lows, highs)
    return np.array([values, errors, lost, lows, highs, *worst])
