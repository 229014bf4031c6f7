"""Two groups that are to be compared under a local model: most units answer about the difference.

A unit's residuals, each over its group's share of the units and with opposite signs, average to the
difference. That is one number, so a unit spends all of its answer on it, inside a window. A few
others answer about the level halfway between the groups.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.release import Range
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.middle import find_middle, middle_rounds
from dpcli.estimators.primitives.range_search import can_search
from dpcli.estimators.primitives.sampling import MEASURED, Design, group_sampling, set_aside
from dpcli.estimators.scalar.mean import mean_rounds, scalar_mean
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.groups import Amounts, OverallMean, Residuals, Scatter
from dpcli.privacy.steps.regression import Mix
from dpcli.privacy.steps.step import Summary, as_tuple

# The least information for the level, to find a centre and a range with, and for the whole.
LEVEL_INFORMATION, LEAST_INFORMATION = 350, 1000
# Of the units: for the groups' shares, and then for the level.
SIZES_SHARE, LEVEL_SHARE = 0.06, 0.16
# A smaller group's weighted residuals would pass for a far minority, which a window cuts off.
LEAST_GROUP = 0.28


def can_compare(allowance: Allowance) -> bool:
    return allowance.model.is_local and allowance.information >= LEAST_INFORMATION


def group_shares(allowance: Allowance, cells: Summary) -> Asking[tuple[list[Average], Allowance]]:
    """The share of the units in each of two groups, and what is left to spend."""
    asked, rest = allowance.take(SIZES_SHARE)
    members = [(*cells, Amounts("users"), Columns((group,))) for group in range(2)]
    pairs = zip(asked.divide(2), members, strict=True)
    return (yield from together([average(*each, Bounds(0, 1)) for each in pairs])), rest


def are_large(shares: Sequence[Average]) -> bool:
    return all(each.value >= LEAST_GROUP for each in shares)


def two_group_means(
    allowance: Allowance,
    cells: Summary,
    overall: OverallMean,
    bounds: Bounds | None,
    shares: Sequence[Average],
    design: Design,
) -> Asking[Figures]:
    """For units that weigh 1 in each group that they are in."""
    aside, rest = set_aside(allowance)
    for_middle, for_gap = rest.before(1).take(
        max(LEVEL_SHARE, LEVEL_INFORMATION / rest.information)
    )
    later = mean_rounds(for_gap, bool(bounds), "auto")
    first = for_middle.sharing(middle_rounds(for_middle, bool(bounds)), later)
    middle, for_level = yield from find_middle(first, cells, overall, bounds)
    for_level = for_level.until(for_middle)
    centre, weights = middle.centre, 1 / np.minimum([each.value for each in shares], 1)
    signs = np.where(np.arange(2) == design.baseline, -1.0, 1.0)
    residuals = (*cells, Residuals(overall.of, overall.column, (centre,), 0.0), Columns((0, 2)))
    ends = bounds and Bounds(bounds.lo - centre, bounds.hi - centre)
    found = Bounds(middle.range.lo - centre, middle.range.hi - centre)
    level, gap = yield from together(
        [
            _weighted_mean(
                for_level, residuals, weights / 2, ends if can_search(for_level) else found
            ),
            _weighted_mean(for_gap, residuals, weights * signs, ends),
        ]
    )
    figures, sides = _figures(level, gap, centre, signs, shares, bounds)
    scatter = Scatter(overall.of, overall.column, as_tuple(figures.values), design.baseline or 0)
    sizes, cap = len(allowance.setting.party_sizes) / weights, (level.window or level.bounds).width
    samplings = yield from group_sampling(aside, cells, scatter, sizes, cap, 2, design)
    stages = (
        for_middle.stage("answered about the level of both groups"),
        for_gap.stage("answered about their difference"),
        aside.stage(MEASURED),
    )
    samplings = [replace(each, difference_sides=sides) for each in samplings]
    return replace(figures, stages=stages, samplings=samplings, fits=(level, gap))


def _weighted_mean(
    allowance: Allowance, residuals: Summary, weights: Floats, ends: Bounds | None
) -> Asking[Fit]:
    """Of the weighted sum of a unit's two residuals, each of which lies within `ends`."""
    total = (*residuals, Mix((*as_tuple(weights), 0.0, 0.0)), Columns((0,)))
    possible = ends and Bounds(*np.sort(np.outer(weights, ends)).sum(axis=0).tolist())
    return scalar_mean(allowance, total, possible, "auto")


def _figures(
    level: Fit,
    gap: Fit,
    centre: float,
    signs: Floats,
    shares: Sequence[Average],
    bounds: Bounds | None,
) -> tuple[Figures, Range]:
    """The groups' means, and how far below and above their difference its interval reaches."""
    middle, apart = level.as_estimate(""), gap.as_estimate("")
    residuals = middle.estimate + signs * apart.estimate / 2
    # An error in a group's share scales its distance from the centre.
    scaling = np.hypot(residuals, middle.std_error) * [each.margin / each.value for each in shares]
    values, limits = centre + residuals, bounds or (-math.inf, math.inf)

    def interval(of_level: Range, of_gap: Range) -> Floats:
        halves = np.abs(np.sort(np.outer(signs, np.subtract(of_gap, apart.estimate)))) / 2
        squares = np.subtract(of_level, middle.estimate) ** 2 + halves**2 + scaling[:, None] ** 2
        return np.clip(values[:, None] + np.sqrt(squares) * [-1, 1], *limits)

    figures = Figures(
        values=np.clip(values, *limits),
        errors=np.hypot(math.hypot(middle.std_error, apart.std_error / 2), scaling / 2),
        intervals=interval(middle.interval, apart.interval),
        worst_cases=interval(middle.worst_case_interval, apart.worst_case_interval),
        lost=np.full(2, level.swamped),
        stages=(),
    )
    # Clipping the two means to the bounds moves their difference, but not its interval.
    shown, (lo, hi) = float(signs @ figures.values), apart.interval
    below, above = (
        math.hypot(side, *scaling) for side in (apart.estimate - lo, hi - apart.estimate)
    )
    moved = shown - apart.estimate
    return figures, (max(below + moved, 0), max(above - moved, 0))
