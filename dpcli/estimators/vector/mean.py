"""The mean of several numbers a unit, which share one budget: choose a method, and run it."""

from collections.abc import Sequence
from dataclasses import replace

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball import BALL_ROUNDS, can_shrink
from dpcli.estimators.primitives.clip import can_search, clip_rounds, find_range
from dpcli.estimators.primitives.fit import Fit, with_steps
from dpcli.estimators.primitives.local_sums import column_allowances
from dpcli.estimators.scalar.mean import mean_rounds, scalar_mean
from dpcli.estimators.vector.columns import column_by_column, columns_can_adapt, rotated_two_stage
from dpcli.estimators.vector.direct import direct_vector
from dpcli.estimators.vector.in_ball import ball_mean
from dpcli.estimators.vector.vote import cells_across, vote
from dpcli.privacy.steps.basic import Columns, Filled, Holding, Norm
from dpcli.privacy.steps.step import Summary

# Up to this many columns, a ball gains too little over a window for each.
FEW_COLUMNS = 3
# One range for all columns is searched for only if that leaves enough for their means.
JOINT_SEARCH_SHARE = 0.6


def vector_mean(
    allowance: Allowance,
    vector: Summary,
    bounds: Sequence[Bounds],
    method: str,
    on_ball: bool = False,
) -> Asking[list[Fit]]:
    """A fit for each of the vector's numbers, under any private model. All have the same steps.

    A number that is NaN is blank. With `on_ball`, they lie in the ball that fits inside the bounds.
    """
    width = len(bounds)
    if method == "vote":
        return (yield from vote(allowance, (*vector, Holding(tuple(range(width)))), bounds))
    if width == 1:
        return [(yield from scalar_mean(allowance, (*vector, Holding((0,))), bounds[0], method))]
    if method == "two-stage" and on_ball:
        return (yield from rotated_two_stage(allowance, vector, bounds))
    adapts = method in ("auto", "adaptive")
    by_ball = on_ball and width > FEW_COLUMNS
    if method == "two-stage" or (
        adapts and not by_ball and columns_can_adapt(allowance, width, method)
    ):
        return (yield from column_by_column(allowance, vector, bounds, method))
    if adapts and can_shrink(allowance, width):
        fits = yield from ball_mean(allowance, vector, bounds, on_ball)
        return with_steps(fits, method=None if method == "auto" else method)
    fits = yield from direct_vector(allowance, vector, bounds, on_ball)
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
    return Rounds(windows.least, max(windows.usual, BALL_ROUNDS.usual + 1))


def range_plan(allowance: Allowance, width: int) -> str:
    """How columns without bounds get a range: "each" their own, one "joint" one, or "none"."""
    if all(map(can_search, column_allowances(allowance, width))):
        return "each"
    return "joint" if width > 1 and can_search(allowance.take(JOINT_SEARCH_SHARE)[0]) else "none"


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
    apart = None in bounds and method != "vote" and range_plan(allowance, len(bounds)) == "each"
    if public or apart:
        return (yield from column_by_column(allowance, (), bounds, method, public))
    if method == "vote":
        # Refuses a cover that is too large, before a search for the range spends anything.
        cells_across(allowance, len(bounds))
    if None in bounds:
        return (yield from _in_one_range(allowance, bounds, method))
    return (
        yield from vector_mean(allowance, (), [each for each in bounds if each], method, on_ball)
    )


def _in_one_range(
    allowance: Allowance, bounds: Sequence[Bounds | None], method: str
) -> Asking[list[Fit]]:
    """With too little for a search in each column, that for a unit's largest serves all."""
    unbounded = Columns(tuple(index for index, ends in enumerate(bounds) if ends is None))
    number = (unbounded,) if len(bounds) == 1 else (unbounded, Filled(), Norm("max"))
    search = allowance.sharing(
        clip_rounds(allowance), vector_rounds(allowance, len(bounds), True, method)
    )
    found, rest = yield from find_range(search, number)
    shared = found.bounds if len(bounds) == 1 else Bounds(-found.bounds.hi, found.bounds.hi)
    step = allowance.less(rest).stage(f"found the range {shared}")
    fits = yield from vector_mean(
        rest.until(allowance), (), [ends or shared for ends in bounds], method
    )
    return [
        replace(fit, searched=ends is None)
        for fit, ends in zip(with_steps(fits, step), bounds, strict=True)
    ]
