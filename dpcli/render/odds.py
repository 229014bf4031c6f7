"""The table of a logistic regression's odds ratios."""

import math

from dpcli.core.release import Release
from dpcli.core.wording import to_precision
from dpcli.render.group_table import Listing

# Ratios beyond this, or below its inverse, are all alike to a reader.
LARGEST_SHOWN = 1e6


def odds_listing(release: Release) -> Listing | None:
    """For the features, from the intervals that the table of coefficients shows."""
    features, ratios, spans = release.estimates[1:], [], []
    if all(each.odds_ratio_interval is None for each in features):
        return None
    for each in features:
        lo, hi = each.population_interval or each.interval
        ratio, *ends = (_ratio(log_odds, (hi - lo) / 4) for log_odds in (each.estimate, lo, hi))
        ratios.append(ratio)
        spans.append(" to ".join(ends))
    return Listing(features, "term", {"odds ratio": ratios, "95% interval": spans})


def _ratio(log_odds: float, error: float) -> str:
    if abs(log_odds) > math.log(LARGEST_SHOWN):
        return f"> {LARGEST_SHOWN:,.0f}" if log_odds > 0 else f"< {1 / LARGEST_SHOWN:f}"
    ratio = math.exp(log_odds)
    # However wide the interval, a ratio keeps two digits.
    return to_precision(ratio, ratio * min(error, 1))
