"""The mean of each group, of its rows or of its users' means.

After a rough centre, each unit gives its residuals and its rows in every group, under one cap.
Residuals cancel, so they need a far smaller cap than the values would. And as the cap scales both
alike, it only gives the largest units less weight. A row counts as one usual residual.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.grouped.two_groups import (
    are_large,
    can_compare,
    group_shares,
    two_group_means,
)
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.caps import Cap
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.intervals import student_95
from dpcli.estimators.primitives.middle import Middle, find_middle, middle_rounds
from dpcli.estimators.primitives.sampling import (
    MEASURED,
    Design,
    exact_group_sampling,
    group_sampling,
    set_aside,
)
from dpcli.estimators.primitives.tails import Sizes
from dpcli.estimators.primitives.totals import Contributions, Totals, cap_rounds, capped_totals
from dpcli.privacy.steps.groups import OverallMean, Residuals, Scatter
from dpcli.privacy.steps.step import Summary, as_tuple

# Units that are cut differ from their group's mean by about this share of their size.
CUT_DIFFERS = 0.6
# The residuals that are cut partly cancel, by this power of the number of groups that share them.
CANCELLING = 0.25
# Groups are shrunk towards the centre as if they lay this many usual distances from it.
GROUPS_DIFFER = 1.5
# A group's distance from the centre may be short by this many times the share that is cut.
LEANING = 3
# Local units that are too few to show are taken to pass the cap by this many times its size,
# and to add at most this share to what was kept.
UNSEEN_REACH, MOST_UNSEEN = 2.2, 0.2
# Of a unit's residuals and rows, in usual residuals.
SIZES = Sizes(1, 4, 2.0**32)


def group_means_rounds(
    allowance: Allowance, bounded: bool, equal_weights: bool, informed: bool = False
) -> Rounds:
    """Without the round that measures sampling."""
    totals = _totals_rounds(allowance, bounded, equal_weights)
    return totals if informed else totals.plus(middle_rounds(allowance, bounded))


def _totals_rounds(allowance: Allowance, bounded: bool, equal_weights: bool) -> Rounds:
    return cap_rounds(allowance, SIZES, bounded and equal_weights).plus(1)


def group_means(
    allowance: Allowance,
    cells: Summary,
    groups: int,
    of: Any,
    column: int,
    bounds: Bounds | None,
    by_user: bool,
    design: Design | None = None,
    public: PublicColumn | None = None,
) -> Asking[Figures]:
    """`of` says whether rows or users weigh the same.

    With a `design`, the variance of sampling is measured too.
    """
    overall = OverallMean(of, column)
    if allowance.model == Model.NONE:
        return (yield from _exact_means(allowance, cells, overall, design or Design()))
    compared = design and design.baseline is not None and groups == 2 and not public
    equal_weights = overall.of == "users" or not by_user
    spare = allowance.rounds - 1 - group_means_rounds(allowance, bool(bounds), equal_weights).least
    if not (design and compared and equal_weights and can_compare(allowance) and spare > 0):
        return (
            yield from _capped_means(
                allowance, cells, groups, overall, bounds, by_user, design, public
            )
        )
    shares, rest = yield from group_shares(allowance, cells)
    figures = yield from (
        two_group_means(rest, cells, overall, bounds, shares, design)
        if are_large(shares)
        else _capped_means(rest, cells, groups, overall, bounds, by_user, design)
    )
    counted = allowance.less(rest).stage("said which group they are in")
    return replace(figures, stages=(counted, *figures.stages))


def _capped_means(
    allowance: Allowance,
    cells: Summary,
    groups: int,
    overall: OverallMean,
    bounds: Bounds | None,
    by_user: bool,
    design: Design | None,
    public: PublicColumn | None = None,
) -> Asking[Figures]:
    later = _totals_rounds(allowance, bool(bounds), overall.of == "users" or not by_user)
    first = allowance.sharing(middle_rounds(allowance, bool(bounds)), later.plus(bool(design)))
    middle, rest = yield from find_middle(first, cells, overall, bounds, public)
    looked = [allowance.less(rest).stage("found the centre and the spread")] * (rest is not first)
    rest = rest.until(allowance)
    aside, rest = set_aside(rest) if design else (rest, rest)
    centre, scale = middle.centre, middle.spread
    summary = (*cells, Residuals(overall.of, overall.column, (centre,), scale))
    rows = (math.inf if overall.of == "rows" else groups) if by_user else 1
    farthest = max(centre - bounds.lo, bounds.hi - centre) if bounds else math.inf
    limits = rows * (farthest + scale), math.sqrt(rows) * math.hypot(farthest, scale)
    sizes = Sizes(scale * SIZES.least, scale * SIZES.usual, scale * SIZES.most)
    held = Contributions(summary, 2 * groups, sizes, True, limits, CUT_DIFFERS**2)
    # Where the few make the mean, a cap must leave at least one row of theirs whole.
    if middle.tied and bounds:
        held = replace(held, least_caps=(farthest + scale, math.hypot(farthest, scale)))
    found = yield from capped_totals(rest.before(bool(design)), held)
    if allowance.model.is_local:
        found = replace(found, cap=_with_unseen(found.cap, held.limit(found.power)))
    if (searched := middle.searched) and (middle.tied or searched.open_ended or not searched.seen):
        found = replace(found, cap=replace(found.cap, bounded=False))
    figures, weights = _ratios(found, middle, _stragglers(middle) * allowance.units, bounds)
    figures = replace(figures, stages=(*looked, *found.stages))
    if design is None:
        return figures
    scatter = _scatter(overall, figures.values, design)
    samplings = yield from group_sampling(
        aside, cells, scatter, weights, found.cap.size, found.power, design
    )
    return replace(figures, samplings=samplings, stages=(*figures.stages, aside.stage(MEASURED)))


def _with_unseen(cap: Cap, limit: float) -> Cap:
    """Every vector holds its row's weight, so local answers can take a long tail for a wall."""
    unseen = cap.unseen * min(UNSEEN_REACH * cap.size, limit - cap.size)
    most = max(cap.most_cut, min(unseen, MOST_UNSEEN * cap.kept))
    return replace(cap, most_cut=most, worst_cut=max(cap.worst_cut, most))


def _stragglers(middle: Middle) -> Floats:
    """What units too few to show may take off the mean below and above, where no bounds stop them.

    The search measures tails from 0, which says little of a column that keeps well away from it.
    """
    if middle.searched is None or not middle.searched.seen:
        return np.zeros(2)
    return np.multiply(
        middle.searched.cut, (middle.spread / max(abs(middle.centre), middle.spread)) ** 2
    )


def _scatter(overall: OverallMean, means: Floats, design: Design) -> Scatter:
    return Scatter(overall.of, overall.column, as_tuple(np.nan_to_num(means)), design.baseline or 0)


def _ratios(
    found: Totals, middle: Middle, stragglers: Floats, bounds: Bounds | None
) -> tuple[Figures, Floats]:
    """Each group's residuals over its size, both in units of the spread. And that size, in rows."""
    (residuals, sizes), noise = (
        found.values.reshape(-1, 2).T,
        found.errors.reshape(-1, 2).max(axis=1),
    )
    sizes, cap, limits = np.maximum(sizes, 0), found.cap, bounds or middle.range
    centre, scale = middle.centre, middle.spread
    ridge = (noise / GROUPS_DIFFER) ** 2
    gaps = residuals * sizes / (sizes**2 + ridge)
    values = np.clip(centre + scale * gaps, *bounds or (-math.inf, math.inf))
    # What a total's error comes to in the mean.
    gain = scale * np.hypot(1, gaps) / np.sqrt(sizes**2 + ridge)
    amounts = np.hypot(residuals, sizes) if found.power == 2 else np.abs(residuals) + sizes
    likely_cut = CUT_DIFFERS * found.shares(amounts) * math.hypot(cap.cut, cap.cut_error)
    noisy = centre + scale * _fieller(residuals, sizes, found.reach * noise)
    noisy = np.where(np.isfinite(noisy), noisy, limits)
    sides = np.maximum((noisy - values[:, None]) * [-1, 1], 0)

    sides = np.hypot(sides, np.outer(gain * np.sqrt(found.shares(amounts)), stragglers))
    # The cap draws a group towards the centre, and a long tail lies on the side that it leans to.
    leaning = np.maximum(np.outer(scale * gaps, [-1, 1]), 0) * min(
        LEANING * cap.most_cut / cap.kept, 1
    )

    def interval(cut: Floats | float) -> Floats:
        ends = values[:, None] + (np.hypot(sides, (gain * cut)[:, None]) + leaning) * [-1, 1]
        return ends if bounds is None else np.clip(ends, *bounds)

    likely = interval(found.most_bias(amounts) * len(sizes) ** -CANCELLING)
    widths = likely[:, 1] - likely[:, 0]
    lost = (np.maximum(sides.sum(axis=1), widths) >= limits.width / 2) | (
        sizes <= found.reach * noise
    )
    errors = np.where(lost, widths / 4, gain * np.hypot(noise, likely_cut))
    figures = Figures(values, errors, likely, interval(cap.worst_cut), lost, (), cap)
    return figures, np.sqrt(sizes**2 + ridge) / scale


def _fieller(above: Floats, below: Floats, margin: Floats) -> Floats:
    """The ratios r for which above − r·below is within margin·√(1 + r²); endless if most are."""
    room = below**2 - margin**2
    half = margin * np.sqrt(np.maximum(above**2 + room, 0))
    ends = (above * below)[:, None] + half[:, None] * [-1, 1]
    return np.where(
        room[:, None] > 0, ends / np.where(room > 0, room, 1)[:, None], [-np.inf, np.inf]
    )


def _exact_means(
    allowance: Allowance, cells: Summary, overall: OverallMean, design: Design
) -> Asking[Figures]:
    """With the sampling error of a ratio, for which the units are the independent draws."""
    pairs = Residuals(overall.of, overall.column, (0.0,), 1.0)
    sums, sizes = (yield from exact_moments(allowance, (*cells, pairs)))[0].reshape(-1, 2).T
    sizes = np.where(sizes > 0, sizes, np.nan)
    scatter = _scatter(overall, sums / sizes, design)
    samplings = yield from exact_group_sampling(allowance, cells, scatter, sizes * allowance.units)
    errors = np.sqrt([each.of_mean.variance for each in samplings])
    reaches = np.array([[student_95(int(each.of_mean.freedom))] for each in samplings])
    return replace(Figures.exact(sums / sizes, errors, reaches), samplings=samplings)
