"""Privacy budgets, as exact fractions."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from dpcli.core.numbers import Number, between

Amount = float | str | Fraction

# Outside these limits the noise is either all there is or nothing at all.
SMALLEST_ALPHA = Fraction(1, 10**6)
LARGEST_ALPHA = Fraction(10**6)
# Past this α, e^α outgrows a float.
LARGEST_GROWTH = 600
ALPHA = between("1e-6", "1e6", "1")
DELTA = Number("at least 0 and below 1", lambda x: 0 <= x < 1, "1e-6")


@dataclass(frozen=True)
class Budget:
    """An (α, δ) pair. Costs add up by basic composition."""

    alpha: Fraction
    delta: Fraction = Fraction(0)

    def __add__(self, other: "Budget") -> Self:
        return type(self)(self.alpha + other.alpha, self.delta + other.delta)

    def __sub__(self, other: "Budget") -> Self:
        return type(self)(self.alpha - other.alpha, self.delta - other.delta)

    def __mul__(self, share: Fraction) -> Self:
        return type(self)(self.alpha * share, self.delta * share)

    def covers(self, cost: "Budget") -> bool:
        return cost.alpha <= self.alpha and cost.delta <= self.delta

    def for_two_changes(self) -> "Budget":
        """(2α, (1 + e^α)δ), rounded up. A replacement is a removal and then an addition."""
        if not self.delta or self.alpha > LARGEST_GROWTH:
            return Budget(2 * self.alpha, Fraction(bool(self.delta)))
        growth = Fraction(math.ceil(math.exp(self.alpha) * (1 + 1e-12) * 10**12), 10**12)
        return Budget(2 * self.alpha, min((1 + growth) * self.delta, Fraction(1)))


@dataclass(frozen=True)
class Concentrated(Budget):
    """ρ = α²/2 in zero-concentrated privacy. Its δ only says that noise may be Gaussian.

    It is spent like any other, as parts whose α add up have ρ that add up to less.
    """


NOTHING = Budget(Fraction(0))


def parse_budget(alpha: Amount, delta: Amount = 0) -> Budget:
    """The budget as it was typed: 0.1 is one tenth, not the nearest float."""
    return Budget(parse_amount(ALPHA, "--alpha", alpha), parse_amount(DELTA, "--delta", delta))


def parse_amount(rule: Number, flag: str, amount: Amount) -> Fraction:
    number = rule.read(flag, amount)
    # Through a float, so that an exponent of a billion is not written out in digits.
    return amount if isinstance(amount, Fraction) else Fraction(repr(number))
