"""Where the units' numbers lie, as a search found it."""

import math
from dataclasses import dataclass, replace

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.public_data import PublicColumn
from dpcli.estimators.primitives.allowance import Allowance

# The narrowest range, as a share of the size of its ends.
FINEST = 1e-10
# A long side grows by the ratio of the sides to this power, and at most so many times.
LEANING, MOST_LEANING = 1 / 3, 2
# By public data, a local window reaches this far, plus this times the logarithm of the information,
# in distances from the median to its 10% or 90% point. A holder's noise allows a far wider one.
LOCAL_REACH, REACH_PER_INFORMATION, TRUSTED_REACH = 0.3, 0.24, 10
# Without bounds, values are then counted within this many times the window's reach.
RANGE_PER_WINDOW = 3


@dataclass(frozen=True)
class Clip:
    bounds: Bounds  # generous: next to nobody lies outside
    window: Bounds  # the part in which a mean has about the least error
    centre: float
    spread: float  # roughly the standard deviation of the bulk; 0 where most units are tied

    @property
    def leaning_window(self) -> Bounds:
        """For a figure that nothing else guards: the longer side of the window goes further."""
        sides = [abs(end - self.centre) for end in self.window]
        factor = min((max(sides) / (min(sides) + 1e-300)) ** LEANING, MOST_LEANING)
        lo, hi = (side * (factor if side == max(sides) else 1) for side in sides)
        return _inside(Bounds(self.centre - lo, self.centre + hi), self.bounds)

    def widened(self, factor: float) -> Bounds:
        """The bounds, so many times as far from the centre. An end at 0 stays."""
        ends = Bounds(*(end and self.centre + factor * (end - self.centre) for end in self.bounds))
        return replace(self, bounds=ends).within(None).bounds

    def within(self, limits: Bounds | None) -> "Clip":
        """With round ends, which a title can name exactly."""
        limits = limits or Bounds(-LARGEST_BOUND, LARGEST_BOUND)
        bounds = _inside(self.bounds, limits)
        window = _inside(self.window, bounds)
        return Clip(bounds, window, window.clip(self.centre), self.spread)


def public_clip(allowance: Allowance, public: PublicColumn, bounds: Bounds | None) -> Clip:
    reach = LOCAL_REACH + REACH_PER_INFORMATION * math.log(max(allowance.information, 1))
    reach = reach if allowance.model.is_local else TRUSTED_REACH
    ends = public.window(RANGE_PER_WINDOW * reach), public.window(reach)
    return Clip(*ends, public.median, public.spread).within(bounds)


def _inside(ends: Bounds, limits: Bounds) -> Bounds:
    """Rounded, and wide enough to compute with."""
    lo, hi = map(limits.clip, ends)
    least = max(FINEST * max(-lo, hi), 1 / LARGEST_BOUND)
    if hi - lo < least:
        lo, hi = lo - least, hi + least
    return Bounds(*map(limits.clip, rounded(Bounds(lo, hi))))


def rounded(ends: Bounds) -> Bounds:
    """Outwards, to two digits of the width."""
    digits = 1 - math.floor(math.log10(ends.width))
    lo, hi = (end * 10.0**digits for end in ends)
    return Bounds(
        float(f"{math.floor(lo + 1e-9)}e{-digits}"), float(f"{math.ceil(hi - 1e-9)}e{-digits}")
    )


def round_up(size: float) -> float:
    """To two digits."""
    return rounded(Bounds(0, size)).hi
