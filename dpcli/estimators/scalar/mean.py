"""The mean of one number a unit: find a range if none was given, choose a method, and run it."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.fit import Fit, in_range
from dpcli.estimators.primitives.range_search import (
    ASSUMED_RANGE,
    can_search,
    search_range,
)
from dpcli.estimators.scalar.adaptive_local import LEAST_INFORMATION, adaptive_local
from dpcli.estimators.scalar.adaptive_trusted import adaptive_trusted, window_cost
from dpcli.estimators.scalar.direct import direct
from dpcli.estimators.scalar.two_stage import two_stage
from dpcli.privacy.steps.step import Summary

# The most of a central or federated budget that goes on finding a window: where declared bounds
# may well be tight, and where the window was asked for or the bounds are known to be loose.
AUTO_WINDOW_COST, LARGEST_WINDOW_COST = 0.15, 0.6
# Every site sends six histograms to find a window, which for more sites than this is slow.
MOST_AUTO_SITES = 10_000


def scalar_mean(
    allowance: Allowance, summary: Summary, bounds: Bounds | None, method: str
) -> Asking[Fit]:
    """Under any private model. Without bounds, a caller that cannot search must check the range."""
    if bounds is not None or not can_search(allowance):
        return (yield from _within(allowance, summary, bounds or ASSUMED_RANGE, method))
    found, rest = yield from search_range(allowance, summary)
    return in_range((yield from _within(rest, summary, found.bounds, method, found.likely)), found)


def _within(
    allowance: Allowance,
    summary: Summary,
    bounds: Bounds,
    method: str,
    likely: Bounds | None = None,
) -> Asking[Fit]:
    if method == "two-stage":
        return (yield from two_stage(allowance, summary, bounds))
    if method != "direct" and can_adapt(allowance, eager=bool(likely) or method == "adaptive"):
        if allowance.model.is_local:
            return (yield from adaptive_local(allowance, summary, bounds, likely))
        return (yield from adaptive_trusted(allowance, summary, bounds))
    fit = yield from direct(allowance, summary, bounds)
    if method != "adaptive":
        return fit
    too_little = Stage("There was too little budget to look for a window")
    return replace(fit, method=method, steps=(too_little, *fit.steps))


def can_adapt(allowance: Allowance, eager: bool = False) -> bool:
    """Whether looking for a window is worth its cost. Depends on public numbers alone."""
    if allowance.model.is_local:
        return allowance.information >= LEAST_INFORMATION
    if eager:
        return window_cost(allowance) <= LARGEST_WINDOW_COST
    return window_cost(allowance) <= AUTO_WINDOW_COST and len(allowance.parties) <= MOST_AUTO_SITES
