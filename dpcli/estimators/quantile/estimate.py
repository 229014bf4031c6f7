"""Each group's quantiles: the values at which the units' ranks, sums of 1[x ≤ t] − q, add up to 0.

Near a quantile a unit's rows cancel in its rank, which so needs a far smaller cap than their number
would. A rough search finds where to measure the ranks, and the last one searches under their cap.
A capped total still rises with t, so its sign at a point tells on which side the quantile lies.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.public_data import SHARES
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.capped import MOST_ROWS, Cap
from dpcli.estimators.primitives.clip import choose_cap, clip_share
from dpcli.estimators.primitives.figures import Figures
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.sums import sum_error
from dpcli.estimators.quantile import bisection, selection
from dpcli.estimators.quantile.error_bars import as_figures
from dpcli.estimators.quantile.prior import Prior
from dpcli.estimators.quantile.search import OUTER_TAIL, Column, Search
from dpcli.privacy.mechanisms.exact_quantiles import ExactQuantiles
from dpcli.privacy.steps.ranks import MOST_SHARES, RankSize, Sharing

MOST_QUANTILES = MOST_SHARES
# A holder's search for a cap counts each size to this share of the units beyond the quantile,
# with a share of the budget within these limits.
CAP_ERROR, CAP_SHARES = 0.02, (0.05, 0.15)
# A cap is measured no farther out than where this many standard errors of its search's units lie
# beyond, or this share of local users. Fewer would not show, though they may hold the whole tail.
SEEN_ERRORS, LOCAL_BEYOND = 25, 0.2
# The units that pass a cap, for each cap of noise: at the median, where their cuts partly cancel,
# and far out, where all fall on one side.
CUT_UNITS = (1.8, 0.4)
LOCAL_CUT_UNITS = 0.5


def quantile_stages(
    allowance: Allowance, column: Column, shares: Sequence[float]
) -> tuple[Rounds, Rounds, Rounds]:
    """The rounds of the rough search, of the cap, and of the last search."""
    method, nothing = _method(allowance), Rounds(0, 0)
    must_cap = column.by_user and column.of == "rows"
    rough, last = method.LOCATE_ROUNDS, method.ROUNDS
    rough = Rounds(rough.least if must_cap or column.bounds is None else 0, rough.usual)
    has_outer = min(*shares, 1 - max(shares)) < OUTER_TAIL
    may_stray = has_outer and column.bounds is None  # beyond a thin tail
    if column.public:
        rough = nothing
    elif method is bisection and column.needs_cap and has_outer:
        rough = Rounds(rough.least, 2 * rough.usual)
    elif method is bisection and column.groups == 1 and not (column.needs_cap or may_stray):
        # Going straight on wastes no answers.
        rough, last = nothing, last.plus(rough)
    cap = Rounds(int(must_cap), 3 if allowance.model.is_local else 1)
    return rough, cap if column.needs_cap else nothing, last


def group_quantiles(
    allowance: Allowance, column: Column, shares: Sequence[float]
) -> Asking[Figures]:
    """A figure for each group and each of `shares` in turn."""
    if allowance.model == Model.NONE:
        exact = ExactQuantiles(None, column.of, column.index, tuple(shares))
        (report,) = yield [allowance.query(column.cells, exact)]
        return Figures.exact(report.values[0], np.zeros(report.values.size))
    distinct, places = np.unique(shares, return_inverse=True)
    for_rough, for_cap, for_last = quantile_stages(allowance, column, shares)
    probes, stages = _probes(allowance, column, distinct), []
    priors, rest = _first_priors(column, probes if column.needs_cap else distinct), allowance
    first = allowance.sharing(for_rough, for_cap.plus(for_last))
    if for_rough.usual and first.rounds >= _method(first).LOCATE_ROUNDS.least:
        priors, rest = yield from _method(first).locate(first, column.pooled(), probes.tolist())
        stages.append(allowance.less(rest).stage("found a rough place"))
        rest = rest.until(allowance)
    cap, size = None, 1.0
    if column.needs_cap:
        found, first = None, rest.sharing(for_cap, for_last)
        if first.rounds >= 1:
            found, rest = yield from _find_cap(first, column, probes, priors)
            stages.append(first.less(rest).stage("found a cap"))
            rest = rest.until(allowance)
        column, size, cap = _under_cap(rest, column, found)
    searches = [
        Search(column, share, prior.towards(probe, share), size)
        for share, probe, prior in zip(distinct.tolist(), probes.tolist(), priors, strict=True)
    ]
    parts = rest.divide(len(searches))
    every = yield from together(list(map(_method(rest).with_interval, parts, searches)))
    stages.append(final_step(rest, "about their ranks", "quantiles"))
    return replace(as_figures(every, searches, places), stages=tuple(stages), cap=cap)


def _method(allowance: Allowance) -> ModuleType:
    return selection if allowance.model.is_central else bisection


def _probes(allowance: Allowance, column: Column, shares: Floats) -> Floats:
    """For each quantile, the one that is found roughly and at which its cap is measured."""
    beyond = LOCAL_BEYOND if column.needs_cap else 0.5
    if not allowance.model.is_local:
        beyond = SEEN_ERRORS * _count_error(allowance)
    probes = shares.clip(min(beyond, 0.5), max(1 - beyond, 0.5))
    return np.where(np.minimum(probes, 1 - probes) < OUTER_TAIL, probes, 0.5)


def _count_error(allowance: Allowance) -> float:
    """As a share of the units, for a holder."""
    return sum_error(allowance, 1, "l1") / max(allowance.units, 1)


def _first_priors(column: Column, shares: Floats) -> list[Prior]:
    blind, public = Prior.blind(column.bounds), column.public
    if public is None:
        return [blind] * len(shares)
    # They keep their long tails, so that private answers can lead the search away.
    centres = np.interp(shares, SHARES, public.quantiles).tolist()
    return [blind.moved(centre, public.spread) for centre in centres]


def _find_cap(
    allowance: Allowance, column: Column, probes: Floats, priors: Sequence[Prior]
) -> Asking[tuple[float | None, Allowance]]:
    """One for all quantiles, in rows, or None if nothing shows; and what is left to spend."""
    local, groups = allowance.model.is_local, column.groups
    tail = float(np.minimum(probes, 1 - probes).min())
    if local:
        part, rest = allowance.take(clip_share(allowance, True))
    else:
        share = _count_error(allowance) / (CAP_ERROR * tail)
        part, rest = allowance.take(float(np.clip(share, *CAP_SHARES)))
    noise = _method(rest).rank_error(rest.divide(len(probes))[0], groups)
    if local:
        outside = LOCAL_CUT_UNITS * noise * groups
    else:
        # The cut is spread over the groups, and a unit in several is seldom cut in all.
        outside = float(np.interp(tail, (0.1, 0.5), CUT_UNITS[::-1])) * noise * groups**2
    points = tuple(prior.centre for prior in priors)
    sharing: Sharing = "l2" if local else "roots"
    step = RankSize(column.of, column.index, tuple(probes.tolist()), points, sharing)
    sizes = Bounds(1, MOST_ROWS if column.of == "rows" else _every_group(allowance, column))
    outside = min(outside, 0.9 * tail * allowance.listed)
    return (yield from choose_cap(part, (*column.cells, step), outside, sizes, 2)), rest


def _under_cap(
    allowance: Allowance, column: Column, size: float | None
) -> tuple[Column, float, Cap | None]:
    """The column as it is weighed, the cap on its ranks, and the one that the title names."""
    power = 2 if allowance.model.is_local and column.groups > 1 else 1
    most = _every_group(allowance, column)
    if column.of == "users":
        return column, size or most, Cap(size, power) if size and size < most else None
    if size is None or (size < 1.5 and column.groups == 1):
        # A cap that most ranks pass would draw any quantile to the median. Equal weights do not.
        return replace(column, of="users"), most, Cap(1, 1)
    return column, size, Cap(size, power)


def _every_group(allowance: Allowance, column: Column) -> float:
    """The cap that leaves one row in each group whole."""
    return math.sqrt(column.groups) if allowance.model.is_local else column.groups
