"""A local mean: each user rounds a number to a few levels and sends one by randomised response.

A user with no value answers at random, which adds 0 on average. To count the others, some users
have one more symbol that says "no value".
"""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

from dpcli.core.budget import Budget
from dpcli.core.moments import Moments
from dpcli.core.public_random import child_seed, uniforms
from dpcli.core.queries import Asking, Report, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.calibration import LARGEST_EXPONENT
from dpcli.privacy.mechanisms.randomised_response import NO_SYMBOL, RandomisedResponse
from dpcli.privacy.steps.basic import Level
from dpcli.privacy.steps.step import Summary

SYMBOL_COUNTS = sorted({round(2 ** (step / 8)) for step in range(8, 161)})
# Beside this few levels one more symbol adds much noise, so only this share of the users has it.
FEW_LEVELS, COUNTED_SHARE = 4, 1 / 3


@dataclass(frozen=True)
class _Answers:
    mechanism: RandomisedResponse
    levels: int
    numbers: Moments  # of an unbiased estimate of each user's number
    mean_square: float  # of the levels' distances from the middle one
    blanks: int  # who sent the symbol for no value

    def variance(self, usable: float, asked: float) -> float:
        """Of their mean, where this share of all users was `asked`."""
        users, truthful, top = self.numbers.size, self.mechanism.truthful, self.levels - 1
        by_chance = _uniform_variance(self.levels) * self.levels / self.mechanism.symbols
        true = min(max((self.mean_square - (1 - truthful) * by_chance) / truthful, 0), top**2 / 4)
        sent = truthful * true + (1 - truthful) * by_chance
        own = true * usable if self.mechanism.if_blank == NO_SYMBOL else true
        noise = (sent / truthful**2 - own + 1 / 12) * (2 / top) ** 2
        # Those who answered stand in for the others, among whom a few may lie far out unseen.
        among_users = min(max(float(self.numbers.squares) / users - noise, 0), 1) + 4 / users
        return (noise + (1 - asked) * among_users) / users

    def usable(self, asked: float) -> tuple[float, float]:
        """The share of users who have a value, and its variance."""
        users, truthful = self.numbers.size, self.mechanism.truthful
        by_chance = (1 - truthful) / self.mechanism.symbols
        found = (self.blanks / users - by_chance) / truthful
        blank = min(max(found, 0), 1)
        sent = by_chance + truthful * blank
        noise = sent * (1 - sent) / truthful**2 - asked * blank * (1 - blank)
        return 1 - found, (max(noise, 0) + (1 - asked) / users) / users


def ask_levels(
    allowance: Allowance, summary: Summary, counted: bool, blank_is_lowest: bool = False
) -> Asking[tuple[float, float, float, float] | None]:
    """The mean of a number in [-1, 1], the share who have one, and each one's variance."""
    levels, listed = level_count(allowance.budget), len(allowance.setting.party_sizes)
    groups = [(allowance, counted)]
    if counted and levels <= FEW_LEVELS:
        groups = list(zip(allowance.take(COUNTED_SHARE), (True, False), strict=True))
    asking = [
        _ask(group, summary, _mechanism(group, levels, counts, blank_is_lowest), levels)
        for group, counts in groups
        if group.units
    ]
    heard = [each for each in (yield from together(asking)) if each is not None]
    if not heard:
        return None
    usable, usable_variance = 1.0, float(counted)
    if heard[0].mechanism.symbols > levels:
        usable, usable_variance = heard[0].usable(heard[0].numbers.size / listed)
    asked = sum(each.numbers.size for each in heard) / listed
    # The weights are public, so that the mean stays unbiased.
    weights = [
        each.numbers.size * each.mechanism.truthful**2 * each.mechanism.symbols for each in heard
    ]
    pairs = [(weight / sum(weights), each) for weight, each in zip(weights, heard, strict=True)]
    mean = sum(weight * float(each.numbers.mean) for weight, each in pairs)
    held = min(max(usable, 0), 1)
    variance = sum(weight**2 * each.variance(held, asked) for weight, each in pairs)
    return mean, variance, usable, usable_variance


def _mechanism(group: Allowance, levels: int, counts: bool, lowest: bool) -> RandomisedResponse:
    if_blank = levels if counts else 0 if lowest else NO_SYMBOL
    return RandomisedResponse(Budget(group.budget.alpha), levels + counts, if_blank)


def _ask(
    group: Allowance, summary: Summary, mechanism: RandomisedResponse, levels: int
) -> Asking[_Answers | None]:
    seed = child_seed(group.seed, "dither")
    (report,) = yield [group.query((*summary, Level(levels, seed)), mechanism)]
    return _read(report, mechanism, levels, seed) if report.answered else None


def _read(report: Report, mechanism: RandomisedResponse, levels: int, seed: int) -> _Answers:
    top, parts, squares, blanks = levels - 1, [], 0.0, 0
    for parties, answers in report.blocks():
        has_level = answers[:, 0] < levels
        centred = (answers[:, 0] - top / 2) * has_level
        # Taking the dither off again leaves a rounding error that is the same for every number.
        undithered = centred / mechanism.truthful + (0.5 - uniforms(seed, parties))
        parts.append(Moments.of(undithered * (2 / top)))
        squares, blanks = squares + float((centred**2).sum()), blanks + int((~has_level).sum())
    numbers = reduce(Moments.joined, parts)
    return _Answers(mechanism, levels, numbers, squares / report.answered, blanks)


@lru_cache(maxsize=256)
def level_count(budget: Budget) -> int:
    """Two up to α of about 1.1, and then more, so that the error keeps falling."""
    return min(SYMBOL_COUNTS, key=lambda levels: _typical_variance(budget, levels))


def level_variance(budget: Budget) -> float:
    """The variance that one answer about a typical number in [-1, 1] will have."""
    return _typical_variance(budget, level_count(budget))


def counted_variance(budget: Budget) -> float:
    """The same where the users who have a value are counted too, for a mean near the middle."""
    levels = level_count(budget)
    if levels > FEW_LEVELS:
        return level_variance(budget)
    odds = math.expm1(float(budget.alpha))
    dearer = (odds + levels + 1) / (odds + levels)
    return level_variance(budget) / (1 - COUNTED_SHARE + COUNTED_SHARE / dearer)


def _typical_variance(budget: Budget, levels: int) -> float:
    odds = math.expm1(min(float(budget.alpha), LARGEST_EXPONENT))
    truthful, chance = odds / (odds + levels), levels / (odds + levels)
    # Halfway between users who all sit in the middle and users who all sit at the ends.
    mean_square = max(0.25, (levels - 1) ** 2 / 8)
    response = chance * (_uniform_variance(levels) + truthful * mean_square) / truthful**2
    return (response + 1 / 12) * (2 / (levels - 1)) ** 2


def _uniform_variance(levels: int) -> float:
    return (levels**2 - 1) / 12
