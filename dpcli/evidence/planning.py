"""The error that `mean` will have, or the least users or α at which it reaches a wanted one."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context, Decimal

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
# A rough bisection comes first, until its ends are this far apart, with so many runs a step.
ROUGH_GAP, ROUGH_RUNS = 0.5, 6
# Nothing is searched if so many runs of the largest study miss the goal by this ratio.
HOPELESS = 10.0
# Then batches of runs, each followed by a step along the slope. Under a trusted model the noise's
# variance is known, so that fewer runs do as well.
LOCAL_BATCH, TRUSTED_BATCH, MOST_BATCHES = 60, 15, 8
# Batches count together if their errors should lie within this ratio.
POOLED_RATIO = 1.4
# The search ends once the error has this relative standard error, and lies within this ratio.
PRECISION, CLOSE_ENOUGH = 0.06, 1.15
# A run counts as at most this many times the 90th percentile of the errors. A few hundred runs
# cannot tell how rare a gross miss is, and a single one would decide the plan.
WORST_MISS = 5.0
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
    batches = []
    for batch in range(MOST_BATCHES):
        batches.append(_squares(goal, None, _seeds(goal, batch)))
        error, precise = _pooled(batches)
        if precise:
            break
        progress((batch + 1) / MOST_BATCHES)
    return error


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


def _seeds(goal: Goal, batch: int) -> range:
    runs = LOCAL_BATCH if goal.known.model.is_local else TRUSTED_BATCH
    return range(batch * runs, (batch + 1) * runs)


def _pooled(batches: list[Floats]) -> tuple[float, bool]:
    """The RMSE of these squared errors, and whether it is precise enough."""
    pool = np.concatenate(batches)
    pool = np.minimum(pool, (WORST_MISS * np.quantile(np.sqrt(pool), 0.9)) ** 2)
    precise = len(batches) > 1 and pool.std() <= 2 * PRECISION * pool.mean() * len(pool) ** 0.5
    return math.sqrt(pool.mean()), bool(precise)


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

    def enough(size: float) -> bool:
        return bool(_squares(goal, size, range(ROUGH_RUNS)).mean() <= wanted**2)

    if _direct(goal, most) > wanted:
        best = math.sqrt(_squares(goal, most, range(ROUGH_RUNS)).mean())
        if best > HOPELESS * wanted:
            return most, best
    least = _least(lambda size: adapts(goal.scenario(size)), least, most, 1e-6)
    size = _least(enough, least, most, ROUGH_GAP)
    batches, passed = [], None
    for batch in range(MOST_BATCHES):
        batches.append((size, _squares(goal, size, _seeds(goal, batch))))
        slope = max(STEEPER * math.log2(_direct(goal, size) / _direct(goal, 2 * size)), LEAST_SLOPE)
        carried = [((at / size) ** slope, found) for at, found in batches]
        error, precise = _pooled(
            [by**2 * each for by, each in carried if _within(by, POOLED_RATIO)]
        )
        better = min(max(size * (error / wanted) ** (1 / slope), least), most)
        if not _within(error / wanted, CLIFF):
            # The error drops at once where windows begin to be found, and has no slope there.
            least, most = (size, most) if error > wanted else (least, size)
            passed, size = passed if error > wanted else (size, error), math.sqrt(least * most)
            continue
        moved = (size / better) ** slope
        size, error = better, error * moved
        if precise and _within(moved, CLOSE_ENOUGH):
            break
        progress((batch + 1) / MOST_BATCHES)
    return passed if passed and not _within(error / wanted, CLIFF) else (size, error)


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
    if scenario.alpha > WEAK_ALPHA:
        notes.append("This α is weak protection. More users would allow a smaller one.")
    return notes
