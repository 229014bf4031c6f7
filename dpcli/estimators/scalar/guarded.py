"""The last round of `auto`: a quiet mean inside a window, with an interval for the whole bounds."""

import math
from typing import Any

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.capped import tight_share
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.fit import Fit, final_step, guarded
from dpcli.estimators.primitives.intervals import NORMAL_95, proven_bias, stands_out
from dpcli.estimators.primitives.levels import level_variance
from dpcli.estimators.primitives.sums import Sums, noisy_sum
from dpcli.estimators.scalar.direct import direct
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.step import Summary

# Of local users. The others answer at thresholds spread over the rest of the bounds.
INSIDE_SHARE = 0.55
# A local window must be expected to leave at most this share of the variance of `direct`.
WORTH_A_WINDOW = 0.6
# An outer part can be wrong on one side only, so that side has nearly all of the 5%. What is left
# lets a large part move the other end of the interval too.
ONE_SIDED, FAR_SIDE = 1.7, 2.8
# A short side still gets this share of those who answer outside.
LEAST_SIDE = 0.05


def guarded_mean(allowance: Allowance, number: Summary, clip: Clip, bounds: Bounds) -> Asking[Fit]:
    window = clip.window
    if allowance.model.is_local and _pays_locally(allowance, clip, bounds):
        found = yield from _in_three_parts(allowance, number, window, bounds)
    elif not allowance.model.is_local and (
        share := tight_share(allowance, bounds.width / window.width)
    ):
        for_window, for_bounds = allowance.take(share)
        pair = [average(for_window, number, window), average(for_bounds, number, bounds)]
        found = guarded(*(yield from together(pair)))
    else:
        return (yield from direct(allowance, number, bounds))
    step = final_step(allowance, "inside and around the window")
    return Fit("adaptive", found, bounds, window, steps=(step,), guarded=True)


def _pays_locally(allowance: Allowance, clip: Clip, bounds: Bounds) -> bool:
    """At a large α, leaving users out of the window costs more than their noise does."""
    noise, half = level_variance(allowance.budget), bounds.width / 2
    inside = noise * (clip.window.width / bounds.width) ** 2 + (clip.spread / half) ** 2 / 2
    return inside / INSIDE_SHARE < WORTH_A_WINDOW * noise


def _in_three_parts(
    allowance: Allowance, number: Summary, window: Bounds, bounds: Bounds
) -> Asking[Average]:
    """The mean is that inside the window, plus what lies above it, less what lies below."""
    for_inside, for_outside = allowance.take(INSIDE_SHARE)
    sides = [(edge, end - edge) for edge, end in zip(window, bounds, strict=True) if edge != end]
    parts = [for_outside]
    if len(sides) == 2:
        below = -sides[0][1] / (bounds.width - window.width)
        parts = list(for_outside.take(min(max(below, LEAST_SIDE), 1 - LEAST_SIDE)))
    asking: list[Asking[Any]] = [
        noisy_sum(part, (*number, Rescale((edge,), (length,))), shape="shares")
        for part, (edge, length) in zip(parts, sides, strict=True)
    ]
    inside, *sums = yield from together([average(for_inside, number, window), *asking])
    outer = {
        length > 0: _per_unit(each, abs(length), inside)
        for each, (_, length) in zip(sums, sides, strict=True)
    }
    return _joined(inside, outer.get(False, Average(0, 0)), outer.get(True, Average(0, 0)))


def _per_unit(total: Sums, length: float, inside: Average) -> Average:
    share = total.values.item() / inside.units
    variance = total.variances.item() / inside.units**2 + min(share**2, 1) * inside.units_error
    return Average(length * share, length**2 * variance)


def _joined(inside: Average, below: Average, above: Average) -> Average:
    """The outer parts cannot be negative, so each widens one end of the interval only."""
    lo, hi = inside.interval
    margins = max(inside.value - lo, 0), max(hi - inside.value, 0)
    whole = inside.value + above.value - below.value
    reaches = []
    for margin, own, other, side in zip(
        margins, (below, above), (above, below), (-1, 1), strict=True
    ):
        alone = max(own.value + math.hypot(margin, ONE_SIDED * own.error), margin)
        doubt = FAR_SIDE * math.hypot(margin / NORMAL_95, own.error, other.error)
        reaches.append(min(alone, side * (whole - inside.value) + doubt))
    value, variance = inside.value, inside.variance
    for part, side in ((below, -1), (above, 1)):
        gain = part.error / inside.error
        if part.value > 0 and stands_out(part.value, part.error, gain, NORMAL_95):
            value, variance = value + side * part.value, variance + part.variance
        else:
            variance += float(proven_bias(max(part.value, 0), part.error, NORMAL_95)) ** 2
    ends = sorted((inside.value - reaches[0], inside.value + reaches[1]))
    return Average(value, variance, ends=(ends[0], ends[1]), units=inside.units)
