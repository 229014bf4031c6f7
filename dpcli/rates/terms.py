"""The terms that rates are built from, in arithmetic that holds numbers of any size."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal

# Exponents of 18 digits hold e^(−nα²) where a float gives 0. With no traps, T = ∞ needs no case
# of its own, and a number that was left out travels through a formula as NaN.
ARITHMETIC = Context(prec=40, Emax=MAX_EMAX, Emin=MIN_EMIN, traps=[])
UNKNOWN = Decimal("NaN")
# Stands for anything smaller, so that a floor still lies above the 0 of a term at T = ∞.
TINY = Decimal(f"1e{MIN_EMIN}")
# Well above TINY, so that no multiple of that stand-in is reported as if it were a value.
SMALLEST_EXPONENT = MIN_EMIN // 10


@dataclass(frozen=True)
class Term:
    """A formula with its value. Of a max or a min, `in_force` is the part that gives the value."""

    formula: str
    value: Decimal
    regime: str
    part: str | None = None

    @property
    def in_force(self) -> str:
        return self.part or self.formula


def largest(*terms: Term) -> Term:
    return _choose("max", max, terms)


def smallest(*terms: Term) -> Term:
    return _choose("min", min, terms)


def _choose(name: str, choose: Callable[..., Term], terms: tuple[Term, ...]) -> Term:
    formula = f"{name}({', '.join(term.formula for term in terms)})"
    if any(term.value.is_nan() for term in terms):
        return Term(formula, UNKNOWN, "")
    chosen = choose(terms, key=lambda term: term.value)
    return replace(chosen, formula=formula, part=chosen.in_force)


def overruled(term: Term, limit: Term) -> Term:
    """`term` under its own formula, with the value and the regime of a limit that it passed."""
    return replace(limit, formula=term.formula, part=limit.in_force)


def exp(exponent: Decimal) -> Decimal:
    return exponent if exponent.is_nan() else max(exponent.exp(ARITHMETIC), TINY)


def as_decimal(number: float | None) -> Decimal:
    """The number as it was typed: 0.1 is one tenth."""
    return UNKNOWN if number is None else Decimal(repr(float(number)))


def as_float(number: Decimal) -> float | None:
    """The nearest finite float, which is 0 below 5e-324; None if the number is unknown."""
    if number.is_nan():
        return None
    return max(-sys.float_info.max, min(float(number), sys.float_info.max))


def log10(number: Decimal) -> float | None:
    """None if the number is unknown, 0, or too small even for this arithmetic."""
    if number.is_nan() or number == 0 or number.adjusted() < SMALLEST_EXPONENT:
        return None
    return float(number.log10(ARITHMETIC))
