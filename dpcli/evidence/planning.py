"""The error that `mean` will have, or the least users or α at which it reaches a wanted one."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context, Decimal
from functools import cache

import numpy as np

from dpcli.core.budget import SMALLEST_ALPHA
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.progress import Progress
from dpcli.core.units import Floats
from dpcli.evidence.expected_error import (
    MOST_LOCAL_UNITS,
    Scenario,
    adapts,
    direct_error,
    simulated_squares,
)
from dpcli.evidence.goal import MOST_USERS, Goal
from dpcli.rates.meaning import USER_LEVEL
from dpcli.rates.report import Plan

# An observer's odds could change 500 million times: a plan beyond this would be no privacy at all.
MOST_ALPHA = 20.0
WEAK_ALPHA = 5.0
RANGES = {"users": (1.0, float(MOST_USERS)), "alpha": (float(SMALLEST_ALPHA), MOST_ALPHA)}

# `adaptive` is never so much worse than `direct` as to need this many times its size.
MOST_LOSS = 4.0
# A holder's study is bisected until the ends are this far apart.
FINE_GAP = 0.05
# For local users a rough bisection comes first, to this gap, with so many runs a step.
ROUGH_GAP, ROUGH_RUNS = 0.5, 6
# Nothing is searched if so many runs of the largest study miss the goal by this ratio.
HOPELESS = 10.0
# Then batches of runs, each followed by a step along the slope.
BATCH, MOST_BATCHES = 15, 8
# Batches count together if their errors should lie within this ratio.
POOLED_RATIO = 1.4
# The search ends once the error has this relative standard error, and lies within this ratio.
PRECISION, CLOSE_ENOUGH = 0.06, 1.15
# In the search a run counts as at most this many times the 90th percentile of the errors, or a
# single one that found no window would throw it off. The error that is promised counts them whole.
WORST_MISS = 5.0
# Such runs are rare, and yet most of the error, in a study that could not look for a window with
# ROOM times less. It is run up to MOST_RUNS times, to meet MISSES of any that matter.
ROOM, MOST_RUNS, MISSES = 30, 480, 4
# An error that is off by this ratio only tells on which side the answer lies.
CLIFF = 3.0
# A larger study also finds a narrower window, so its error falls faster than that of `direct`.
STEEPER, LEAST_SLOPE = 1.4, 0.35


def plan_study(goal: Goal, progress: Progress) -> tuple[Plan, list[str]]:
    """The plan, and notes on it."""
    notes: list[str]
    if goal.error is None:
        value, error, notes = None, _forecast(goal, progress), []
    else:
        value, error, notes = _solve(goal, goal.error, progress)
    scenario = goal.scenario(value)
    plan = Plan(
        unknown=goal.unknown,
        value=value,
        method=scenario.method,
        error=goal.error,
        expected_error=error,
        bounds=goal.bounds,
        spread=goal.spread,
        row_spread=goal.row_spread,
        sampling_error=goal.sampling_error(scenario.users),
    )
    return plan, [*_notes(goal, scenario), *notes]


def _forecast(goal: Goal, progress: Progress) -> float:
    """The error of a study whose sizes are all given."""
    if not adapts(goal.known):
        return _direct(goal, None)
    return _measured(goal, None, progress)


def _measured(goal: Goal, size: float | None, progress: Progress, limit: float = math.inf) -> float:
    """The RMSE with every miss in it. Runs end early once it is sure to pass `limit`."""
    scenario, pool = goal.scenario(size), np.empty(0)
    may_miss = not adapts(scenario.with_less(ROOM))
    most = MOST_RUNS if may_miss else MOST_BATCHES * BATCH
    for batch in range(most // BATCH):
        pool = np.append(pool, _squares(goal, size, _seeds(MOST_BATCHES + batch)))
        # A miss has the error of `direct`, so this ratio says how rare a one still matters.
        met_misses = not may_miss or pool.sum() >= MISSES * _direct(goal, size) ** 2
        if (batch and met_misses and _is_precise(pool)) or pool.sum() > most * limit**2:
            break
        progress(len(pool) / most)
    return math.sqrt(pool.mean())


def _solve(goal: Goal, wanted: float, progress: Progress) -> tuple[float, float, list[str]]:
    """The least size that reaches the wanted error, the error there, and notes."""
    least, most = RANGES[goal.unknown or ""]
    plain = _least(lambda size: _direct(goal, size) <= wanted, least, most)
    size, error = plain, _direct(goal, plain)
    if windowed := adapts(goal.scenario(plain)):
        size, error = _search(goal, wanted, least, min(MOST_LOSS * plain, most), progress)
    if error > wanted * (CLOSE_ENOUGH if windowed else 1):
        raise UsageError(_why_not(goal, error, size))
    value, plain = _rounded_up(goal, size), _rounded_up(goal, plain)
    error *= _direct(goal, value) / _direct(goal, size)
    notes = []
    if plain < value:
        notes.append(f"--method direct needs less here: {goal.unknown} = {plain:,}.")
    if error < wanted / CLOSE_ENOUGH:
        notes.append("The error is below the one asked for, but any smaller study would miss it.")
    return value, error, notes


def _direct(goal: Goal, size: float | None) -> float:
    return goal.unit * direct_error(goal.scenario(size))


def _squares(goal: Goal, size: float | None, seeds: range) -> Floats:
    spread = (goal.spread or 0) / goal.unit
    return goal.unit**2 * simulated_squares(goal.scenario(size), spread, seeds)


def _seeds(batch: int) -> range:
    return range(batch * BATCH, (batch + 1) * BATCH)


def _slope(goal: Goal, size: float) -> float:
    return max(STEEPER * math.log2(_direct(goal, size) / _direct(goal, 2 * size)), LEAST_SLOPE)


def _pooled(batches: list[Floats]) -> tuple[float, bool]:
    """The RMSE of these squared errors but for gross misses, and whether it is precise enough."""
    pool = np.concatenate(batches)
    pool = np.minimum(pool, (WORST_MISS * np.quantile(np.sqrt(pool), 0.9)) ** 2)
    return math.sqrt(pool.mean()), len(batches) > 1 and _is_precise(pool)


def _is_precise(squares: Floats) -> bool:
    return bool(squares.std() <= 2 * PRECISION * squares.mean() * len(squares) ** 0.5)


def _least(enough: Callable[[float], bool], low: float, high: float, gap: float = 1e-12) -> float:
    """Bisection on a log scale. The answer is `high` where nothing less is enough."""
    while high > low * (1 + gap):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _search(
    goal: Goal, wanted: float, least: float, most: float, progress: Progress
) -> tuple[float, float]:
    """The size at which simulated runs reach the wanted error, and their error there."""
    if _direct(goal, most) > wanted:
        best = math.sqrt(_squares(goal, most, range(ROUGH_RUNS)).mean())
        if best > HOPELESS * wanted:
            return most, best
    least = _least(lambda size: adapts(goal.scenario(size)), least, most, 1e-6)
    if not goal.known.model.is_local:
        measured = cache(lambda size: _measured(goal, size, progress, wanted))
        size = _least(lambda size: measured(size) <= wanted, least, most, FINE_GAP)
        return size, measured(size) if size < most else _measured(goal, size, progress)
    # Local runs are too slow for that. Their misses thin out steadily, so a step makes up for them.
    size = _without_misses(goal, wanted, least, most, progress)
    error, slope = _measured(goal, size, progress), _slope(goal, size)
    better = min(size * max(error / wanted, 1) ** (1 / slope), most)
    return better, error * (size / better) ** slope


def _without_misses(
    goal: Goal, wanted: float, least: float, most: float, progress: Progress
) -> float:
    """The size at which the usual runs reach the wanted error."""

    def enough(size: float) -> bool:
        return bool(_squares(goal, size, range(ROUGH_RUNS)).mean() <= wanted**2)

    size = _least(enough, least, most, ROUGH_GAP)
    batches, passed = [], None
    for batch in range(MOST_BATCHES):
        batches.append((size, _squares(goal, size, _seeds(batch))))
        slope = _slope(goal, size)
        carried = [((at / size) ** slope, found) for at, found in batches]
        error, precise = _pooled(
            [by**2 * each for by, each in carried if _within(by, POOLED_RATIO)]
        )
        better = min(max(size * (error / wanted) ** (1 / slope), least), most)
        if not _within(error / wanted, CLIFF):
            # The error drops at once where windows begin to be found, and has no slope there.
            least, most = (size, most) if error > wanted else (least, size)
            passed, size = passed if error > wanted else size, math.sqrt(least * most)
            continue
        moved = (size / better) ** slope
        size, error = better, error * moved
        if precise and _within(moved, CLOSE_ENOUGH):
            break
        progress((batch + 1) / MOST_BATCHES)
    return passed if passed and not _within(error / wanted, CLIFF) else size


def _within(ratio: float, limit: float) -> bool:
    return 1 / limit < ratio < limit


def _rounded_up(goal: Goal, size: float) -> float:
    """Whole users, or three digits of α. A bisection ends a hair above an exact answer."""
    if goal.unknown == "users":
        return math.ceil(size * (1 - 1e-11))
    return float(Context(3, ROUND_CEILING).plus(Decimal(size * (1 - 1e-11))))


def _why_not(goal: Goal, error: float, size: float) -> str:
    limit, remedy = f"even {size:,.0f} users", "Raise --alpha"
    if goal.unknown == "alpha":
        weak = ", which protects next to nothing," if size > WEAK_ALPHA else ""
        limit, remedy = f"even α = {size:.3g}{weak}", "Raise -n"
    if goal.known.method == "two-stage":
        remedy = "Try --method adaptive"
    return (
        f"--error {goal.error:g} is out of reach: {limit} would leave an error of {error:.3g}.\n"
        f"{remedy}, narrow --bounds, or choose a --model with more trust."
    )


def _notes(goal: Goal, scenario: Scenario) -> list[str]:
    model, notes = scenario.model, []
    if goal.spread is None:
        notes.append("Sampling error comes on top of this error.")
        if model == Model.USER_LDP:
            notes.append("If users' means lie close together, adaptive needs less: give --spread.")
    elif adapts(scenario):
        whose = "users' means" if model in USER_LEVEL else "rows"
        notes.append(f"The {whose} were taken to be bell-shaped. Long tails need a larger study.")
        if model.is_local and scenario.units > MOST_LOCAL_UNITS:
            notes.append(
                f"The plan is carried on from runs of {MOST_LOCAL_UNITS:,}, so it is rough."
            )
    elif scenario.method != "direct":
        notes.append(f"At this size {scenario.method} has too little budget to use the spread.")
    if not model.is_local and not adapts(scenario):
        notes.append("A mean at a bound, or --neighbours replace, has about a quarter more error.")
    if scenario.alpha > WEAK_ALPHA:
        notes.append("This α is weak protection. More users would allow a smaller one.")
    return notes
