"""The one check of a number that a user gives."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Rational
from typing import Any

from dpcli.core.errors import UsageError


@dataclass(frozen=True)
class Number:
    """What a numeric option may be."""

    wanted: str
    allows: Callable[[float], bool]
    example: str
    whole: bool = False

    def check(self, flag: str, given: Any) -> Any:
        """`given` as an int where it must be whole, and otherwise as a float."""
        check_quotable(flag, given)
        number = math.nan
        if not isinstance(given, str | bytes | bool):
            with suppress(TypeError, ValueError, OverflowError):
                number = float(given)
        if not self.allows(number) or (self.whole and not number.is_integer()):
            raise UsageError(
                f"{flag} must be {self.wanted}, not '{given}'. Try {flag} {self.example}."
            )
        return int(given) if self.whole else number

    def read(self, flag: str, given: Any) -> Any:
        """`check`, for a number that may also be given as text."""
        return self.check(flag, from_text(given))


def check_quotable(flag: str, given: Any) -> None:
    """Python will not spell a number of thousands of digits, not even in a refusal of it."""
    if isinstance(given, Rational | list | tuple | set | dict):
        try:
            repr(given)
        except ValueError:
            raise UsageError(f"{flag} has a number of thousands of digits. Shorten it.") from None
        except RecursionError:
            raise UsageError(f"{flag} is nested too deeply. Give plain values.") from None


def from_text(given: Any) -> Any:
    """The number that a text spells. Anything else stays as it is, for `check` to refuse."""
    if isinstance(given, str):
        with suppress(ValueError):
            number = int(given) if given.isdecimal() else float(given.replace("∞", "inf"))
            # float() reads 1e999 as infinity, which is not what was typed.
            if abs(number) != math.inf or not any(map(str.isdigit, given)):
                return number
    return given


def whole(example: int, least: int = 1, most: float = math.inf) -> Number:
    limits = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
    return Number(f"a whole number {limits}", lambda x: least <= x <= most, str(example), True)


def between(least: str, most: str, example: str) -> Number:
    """The limits are text, to be shown as they are written."""
    wanted = f"a number from {least} to {most}"
    return Number(wanted, lambda x: float(least) <= x <= float(most), example)


def positive(example: str) -> Number:
    return Number("a finite number above 0", lambda x: 0 < x < math.inf, example)


def from_zero(example: str) -> Number:
    return Number("a finite number from 0 up", lambda x: 0 <= x < math.inf, example)


SEED = whole(1, least=0)
