"""The last round of a mean: over the whole bounds, which is `direct`, or inside a window."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.fit import Fit, excess_from_shares, final_step
from dpcli.privacy.steps.basic import Excess
from dpcli.privacy.steps.step import Summary

# Of a central or federated budget, for measuring what the window cuts off.
CHECK_SHARE = 0.1
# Standard errors at which that is taken as real. Laplace noise goes so far once in 10,000 runs.
CHECK_ALARM = 6.5


def direct(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    """One round, unbiased, with no assumption."""
    found = yield from average(allowance, summary, bounds)
    return Fit("direct", found, bounds, steps=(final_step(allowance, "over the whole bounds"),))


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
    measured = "measured what lies outside it"
    if cut.value**2 > CHECK_ALARM**2 * cut.variance:
        fit = yield from direct(rest, summary, bounds)
        return replace(fit, steps=(check.stage(f"{measured}: too much to leave out"), *fit.steps))
    found = yield from average(rest, summary, window)
    excess = (min(cut.value - cut.margin, 0), max(cut.value + cut.margin, 0))
    return Fit(
        "direct",
        found,
        bounds,
        window,
        excess,
        (check.stage(measured), final_step(rest, "inside it")),
    )


def _cut_off(
    allowance: Allowance, summary: Summary, window: Bounds, bounds: Bounds
) -> Asking[Average]:
    possible = Bounds(bounds.lo - window.lo, bounds.hi - window.hi)
    return average(allowance, (*summary, Excess(*window)), possible)
