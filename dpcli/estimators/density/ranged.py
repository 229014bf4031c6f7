"""A density's series together with its range: declared, searched for, or from public data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Note, Stage
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.estimators.density.estimate import Series, series_rounds
from dpcli.estimators.density.range import can_find_range, range_rounds, some_range
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.ball_search import share_for
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.density import Bins

# A public range that has over this share of the declared bounds gains too little for its risk.
WIDEST_RANGE = 0.6
# The information for trying a public range, within these shares.
LOCAL_TRIAL, TRUSTED_TRIAL, TRIAL_SHARES = 25, 2500, (0.02, 0.2)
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
    notes: tuple[Note, ...] = ()
    misled: str | None = None  # by public data: "overruled" or "unmended"


def density_rounds(allowance: Allowance, bounded: bool, informed: bool) -> Rounds:
    own, search = series_rounds(allowance), Rounds(0, 0) if bounded else range_rounds(allowance)
    # One round tries the public range, and a brief search may follow if that fails.
    return own.plus(Rounds(0, 1 + search.least) if informed else search)


def ranged_series(
    allowance: Allowance, bounds: Bounds | None, series_in: SeriesIn
) -> Asking[Ranged]:
    if bounds is not None:
        return Ranged(bounds, (yield from series_in(allowance, bounds)))
    first = allowance.sharing(range_rounds(allowance), series_rounds(allowance))
    found, rest, stages, note = yield from some_range(first)
    series = yield from series_in(rest.until(allowance), found)
    return Ranged(found, series, tuple(stages), (note,))


def informed_series(
    allowance: Allowance, bounds: Bounds | None, public: PublicColumn, series_in: SeriesIn
) -> Asking[Ranged]:
    """Inside the range that public data suggests, unless private answers overrule that."""
    window = public.support if bounds is None else bounds.narrowed(*public.support)
    if bounds and window.width > WIDEST_RANGE * bounds.width:
        return (yield from ranged_series(allowance, bounds, series_in))
    information = LOCAL_TRIAL if allowance.model.is_local else TRUSTED_TRIAL
    trial, rest = allowance.take(float(np.clip(share_for(allowance, information), *TRIAL_SHARES)))
    suggested = Stage(f"The public data suggested the range {window.lo:.6g} to {window.hi:.6g}")
    asking: list[Asking[Any]] = [_misleads(trial, window, bounds), series_in(rest, window)]
    has_other_way = bounds or can_find_range(rest)
    if not has_other_way or rest.rounds <= density_rounds(rest, bool(bounds), False).least:
        misleads, series = yield from together(asking)
    elif misleads := (yield from asking[0]):
        other = yield from ranged_series(rest, bounds, series_in)
        stages = (suggested, trial.stage("tried it, and overruled it"), *other.stages)
        return replace(other, stages=stages, misled="overruled")
    else:
        series = yield from asking[1]
    stages = (suggested, trial.stage("tried it"))
    return Ranged(window, series, stages, misled="unmended" if misleads else None)


def _misleads(allowance: Allowance, window: Bounds, bounds: Bounds | None) -> Asking[bool]:
    lo, hi = (
        edge + side * BEYOND_A_BOUND * window.width * (edge in (bounds or ()))
        for edge, side in zip(window, (-1, 1), strict=True)
    )
    middle_of_three = (Bins(2 * lo - hi, 2 * hi - lo, 3), Columns((1,)))
    inside = yield from average(allowance, middle_of_three, Bounds(0, 1))
    return 1 - inside.value > MOST_OUTSIDE + ALARM * math.sqrt(inside.variance)
