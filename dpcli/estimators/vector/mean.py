"""The mean of several numbers a unit, which share one budget: choose a method, and run it."""

from collections.abc import Sequence
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball_search import can_shrink, costs_of
from dpcli.estimators.primitives.fit import Fit, in_range, with_steps
from dpcli.estimators.primitives.range_search import (
    can_search,
    search_range,
    search_rounds,
)
from dpcli.estimators.primitives.vector_averages import column_allowances
from dpcli.estimators.scalar.mean import mean_rounds, method_rounds, scalar_mean
from dpcli.estimators.vector.adaptive import adaptive_vector
from dpcli.estimators.vector.columns import column_by_column, columns_can_adapt, rotated_two_stage
from dpcli.estimators.vector.direct import direct_vector
from dpcli.estimators.vector.vote import cells_across, vote
from dpcli.privacy.steps.basic import Columns, Norm
from dpcli.privacy.steps.step import Summary

# Up to this many columns, a ball gains too little over a window for each.
FEW_COLUMNS = 3
# A ball's error stops falling with α once each column could have this much of a user's budget.
AMPLE_ALPHA = 2.5
# One range for all columns is searched for only if that leaves enough to shrink a ball inside it.
JOINT_SEARCH_SHARE = 0.6


def vector_mean(
    allowance: Allowance,
    summary: Summary,
    bounds: Sequence[Bounds],
    method: str,
    on_ball: bool = False,
) -> Asking[list[Fit]]:
    """A fit for each of the summary's numbers, under any private model. All have the same steps.

    With `on_ball`, the numbers are known to lie in the ball that fits inside the bounds.
    """
    width = len(bounds)
    summary = (*summary, Columns(tuple(range(width))))
    if method == "vote":
        return (yield from vote(allowance, summary, bounds))
    if width == 1:
        return [(yield from scalar_mean(allowance, summary, bounds[0], method))]
    if method == "two-stage" and on_ball:
        return (yield from rotated_two_stage(allowance, summary, bounds))
    if method == "two-stage" or (method != "direct" and _windows_are_best(allowance, width)):
        return (yield from column_by_column(allowance, summary, bounds, [method] * width))
    if method != "direct" and can_shrink(allowance, eager=method == "adaptive"):
        return (yield from adaptive_vector(allowance, summary, bounds, on_ball))
    fits = yield from direct_vector(allowance, summary, bounds, on_ball)
    if method == "adaptive":
        return with_steps(
            fits, Stage("There was too little budget to look for a ball"), method=method
        )
    return fits


def vector_rounds(allowance: Allowance, width: int, bounded: bool, method: str) -> Rounds:
    """Those of a window for each column or, where a ball may serve, its own if they are more."""
    windows = mean_rounds(allowance, bounded, method)
    if width <= FEW_COLUMNS or method not in ("auto", "adaptive") or windows.usual == 1:
        return windows
    own, ball = method_rounds(allowance, method), costs_of(allowance).rounds
    more = max(ball.least - own.least, 0) * (method == "adaptive"), max(ball.usual - own.usual, 0)
    return windows.plus(Rounds(*more))


def range_plan(allowance: Allowance, width: int, method: str) -> str:
    """How columns without bounds get a range: "each" their own, one "joint" one, or "none"."""
    if width == 1:
        return "joint" if can_search(allowance) else "none"
    if method != "vote" and all(map(can_search, column_allowances(allowance, width))):
        return "each"
    return "joint" if can_search(allowance.take(JOINT_SEARCH_SHARE)[0]) else "none"


def searched_vector_mean(
    allowance: Allowance, summary: Summary, bounds: Sequence[Bounds | None], method: str
) -> Asking[list[Fit]]:
    """`vector_mean` where some bounds are missing."""
    plan = range_plan(allowance, len(bounds), method)
    if plan == "each":
        return (yield from column_by_column(allowance, summary, bounds, [method] * len(bounds)))
    unbounded = Columns(tuple(index for index, ends in enumerate(bounds) if ends is None))
    later = vector_rounds(allowance, len(bounds), True, method)
    search = allowance.sharing(search_rounds(allowance), later)
    found, rest = yield from search_range(search, (*summary, unbounded, Norm()))
    rest = rest.until(allowance)
    shared = Bounds(-found.bounds.hi, found.bounds.hi)
    found = replace(found, cut=(found.cut[1],) * 2)
    method = "adaptive" if method == "auto" else method
    fits = yield from vector_mean(rest, summary, [ends or shared for ends in bounds], method)
    return [
        with_steps([fit], found.stage)[0] if ends else in_range(fit, found)
        for fit, ends in zip(fits, bounds, strict=True)
    ]


def column_means(
    allowance: Allowance,
    bounds: Sequence[Bounds | None],
    method: str,
    on_ball: bool,
    public: Sequence[PublicColumn] | None = None,
) -> Asking[list[Fit]]:
    """A fit for each column of a table, with bounds or without."""
    if len(bounds) == 1 and not on_ball and method != "vote":
        known = public[0] if public else None
        return [(yield from scalar_mean(allowance, (Columns((0,)),), bounds[0], method, known))]
    if public:
        return (yield from column_by_column(allowance, (), bounds, [method] * len(bounds), public))
    if method == "vote":
        # Refuses a cover that is too large, before a search for the range spends anything.
        cells_across(allowance, len(bounds))
    if None in bounds:
        return (yield from searched_vector_mean(allowance, (), bounds, method))
    return (
        yield from vector_mean(allowance, (), [ends for ends in bounds if ends], method, on_ball)
    )


def _windows_are_best(allowance: Allowance, width: int) -> bool:
    ample = allowance.model.is_local and allowance.alpha >= AMPLE_ALPHA * width
    hurried = allowance.rounds < costs_of(allowance).rounds.least
    return (width <= FEW_COLUMNS or ample or hurried) and columns_can_adapt(allowance, width)
