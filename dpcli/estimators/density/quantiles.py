"""A density's quantiles, with intervals that allow for noise, smoothing and ties."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.units import Floats
from dpcli.estimators.density import BINS
from dpcli.estimators.density.shape import GRID, Curves, cosine_integrals
from dpcli.estimators.density.spectrum import Terms
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import exact_averages
from dpcli.estimators.primitives.exact import exact_quantiles
from dpcli.privacy.steps.density import cosines
from dpcli.privacy.steps.regression import RowCells

# More standard errors than one place needs, since in a flat tail many places could end an interval.
LIMIT_ERRORS = 2.5
# An interval that reaches the end of a range that was found goes on by this many times its width.
BEYOND_RANGE = 2


@dataclass(frozen=True)
class Reading:
    value: float
    interval: tuple[float, float]
    # If the quantile may lie at an end of the range or beyond, a limit on the share that does.
    outside: float = 0.0


def read_quantiles(curves: Curves, bounds: Bounds, shares: Sequence[float]) -> list[Reading]:
    """From the noisy terms alone, at no further cost."""
    if not shares:
        return []
    terms, readings = curves.series.measured, []
    below, above = _limit(terms, -1), _limit(terms, 1)
    for share in shares:
        first, last = GRID[above < share].max(initial=0), GRID[below >= share].min(initial=1)
        # The terms place every row at the centre of its bin.
        ends = sorted([first - 0.5 / BINS, last + 0.5 / BINS])
        # The ripples beside a tie can carry the curve's own quantile past the limits.
        places = np.array([np.clip(curves.quantile(share), *ends), *ends])
        value, lo, hi = map(bounds.clip, bounds.lo + bounds.width * places)
        lo, hi = _with_roundings(lo, hi, 2 * bounds.width / len(terms))
        outside = max(above.min() * (first == 0), (1 - below[:-1].max()) * (last == 1))
        readings.append(Reading(value, (bounds.clip(lo), bounds.clip(hi)), float(min(outside, 1))))
    return readings


def past_the_ends(reading: Reading, found: Bounds, declared: Bounds | None) -> Reading:
    """No answer places a quantile beyond a range that was found, so its interval is not tight."""
    if not reading.outside:
        return reading
    (lo, hi), reach = reading.interval, BEYOND_RANGE * found.width
    ends = (lo - reach * (lo <= found.lo), hi + reach * (hi >= found.hi))
    lo, hi = map(declared.clip, ends) if declared else ends
    return replace(reading, interval=(lo, hi))


def exact_readings(allowance: Allowance, shares: Sequence[float]) -> Asking[list[Reading]]:
    """Without privacy, from the rows. The interval is Woodruff's, for the sampling of units."""
    if not shares:
        return []
    values = (yield from exact_quantiles(allowance, shares)).tolist()
    # At a tie the share up to the value and the share below it both have an error.
    ranks = yield from together(
        [
            exact_averages(allowance, (RowCells(0, (value, math.nextafter(value, math.inf))),))
            for value in values
        ]
    )
    ends = [
        (share - less.margin, share + greater.margin)
        for share, (less, _, greater) in zip(shares, ranks, strict=True)
    ]
    intervals = yield from exact_quantiles(allowance, np.clip(ends, 0, 1).ravel().tolist())
    return [
        Reading(value, (lo, hi))
        for value, (lo, hi) in zip(values, intervals.reshape(-1, 2).tolist(), strict=True)
    ]


def _limit(terms: Terms, side: int) -> Floats:
    """The lower (-1) or upper (1) limit of the distribution function on the grid.

    It is the nearer of two. Vaaler's polynomials enclose a step, so they hold for any shape, but
    they allow for a tie of all the mass that one half wave spans. The other allows for the
    largest tie that the last terms leave room for: a tie of p at an end gives them a mean square
    of 2p².
    """
    orders, cell = np.arange(1.0, len(terms) + 1), 1 / (len(terms) + 1)
    part, integrals = orders * cell, cosine_integrals(GRID, orders)
    vaaler = np.pi * part * (1 - part) / np.tan(np.pi * part) + part
    enclosing = integrals * vaaler + side * cell * (1 - part) * cosines(GRID, orders)
    largest_tie = math.sqrt(np.mean(terms.values[len(terms) // 2 :] ** 2) / 2)
    errors = LIMIT_ERRORS * np.sqrt(terms.variances)
    reaches = [
        side * (weights @ terms.values) + slack + np.linalg.norm(weights * errors, axis=1)
        for weights, slack in ((enclosing, cell), (integrals, largest_tie))
    ]
    return GRID + side * np.minimum(*reaches)


def _with_roundings(lo: float, hi: float, unseen: float) -> tuple[float, float]:
    """Values that were rounded to a step below `unseen` leave no trace in the terms.

    Their quantile is the smooth one, rounded. This allows for every such power of ten that matters.
    """
    digits = -math.floor(math.log10(unseen))
    ends = [round(float(end), digits + more) for end in (lo, hi) for more in range(3)]
    return min(lo, *ends), max(hi, *ends)
