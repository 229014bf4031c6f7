"""`choose_clip`: a centre and a reach, for a value or a norm, under any private model.

Nothing here enters an interval. A poor clip costs accuracy, and the title names the one used.
"""

import math
from dataclasses import replace

import numpy as np

from dpcli.core.bounds import ASK_FOR_BOUNDS, LARGEST_BOUND, Bounds
from dpcli.core.errors import UsageError
from dpcli.core.queries import Asking, Result
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.belief import Prior
from dpcli.estimators.primitives.cdf import EachRow, Number
from dpcli.estimators.primitives.extent import Clip, round_up
from dpcli.estimators.primitives.local_clip import ANY_SIZE, ROUNDS, local_cap, local_clip
from dpcli.estimators.primitives.trusted_clip import look_share, trusted_cap, trusted_clip

# Below this information a search without bounds goes astray too often: local, and otherwise.
LEAST_LOCAL_INFORMATION, LEAST_INFORMATION = 120, 2600
# Local users spend this times √information on a search, and no less than the least, within these
# shares. Inside declared bounds they need no least, and risk less.
LOCAL_COST, LEAST_LOCAL_COST = 5.0, 100
LEAST_LOCAL_SHARE, MOST_LOCAL_SHARES = 0.04, (0.45, 0.35)
# The most of a trusted budget: without bounds, and with them.
SEARCH_SHARE, LOOK_SHARE = 0.3, 0.35
# A holder follows the tails inside bounds only if those are this many spreads wide.
ROOM_FOR_A_WINDOW = 50
ALL_SIZES = Bounds(1 / LARGEST_BOUND, LARGEST_BOUND)


class NoRangeError(UsageError):
    """A search has been paid for, and found nothing."""

    place: int | None = None  # of the column, where each of several has its own search

    def __init__(self, flag: str = ASK_FOR_BOUNDS, column: str | None = None) -> None:
        which = "" if column is None else f" for '{column}'"
        super().__init__(
            f"No range was found privately{which}: too little stands out of the noise at this α. "
            f"The search was charged.\n{flag}"
        )


def in_column(place: int, asking: Asking[Result]) -> Asking[Result]:
    """The same estimator, whose failed search says which column needs bounds."""
    try:
        return (yield from asking)
    except NoRangeError as error:
        error.place = place
        raise


def can_search(allowance: Allowance) -> bool:
    """Whether there is enough to search without bounds. From public numbers and noisy counts."""
    if allowance.model.is_local:
        return allowance.information >= LEAST_LOCAL_INFORMATION
    # By the roster where that is public, so that the noise in a count never refuses a table.
    setting = allowance.setting
    sizes = setting.party_sizes if setting.roster is None else setting.roster
    listed = replace(allowance, setting=replace(setting, party_sizes=sizes))
    return listed.information >= LEAST_INFORMATION


def can_look(allowance: Allowance) -> bool:
    """The same inside bounds, where a search that goes astray costs little."""
    if allowance.model.is_local:
        return allowance.rounds >= 1 and allowance.information >= LEAST_LOCAL_INFORMATION / 2
    return allowance.rounds >= 1 and look_share(allowance) <= LOOK_SHARE / 2


def clip_rounds(allowance: Allowance) -> Rounds:
    return Rounds(2, 6) if allowance.model.is_local else Rounds(1, 3)


def clip_share(allowance: Allowance, bounded: bool) -> float:
    """The share of an allowance that a search usually takes, where one estimate follows."""
    if not allowance.model.is_local:
        return LOOK_SHARE if bounded else SEARCH_SHARE
    information = max(allowance.information, 1)
    cost = max(LOCAL_COST * math.sqrt(information), 0 if bounded else LEAST_LOCAL_COST)
    return float(np.clip(cost / information, LEAST_LOCAL_SHARE, MOST_LOCAL_SHARES[bounded]))


def choose_clip(
    allowance: Allowance,
    number: Number,
    within: Bounds | None,
    share: float | None = None,
    tails: bool = True,
    noisier: float = 1,
) -> Asking[tuple[Clip | None, Allowance]]:
    """The clip, or None if nothing but zeros stood out of the noise; and what is left to spend.

    It may use all of the allowance's rounds, so keep some with `before`. Inside bounds and
    without `tails`, a holder finds only the centre and the spread. A local window is the narrower,
    the `noisier` the figures that follow are than one mean.
    """
    share = share or clip_share(allowance, within is not None)
    if allowance.model.is_local:
        assert not isinstance(number, EachRow)
        return (yield from local_clip(allowance, number, within, share, noisier))
    room = ROOM_FOR_A_WINDOW * noisier**2 if tails else math.inf
    return (yield from trusted_clip(allowance, number, within, share, room))


def find_range(
    allowance: Allowance, number: Number, share: float | None = None, noisier: float = 1
) -> Asking[tuple[Clip, Allowance]]:
    """For a number without bounds. Where none can be found, the run gives no figure."""
    clip, rest = yield from choose_clip(allowance, number, None, share, noisier=noisier)
    if clip is None:
        raise NoRangeError
    return clip, rest


def choose_cap(
    allowance: Allowance,
    norm: Number,
    outside: float,
    sizes: Bounds = ALL_SIZES,
    start: float | None = None,
) -> Asking[float | None]:
    """Spends all of `allowance` on a size that about `outside` of the table's units pass.

    It lies within `sizes`, and is None if all that shows is 0. Local users begin at `start`.
    """
    if allowance.model.is_local:
        assert not isinstance(norm, EachRow)
        prior, rounds = ANY_SIZE, ROUNDS
        if sizes != ALL_SIZES:
            span = math.log(sizes.hi / sizes.lo)
            middle = start or math.sqrt(sizes.lo * sizes.hi)
            prior = Prior(sizes.lo / 2, middle, sizes.hi, min(span / 4 + 0.5, 2))
            rounds = min(2 + round(span), 8)
        cap = yield from local_cap(allowance, norm, prior, outside / allowance.listed, rounds)
    else:
        cap = yield from trusted_cap(allowance, norm, sizes, outside)
    return None if cap is None else sizes.clip(round_up(cap))
