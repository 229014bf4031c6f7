"""A mean inside a window that public data suggests. Private answers may overrule that."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.fit import Fit, excess_from_shares, final_step
from dpcli.estimators.scalar.adaptive_local import with_cut
from dpcli.estimators.scalar.adaptive_trusted import WIDEST_WINDOW
from dpcli.estimators.scalar.direct import (
    CHECK_SHARE,
    PRESENT,
    direct,
    is_crowded,
    mean_in_window,
    share_outside,
)
from dpcli.privacy.steps.step import Summary

# A local window reaches this far, plus this times the logarithm of the information, in distances
# from the public median to its 10% or 90% point. A curator's noise allows a far wider one.
LOCAL_REACH, REACH_PER_INFORMATION, TRUSTED_REACH = 0.3, 0.24, 10
# Local users who try the window first: this much information, but at most this share of them.
TRIAL_INFORMATION, TRIAL_SHARE = 40, 0.3
# Nobody has probed the tails, so the interval allows for this many times the usual cut.
UNPROBED = 1.5


class Limits(NamedTuple):
    """The window fits unless the private mean is off centre by both, or an edge is crowded."""

    way: float  # from the public median to an edge
    errors: float
    crowded: float  # the share of the users that surely lies at an edge


# To overrule the window in error costs far more than to warn in error.
TO_OVERRULE, TO_WARN = Limits(0.8, 3.5, 0.4), Limits(0.65, 2.8, 0.2)

Otherwise = Callable[[Allowance], Asking[Fit] | None]


def from_public(
    allowance: Allowance,
    summary: Summary,
    bounds: Bounds | None,
    public: PublicColumn,
    without: Otherwise,
) -> Asking[Fit]:
    """`without` is the method that needs no public data, if there is enough left for one."""
    local, ends = allowance.model.is_local, bounds or public.stand_in
    reach = LOCAL_REACH + REACH_PER_INFORMATION * math.log(max(allowance.information, 1))
    window = ends.narrowed(*public.window(reach if local else TRUSTED_REACH))
    if not local and window.width > WIDEST_WINDOW * ends.width:
        return (yield from direct(allowance, summary, ends))
    steps, rest, tried = [Stage("The public data suggested a window")], allowance, None
    if allowance.rounds > 1:
        trial, rest = allowance.take(_trial_share(allowance))
        if local:
            tried = yield from average(trial, summary, window)
            fits = _fits(tried, window, ends, public.median, TO_OVERRULE)
        else:
            outside = yield from share_outside(trial, summary, window)
            fits = outside.value < PRESENT * math.sqrt(outside.variance)
        steps.append(trial.stage("tried it" if fits else "tried it, and overruled it"))
        if not fits and (other := without(rest)) is not None:
            fit = yield from other
            return replace(fit, steps=(*steps, *fit.steps), misled="overruled")
    if local:
        fit = yield from _local(rest, summary, window, ends, tried)
        fits = _fits(fit.average, window, ends, public.median, TO_WARN)
    else:
        fit = yield from mean_in_window(rest, summary, window, ends)
        fits = not fit.suspect
    fit = replace(fit, method="adaptive", steps=(*steps, *fit.steps), suspect=False)
    return fit if fits else replace(fit, cut=(-fit.excess[0], fit.excess[1]), misled="unmended")


def _trial_share(allowance: Allowance) -> float:
    if not allowance.model.is_local:
        return CHECK_SHARE
    return min(TRIAL_INFORMATION / allowance.information, TRIAL_SHARE)


def _local(
    allowance: Allowance, summary: Summary, window: Bounds, bounds: Bounds, tried: Average | None
) -> Asking[Fit]:
    found = yield from average(allowance, summary, window)
    if tried is not None:
        weight = found.variance / (found.variance + tried.variance)
        value = found.value + weight * (tried.value - found.value)
        found = replace(found, value=value, variance=(1 - weight) * found.variance)
    excess = excess_from_shares(found, window, bounds)
    step = final_step(allowance, "inside it")
    fit = with_cut(Fit("adaptive", found, bounds, window, excess, (step,)))
    return replace(fit, cut=(UNPROBED * fit.cut[0], UNPROBED * fit.cut[1]))


def _fits(found: Average, window: Bounds, bounds: Bounds, median: float, limits: Limits) -> bool:
    centre = window.clip(median)
    side = int(found.value > centre)
    most = max(limits.way * abs(window[side] - centre), limits.errors * math.sqrt(found.variance))
    off_centre = window[side] != bounds[side] and abs(found.value - centre) > most
    return not (off_centre or is_crowded(found, window, bounds, limits.crowded))
