"""Noisy totals of the units' vectors under one cap, which is found privately. Any private model."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import (
    ALL_SIZES,
    NoRangeError,
    can_search,
    choose_cap,
    clip_rounds,
    clip_share,
)
from dpcli.estimators.primitives.extent import round_up
from dpcli.estimators.primitives.fit import final_step
from dpcli.estimators.primitives.sums import Shape, Sums, noisy_sum, sum_error
from dpcli.privacy.steps.basic import Norm, Shrink
from dpcli.privacy.steps.groups import Amounts
from dpcli.privacy.steps.step import Summary

# Of a trusted budget: to find a cap for one group, on which all of its cut falls; for several; and
# only to see whether a known limit is far too wide.
LONE_SHARE, SEARCH_SHARE, LOOK_SHARE = 0.25, 0.15, 0.07
# A cap is passed by this many units for each that the noise in a total is worth. Then its cut is
# well within the noise. One that only weighs biases little, and may be tighter.
CUT_UNITS, WEIGHED_UNITS = 0.8, 2.2
LOCAL_CUT, LOCAL_WEIGHED = 1.0, 6
# Up to this many groups, naming one says more than a local answer about an ℓ₂ ball does.
FEW_GROUPS = 4
# No unit is looked for beyond this many rows, or below this share of one.
MOST_ROWS, LEAST_ROW = 2.0**32, 2.0**-14
# The cap where a filter leaves too few units for any size to show.
UNSEEN = 1.0
# Gaussian noise is considered if, for evenly spread units, it would be this much quieter.
GAUSSIAN_GAIN = 1.2
# A second answer under a tighter clip: the least ratio of the clips, and its share.
LOCAL_TIGHT, TRUSTED_TIGHT = (2.5, 0.5), (8, 0.25)
# The most noisy numbers from all sites, and the most groups that a local user answers about.
MOST_NUMBERS, MOST_LOCAL_WIDTH = 2**24, 2**12


@dataclass(frozen=True)
class Contributions:
    """What is public about the units' vectors. Pairs are of norms: in ℓ₁, and in ℓ₂."""

    summary: Summary
    width: int
    signed: bool
    # What one row within declared bounds can add. No cap that is found lies below it.
    one_row: tuple[float, float] | None = None
    limits: tuple[float, float] = (math.inf, math.inf)  # that no unit exceeds
    whole: bool = False  # its numbers are counts
    may_be_empty: bool = False  # as after a filter, so that finding no size is no error
    only_weighs: bool = False  # a cap scales a total and its size alike, and so biases little
    per_group: int = 1  # numbers

    def norm(self, power: int) -> Summary:
        return (*self.summary, Norm("l1" if power == 1 else "l2"))

    @property
    def groups(self) -> int:
        return self.width // self.per_group

    @property
    def has_one_size(self) -> bool:
        return self.one_row is not None and self.limits[0] <= self.one_row[0]


def counts(
    cells: Summary, of: Literal["rows", "users"], width: int, by_user: bool
) -> Contributions:
    """A unit's rows in each of `width` cells, or 1 in each that it has."""
    most = (math.inf if of == "rows" else width) if by_user else 1
    return Contributions((*cells, Amounts(of)), width, False, (1, 1), (most, most**0.5), whole=True)


@dataclass(frozen=True)
class Cap:
    size: float
    power: int  # of its norm
    binds: bool = True  # whether a unit could pass it, so that the title must name it


@dataclass(frozen=True)
class Totals:
    sums: Sums  # of the vectors, each scaled down to the cap
    cap: Cap
    tight: Sums | None = None  # under a smaller cap that nearly all units keep to
    stages: tuple[Stage, ...] = ()
    blind: bool = False  # no unit's size showed, so the cap may be far too small


def check_width(allowance: Allowance, width: int) -> None:
    local = allowance.model.is_local
    most = MOST_LOCAL_WIDTH if local else MOST_NUMBERS // len(allowance.parties)
    if width > most:
        raise UsageError(
            f"This asks each party for {width:,} numbers, and under --model {allowance.model} the "
            f"limit is {most:,}. Ask for fewer groups or bins, or use --model user-cdp."
        )


def tight_share(allowance: Allowance, ratio: float) -> float:
    """The share for a second answer under a clip so many times as tight, or 0."""
    least, share = LOCAL_TIGHT if allowance.model.is_local else TRUSTED_TIGHT
    return share if ratio >= least else 0


def totals_rounds(
    allowance: Allowance, held: Contributions, declared: float | None = None
) -> Rounds:
    if declared or held.has_one_size:
        return ONE_ROUND
    usual = (4 if allowance.model.is_local else 1) + (held.one_row is None)
    least = clip_rounds(allowance).least if held.limits[0] == math.inf else 0
    return Rounds(least, usual).plus(1)


def capped_totals(
    allowance: Allowance, held: Contributions, declared: float | None = None
) -> Asking[Totals]:
    """`declared` is a cap on the ℓ₁ norm. Without one, a generous cap is found."""
    cap, usual, rest = Cap(declared or 0, 1), declared or 0, allowance
    if not declared:
        cap, usual, rest = yield from find_cap(allowance, held)
    stages = [] if rest is allowance else [allowance.less(rest).stage("found a cap")]
    asking = [totals_under(rest, held, cap)]
    if share := tight_share(rest, usual and cap.size / usual):
        pairs = zip(rest.take(1 - share), (cap, replace(cap, size=usual)), strict=True)
        asking = [totals_under(part, held, each) for part, each in pairs]
    sums, *tight = yield from together(asking)
    stages.append(final_step(rest, f"under a cap of {cap.size:,.6g}", "totals"))
    return Totals(sums, cap, tight[0] if tight else None, tuple(stages), not usual)


def find_cap(
    allowance: Allowance, held: Contributions, most: float = 1
) -> Asking[tuple[Cap, float, Allowance]]:
    """The cap, the size that nearly all units keep to, and what is left.

    It spends the share `most` at most, and keeps one round.
    """
    powers, rest = _powers(allowance, held), allowance
    found = [held.limits[each - 1] for each in powers]
    if _is_worth_a_search(allowance, held):
        search, rest = allowance.take(min(_search_share(allowance, held), most))
        parts = zip(search.before(1).divide(len(powers)), powers, strict=True)
        found = yield from together(
            [
                _usual_size(part, held, each, _units_outside(rest, held, each))
                for part, each in parts
            ]
        )
    choices = []
    for power, usual in zip(powers, found, strict=True):
        limit, row = held.limits[power - 1], held.one_row[power - 1] if held.one_row else 0
        size = min(usual if usual > row else round_up(row or UNSEEN), limit)
        noise = size * sum_error(rest, held.width, _ball(power)) if len(powers) > 1 else 0
        # Counts with a norm of 1 are a single 1, whichever the norm.
        choices.append(
            (noise, usual, Cap(size, 1 if held.whole and size == 1 else power, size < limit))
        )
    _, usual, cap = min(choices, key=lambda choice: choice[0])
    return cap, usual, rest


def totals_under(allowance: Allowance, held: Contributions, cap: Cap) -> Asking[Sums]:
    """One round."""
    summary, shape = held.summary, _ball(cap.power)
    if allowance.model.is_local:
        shape = _local_shape(held, cap.power)
        if shape == "l2" and cap.power == 1:
            summary = (*summary, Shrink(cap.size))
    return noisy_sum(allowance, summary, held.width, shape, cap.size)


def _usual_size(
    allowance: Allowance, held: Contributions, power: int, outside: float
) -> Asking[float]:
    sizes, start = ALL_SIZES, None
    if row := held.one_row and held.one_row[power - 1]:
        sizes = Bounds(
            row * (1 if held.whole else LEAST_ROW), min(row * MOST_ROWS, held.limits[power - 1])
        )
        start = min(row * 3, math.sqrt(sizes.hi * row)) if held.whole else row / 2
    size = yield from choose_cap(allowance, held.norm(power), outside, sizes, start)
    if size is None:
        if not row and not held.may_be_empty:
            raise NoRangeError
        return row or 0
    if not held.whole:
        return size
    # A norm of counts, to its own power, is a whole number.
    return math.floor(size) if power == 1 else round_up(math.sqrt(math.floor(size**2)))


def _is_worth_a_search(allowance: Allowance, held: Contributions) -> bool:
    """Unless no limit is known, which leaves no choice."""
    if held.limits[0] == math.inf:
        return True
    if allowance.rounds < 2 or (held.whole and held.limits[0] <= 1 + allowance.model.is_trusted):
        return False
    return allowance.model.is_trusted or can_search(allowance)


def _search_share(allowance: Allowance, held: Contributions) -> float:
    if allowance.model.is_local:
        return clip_share(allowance, held.one_row is not None)
    if held.has_one_size:
        return LOOK_SHARE
    return LONE_SHARE if held.groups == 1 else SEARCH_SHARE


def _units_outside(rest: Allowance, held: Contributions, power: int) -> float:
    """A holder's cut is spread over the groups, while each has all of the noise."""
    if rest.model.is_local:
        noise = sum_error(rest, held.width, _local_shape(held, power))
        return min((LOCAL_WEIGHED if held.only_weighs else LOCAL_CUT) * noise, rest.listed / 5)
    each = WEIGHED_UNITS if held.only_weighs else CUT_UNITS
    return each * sum_error(rest, 1, "l1") * math.sqrt(held.groups)


def _powers(allowance: Allowance, held: Contributions) -> list[int]:
    """The norms worth capping."""
    if allowance.model.is_local:
        return [1] if held.width == 1 or (held.width <= FEW_GROUPS and not held.signed) else [2]
    laplace, gaussian = (sum_error(allowance, held.width, _ball(each)) for each in (1, 2))
    return [1, 2] if math.sqrt(held.width) * laplace > GAUSSIAN_GAIN * gaussian else [1]


def _local_shape(held: Contributions, power: int) -> Shape:
    """A user who has no negative number can name one place, by lot."""
    if held.signed or power == 2:
        return "l2"
    return "counts" if held.whole else "shares"


def _ball(power: int) -> Shape:
    return "l1" if power == 1 else "l2"
