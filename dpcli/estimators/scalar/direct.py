"""The last round of a mean: over the whole bounds, which is `direct`, or inside a window."""

import math
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.fit import Fit, excess_from_shares, final_step
from dpcli.privacy.steps.basic import Cell, Excess, Norm
from dpcli.privacy.steps.step import Summary

# Of a central or federated budget, for counting the units outside the window.
CHECK_SHARE = 0.1
# Standard errors at which they are suspected, and at which the window is dropped. Laplace noise
# goes so far once in 200 runs, and once in 20,000.
SUSPECT, PRESENT = 3.25, 6.5
# Local users are suspected outside if more than this share is surely at an edge or beyond.
CROWDED = 0.06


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
        suspect = is_crowded(found, window, bounds, CROWDED)
        return _fit(found, window, bounds, suspect, final_step(allowance, "inside it"))
    check, rest = allowance.take(CHECK_SHARE)
    counting, inside = share_outside(check, summary, window), average(rest, summary, window)
    counted = "counted the units outside it"
    if allowance.rounds < 2:
        share, found = yield from together([counting, inside])
    else:
        share = yield from counting
        if share.value > PRESENT * math.sqrt(share.variance):
            fit = yield from direct(rest, summary, bounds)
            too_many = check.stage(f"{counted}: too many to leave out")
            return replace(fit, steps=(too_many, *fit.steps))
        found = yield from inside
    most = min(max(share.value, 0) + share.margin, 1)
    suspect = share.value > SUSPECT * math.sqrt(share.variance)
    steps = check.stage(counted), final_step(rest, "inside it")
    return _fit(replace(found, outside=(most, most)), window, bounds, suspect, *steps)


def is_crowded(found: Average, window: Bounds, bounds: Bounds, most: float) -> bool:
    """Whether more than this share of local users surely lies at an edge that is not a bound."""
    edges = zip(window, bounds, found.at_edges, strict=True)
    return any(edge != end and share > most for edge, end, share in edges)


def _fit(found: Average, window: Bounds, bounds: Bounds, suspect: bool, *steps: Stage) -> Fit:
    excess = excess_from_shares(found, window, bounds)
    return Fit("direct", found, bounds, window, excess, steps, suspect=suspect)


def share_outside(allowance: Allowance, summary: Summary, window: Bounds) -> Asking[Average]:
    return average(allowance, (*summary, Excess(*window), Norm(), Cell((0.0,))), Bounds(0, 1))
