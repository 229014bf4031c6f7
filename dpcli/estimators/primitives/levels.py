"""A local mean: each user rounds a number to a few levels and sends one by randomised response."""

import math
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.moments import Moments
from dpcli.core.public_random import child_seed, uniforms
from dpcli.core.queries import Asking, Report
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.calibration import LARGEST_EXPONENT
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Level
from dpcli.privacy.steps.step import Summary

SYMBOL_COUNTS = sorted({round(2 ** (step / 8)) for step in range(8, 161)})
# Thresholds in this outer share of a window show how many users may lie beyond its edge.
EDGE_SHARE = 0.2


@dataclass(frozen=True)
class Levels:
    """The answers of those who sent one."""

    mechanism: RandomisedResponse
    signal: float  # the chance that a symbol is a true one
    unbiased: Moments  # of an unbiased estimate of each user's number in [-1, 1]
    mean_square: float  # of the symbols' distances from the middle one
    # For the lowest level and the highest: those whose dither seldom rounds towards it, and how
    # many of them sent it.
    edges: Ints

    def noise_variance(self) -> float:
        """The average variance of `unbiased`, given the users' numbers."""
        top, truthful = self.mechanism.symbols - 1, self.signal
        true = (self.mean_square - (1 - truthful) * _uniform_variance(top + 1)) / truthful
        return _variance(top + 1, truthful, min(max(true, 0), top**2 / 4))


def ask_levels(allowance: Allowance, summary: Summary) -> Asking[Levels | None]:
    """Ask each user for its summary: one number, clipped to [-1, 1]. None if nobody answers."""
    mechanism = level_mechanism(allowance.budget)
    seed = child_seed(allowance.seed, "dither")
    (report,) = yield [allowance.query((*summary, Level(mechanism.symbols, seed)), mechanism)]
    return _read(report, mechanism, allowance.signal(mechanism), seed) if report.answered else None


def _read(report: Report, mechanism: RandomisedResponse, signal: float, seed: int) -> Levels:
    top, parts, squares, edges = mechanism.symbols - 1, [], 0.0, np.zeros((2, 2), np.int64)
    for parties, answers in report.blocks():
        symbols, dithers = answers[:, 0], uniforms(seed, parties)
        centred = symbols - top / 2
        # Taking the dither off again leaves a rounding error that is the same for every number.
        parts.append(Moments.of((centred / signal + (0.5 - dithers)) * (2 / top)))
        squares += float((centred**2).sum())
        sides = (dithers > 1 - EDGE_SHARE, 0), (dithers < EDGE_SHARE, top)
        edges += [[near.sum(), (near & (symbols == level)).sum()] for near, level in sides]
    return Levels(
        mechanism, signal, reduce(Moments.joined, parts), squares / report.answered, edges
    )


@lru_cache(maxsize=256)
def level_mechanism(budget: Budget) -> RandomisedResponse:
    """Two symbols up to α of about 1.1, and then more, so that the error keeps falling."""
    odds = math.expm1(min(float(budget.alpha), LARGEST_EXPONENT))

    def variance(symbols: int) -> float:
        return _typical_variance(symbols, odds / (odds + symbols))

    return RandomisedResponse(Budget(budget.alpha), min(SYMBOL_COUNTS, key=variance))


def level_variance(budget: Budget) -> float:
    """The variance that one answer about a typical number in [-1, 1] will have."""
    mechanism = level_mechanism(budget)
    return _typical_variance(mechanism.symbols, mechanism.truthful)


def _typical_variance(symbols: int, truthful: float) -> float:
    # Halfway between users who all sit in the middle and users who all sit at the ends.
    return _variance(symbols, truthful, max(0.25, (symbols - 1) ** 2 / 8))


def _variance(symbols: int, truthful: float, mean_square: float) -> float:
    """`mean_square` is that of the true levels' distances from the middle one."""
    response = (1 - truthful) * (_uniform_variance(symbols) + truthful * mean_square) / truthful**2
    return (response + 1 / 12) * (2 / (symbols - 1)) ** 2


def _uniform_variance(symbols: int) -> float:
    return (symbols**2 - 1) / 12
