"""A clip from what a search among local users comes to believe."""

import itertools
import math

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.belief import Prior
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.local_search import Search
from dpcli.privacy.steps.basic import Norm, Rescale
from dpcli.privacy.steps.step import Summary

ANY_SIZE = Prior(1 / LARGEST_BOUND, 10, LARGEST_BOUND, 3.5)
# With no limit on rounds, and the thresholds of each. With fewer rounds, each has more.
ROUNDS, THRESHOLDS = 12, 3
# A search that has not settled goes on while this share of the users is left: without bounds,
# and with them.
LEAST_LEFT = (0.35, 0.5)
# A search inside bounds is given up once a window would take this share of them.
WIDE = 0.7
# A window leaves out this times 1/√information of the users on each side.
WINDOW_TAIL = 1.3
# The bounds pass the 15 and 85% points by this many times their gap from the median. The upper one
# goes further still, by their ratio to this power, as a long tail would.
MARGIN, SKEW = 4.0, 1.2
# The belief's edge counts up to this many times the 85% point. Where few users are above 0, it is
# set by laws that no answer could rule out, and may lie a million times too far.
MOST_EDGE = 20
# Past a tie they reach this many times its value further, times the share that may not be tied.
UNTIED_REACH = 5


def local_clip(
    allowance: Allowance, number: Summary, within: Bounds | None, share: float, noisier: float
) -> Asking[tuple[Clip | None, Allowance]]:
    """It spends about this share of the users, and more while it has not settled."""
    origin = within.lo if within else 0.0
    size = (*number, Rescale((origin,), (1.0,)), Norm()) if origin else (*number, Norm())
    prior = Prior.inside(within.width) if within else ANY_SIZE
    search = Search(size, prior, None if within else (*number, Rescale((0.0,), (-1.0,))))
    rounds, count = allowance.turns(ROUNDS, THRESHOLDS)
    users, rest = round(share * allowance.units / rounds), allowance
    whole = within and Clip(within, within, within.centre, within.width / 4)

    least_left = LEAST_LEFT[within is not None] * allowance.units

    def can_go_on() -> bool:
        return rest.rounds >= 1 and users > 0 and rest.units > least_left

    for turn in itertools.count(1):
        group, rest = rest.take_parties(users)
        yield from search.ask(group, count, closing=turn > 0.75 * rounds)
        hopeless = turn >= 3 * rounds or (within and not search.has_found)
        if turn >= rounds and (search.is_settled or hopeless or not can_go_on()):
            break
        if within and turn >= rounds / 3 and search.spans(WIDE * within.width):
            return whole, rest
    if not search.has_found:
        return None, rest
    upper = search
    if search.has_many_above:
        if within:
            return whole, rest
        # Only those who lie beyond it answer yes to this second search.
        upper = Search(size, Prior(edge := search.edges[1], 2 * edge, LARGEST_BOUND, 1))
        for turn in range(ROUNDS):
            if not can_go_on() or (turn >= ROUNDS / 2 and upper.has_found):
                break
            group, rest = rest.take_parties(users)
            yield from upper.ask(group, count)
        if not upper.has_found:  # a false alarm
            upper = search
    information = max(rest.information / noisier**2, 1)
    return _clip(search, upper, origin, information).within(within), rest


def _clip(search: Search, upper: Search, origin: float, information: float) -> Clip:
    """`upper` is the search for the largest sizes. `information` is that of what will follow."""
    (lo, _), (inner, _), median, spread = _sizes(search, information)
    (_, hi), (_, outer), *_ = _sizes(upper, information)
    negative, _ = search.negative
    if search.has_many_below or search.is_tied or 0 < negative < 1:
        lo = inner = 0
    centre = 0 if search.has_many_below and search.belief.held.mean() < 0.5 else median
    if 0 < negative < 1:
        below, above = min(2 * negative, 1), min(2 - 2 * negative, 1)
        ends = Bounds(-below * hi, above * hi), Bounds(-below * outer, above * outer)
        return Clip(*ends, centre * (1 - 2 * negative), median + spread)
    side = -1 if negative else 1
    bounds, window = (
        Bounds(*sorted(origin + side * end for end in ends)) for ends in ((lo, hi), (inner, outer))
    )
    return Clip(bounds, window, origin + side * centre, max(spread, (outer - inner) / 8))


def _sizes(search: Search, information: float) -> tuple[Bounds, Bounds, float, float]:
    """The bounds, the window, the median and the spread of the sizes that are not 0."""
    belief = search.belief
    tail = min(WINDOW_TAIL / math.sqrt(information) / float(belief.held.mean()), 0.15)
    inner, low, median, high, outer = belief.quantiles([tail, 0.15, 0.5, 0.85, 1 - tail]).tolist()
    lo = max(min(low - MARGIN * (median - low), inner), 0)
    edge = min(search.edges[1], MOST_EDGE * high)
    hi = max(high + MARGIN * (high - median) * (high / median) ** SKEW, outer, edge)
    if search.is_tied:  # the few who are not decide the mean, and nothing is known of them
        outer = max(outer, 2 * median)
        hi = max(hi, outer + UNTIED_REACH * median * (1 - float(belief.tied.mean())))
    return Bounds(lo, hi), Bounds(inner, outer), median, (high - low) / 2


def local_cap(
    allowance: Allowance, norm: Summary, prior: Prior, outside: float, rounds: int
) -> Asking[float | None]:
    """The size that this share of the users is expected to pass."""
    search = Search(norm, prior)
    rounds, count = allowance.turns(rounds, THRESHOLDS)
    for group in allowance.divide(rounds):
        yield from search.ask(group, count)
    if not search.has_found:
        return None
    belief = search.belief
    return float(belief.quantiles([1 - min(outside / float(belief.held.mean()), 0.5)])[0])
