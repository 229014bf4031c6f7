"""A search among local users: each round asks where their yeses and noes so far leave doubt."""

import math

import numpy as np

from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.belief import Prior, believe
from dpcli.estimators.primitives.cdf import Shares, noisy_cdf, normalised
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.step import Summary

# The share of the users who are negative, of those who are not 0. Value: prior weight.
NEGATIVE = {0: 30, 0.25: 2, 0.5: 3, 0.75: 1, 1: 1}
# A question on the side takes this part of what is left of a round, or later the second part. The
# one about signs is asked until its answer is this sure.
SIDE_SHARE, SETTLED_SHARE, SURE = 0.25, 0.5, 0.97
# Spreads of the logarithms: one that can pass for a tie, and one so narrow that a minority may lie
# far outside it.
NEAR_TIE, NARROW = 0.02, 0.13
# A minority is looked for at this share of the users. Log odds below the first rule it out. They
# show it above the second, and the third more for each factor e by which it would widen the clip.
MINORITY, RULED_OUT, SEEN, SEEN_IF_WIDER = 0.28, -1.7, 1.5, 1.3
# Where many users have no size, the log odds of a minority below start from this.
IF_LACKING = 2.0
# It is asked about beyond the edges, by their ratio to this power.
ASIDE = 0.5
# No size is found if a smaller share than this may be all that is not 0, or if the median is in
# doubt by more than this factor.
FEWEST_HELD, MOST_DOUBT = 0.04, 30


class Search:
    """The answers so far: about sizes, signs, and minorities far from the rest."""

    def __init__(self, size: Summary, prior: Prior, negated: Summary | None = None) -> None:
        self.size, self.prior, self._negated = size, prior, negated
        self._heard = dict.fromkeys(("sizes", "signs", "below", "above"), Shares.empty())
        self.belief = believe(Shares.empty(), prior)

    def ask(self, group: Allowance, thresholds: int, closing: bool = False) -> Asking[None]:
        """Minorities, and the signs of a few users, are dear, and wait for the `closing` rounds."""
        belief, sides = self.belief, {}
        if self._negated and self.negative[1] < SURE and (closing or belief.held.mean() > 0.6):
            sides["signs"] = self._negated, 0.0
        if closing:
            lo, hi = self.edges
            if self._doubts("below"):
                sides["below"] = (*self.size, Rescale((0.0,), (-1.0,))), -lo * (lo / hi) ** ASIDE
            if self._doubts("above"):
                sides["above"] = self.size, hi * min(hi / lo, 2) ** ASIDE
        asking = {}
        # Once the sizes are known, a search goes on only for the questions on the side.
        share = SETTLED_SHARE if closing and self._knows_sizes else SIDE_SHARE
        for name, (number, threshold) in sides.items():
            part, group = group.take(share)
            asking[name] = noisy_cdf(part, number, [threshold])
        asking["sizes"] = noisy_cdf(group, self.size, belief.questions(thresholds, self.prior))
        for name, shares in zip(asking, (yield from together([*asking.values()])), strict=True):
            self._heard[name] += shares
        self.belief = believe(self._heard["sizes"], self.prior)

    @property
    def is_tied(self) -> bool:
        return bool(self.belief.tied.mean() > 0.5)

    @property
    def edges(self) -> tuple[float, float]:
        """Of the sizes that the belief accounts for."""
        lo, median, hi = self.belief.bulk
        return lo, max(hi, 2 * median) if self.is_tied else hi

    @property
    def has_found(self) -> bool:
        first, last = np.quantile(self.belief.medians, [0.1, 0.9])
        fewest = np.quantile(self.belief.held, 0.1)
        return bool(fewest > FEWEST_HELD and last - first < math.log(MOST_DOUBT))

    @property
    def is_settled(self) -> bool:
        return self._knows_sizes and not (self._doubts("below") or self._doubts("above"))

    @property
    def _knows_sizes(self) -> bool:
        """A narrow column looks like a tie until the questions come close enough to divide it."""
        narrow = self.belief.spreads < NEAR_TIE
        may_be_tied = min(narrow.mean(), ((self.belief.tied > 0) & ~narrow).mean()) > 1 - SURE
        return self.has_found and not may_be_tied

    def spans(self, width: float) -> bool:
        """Whether the users surely spread so widely."""
        belief = self.belief
        reach = np.exp(np.where(belief.tied > 0.5, math.log(2), 3 * belief.spreads))
        lowest = np.where(belief.tied > 0.5, 0, 1 / reach)
        return bool(np.quantile(np.exp(belief.medians) * (reach - lowest), 0.1) > width)

    @property
    def negative(self) -> tuple[float, float]:
        """The likeliest share, and how sure it is whether none, some or all are negative."""
        heard, shares = self._heard["signs"], np.array([*NEGATIVE], float)
        misses = shares[:, None] * self.belief.held.mean() - heard.above
        weights = normalised(np.log([*NEGATIVE.values()]) - misses**2 @ (1 / heard.variances) / 2)
        some = float(weights[1:-1].sum())
        mixed = float(weights[1:-1] @ shares[1:-1]) / (some + 1e-300)
        sure, share = max((weights[0], 0.0), (some, mixed), (weights[-1], 1.0))
        return share, float(sure)

    @property
    def has_many_below(self) -> bool:
        """Those who have no size hold 0, or lie far below the others, unless they prove blank."""
        return self._is_seen("below") if self._may_hide("below") else self._is_lacking

    @property
    def has_many_above(self) -> bool:
        return self._may_hide("above") and self._is_seen("above")

    @property
    def _is_lacking(self) -> bool:
        return bool(self.belief.held.mean() < 1 - MINORITY / 2)

    def _may_hide(self, side: str) -> bool:
        """A wide law, or a tie's range, reaches far enough without asking."""
        if self.is_tied:
            many = self.belief.held.mean() > 0.5
            return bool(side == "above" and many and self.edges[1] < self.prior.most)
        return bool(np.median(self.belief.spreads) < NARROW)

    def _doubts(self, side: str) -> bool:
        """Wald's sequential test."""
        return self._may_hide(side) and self._log_odds(side) > RULED_OUT and not self._is_seen(side)

    def _is_seen(self, side: str) -> bool:
        lo, hi = self.edges
        widening = 2 * hi / (hi if self.is_tied else max(hi - lo, 1e-9 * hi))
        return self._log_odds(side) > SEEN + SEEN_IF_WIDER * math.log(widening)

    def _log_odds(self, side: str) -> float:
        heard = self._heard[side]
        start = IF_LACKING if side == "below" and self._is_lacking else 0
        return start + MINORITY * float((heard.above - MINORITY / 2) @ (1 / heard.variances))
