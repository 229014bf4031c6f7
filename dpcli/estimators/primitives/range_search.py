"""Finding a range privately, for numbers that were given no bounds.

A few large units can make most of a mean, so the search follows the tails out to the last units
that it can see, and says how many could lie unseen beyond them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import RANGE_SEARCHED, Note, Stage, range_doubtful
from dpcli.core.queries import Asking
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.estimators.primitives.caps import Cap, best_cap, cap_at
from dpcli.estimators.primitives.tails import EachRow, Sizes, Tails, measure_sides, measure_tails
from dpcli.privacy.steps.basic import Cell, Norm
from dpcli.privacy.steps.step import Summary

UNIT_RANGE = Bounds(-1.0, 1.0)
ANY_SIZE = Sizes(2.0**-30, 8, 2.0**64)
# A range is doubtful if a larger share of the units could lie beyond it.
MOST_OUTSIDE = 0.035

# Local search: below this n·tanh²(α/2) it goes astray too often.
LEAST_LOCAL_INFORMATION = 120
# It spends this times √information but no less than the least, within these shares of the users.
LOCAL_COST, LEAST_LOCAL_COST, LOCAL_SHARES = 3.5, 52, (0.05, 0.4)
LOCAL_ROUNDS = Rounds(2, 7)
# Unless most users are 0, a window will narrow the range again, so a wide margin is cheap.
LOCAL_MARGIN = 4
# Where a smaller share of the users is not 0, their size cannot be found.
TOO_RARE = 0.1
# This share of the users says who lies beyond the range, if that can clear it of doubt.
CHECK_SHARE = 0.1

# Central and federated search: the least information, and the share of the budget that it spends.
LEAST_INFORMATION, SHARE = 2_600, 0.3
# With less information than this, a cell spans two doublings and not one.
COARSE_BELOW = 2_000
# Each site sends some two hundred counts, so a sample of this many stands in for more.
MOST_SITES = 20_000
# The range passes the last cell with units by this factor, or thrice that for a long tail. Each
# side has at least this share of the other.
MARGIN, LEAST_SIDE = 1.25, 0.25
# Units lie far from 0 if their sizes differ by less than this factor.
FAR_FROM_ZERO = 20
# A tail is long if it reaches this many times the median. It then has stragglers: this share of
# the units that could hide is taken to pass the range by its own length.
LONG_TAIL, STRAGGLERS = 6, 0.35
# Where it is longer still and they would add over this share of the total, that is only a guess.
VERY_LONG_TAIL, MOST_STRAGGLING = 10, 0.1


@dataclass(frozen=True)
class Range:
    bounds: Bounds
    likely: Bounds  # the part that holds most units
    cut: tuple[float, float]  # limits on what the lower and the upper end take off the mean
    outside: float  # about this share of the units could lie beyond it, at any distance
    seen: bool  # whether the units that are not 0 stood out of the noise
    open_ended: bool = False  # a tail is so long that `cut` is only a guess
    long_tail: bool = False  # the last units seen lie many times as far out as the median one
    stage: Stage = Stage("")

    @property
    def doubtful(self) -> bool:
        return not self.seen or self.open_ended or self.outside > MOST_OUTSIDE

    @property
    def note(self) -> Note:
        return range_doubtful(self.outside, self.seen) if self.doubtful else RANGE_SEARCHED


def can_search(allowance: Allowance) -> bool:
    """Whether there is enough to search with. Depends on public numbers alone."""
    if allowance.model.is_local:
        return allowance.information >= LEAST_LOCAL_INFORMATION
    # By the roster where that is public, so that the noise in a count never refuses a table.
    setting = allowance.setting
    sizes = setting.party_sizes if setting.roster is None else setting.roster
    listed = replace(allowance, setting=replace(setting, party_sizes=sizes))
    return listed.information >= LEAST_INFORMATION


def search_rounds(allowance: Allowance) -> Rounds:
    return LOCAL_ROUNDS if allowance.model.is_local else ONE_ROUND


def search_range(
    allowance: Allowance, number: Summary | EachRow, share: float | None = None
) -> Asking[tuple[Range, Allowance]]:
    """A range that holds 0 and nearly every unit's number, and what is left to spend.

    A caller that only needs to know roughly where the units lie may name the share to spend.
    """
    search, rest = allowance.take(share or _share(allowance))
    if isinstance(number, EachRow) or not allowance.model.is_local:
        found = yield from _count_units(search, number)
    else:
        found, rest = yield from _ask_users(search, rest, number)
    stage = allowance.less(rest).stage(
        f"found the range {found.bounds.lo:g} to {found.bounds.hi:g}"
    )
    return replace(found, stage=stage), rest


def _share(allowance: Allowance) -> float:
    if not allowance.model.is_local:
        return SHARE
    cost = max(LOCAL_COST * math.sqrt(allowance.information), LEAST_LOCAL_COST)
    return float(np.clip(cost / allowance.information, *LOCAL_SHARES))


def _count_units(search: Allowance, number: Summary | EachRow) -> Asking[Range]:
    search, _ = search.take_parties(MOST_SITES)
    sizes = ANY_SIZE._replace(per_doubling=0.5 if search.information < COARSE_BELOW else 1)
    sides = yield from measure_sides(search, number, sizes)
    caps = [_cap(side, sizes) if side.any_seen else Cap(0) for side in sides]
    longest = max(cap.size for cap in caps)
    below, above = (max(cap.size, LEAST_SIDE * longest) or UNIT_RANGE.hi for cap in caps)
    fuller = max(caps, key=lambda cap: cap.kept * (cap.size > 0))
    cut = (caps[0].most_cut / search.units, caps[1].most_cut / search.units)
    open_ended = not fuller.bounded or any(side.any_seen and side.suspect for side in sides)
    bounds = Bounds(-_round_up(below), _round_up(above))
    likely = _occupied(sides, sizes, search.units) or bounds
    outside = min(sides[0].unseen / search.units, 1)
    long_tail = any(side.any_seen and _tail_length(side) > LONG_TAIL / 2 for side in sides)
    return Range(bounds, likely, cut, outside, longest > 0, open_ended, long_tail)


def _occupied(sides: list[Tails], sizes: Sizes, units: int) -> Bounds | None:
    """The cells in which units were seen. They hold 0 unless nearly all lie far to one side."""
    cell = 2 ** (1 / sizes.per_doubling)
    below, above = (side.last_seen * cell if side.any_seen else 0.0 for side in sides)
    if not below and not above:
        return None
    side = sides[above > 0]
    inner = side.passed_by(units - side.unseen)
    if side.units < units - side.unseen or FAR_FROM_ZERO * inner < below + above:
        inner = 0.0
    return Bounds(-below or inner, above or -inner)


def _tail_length(side: Tails) -> float:
    return max(side.last_seen / side.passed_by(side.units / 2), 1)


def _cap(side: Tails, sizes: Sizes) -> Cap:
    reach = _tail_length(side)
    length = min(math.log(reach, LONG_TAIL), 1)
    cap = cap_at(side, MARGIN * 3**length * side.last_seen * 2 ** (1 / sizes.per_doubling))
    straggling = STRAGGLERS * length**2 * side.unseen * cap.size
    guessed = reach > VERY_LONG_TAIL and straggling > MOST_STRAGGLING * cap.kept
    return replace(cap, most_cut=max(cap.most_cut, straggling), bounded=cap.bounded and not guessed)


def _ask_users(
    search: Allowance, rest: Allowance, number: Summary
) -> Asking[tuple[Range, Allowance]]:
    size, users = (*number, Norm()), len(search.setting.party_sizes)
    can_check = rest.information * CHECK_SHARE * (MOST_OUTSIDE / 2) ** 2 >= 1
    check_later = can_check and search.rounds >= 2 * LOCAL_ROUNDS.least
    tails = yield from measure_tails(search.before(check_later), size, ANY_SIZE)
    reach, cut = _local_reach(tails, users, users / math.sqrt(rest.information))
    outside = tails.unseen / users
    if check_later:
        check, rest = rest.take(CHECK_SHARE)
        beyond = yield from average(check, (*size, Cell((reach,))), Bounds(0, 1))
        outside = max(beyond.value, 0) + beyond.margin
    usual = min(1.5 * tails.passed_by(tails.units / 4), reach)
    bounds, likely = Bounds(-reach, reach), Bounds(-usual, usual)
    return Range(bounds, likely, (cut, cut), min(outside, 1), tails.seen), rest


def _local_reach(tails: Tails, users: int, noise: float) -> tuple[float, float]:
    """The range's half-width, and a limit on what it takes off the mean."""
    if tails.units > users / 2:
        return _round_up(LOCAL_MARGIN * tails.passed_by(0.05 * tails.units)), 0
    if tails.units < TOO_RARE * users and not tails.seen:
        return UNIT_RANGE.hi, math.inf
    cap = best_cap(tails, noise, 1)
    return _round_up(cap.size), cap.most_cut / users


def _round_up(size: float) -> float:
    """To two digits."""
    digits = 1 - math.floor(math.log10(size))
    return round(math.ceil(size * 10.0**digits) / 10.0**digits, digits)
