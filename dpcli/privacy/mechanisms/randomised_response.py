"""Randomised response."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.privacy.calibration import ODDS_PARTS, truthful_parts
from dpcli.privacy.clipping import symbols_of
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import FAR, PROOF, Mechanism, WorstCase
from dpcli.privacy.steps.step import WIDEST

NO_SYMBOL = -1


class RandomisedResponse(Mechanism, frozen=True):
    """A party of one unit keeps its symbol with probability p, or else sends one of K uniformly.

    α-private: whatever the data, a symbol is sent with probability (1 − p)/K or p + (1 − p)/K,
    and p is rounded down until their ratio is at most e^α. A unit with no symbol sends a uniform
    one, whose chance 1/K lies between those two.
    """

    symbols: int = 2
    if_blank: int = NO_SYMBOL  # the symbol of a unit that has no usable row

    @property
    def truthful_parts(self) -> int:
        return truthful_parts(self.budget.alpha, self.symbols)

    @property
    def truthful(self) -> float:
        """The chance that the true symbol is kept; otherwise a uniform one is sent."""
        return self.truthful_parts / ODDS_PARTS

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        truth = symbols_of(data, self.symbols)
        if len(truth) != len(sizes):
            raise ValueError("randomised response is for parties of one unit")
        return truth[:, None]

    def blank_totals(self) -> Ints:
        return np.array([self.if_blank])

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        kept = entropy.coins(self.truthful_parts, ODDS_PARTS, len(totals))
        kept &= totals[:, 0] != NO_SYMBOL
        return np.where(kept, totals[:, 0], entropy.below(self.symbols, len(totals)))[:, None]

    def check(self, local: bool) -> None:
        require(local, "randomised response is for single users, not sites")
        require(2 <= self.symbols <= WIDEST, "a number of symbols is out of range")
        require(NO_SYMBOL <= self.if_blank < self.symbols, "a blank's symbol is out of range")

    @property
    def draws(self) -> int:
        return 1

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return 0 <= numbers[0] < self.symbols

    def consent(self) -> str:
        answer = (
            "one yes or no" if self.symbols == 2 else f"one of {self.symbols:,} possible answers"
        )
        return (
            f"{answer}, which follows the result with a chance of {100 * self.truthful:.3g}% and "
            "is otherwise drawn at random (randomised response)"
        )

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        pure = Budget(budget.alpha)
        yield WorstCase("randomised response", cls(pure), -FAR, FAR)
        yield WorstCase("randomised response, 5 symbols", cls(pure, 5), -FAR, FAR)
        yield WorstCase("randomised response, blank", cls(pure), None, FAR)

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        stray = np.sign(sent - np.clip(sent, 0, self.symbols - 1))
        matches = (sent == second).astype(float) - (sent == first)
        return (float(self.budget.alpha) * matches + PROOF * stray * np.sign(second - first))[:, 0]


def bit_signal(alpha: Fraction | float) -> float:
    """tanh(α/2): the share of a yes-or-no answer that survives randomised response."""
    return math.tanh(alpha / 2)
