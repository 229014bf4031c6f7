"""The mean of one number a unit: find a range if none was given, choose a method, and run it."""

from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.fit import Fit, in_range
from dpcli.estimators.primitives.range_search import (
    can_search,
    search_range,
    search_rounds,
)
from dpcli.estimators.scalar.adaptive_local import LEAST_INFORMATION, adaptive_local
from dpcli.estimators.scalar.adaptive_trusted import adaptive_trusted, window_cost, window_rounds
from dpcli.estimators.scalar.direct import direct
from dpcli.estimators.scalar.from_public import from_public
from dpcli.estimators.scalar.two_stage import two_stage
from dpcli.privacy.steps.step import Summary

# The most of a central or federated budget that goes on finding a window: where declared bounds
# may well be tight, and where the window was asked for or the bounds are known to be loose.
AUTO_WINDOW_COST, LARGEST_WINDOW_COST = 0.15, 0.6
# Every site sends six histograms to find a window, which for more sites than this is slow.
MOST_AUTO_SITES = 10_000
# Fewer sites than this add so little noise that a window would not pay for its rounds.
FEW_SITES = 20
LOCAL_ROUNDS = Rounds(2, 6)


def scalar_mean(
    allowance: Allowance,
    summary: Summary,
    bounds: Bounds | None,
    method: str,
    public: PublicColumn | None = None,
) -> Asking[Fit]:
    """Under any private model. Without bounds, a caller that cannot search must check the range."""
    if public is not None:

        def without(rest: Allowance) -> Asking[Fit] | None:
            can = bounds or (can_search(rest) and rest.rounds > search_rounds(rest).least)
            return scalar_mean(rest, summary, bounds, "auto") if can else None

        return (yield from from_public(allowance, summary, bounds, public, without))
    if bounds is not None:
        return (yield from _within(allowance, summary, bounds, method))
    search = allowance.sharing(search_rounds(allowance), method_rounds(allowance, method))
    found, rest = yield from search_range(search, summary)
    fit = yield from _within(rest.until(allowance), summary, found.bounds, method, found.likely)
    return in_range(fit, found)


def mean_rounds(allowance: Allowance, bounded: bool, method: str) -> Rounds:
    own = method_rounds(allowance, method)
    if allowance.model.is_local and not can_search(allowance):
        return own
    if not bounded:
        return own.plus(search_rounds(allowance))
    few_sites = not allowance.model.is_local and len(allowance.parties) < FEW_SITES
    return ONE_ROUND if few_sites and method == "auto" else own


def method_rounds(allowance: Allowance, method: str) -> Rounds:
    local = allowance.model.is_local
    if method in ("direct", "vote"):
        return ONE_ROUND
    if method == "two-stage":
        return Rounds(2, 2 if local else 3)
    if local and allowance.information < LEAST_INFORMATION:
        return ONE_ROUND
    adaptive = LOCAL_ROUNDS if local else window_rounds(allowance)
    return adaptive if method == "adaptive" else Rounds(1, adaptive.usual)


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
        return allowance.information >= LEAST_INFORMATION and allowance.rounds >= LOCAL_ROUNDS.least
    if allowance.rounds < window_rounds(allowance).least:
        return False
    if eager:
        return window_cost(allowance) <= LARGEST_WINDOW_COST
    return window_cost(allowance) <= AUTO_WINDOW_COST and len(allowance.parties) <= MOST_AUTO_SITES
