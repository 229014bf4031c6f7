"""A local mean: each user rounds a number to a few levels and sends one by randomised response."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.public_random import child_seed, uniforms
from dpcli.core.queries import Asking
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.calibration import LARGEST_EXPONENT
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Level
from dpcli.privacy.steps.step import Summary

SYMBOL_COUNTS = sorted({round(2 ** (step / 8)) for step in range(8, 161)})


@dataclass(frozen=True)
class Levels:
    """The answers of those who sent one."""

    mechanism: RandomisedResponse
    signal: float  # the chance that a symbol is a true one
    parties: Ints
    symbols: Ints
    dithers: Floats  # the public uniform numbers that the users rounded with

    def unbiased(self) -> Floats:
        """For each user, an unbiased estimate of its number in [-1, 1]."""
        top = self.mechanism.symbols - 1
        # Taking the dither off again leaves a rounding error that is the same for every number.
        centred = (self.symbols - top / 2) / self.signal + (0.5 - self.dithers)
        return centred * (2 / top)

    def noise_variance(self) -> float:
        """The average variance of `unbiased`, given the users' numbers."""
        top, truthful = self.mechanism.symbols - 1, self.signal
        sent = float(np.mean((self.symbols - top / 2) ** 2)) if top > 1 else 0.25
        true = (sent - (1 - truthful) * _uniform_variance(top + 1)) / truthful
        return _variance(top + 1, truthful, min(max(true, 0), top**2 / 4))


def ask_levels(allowance: Allowance, summary: Summary) -> Asking[Levels]:
    """Ask each user for its summary: one number, clipped to [-1, 1]."""
    mechanism = level_mechanism(allowance.budget)
    seed = child_seed(allowance.seed, "dither")
    (report,) = yield [allowance.query((*summary, Level(mechanism.symbols, seed)), mechanism)]
    return Levels(
        mechanism,
        allowance.signal(mechanism),
        report.parties,
        report.values[:, 0],
        uniforms(seed, report.parties),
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
