"""From what the searches found to figures that do not cross, with finite error bars."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.quantile.search import Found, Search

# Without bounds, an open end is closed this many spreads beyond all that was found.
OPEN_END = 20
# A figure is lost if its error passes this share of the range.
LOST_SHARE = 0.1


def as_figures(found: Sequence[Found], searches: Sequence[Search], places: Ints) -> Figures:
    """The searches ascend. `places` gives that of each figure of a group."""
    # (searches, groups). True quantiles ascend, so sorting only brings the estimates closer.
    values = np.sort([each.values for each in found], axis=0)
    lows = np.minimum([each.lows for each in found], values)
    highs = np.maximum([each.highs for each in found], values)
    bounds, chosen = searches[0].column.bounds, None
    ends = bounds or _range(np.array([values, lows, highs]), searches)
    no_low, no_high = np.isinf(lows), np.isinf(highs)
    if bounds is None and (no_low | no_high).any():
        chosen = ends
    lows, highs = lows.clip(*ends), highs.clip(*ends)
    errors = np.minimum([each.errors for each in found], (highs - lows) / 4)
    lost = (no_low & no_high) | (errors > LOST_SHARE * ends.width)
    # A guess at a tied value claims no error, which nothing has confirmed.
    errors = np.where(lost & (errors == 0), LOST_SHARE * ends.width, errors)
    values, errors, lost, lows, highs = (
        each[places].T.ravel() for each in (values, errors, lost, lows, highs)
    )
    return Figures(values, errors, np.column_stack([lows, highs]), lost > 0, counted_between=chosen)


def _range(numbers: Floats, searches: Sequence[Search]) -> Bounds:
    """It moves no quantile that has both its ends, so the title names it only if one has not."""
    lo, hi = np.quantile(numbers[np.isfinite(numbers)], [0, 1]).tolist()
    reach = OPEN_END * max(each.prior.spread for each in searches) + hi - lo
    ends = Bounds(lo - reach, hi + reach)
    return Clip(ends, ends, lo, 0).within(None).bounds
