"""The mean of each group, of its rows or of its users' means.

After a rough centre, each unit gives its residuals and its rows in every group, under one cap.
Residuals cancel, so they need a far smaller cap than the values would. And as the cap scales both
alike, it only gives the largest units less weight.
"""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.intervals import student_95
from dpcli.estimators.primitives.tails import Sizes, measure_tails
from dpcli.estimators.primitives.totals import Contributions, Totals, capped_totals, totals_under
from dpcli.privacy.steps.basic import Filled, Norm
from dpcli.privacy.steps.groups import OverallMean, Residuals, Sides
from dpcli.privacy.steps.step import Summary, as_tuple

# Shares of what is left: for the centre and for the spread, and for a range where there is none.
CENTRE_SHARE, SPREAD_SHARE, RANGE_SHARE = 0.04, 0.03, 0.15
LOCAL_SHARE = 0.1
# The spread is looked for down to this share of the range.
LEAST_SPREAD = 2.0**-12
# A row counts as this many usual distances from the centre. More makes the sizes of the groups
# more precise, and the cap larger.
ROW_WEIGHT = 1.0
# Units that are cut differ from their group's mean by about this share of their size.
CUT_DIFFERS = 0.3
# Groups are shrunk towards the centre as if they lay this many usual distances from it.
GROUPS_DIFFER = 1.5
# A range that was searched for reaches this many times as far as nearly all units.
RANGE_MARGIN = 2.0


def group_means(
    allowance: Allowance,
    cells: Summary,
    groups: int,
    overall: OverallMean,
    bounds: Bounds | None,
    by_user: bool,
) -> Asking[Figures]:
    """`overall` names the column, and whether rows or users weigh the same."""
    if allowance.model == Model.NONE:
        return (yield from _exact_means(allowance, cells, overall))
    rest, ends = allowance, bounds
    if ends is None:
        search, rest = rest.take(RANGE_SHARE * (1 + allowance.model.is_local))
        ends = yield from _some_range(search, (*cells, overall))
    centre, spread, rest = yield from _centre_and_spread(rest, cells, overall, ends)
    scale = ROW_WEIGHT * spread
    summary = (*cells, Residuals(overall.of, overall.column, (centre,), scale))
    rows = (math.inf if overall.of == "rows" else groups) if by_user else 1
    farthest = max(centre - bounds.lo, bounds.hi - centre) if bounds else math.inf
    limits = rows * (farthest + scale), math.sqrt(rows) * math.hypot(farthest, scale)
    sizes = Sizes(scale, 4 * scale, scale * 2.0**32)
    held = Contributions(summary, 2 * groups, sizes, True, limits, CUT_DIFFERS**2)
    found = yield from capped_totals(rest, held)
    figures = _ratios(found, centre, scale, bounds, ends)
    return replace(
        figures,
        stages=(allowance.less(rest).stage("found the centre and the spread"), *found.stages),
    )


def _some_range(allowance: Allowance, mean: Summary) -> Asking[Bounds]:
    tails = yield from measure_tails(
        allowance, (*mean, Filled(), Norm()), Sizes(2.0**-30, 8, 2.0**64)
    )
    beyond = tails.weights @ tails.beyond / tails.units
    reach = RANGE_MARGIN * float(tails.sizes[min(int(np.sum(beyond > 0.05)), len(beyond) - 1)])
    return Bounds(-reach, reach)


def _centre_and_spread(
    allowance: Allowance, cells: Summary, overall: OverallMean, ends: Bounds
) -> Asking[tuple[float, float, Allowance]]:
    """The spread is the usual distance of a unit's mean in a group from the centre."""
    local = allowance.model.is_local
    spent, rest = allowance.take(LOCAL_SHARE if local else CENTRE_SHARE)
    centre = yield from _rough_mean(spent, (*cells, overall), Sides(*ends))
    spent, rest = rest.take(LOCAL_SHARE if local else SPREAD_SHARE)
    distance = (*cells, structs.replace(overall, around=centre))
    logarithms = Sides(math.log(LEAST_SPREAD * ends.width), math.log(ends.width), log=True)
    # Too small a spread costs far more than too large a one.
    spread = yield from _rough_mean(spent, distance, logarithms, expected=0.75)
    return centre, math.exp(spread), rest


def _rough_mean(
    allowance: Allowance, number: Summary, sides: Sides, expected: float = 0.5
) -> Asking[float]:
    """Over the units that are in some group. Where noise rules, the `expected` part of the way."""
    held = Contributions((*number, sides), 2, Sizes(1, 1, 1), False)
    (above, below), errors, _ = yield from totals_under(
        allowance, held, 1.0, 1 + allowance.model.is_local
    )
    count, noise = max(above + below, 0), float(errors[0])
    share = expected + (above - expected * (above + below)) * count / (count**2 + 12 * noise**2)
    return sides.lo + float(np.clip(share, 0, 1)) * (sides.hi - sides.lo)


def _ratios(
    found: Totals, centre: float, scale: float, bounds: Bounds | None, ends: Bounds
) -> Figures:
    """Each group's residuals over its size, in units of `scale`."""
    (residuals, sizes), noise = (
        found.values.reshape(-1, 2).T,
        found.errors.reshape(-1, 2).max(axis=1),
    )
    sizes = np.maximum(sizes, 0)
    ridge = (noise * ROW_WEIGHT / GROUPS_DIFFER) ** 2
    gaps = residuals * sizes / (sizes**2 + ridge)
    amounts = np.hypot(residuals, sizes) if found.power == 2 else np.abs(residuals) + sizes
    shares = found.shares(amounts)
    typical = np.hypot(noise, CUT_DIFFERS * shares * math.hypot(found.cap.cut, found.cap.cut_error))
    errors = scale * typical * np.hypot(1, gaps) / np.sqrt(sizes**2 + ridge)
    values, limits = centre + scale * gaps, bounds or ends

    def interval(bias: Floats) -> Floats:
        inner = centre + scale * _fieller(residuals, sizes, np.hypot(found.reach * noise, bias))
        inner = np.where(np.isfinite(inner), inner, limits)
        inner = np.column_stack([np.minimum(inner[:, 0], values), np.maximum(inner[:, 1], values)])
        return inner if bounds is None else np.clip(inner, *bounds)

    likely = interval(2 * CUT_DIFFERS * found.cap.most_cut * shares**0.75)
    worst = interval(np.full(len(sizes), found.cap.most_cut))
    lost = (likely[:, 1] - likely[:, 0] >= limits.width / 2) | (sizes <= found.reach * noise)
    errors = np.where(lost, np.maximum(errors, (likely[:, 1] - likely[:, 0]) / 4), errors)
    values = values if bounds is None else np.clip(values, *bounds)
    return Figures(values, errors, likely, worst, lost, (), found.cap)


def _fieller(above: Floats, below: Floats, margin: Floats) -> Floats:
    """The ratios r for which above − r·below is within margin·√(1 + r²); endless if most are."""
    room = below**2 - margin**2
    half = margin * np.sqrt(np.maximum(above**2 + room, 0))
    ends = (above * below)[:, None] + half[:, None] * [-1, 1]
    return np.where(
        room[:, None] > 0, ends / np.where(room > 0, room, 1)[:, None], [-np.inf, np.inf]
    )


def _exact_means(allowance: Allowance, cells: Summary, overall: OverallMean) -> Asking[Figures]:
    """With the sampling error of a ratio, for which the units are the independent draws."""
    pairs = Residuals(overall.of, overall.column, (0.0,), 1.0)
    sums, sizes = (yield from exact_moments(allowance, (*cells, pairs)))[0].reshape(-1, 2).T
    sizes = np.where(sizes > 0, sizes, np.nan)
    about_means = structs.replace(pairs, centres=as_tuple(np.nan_to_num(sums / sizes)))
    _, variances = yield from exact_moments(allowance, (*cells, about_means))
    errors = np.sqrt(variances[::2] / allowance.units) / sizes
    return Figures.exact(sums / sizes, errors, student_95(allowance.units - 1))
