"""From which T, or n, privacy costs nothing under a trusted model. Ours, not the papers'."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Context, Decimal, localcontext
from functools import partial
from typing import Any

from dpcli.core.models import Model
from dpcli.rates.formulas import ONE, THEORIES
from dpcli.rates.sizes import Symbols
from dpcli.rates.terms import ARITHMETIC, UNKNOWN, as_float

# Privacy may be free, then cost again, and then be free for good. So the search walks down from
# the size that is surely enough, in this many steps, and only then bisects.
STEPS, BISECTIONS = 48, 36
HAIR, LARGEST = Decimal("1e-9"), Decimal("1e308")
DIGITS = Context(prec=7, Emax=ARITHMETIC.Emax, traps=[])


@dataclass(frozen=True)
class FreeFrom:
    """Each size holds with the other as given.

    It is None where it does not decide, lacks a number, or may be beyond a float.
    """

    formula: str  # a condition that is enough; a shift or a correlation can make less do
    users: float | None
    rows_per_user: float | None


def free_from(problem: str, x: Symbols) -> dict[Model, FreeFrom]:
    def is_free(model: Model, letter: str, size: Decimal) -> bool:
        change: dict[str, Any] = {letter: size}
        there = THEORIES[problem](replace(x, **change)).transitions[model]
        # At T = ∞ both are 0, which says nothing about n.
        return there.sampling > 0 and there.noise <= there.sampling

    found = {}
    with localcontext(ARITHMETIC):
        for model, transition in THEORIES[problem](x).transitions.items():
            least = {
                letter: as_float(_least(partial(is_free, model, letter), enough))
                for letter, enough in transition.enough.items()
            }
            found[model] = FreeFrom(transition.formula, least.get("n"), least.get("T"))
    return found


def _least(is_free: Callable[[Decimal], bool], high: Decimal) -> Decimal:
    if high <= 1:
        return ONE
    if not high < LARGEST:
        return UNKNOWN
    if not is_free(high * (1 - HAIR)):
        return DIGITS.plus(high)
    step = high ** (ONE / STEPS)
    for _ in range(STEPS):
        if not is_free(low := high / step):
            break
        high = low
    else:
        return ONE
    for _ in range(BISECTIONS):
        middle = (low * high).sqrt()
        low, high = (low, middle) if is_free(middle) else (middle, high)
    return DIGITS.plus(high)
