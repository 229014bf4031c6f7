"""How much noise a budget buys. Every rounding here goes towards more noise."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import lru_cache

from dpcli.core.budget import Budget, Concentrated

# Randomised response keeps the truth with a probability that is a whole number of these parts.
ODDS_PARTS = 2**62
# e^60 exceeds any odds that 62 bits can express, so a larger α is treated as this one.
LARGEST_EXPONENT = 60
DIGITS = 60
# Far more than the rounding error of a few operations at that many digits.
SLACK = Fraction(1, 10**45)


@lru_cache(maxsize=1024)
def truthful_parts(alpha: Fraction, symbols: int) -> int:
    """The largest p, in ODDS_PARTS, with 1 + p·symbols/(1 − p) ≤ e^α."""
    with localcontext(prec=DIGITS):
        odds = Fraction(_decimal(min(alpha, Fraction(LARGEST_EXPONENT))).exp()) * (1 - SLACK)
    return max(0, math.floor(ODDS_PARTS * (odds - 1) / (odds - 1 + symbols)))


def laplace_scale(alpha: Fraction, l1_sensitivity: int) -> int:
    """The scale at which discrete Laplace noise is α-private."""
    return math.ceil(l1_sensitivity / alpha)


def gaussian_scale(budget: Budget, l2_sensitivity: int) -> int:
    """The σ at which discrete Gaussian noise is (α, δ)-private, in any dimension and for any α.

    That noise is ρ-zCDP with ρ = Δ²/(2σ²) (Canonne, Kamath and Steinke 2020).
    """
    return ceil_sqrt(math.ceil(l2_sensitivity**2 / (2 * concentrated_budget(budget))))


@lru_cache(maxsize=1024)
def concentrated_budget(budget: Budget) -> Fraction:
    """A ρ for which ρ-zCDP implies (α, δ)-privacy, or that of a budget which is one already.

    For every Rényi order a > 1 it does so when aρ + ln(1 − 1/a) − ln(aδ)/(a − 1) ≤ α (same
    paper). Any order is sound, so floats pick a good one and decimals then work out its ρ.
    """
    if isinstance(budget, Concentrated):
        return budget.alpha**2 / 2
    alpha = float(budget.alpha)
    log_delta = math.log(budget.delta.numerator) - math.log(budget.delta.denominator)

    def rho_at(order: float) -> float:
        penalty = math.log1p(-1 / order) - (math.log(order) + log_delta) / (order - 1)
        return (alpha - penalty) / order

    order = Decimal(max((1 + 2 ** (step / 8) for step in range(-120, 480)), key=rho_at))
    with localcontext(prec=DIGITS):
        penalty = (1 - 1 / order).ln() - (order * _decimal(budget.delta)).ln() / (order - 1)
    return (budget.alpha - Fraction(penalty) - SLACK) / Fraction(order)


def ceil_sqrt(number: int) -> int:
    return math.isqrt(number - 1) + 1


def _decimal(number: Fraction) -> Decimal:
    return Decimal(number.numerator) / Decimal(number.denominator)
