"""A rough centre for the units' means in their groups, and their usual distance from it."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.public_data import PublicColumn
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Usable
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.locate import locate
from dpcli.estimators.primitives.range_search import Range, search_range, search_rounds
from dpcli.estimators.primitives.shared_value import mostly_at, usual_value_near
from dpcli.estimators.primitives.tails import Sizes
from dpcli.estimators.primitives.threshold_questions import ThresholdCounts, ask_above
from dpcli.estimators.primitives.totals import Contributions, totals_under
from dpcli.privacy.steps.basic import Cell, Filled
from dpcli.privacy.steps.groups import OverallMean, Sides
from dpcli.privacy.steps.step import Summary

# Shares of what is left: for the centre and for the spread, and for a range where there is none.
CENTRE_SHARE, SPREAD_SHARE, RANGE_SHARE = 0.04, 0.03, 0.15
# The spread is looked for down to this share of the range.
LEAST_SPREAD = 2.0**-12
# Most units lie at a bound, as in a yes-or-no column, if it is this many spreads from the centre.
AT_A_BOUND = 1.4
# Local users spend this times √information, up to this share, in so many rounds. With less
# information than the least, the middle of the range is as good as what they would find.
LOCAL_COST, LOCAL_SHARE, LOCAL_ROUNDS, LEAST_INFORMATION = 7.0, 0.3, 6, 200
# This share of them first says whether they are in any group.
PRESENCE_SHARE = 0.04
# With fewer rounds than the least of these, the middle of the range must do.
BY_SUMS, BY_QUESTIONS = Rounds(2, 2), Rounds(3, 7)


@dataclass(frozen=True)
class Middle:
    range: Bounds  # declared, or searched for
    centre: float
    spread: float
    tied: bool = False  # most units lie at one value, so that the few others make the mean
    searched: Range | None = None

    @classmethod
    def unknown(cls, ends: Bounds) -> "Middle":
        return cls(ends, ends.centre, ends.width / 4)


def middle_rounds(allowance: Allowance, bounded: bool) -> Rounds:
    own = Rounds(0, _asking_rounds(allowance).usual)
    return own if bounded else own.plus(search_rounds(allowance))


def _asking_rounds(allowance: Allowance) -> Rounds:
    return BY_QUESTIONS if allowance.model.is_local else BY_SUMS


def find_middle(
    allowance: Allowance,
    cells: Summary,
    overall: OverallMean,
    bounds: Bounds | None,
    public: PublicColumn | None = None,
) -> Asking[tuple[Middle, Allowance]]:
    """The middle, and what is left to spend."""
    if public is not None:
        ends = bounds or public.stand_in
        centre, spread = ends.clip(public.median), min(public.spread, ends.width / 4)
        return Middle(ends, centre, spread, _is_at_a_bound(centre, spread, ends)), allowance
    rest, local, found = allowance, allowance.model.is_local, None
    if bounds is None:
        number = (*cells, overall, Filled())
        search = rest.sharing(search_rounds(rest), middle_rounds(rest, True))
        found, rest = yield from search_range(search, number, RANGE_SHARE * (1 + local))
        bounds, rest = found.bounds, rest.until(allowance)
    if rest.rounds < _asking_rounds(rest).least:
        return replace(Middle.unknown(bounds), searched=found), rest
    middle, rest = yield from (
        _by_questions(rest, (*cells, overall), bounds)
        if local
        else _by_sums(rest, cells, overall, bounds)
    )
    return replace(middle, searched=found), rest


def _by_sums(
    allowance: Allowance, cells: Summary, overall: OverallMean, ends: Bounds
) -> Asking[tuple[Middle, Allowance]]:
    spent, rest = allowance.take(CENTRE_SHARE)
    centre = yield from _rough_mean(spent, (*cells, overall), Sides(*ends))
    spent, rest = rest.take(SPREAD_SHARE)
    distance = (*cells, structs.replace(overall, around=centre))
    logarithms = Sides(math.log(LEAST_SPREAD * ends.width), math.log(ends.width), log=True)
    # Too small a spread costs far more than too large a one.
    spread = yield from _rough_mean(spent, distance, logarithms, expected=0.75)
    at_bound = _is_at_a_bound(centre, math.exp(spread), ends)
    return Middle(ends, centre, math.exp(spread), at_bound), rest


def _is_at_a_bound(centre: float, spread: float, ends: Bounds) -> bool:
    return min(centre - ends.lo, ends.hi - centre) <= AT_A_BOUND * spread


def _rough_mean(
    allowance: Allowance, number: Summary, sides: Sides, expected: float = 0.5
) -> Asking[float]:
    """Over the units that are in some group. Where noise rules, the `expected` part of the way."""
    held = Contributions((*number, sides), 2, Sizes(1, 1, 1), False)
    (above, below), errors, _ = yield from totals_under(allowance, held, 1.0, 1)
    count, noise = max(above + below, 0), float(errors[0])
    share = expected + (above - expected * (above + below)) * count / (count**2 + 12 * noise**2)
    return sides.lo + float(np.clip(share, 0, 1)) * (sides.hi - sides.lo)


def _by_questions(
    allowance: Allowance, mean: Summary, ends: Bounds
) -> Asking[tuple[Middle, Allowance]]:
    """A unit in no group answers by a coin, which only weakens the others' signal."""
    unknown = Middle.unknown(ends)
    if allowance.information < LEAST_INFORMATION:
        return unknown, allowance
    asked, rest = allowance.take(PRESENCE_SHARE)
    held = yield from average(asked, (*mean, Cell((-LARGEST_BOUND,))), Bounds(0, 1))
    share = min(held.value + held.margin / 2, 1)
    if share < 0 or (information := allowance.information * share**2) < LEAST_INFORMATION:
        return unknown, rest
    asked, rest = rest.take(min(LOCAL_COST / math.sqrt(information), LOCAL_SHARE))
    asked = replace(asked, setting=replace(asked.setting, usable=Usable(share)))
    rounds, count = asked.before(1).turns(LOCAL_ROUNDS, 2)
    last, *groups = asked.divide(rounds + 1)
    filled = (*mean, Filled(LARGEST_BOUND, child_seed(allowance.seed, "coin")))
    counts = ThresholdCounts.empty()
    for group in groups:
        counts += yield from ask_above(group, filled, locate(counts, ends).questions(count, ends))
    location = locate(counts, ends)
    lo, hi = location.predictive([0.15, 0.85])
    value = usual_value_near(location.centre, hi - lo, ends)
    if value is not None and (
        yield from mostly_at(replace(last, setting=rest.setting), mean, value, ends.width)
    ):
        return replace(unknown, centre=value, tied=True), rest
    return Middle(ends, location.centre, max(float(hi - lo) / 2, LEAST_SPREAD * ends.width)), rest
