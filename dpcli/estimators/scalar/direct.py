"""The last round of a mean: over the whole bounds, which is `direct`, or inside a window."""

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.fit import Fit, final_step
from dpcli.estimators.primitives.trial import share_outside
from dpcli.privacy.steps.step import Summary

# For counting the units outside a window.
CHECK_SHARE = 0.06
# A window is crowded out if more than this share of the units surely lies outside it.
CROWDED = 0.2


def direct(allowance: Allowance, number: Summary, bounds: Bounds) -> Asking[Fit]:
    """One round, with no assumption."""
    found = yield from average(allowance, number, bounds)
    return Fit("direct", found, bounds, steps=(final_step(allowance, "over the whole bounds"),))


def mean_in_window(
    allowance: Allowance, number: Summary, window: Bounds, bounds: Bounds
) -> Asking[Fit]:
    """Of the numbers counted within the window. Only the worst case allows for those outside."""
    if window == bounds:
        return (yield from direct(allowance, number, bounds))
    check, rest = allowance.take(CHECK_SHARE)
    outside, found = yield from together(
        [share_outside(check, number, window), average(rest, number, window)]
    )
    least, most = (Bounds(0, 1).clip(end) for end in outside.interval)
    excess = most * (bounds.lo - window.lo), most * (bounds.hi - window.hi)
    steps = check.stage("counted the units outside it"), final_step(rest, "inside it")
    return Fit("adaptive", found, bounds, window, excess, steps, crowded=least > CROWDED)
