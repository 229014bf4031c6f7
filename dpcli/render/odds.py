"""The table of a logistic regression's odds ratios."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dpcli.core.release import Release
from dpcli.core.text import printable
from dpcli.core.wording import to_precision

if TYPE_CHECKING:
    from rich.console import RenderableType

# Ratios beyond this, or below its inverse, are all alike to a reader.
LARGEST_SHOWN = 1e6


def odds_table(release: Release) -> Iterator["RenderableType"]:
    """For the features, from the intervals that the table of coefficients shows."""
    from rich import box
    from rich.table import Table

    if all(each.odds_ratio_interval is None for each in release.estimates):
        return
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("term", overflow="fold")
    table.add_column("odds ratio", justify="right", style="bold cyan", no_wrap=True)
    table.add_column("95% interval", justify="right", overflow="fold")
    for each in release.estimates[1:]:
        lo, hi = each.population_interval or each.interval
        ratio, *ends = (_ratio(log_odds, (hi - lo) / 4) for log_odds in (each.estimate, lo, hi))
        table.add_row(printable(each.name), ratio, " to ".join(ends))
    yield from ("", table)


def _ratio(log_odds: float, error: float) -> str:
    if abs(log_odds) > math.log(LARGEST_SHOWN):
        return f"> {LARGEST_SHOWN:,.0f}" if log_odds > 0 else f"< {1 / LARGEST_SHOWN:f}"
    ratio = math.exp(log_odds)
    # However wide the interval, a ratio keeps two digits.
    return to_precision(ratio, ratio * min(error, 1))
