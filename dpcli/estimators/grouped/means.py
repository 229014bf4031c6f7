"""The mean of each group, of its rows or of its users' means: a noisy total over a noisy size.

For a holder, each unit gives its residuals from a rough centre and its rows in every group, under
one cap. Residuals cancel, so they need a far smaller cap than the values would. And as the cap
scales both alike, it only gives the largest units less weight.

A local user names one of its groups and, by lot, the lower or the upper end of a range.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.capped import (
    Cap,
    Contributions,
    capped_totals,
    counts,
    find_cap,
    tight_share,
    totals_rounds,
    totals_under,
)
from dpcli.estimators.primitives.clip import (
    can_look,
    can_search,
    choose_clip,
    clip_rounds,
    find_range,
)
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.extent import Clip, public_clip
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.intervals import fieller, student_95
from dpcli.estimators.primitives.sampling import (
    MEASURED,
    Design,
    exact_group_sampling,
    group_sampling,
    set_aside,
)
from dpcli.estimators.primitives.sums import Sums
from dpcli.estimators.primitives.trial import try_window
from dpcli.privacy.steps.basic import Holding
from dpcli.privacy.steps.groups import Clipped, Halves, OverallMean, Residuals, Scatter
from dpcli.privacy.steps.step import Summary, as_tuple

# Groups are shrunk towards the centre as if they lay this many spreads from it.
GROUPS_DIFFER = 1.5
# A row counts as a residual of this many spreads: for one group, and for several, which differ.
ROW_WEIGHTS = (0.25, 0.7)
# A spread is taken as at least this share of the range, and as the other where units are tied.
LEAST_SPREAD, TIED_SPREAD = 2.0**-10, 0.2
# A unit's mean in one group strays further than its mean in all, so a holder widens a found range.
WIDER_RANGE = 4
# Of a trusted budget, for a range where there is none. The cap has a search of its own.
RANGE_SHARE = 0.2


@dataclass(frozen=True)
class Column:
    """What is public about the values to be averaged."""

    cells: Summary
    groups: int
    of: Literal["rows", "users"]  # which weigh the same
    place: int
    bounds: Bounds | None
    by_user: bool
    public: PublicColumn | None = None

    @property
    def weights(self) -> Contributions:
        return replace(counts(self.cells, self.of, self.groups, self.by_user), only_weighs=True)


def group_means_rounds(allowance: Allowance, column: Column) -> Rounds:
    """Without the round that measures sampling."""
    return _clip_rounds(allowance, column).plus(totals_rounds(allowance, column.weights))


def _clip_rounds(allowance: Allowance, column: Column) -> Rounds:
    least, usual = clip_rounds(allowance)
    if column.public:  # a holder tries its window first, and searches if that fails
        return Rounds(0, 0 if allowance.model.is_local else usual + 1)
    return Rounds(0 if column.bounds else least, usual)


def group_means(
    allowance: Allowance, column: Column, design: Design | None = None
) -> Asking[Figures]:
    """With a `design`, the variance of sampling is measured too."""
    if allowance.model == Model.NONE:
        return (yield from _exact_means(allowance, column, design or Design()))
    later = totals_rounds(allowance, column.weights).plus(bool(design))
    first = allowance.sharing(_clip_rounds(allowance, column), later)
    clip, rest = yield from _find_clip(first, column)
    looked = [] if rest is first else [allowance.less(rest).stage("found where the values lie")]
    rest = rest.until(allowance)
    aside, rest = set_aside(rest) if design else (rest, rest)
    ask = _from_users if allowance.model.is_local else _from_holders
    figures, sizes, cap = yield from ask(rest.before(bool(design)), column, clip, design)
    figures = replace(figures, stages=(*looked, *figures.stages))
    if design is None:
        return figures
    scatter, cells = (
        _scatter(column, figures.values, design),
        _clipped(column, figures.counted_between),
    )
    samplings = yield from group_sampling(aside, cells, scatter, sizes, cap, design)
    return replace(figures, samplings=samplings, stages=(*figures.stages, aside.stage(MEASURED)))


def _find_clip(allowance: Allowance, column: Column) -> Asking[tuple[Clip, Allowance]]:
    """Of each unit's mean over all its groups."""
    bounds, number = (
        column.bounds,
        (*column.cells, OverallMean(column.of, column.place), Holding((0,))),
    )
    clip, rest, noisier = None, allowance, 2 * math.sqrt(column.groups)
    if column.public:
        clip = public_clip(allowance, column.public, bounds)
        if _can_overrule(allowance, bounds):
            stands, rest = yield from try_window(allowance, number, clip.window)
            clip = clip if stands else None
    if clip is None and bounds is None:
        clip, rest = yield from find_range(
            rest, number, None if rest.model.is_local else RANGE_SHARE, noisier
        )
    elif clip is None and can_look(rest):
        clip, rest = yield from choose_clip(rest, number, bounds, tails=False, noisier=noisier)
    if clip is None:
        assert bounds is not None
        clip = Clip(bounds, bounds, bounds.centre, 0)
    spread = max(clip.spread or TIED_SPREAD * clip.bounds.width, LEAST_SPREAD * clip.bounds.width)
    return replace(clip, spread=spread), rest


def _can_overrule(allowance: Allowance, bounds: Bounds | None) -> bool:
    """A holder's residuals from a wrong centre are many times as noisy. Local answers are not."""
    if allowance.model.is_local or allowance.rounds <= clip_rounds(allowance).least:
        return False
    return can_look(allowance) if bounds else can_search(allowance)


def _from_holders(
    allowance: Allowance, column: Column, clip: Clip, _: Design | None
) -> Asking[tuple[Figures, Floats, Cap]]:
    """The figures, the groups' sizes, and the cap on a unit's residuals."""
    centre, ends = clip.centre, column.bounds or clip.bounds
    scale = clip.spread * ROW_WEIGHTS[column.groups > 1]
    farthest, (rows, root) = max(centre - ends.lo, ends.hi - centre), column.weights.limits
    one_row = farthest + scale, math.hypot(farthest, scale)
    found_range = None if column.bounds else clip.widened(WIDER_RANGE if rows > 1 else 1)
    most = WIDER_RANGE if found_range and rows > 1 else 1
    summary = (*_clipped(column, found_range), Residuals(column.of, column.place, (centre,), scale))
    limits = most * rows * one_row[0], most * root * one_row[1]
    held = Contributions(
        summary, 2 * column.groups, True, one_row, limits, only_weighs=True, per_group=2
    )
    found = yield from capped_totals(allowance, held)

    def finish(sums: Sums) -> tuple[Figures, Floats]:
        (top, bottom), variances = sums.values.reshape(-1, 2).T, sums.variances.reshape(-1, 2).T
        ratios = _Ratios(top, bottom / scale, variances[0], variances[1] / scale**2, 0, sums.reach)
        return ratios.figures(centre, clip, found_range or ends)

    figures, sizes = finish(found.sums)
    if found.tight:
        figures = figures.quieted(finish(found.tight)[0], found.sums.reach)
    return (
        replace(figures, stages=found.stages, cap=found.cap, counted_between=found_range),
        sizes,
        found.cap,
    )


def _from_users(
    allowance: Allowance, column: Column, clip: Clip, design: Design | None
) -> Asking[tuple[Figures, Floats, Cap]]:
    """A test compares the values within the window, which keeps its power."""
    cap, _, rest = yield from find_cap(allowance, column.weights)
    stages = [] if rest is allowance else [allowance.less(rest).stage("found a cap")]
    ends = column.bounds or clip.bounds
    if design and design.tests:
        # Two groups that are alike lose the same to a window, but a mean and a number do not.
        ends = clip.leaning_window if design.baseline is None else clip.window
    asking = [_in_range(rest, column, clip, ends, cap)]
    if share := tight_share(rest, ends.width / clip.window.width):
        pairs = zip(rest.take(1 - share), (ends, clip.window), strict=True)
        asking = [_in_range(part, column, clip, each, cap) for part, each in pairs]
    (figures, sizes, reach), *tight = yield from together(asking)
    if tight:
        figures = figures.quieted(tight[0][0], reach)
    stages.append(final_step(rest, "about a group and a value"))
    limit = None if ends == column.bounds else ends
    figures = replace(figures, stages=tuple(stages), cap=cap, counted_between=limit)
    return figures, sizes, replace(cap, size=cap.size * ends.width / 2)


def _in_range(
    allowance: Allowance, column: Column, clip: Clip, ends: Bounds, cap: Cap
) -> Asking[tuple[Figures, Floats, float]]:
    halves = Contributions(
        (*column.cells, Halves(column.of, column.place, *ends)), 2 * column.groups, False
    )
    sums = yield from totals_under(allowance, halves, cap)
    (upper, lower), (first, second) = sums.values.reshape(-1, 2).T, sums.variances.reshape(-1, 2).T
    half, both = ends.width / 2, first + second
    ratios = _Ratios(
        half * (upper - lower),
        upper + lower,
        half**2 * both,
        both,
        half * (first - second),
        sums.reach,
    )
    return *ratios.figures(ends.centre, clip, ends), sums.reach


@dataclass(frozen=True)
class _Ratios:
    """Each group's noisy total of distances from some origin, and its noisy size."""

    totals: Floats
    sizes: Floats
    total_variances: Floats
    size_variances: Floats
    covariances: Floats | float
    reach: float

    def figures(self, origin: float, clip: Clip, ends: Bounds) -> tuple[Figures, Floats]:
        """And the sizes, kept from 0. Small groups lean to the centre; their intervals do not."""
        variances, sizes = (self.total_variances, self.size_variances), np.maximum(self.sizes, 0)
        ridge = self.total_variances / (GROUPS_DIFFER * clip.spread) ** 2
        residuals = self.totals - (clip.centre - origin) * self.sizes
        values = (clip.centre + residuals * sizes / (sizes**2 + ridge)).clip(*ends)
        lo, hi = (
            (origin + fieller(self.totals, self.sizes, variances, self.reach, self.covariances))
            .clip(*ends)
            .T
        )
        intervals = np.column_stack([np.minimum(lo, values), np.maximum(hi, values)])
        gaps, weights = values - origin, np.sqrt(sizes**2 + ridge)
        noise = np.sqrt(variances[0] + gaps**2 * variances[1] - 2 * gaps * self.covariances)
        lost = (hi - lo >= ends.width / 2) | (sizes <= self.reach * np.sqrt(variances[1]))
        return Figures(
            values, np.minimum(noise / weights, ends.width / 2), intervals, lost
        ), weights


def _clipped(column: Column, ends: Bounds | None) -> Summary:
    return column.cells if ends is None else (*column.cells, Clipped(*ends))


def _scatter(column: Column, means: Floats, design: Design) -> Scatter:
    return Scatter(column.of, column.place, as_tuple(np.nan_to_num(means)), design.baseline or 0)


def _exact_means(allowance: Allowance, column: Column, design: Design) -> Asking[Figures]:
    """With the sampling error of a ratio, for which the units are the independent draws."""
    cells, pairs = column.cells, Residuals(column.of, column.place, (0.0,), 1.0)
    sums, sizes = (yield from exact_moments(allowance, (*cells, pairs)))[0].reshape(-1, 2).T
    sizes = np.where(sizes > 0, sizes, np.nan)
    scatter = _scatter(column, sums / sizes, design)
    samplings = yield from exact_group_sampling(allowance, cells, scatter, sizes * allowance.units)
    errors = np.sqrt([each.of_mean.variance for each in samplings])
    reaches = np.array([[student_95(int(each.of_mean.freedom))] for each in samplings])
    return replace(Figures.exact(sums / sizes, errors, reaches), samplings=samplings)
