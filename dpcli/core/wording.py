"""Phrases that releases and messages share."""

from collections.abc import Sequence


def listed(items: Sequence[object], most: int) -> str:
    """The first `most` items, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + more
