"""Phrases that releases and messages share."""

import math
from collections.abc import Callable, Sequence

LONGEST_QUOTE = 60
# Spells a value, given its error.
Rounding = Callable[[float, float], str]


def listed(items: Sequence[object], most: int) -> str:
    """The first `most` items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


def quoted(text: str) -> str:
    """Another's text, which can neither close its own quotes nor fill the screen."""
    return repr(text[:LONGEST_QUOTE]) + "…" * (len(text) > LONGEST_QUOTE)


def as_sentence(text: str) -> str:
    """With a capital first, unless that is a symbol such as α."""
    return text[:1].upper() + text[1:] if text[:1].isascii() else text


def plain_number(value: float) -> str:
    """Six digits, but never fewer than reach to the hundredths."""
    return f"{round(value, 2):,.15g}" if 1e4 <= abs(value) < 1e13 else f"{value:,.6g}"


def roughly(value: float) -> str:
    return plain_number(float(f"{value:.2g}"))


def percent(share: float) -> str:
    return f"{roughly(100 * share)}%"


def to_precision(value: float, error: float) -> str:
    """`value` with no more digits than two significant ones of `error` support."""
    if not error > 0:
        return f"{value:.6g}"
    places = 1 - math.floor(math.log10(error))
    rounded = round(value, places) + 0.0  # adding 0.0 turns -0.0 into 0.0
    if abs(rounded) < 1e9 and places <= 8:
        return f"{rounded:,.{max(places, 0)}f}"
    digits = math.floor(math.log10(abs(rounded))) + places if rounded else 0
    return f"{rounded:.{min(max(digits, 0), 15)}e}"


def budget_words(alpha: float, delta: float, digits: int = 12) -> str:
    return f"α = {alpha:.{digits}g}" + (f", δ = {delta:.{digits}g}" if delta else "")


def span(ends: Sequence[float], error: float) -> str:
    return " to ".join(to_precision(end, error) for end in ends)
