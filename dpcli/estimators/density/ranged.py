"""A density's series together with its range: declared, searched for, or from public data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.estimators.density.estimate import Series, series_rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.cdf import EachRow
from dpcli.estimators.primitives.clip import can_search, clip_rounds, find_range
from dpcli.estimators.primitives.exact import exact_quantiles
from dpcli.estimators.primitives.extent import rounded
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.density import AnyRow, Bins

# Without privacy, at most this share lies beyond each end.
EXACT_TAIL = 0.001
# A public range that has over this share of the declared bounds gains too little for its risk.
WIDEST_RANGE = 0.6
# The information for trying a public range, within these shares.
LOCAL_TRIAL, TRUSTED_TRIAL, TRIAL_SHARES = 25, 2500, Bounds(0.02, 0.2)
# It misleads if over this share of the rows lies outside it, by this many standard errors.
MOST_OUTSIDE, ALARM = 0.04, 3.0
# Rows beyond a declared bound count as lying at it, which the trial follows for so many widths.
BEYOND_A_BOUND = 1e6

SeriesIn = Callable[[Allowance, Bounds], Asking[Series]]


@dataclass(frozen=True)
class Ranged:
    bounds: Bounds  # of the series
    series: Series
    stages: tuple[Stage, ...] = ()  # that went on the range
    misled: bool = False  # by public data


def density_rounds(allowance: Allowance, bounded: bool, informed: bool) -> Rounds:
    own, search = series_rounds(allowance), Rounds(0, 0) if bounded else clip_rounds(allowance)
    # One round tries the public range, and a brief search may follow if that fails.
    return own.plus(Rounds(0, 1 + search.least) if informed else search)


def ranged_series(
    allowance: Allowance, bounds: Bounds | None, series_in: SeriesIn
) -> Asking[Ranged]:
    if bounds is None and allowance.model == Model.NONE:
        bounds = yield from _exact_range(allowance)
    if bounds is not None:
        return Ranged(bounds, (yield from series_in(allowance, bounds)))
    # The range must hold the rows, which spread further than the users' means.
    row = (AnyRow(child_seed(allowance.seed, "row")),) if allowance.model.is_local else EachRow(0)
    first = allowance.sharing(clip_rounds(allowance), series_rounds(allowance))
    clip, rest = yield from find_range(first, row)
    series = yield from series_in(rest.until(allowance), clip.bounds)
    return Ranged(clip.bounds, series, (allowance.less(rest).stage("found the range"),))


def informed_series(
    allowance: Allowance, bounds: Bounds | None, public: PublicColumn, series_in: SeriesIn
) -> Asking[Ranged]:
    """Inside the range that public data suggests, unless private answers overrule that."""
    window = (
        _round(*public.support) if bounds is None else bounds.narrowed(*_round(*public.support))
    )
    if bounds and window.width > WIDEST_RANGE * bounds.width:
        return (yield from ranged_series(allowance, bounds, series_in))
    local, information = allowance.model.is_local, max(allowance.information, 1)
    share = LOCAL_TRIAL / information if local else math.sqrt(TRUSTED_TRIAL / information)
    trial, rest = allowance.take(TRIAL_SHARES.clip(share))
    suggested = Stage(f"The public data suggested the range {window.lo:.6g} to {window.hi:.6g}")
    asking: list[Asking[Any]] = [_misleads(trial, window, bounds), series_in(rest, window)]
    has_other_way = bounds or can_search(rest)
    if not has_other_way or rest.rounds <= density_rounds(rest, bool(bounds), False).least:
        misleads, series = yield from together(asking)
    elif misleads := (yield from asking[0]):
        other = yield from ranged_series(rest, bounds, series_in)
        stages = (suggested, trial.stage("tried it, and overruled it"), *other.stages)
        return replace(other, stages=stages, misled=True)
    else:
        series = yield from asking[1]
    return Ranged(window, series, (suggested, trial.stage("tried it")), misleads)


def _misleads(allowance: Allowance, window: Bounds, bounds: Bounds | None) -> Asking[bool]:
    lo, hi = (
        edge + side * BEYOND_A_BOUND * window.width * (edge in (bounds or ()))
        for edge, side in zip(window, (-1, 1), strict=True)
    )
    middle_of_three = (Bins(2 * lo - hi, 2 * hi - lo, 3), Columns((1,)))
    inside = yield from average(allowance, middle_of_three, Bounds(0, 1))
    return 1 - inside.value > MOST_OUTSIDE + ALARM * math.sqrt(inside.variance)


def _exact_range(allowance: Allowance) -> Asking[Bounds]:
    """All rows, or nearly all where the last few lie far out."""
    least, lo, hi, most = yield from exact_quantiles(allowance, (0, EXACT_TAIL, 1 - EXACT_TAIL, 1))
    reach = (hi - lo) / 2 or math.inf
    lo, hi = float(max(least, lo - reach)), float(min(most, hi + reach))
    # A tie at the very end would be drawn twice as high as one inside.
    return _round(lo - (hi - lo) / 50, hi + (hi - lo) / 50)


def _round(lo: float, hi: float) -> Bounds:
    """A range of no width gets some."""
    lacking = max((max(abs(lo), abs(hi)) * 1e-9 or 1.0) - (hi - lo), 0)
    return rounded(Bounds(lo - lacking / 2, hi + lacking / 2))
