"""Noisy totals of ranks at some points, and what they suggest about where a level is crossed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.quantile.prior import Prior, in_turn, just_below, roundest

# The log odds that a total is positive, for each standard error by which it seems so: at first,
# and at most. They level off as those of Laplace noise do.
ODDS = (0.7, 2.0)
# A line is taken to miss a total by this share of it. Its crossing is kept out of these tails of
# the belief, and gives way to a tied value that holds this much of it.
CURVATURE, BELIEF_TAIL, LIKELY_TIE = 0.25, 0.1, 0.65


@dataclass(frozen=True)
class Points:
    """Each array is (groups, points)."""

    values: Floats
    edges: Floats  # the largest number that is counted: the value, or the one just below it
    ties: Floats  # the prior weight of a tie at the value

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.hstack, zip(*(vars(each).values() for each in parts), strict=True)))

    def in_order(self) -> Self:
        order = np.argsort(self.edges, kind="stable")
        return type(self)(*(np.take_along_axis(each, order, 1) for each in vars(self).values()))


@dataclass(frozen=True)
class Answers(Points):
    """Those that are added up stand in the order of their edges."""

    totals: Floats
    errors: Floats

    @classmethod
    def before_any(cls, prior: Prior, groups: int) -> "Answers":
        """Answers that say nothing, at the points where a tie is likeliest."""
        values = np.tile([prior.centre, *prior.limits], (groups, 1)).astype(float)
        ties = prior.tie(values, np.full(values.shape, prior.spread))
        return cls(values, values, ties, 0 * values, np.full(values.shape, np.inf)).in_order()

    def __add__(self, later: "Answers") -> "Answers":
        return Answers.joined([self, later]).in_order()

    def ends(self, least: float) -> tuple[Floats, Floats]:
        """The innermost points whose totals lie so many standard errors below 0, and above."""
        scores = self.totals / self.errors
        return (
            np.where(scores < -least, self.values, -np.inf).max(axis=1),
            np.where(scores > least, self.values, np.inf).min(axis=1),
        )


class Belief:
    """Over the gap up to each edge and the tie at that edge, in turn. Only signs count in it."""

    def __init__(self, answers: Answers, prior: Prior, level: float = 0) -> None:
        self._values, edges, ties, totals, errors = vars(answers).values()
        self._prior, self._below = prior, prior.below(edges)
        is_new = np.diff(edges, prepend=-np.inf) > 0
        self._ties = ties * (is_new & (edges == self._values))
        scores = ((totals - level) / errors).clip(-1e3, 1e3)
        odds = scores * np.interp(np.abs(scores), (0, 4), ODDS)
        evidence = (odds - odds.cumsum(axis=1)).repeat(2, axis=1)
        gaps = np.diff(self._below, prepend=self._below[:, :1])
        with np.errstate(divide="ignore"):
            logs = evidence + np.log(in_turn(gaps, self._ties + 1e-300 * is_new))
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        self._weights = weights / weights.sum(axis=1, keepdims=True)

    def dividing(self, shares: Sequence[float] | Floats, leeway: float = 0) -> Points:
        """The points with these shares of the belief up to them.

        One that falls in a gap may move by this part of it, to a rounder number.
        """
        shares, up_to = np.array(shares), self._weights.cumsum(axis=1)
        cells = (up_to[:, None, :-1] < shares[:, None]).sum(axis=2)
        rows, places, tied = np.arange(len(cells))[:, None], cells // 2, cells % 2 == 1
        short = (up_to[rows, cells] - shares) / np.maximum(self._weights[rows, cells], 1e-300)
        start, end = self._below[rows, np.maximum(places - 1, 0)], self._below[rows, places]
        lo, hi = (
            self._prior.value_at(end - (end - start) * np.clip(short + side, 0.01, 0.99))
            for side in (leeway, -leeway)
        )
        inside, steps = roundest(lo, hi)
        values = np.where(tied, self._values[rows, places], inside)
        edges = np.where(tied & (short > 0.5), just_below(values), values)
        ties = np.where(tied, self._ties[rows, places], self._prior.tie(values, steps))
        return Points(values, edges, ties)

    def likeliest_tie(self) -> tuple[Floats, Floats]:
        """(groups, 1): its value, and its chance."""
        chances = self._weights[:, 1::2]
        best = chances.argmax(axis=1)[:, None]
        return np.take_along_axis(self._values, best, 1), np.take_along_axis(chances, best, 1)


def crossing(answers: Answers, prior: Prior, level: float, reach: float) -> Points:
    """One point a group, by a line through the answers within about `reach` of the level.

    At a tied value it is the side that faces away from level 0.
    """
    belief = Belief(answers, prior, level)
    bands = belief.dividing([BELIEF_TAIL, 0.5, 1 - BELIEF_TAIL]).values
    least, middle, most = prior.below(bands).T[..., None]
    # Counted in the prior's weight, a far point does not outweigh all near ones.
    places = prior.below(answers.edges) - middle
    fitted = middle + _root(places, replace(answers, totals=answers.totals - level), reach)
    values, (tie, chance) = prior.value_at(fitted.clip(least, most)), belief.likeliest_tie()
    tied = chance > LIKELY_TIE
    edges = np.where(tied, just_below(tie) if level < 0 else tie, values)
    return Points(np.where(tied, tie, values), edges, 0 * values)


def _root(places: Floats, answers: Answers, reach: float) -> Floats:
    """(groups, 1). It is 0 where the line does not rise."""
    totals, edges = answers.totals, answers.edges
    below, above = (side * totals > reach + 3 * answers.errors for side in (-1, 1))
    start = np.where(below, edges, -np.inf).max(axis=1, keepdims=True)
    end = np.where(above, edges, np.inf).min(axis=1, keepdims=True)
    weights = ((start <= edges) & (edges <= end)) / (answers.errors**2 + (CURVATURE * totals) ** 2)

    def mean(numbers: Floats) -> Floats:
        return (weights * numbers).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)

    with np.errstate(all="ignore"):
        apart = places - mean(places)
        slope = mean(apart * totals) / mean(apart**2)
        return np.where(slope > 0, mean(places) - mean(totals) / slope, 0)
