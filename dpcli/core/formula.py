"""A statistic that is a function of the means of a row's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dpcli.core.bounds import Bounds

# The factors of a term. The columns are numbered from 1.
ONE, PER_USER = 0, -1


@dataclass(frozen=True)
class Formula:
    """Its functions use arithmetic alone, so that they take arrays, and complex numbers too."""

    terms: Sequence[tuple[int, int]]  # the last is the size, by which the others are divided
    # Takes the means of the other terms, that size, and the columns' scales.
    value: Callable[[Sequence[Any], Any, Sequence[float]], Any]
    # From the first column's bounds, if it has any: the least and the most that it can be.
    limits: Callable[[Bounds | None], Bounds]
    # The means that a term has when the columns are centred and scaled. None: they are not.
    usual: Sequence[float] | None = None
    # From the same means: the divisors in `value`, which must be clearly above 0.
    divisors: Sequence[Callable[[Sequence[Any]], Any]] = ()
    # From rough means: a matrix that turns the terms into ones of like size and weight.
    balance: Callable[[Sequence[float]], Sequence[Sequence[float]]] | None = None
    margin: float = 1  # widens the cap, where all who pass it pull the same way
    keeps_any_row: bool = True  # no cap lies below what one row within the bounds can add
    root: bool = False  # the figure is the square root of `value`
