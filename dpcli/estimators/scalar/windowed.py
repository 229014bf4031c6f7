"""The last stage of a method that has found a window: the mean inside it."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Excess
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import Average, average
from dpcli.estimators.fit import Fit, excess_from_shares
from dpcli.estimators.scalar.direct import direct, final_step

# Of a central or federated budget, for measuring what the window cuts off.
CHECK_SHARE = 0.1
# Standard errors at which that is taken as real. Laplace noise goes so far once in 10,000 runs.
CHECK_ALARM = 6.5


def mean_in_window(
    allowance: Allowance, summary: Summary, window: Bounds, bounds: Bounds
) -> Asking[Fit]:
    if window == bounds:
        return (yield from direct(allowance, summary, bounds))
    if allowance.model.is_local:
        found = yield from average(allowance, summary, window)
        excess = excess_from_shares(found, window, bounds)
        return Fit("direct", found, bounds, window, excess, (final_step(allowance, "inside it"),))
    check, rest = allowance.take(CHECK_SHARE)
    cut = yield from _cut_off(check, summary, window, bounds)
    steps = (f"{check.describe()} measured what lies outside it",)
    if cut.value**2 > CHECK_ALARM**2 * cut.variance:
        fit = yield from direct(rest, summary, bounds)
        return replace(fit, steps=(f"{steps[0]}: too much to leave out", *fit.steps))
    found = yield from average(rest, summary, window)
    excess = (min(cut.value - cut.margin, 0), max(cut.value + cut.margin, 0))
    return Fit("direct", found, bounds, window, excess, (*steps, final_step(rest, "inside it")))


def _cut_off(
    allowance: Allowance, summary: Summary, window: Bounds, bounds: Bounds
) -> Asking[Average]:
    possible = Bounds(bounds.lo - window.lo, bounds.hi - window.hi)
    return average(allowance, (*summary, Excess(*window)), possible)
