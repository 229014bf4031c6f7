"""Phrases that releases and messages share."""

import math
from collections.abc import Sequence


def listed(items: Sequence[object], most: int) -> str:
    """The first `most` items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more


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
