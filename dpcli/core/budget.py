"""Privacy budgets, as exact fractions."""

from dataclasses import dataclass
from fractions import Fraction

from dpcli.core.errors import UsageError

Amount = float | str | Fraction

# Outside these limits the noise is either all there is or nothing at all.
SMALLEST_ALPHA = Fraction(1, 10**6)
LARGEST_ALPHA = Fraction(10**6)


@dataclass(frozen=True)
class Budget:
    """An (α, δ) pair. Costs add up by basic composition."""

    alpha: Fraction
    delta: Fraction = Fraction(0)

    def __add__(self, other: "Budget") -> "Budget":
        return Budget(self.alpha + other.alpha, self.delta + other.delta)

    def __sub__(self, other: "Budget") -> "Budget":
        return Budget(self.alpha - other.alpha, self.delta - other.delta)

    def covers(self, cost: "Budget") -> bool:
        return cost.alpha <= self.alpha and cost.delta <= self.delta


def parse_budget(alpha: Amount, delta: Amount = 0) -> Budget:
    """The budget as it was typed: 0.1 is one tenth, not the nearest float."""
    exact_alpha, exact_delta = _exact(alpha), _exact(delta)
    if exact_alpha is None or not SMALLEST_ALPHA <= exact_alpha <= LARGEST_ALPHA:
        raise UsageError(f"--alpha must be a number from 1e-6 to 1e6, not {alpha}. Try --alpha 1.")
    if exact_delta is None or not 0 <= exact_delta < 1:
        raise UsageError(f"--delta must be at least 0 and below 1, not {delta}. Try --delta 1e-6.")
    return Budget(exact_alpha, exact_delta)


def _exact(amount: Amount) -> Fraction | None:
    if isinstance(amount, Fraction):
        return amount
    try:
        # Through a float, so that an exponent of a billion is not written out in digits.
        return Fraction(repr(float(amount)))
    except (ValueError, TypeError, OverflowError):
        return None
