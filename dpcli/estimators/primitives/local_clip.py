"""A clip from local users' yeses and noes: each round asks where the answers so far leave doubt."""

import itertools
import math

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.belief import Prior, believe
from dpcli.estimators.primitives.cdf import Shares, noisy_cdf, normalised
from dpcli.estimators.primitives.extent import Clip
from dpcli.privacy.steps.basic import Cell, Norm, Rescale
from dpcli.privacy.steps.step import Summary

ANY_SIZE = Prior(1 / LARGEST_BOUND, 10, LARGEST_BOUND, 3.5)
# With no limit on rounds, and the thresholds of each. With fewer rounds, each has more.
ROUNDS, THRESHOLDS = 12, 3
# A search that has settled nothing goes on while this share of the users is left.
LEAST_LEFT = 0.35
# A search inside bounds is given up once a window would take this share of them.
WIDE = 0.7
# A spread below this can pass for a tie.
NEAR_TIE = 0.02
# The share of the users who are negative, of those who are not 0. Value: prior weight.
NEGATIVE = {0: 30, 0.25: 2, 0.5: 3, 0.75: 1, 1: 1}
# This part of a round goes on the sign, until one answer is this sure.
SIGN_SHARE, SURE = 0.25, 0.97
# If fewer users than this have no size, they are not asked about.
FEW_LACKING = 0.13
# Below this spread of the logarithms, a window need not reach down to 0.
NARROW = 0.3
# A window leaves out this times 1/√information of the users on each side.
WINDOW_TAIL = 1.3
# The bounds pass the 15 and 85% points by this many times their gap from the median. The upper one
# goes further still, by their ratio to this power, as a long tail would.
MARGIN, SKEW = 4.0, 0.6
# Past a tie they reach this many times its value further, times the share that may not be tied.
UNTIED_REACH = 5
# No size is found if a smaller share than this may be all that is not 0, or if the median is in
# doubt by more than this factor.
FEWEST_HELD, MOST_DOUBT = 0.04, 30


def local_clip(
    allowance: Allowance, number: Summary, within: Bounds | None, share: float, noisier: float
) -> Asking[tuple[Clip | None, Allowance]]:
    """It spends about this share of the users, and more while it has not settled."""
    origin = within.lo if within else 0.0
    size = (*number, Rescale((origin,), (1.0,)), Norm()) if origin else (*number, Norm())
    prior = Prior.inside(within.width) if within else ANY_SIZE
    search = _Search(size, prior, None if within else (*number, Rescale((0.0,), (-1.0,))))
    rounds, count = allowance.turns(ROUNDS, THRESHOLDS)
    users, rest = round(share * allowance.units / rounds), allowance
    for turn in itertools.count(1):
        group, rest = rest.take_parties(users)
        yield from search.ask(group, count, closing=turn > 0.75 * rounds)
        has_more = (
            rest.rounds >= 1 and rest.units > LEAST_LEFT * allowance.units and turn < 3 * rounds
        )
        may_go_on = has_more and (search.has_found or not within)
        if turn >= rounds and (search.is_settled or not may_go_on or not users):
            break
        if within and turn >= rounds / 3 and search.spans(WIDE * within.width):
            return Clip(within, within, within.centre, within.width / 4), rest
    if not search.has_found:
        return None, rest
    return _clip(search, origin, max(rest.information / noisier**2, 1)).within(within), rest


def _clip(search: "_Search", origin: float, information: float) -> Clip:
    """`information` is that of the estimate which will follow."""
    belief, zeros, (negative, _) = search.belief, search.has_zeros, search.negative
    held, tied = float(belief.held.mean()), float(belief.tied.mean()) > 0.5
    tail = min(WINDOW_TAIL / math.sqrt(information) / held, 0.15)
    inner, low, median, high, outer = belief.quantiles([tail, 0.15, 0.5, 0.85, 1 - tail]).tolist()
    lo, hi = (
        max(min(low - MARGIN * (median - low), inner), 0),
        max(high + MARGIN * (high - median) * (high / median) ** SKEW, outer),
    )
    if tied:  # the few who are not decide the mean, and nothing is known of them
        inner, outer = 0, max(outer, 2 * median)
        hi = max(hi, outer + UNTIED_REACH * median * (1 - float(belief.tied.mean())))
    if zeros or tied or 0 < negative < 1:
        lo = inner = 0
    centre, spread = median * (held > 0.5 or not zeros), (high - low) / 2
    if 0 < negative < 1:
        below, above = min(2 * negative, 1), min(2 - 2 * negative, 1)
        ends = Bounds(-below * hi, above * hi), Bounds(-below * outer, above * outer)
        return Clip(*ends, centre * (1 - 2 * negative), high)
    side = -1 if negative else 1
    bounds, window = (
        Bounds(*sorted(origin + side * end for end in ends)) for ends in ((lo, hi), (inner, outer))
    )
    return Clip(bounds, window, origin + side * centre, spread)


def local_cap(
    allowance: Allowance, norm: Summary, prior: Prior, outside: float, rounds: int
) -> Asking[float | None]:
    """The size that this share of the users is expected to pass."""
    search = _Search(norm, prior)
    rounds, count = allowance.turns(rounds, THRESHOLDS)
    for group in allowance.divide(rounds):
        yield from search.ask(group, count)
    if not search.has_found:
        return None
    belief = search.belief
    return float(belief.quantiles([1 - min(outside / float(belief.held.mean()), 0.5)])[0])


class _Search:
    """The answers so far: about the numbers' sizes, their signs, and whether they are 0."""

    def __init__(self, size: Summary, prior: Prior, negated: Summary | None = None) -> None:
        self._size, self._prior, self._negated = size, prior, negated
        self._heard = dict.fromkeys(("sizes", "signs", "zeros"), Shares.empty())
        self.belief = believe(Shares.empty(), prior)

    def ask(self, group: Allowance, thresholds: int, closing: bool = False) -> Asking[None]:
        """Zeros, and the signs of a few users, are dear, and wait for the `closing` rounds."""
        belief, asking = self.belief, {}
        if self._negated and self.negative[1] < SURE and (closing or belief.held.mean() > 0.6):
            part, group = group.take(SIGN_SHARE)
            asking["signs"] = noisy_cdf(part, self._negated, [0])
        # Those who are above no threshold hold 0, or else nothing. Near 0 that makes no odds.
        if closing and self.has_zeros and np.median(belief.spreads) < NARROW:
            part, group = group.take(0.5)
            is_zero = (*self._size, Cell((0.0,)), Rescale((1.0,), (-1.0,)))
            asking["zeros"] = noisy_cdf(part, is_zero, [0])
        asking["sizes"] = noisy_cdf(group, self._size, belief.questions(thresholds, self._prior))
        for name, shares in zip(asking, (yield from together([*asking.values()])), strict=True):
            self._heard[name] += shares
        self.belief = believe(self._heard["sizes"], self._prior)

    @property
    def has_found(self) -> bool:
        first, last = np.quantile(self.belief.medians, [0.1, 0.9])
        fewest = np.quantile(self.belief.held, 0.1)
        return bool(fewest > FEWEST_HELD and last - first < math.log(MOST_DOUBT))

    def spans(self, width: float) -> bool:
        """Whether the users surely spread so widely."""
        belief = self.belief
        reach = np.exp(np.where(belief.tied > 0.5, math.log(2), 3 * belief.spreads))
        lowest = np.where(belief.tied > 0.5, 0, 1 / reach)
        return bool(np.quantile(np.exp(belief.medians) * (reach - lowest), 0.1) > width)

    @property
    def is_settled(self) -> bool:
        """A narrow column looks like a tie until the questions come close enough to divide it."""
        narrow = self.belief.spreads < NEAR_TIE
        tied = (self.belief.tied > 0) & ~narrow
        # Zeros that are not there would widen a narrow column's clip many times over.
        may_lack_zeros = narrow.mean() > 0.5 and 0 < self._zeros < 2
        may_be_tied = min(narrow.mean(), tied.mean()) > 1 - SURE
        return self.has_found and not (may_lack_zeros or may_be_tied)

    @property
    def negative(self) -> tuple[float, float]:
        """The likeliest share, and how sure it is whether none, some or all are negative."""
        heard, shares = self._heard["signs"], np.array([*NEGATIVE], float)
        misses = (shares[:, None] * self.belief.held.mean() - heard.above) ** 2 @ (
            1 / heard.variances
        )
        weights = normalised(np.log([*NEGATIVE.values()]) - misses / 2)
        some = float(weights[1:-1].sum())
        mixed = float(weights[1:-1] @ shares[1:-1]) / (some + 1e-300)
        sure, share = max((weights[0], 0.0), (some, mixed), (weights[-1], 1.0))
        return share, float(sure)

    @property
    def has_zeros(self) -> bool:
        return self._zeros > 0

    @property
    def _zeros(self) -> float:
        """Above 0 if many users have no size, and zeros rather than blanks: in standard errors."""
        heard, lacking = self._heard["zeros"], 1 - float(self.belief.held.mean())
        if lacking < FEW_LACKING:
            return -math.inf
        precision = float((1 / heard.variances).sum()) + 1e-9
        zeros = float(heard.above @ (1 / heard.variances)) / precision
        # Blanks must prove themselves, as leaving zeros out of a range would bias the mean.
        return (zeros - lacking / 2) * math.sqrt(precision) + 0.5
