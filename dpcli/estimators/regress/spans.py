"""Where a column's rows lie: inside its bounds, or anywhere if it has none.

A noisy histogram shows the occupied cells. While they are few, another one looks inside them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking, together
from dpcli.core.steps.regression import RowCells
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.range_search import ASSUMED_RANGE
from dpcli.estimators.regress.histograms import Histogram, histogram, least_visible
from dpcli.estimators.regress.sums import as_tuple

# The edges of the first histogram of a column without bounds. 0 has a cell of its own.
POWERS = 4.0 ** np.arange(-15, 33)
MAGNITUDES = np.concatenate([-POWERS[::-1], POWERS])
# A false alarm there would put the range out by many powers of ten.
MAGNITUDE_FALSE_ALARM = 0.001

# A look aims to see cells that hold this share of the rows, at a cost within these shares of the
# budget. It is not taken if it would miss cells that hold the coarsest share.
WANTED_VISIBLE, COARSEST_VISIBLE = 0.005, 0.16
LOOK_SHARES = (0.03, 0.18)
# The number of cells, by the least share that can be seen. A few must fit in a bell's middle.
CELLS = ((0.005, 64), (0.02, 32), (0.07, 16), (math.inf, 8))
# Another look follows while the rows fill at most this part of the last one.
CROWDED, CROWDED_WHEN_FREE = 1 / 8, 0.9
MOST_LOOKS, MOST_LOOKS_UNBOUNDED = 2, 4
# Looks after the first stop when they would leave less than this share of the budget.
LEAST_LEFT = 0.5
# With fewer rows than this in cells that stand out, a look has not seen the column.
LEAST_SEEN = 0.6
# One cell with this share after the last look is a single value, such as the 0 of a rare event.
LUMP = 0.9
# A range that was searched for is this many times as wide as the rows that were seen.
SEARCHED_MARGIN = 4.0


@dataclass(frozen=True)
class Span:
    bounds: Bounds  # declared, assumed or searched for; values are clipped to them
    seen: Bounds  # holds all the rows but those too scarce to see
    mean: float
    spread: float  # roughly the standard deviation
    lump: bool = False  # nearly all rows share one value, so the others make the fit

    @classmethod
    def filling(cls, bounds: Bounds) -> "Span":
        """What is presumed of a column that nobody has looked at."""
        return cls(bounds, bounds, bounds.centre, bounds.width / math.sqrt(12))

    def widened(self, margin: float) -> Bounds:
        """What was seen, stretched about the mean and kept inside the bounds."""
        return self.bounds.narrowed(*(self.mean + margin * (end - self.mean) for end in self.seen))


def can_search(allowance: Allowance, bounds: Sequence[Bounds | None]) -> bool:
    """Whether the columns without bounds can be found. Depends on public numbers alone."""
    visible = least_visible(allowance, len(MAGNITUDES), MAGNITUDE_FALSE_ALARM)
    return visible * list(bounds).count(None) / LOOK_SHARES[1] <= COARSEST_VISIBLE


def find_spans(
    allowance: Allowance,
    bounds: Sequence[Bounds | None],
    wanted: Sequence[int],
    at_least: Sequence[int] = (),
) -> Asking[tuple[list[Span], Allowance]]:
    """A span for each column, and what is left to spend.

    The columns without bounds are searched for, and the `wanted` ones looked at, if that is cheap.
    If it is not, the columns of `at_least` are tried in their place.
    """
    least_left = LEAST_LEFT * allowance.alpha
    spans = [Span.filling(each or ASSUMED_RANGE) for each in bounds]
    searched = [index for index, each in enumerate(bounds) if each is None]
    searched = searched if can_search(allowance, bounds) else []
    if searched:
        visible = least_visible(allowance, len(MAGNITUDES), MAGNITUDE_FALSE_ALARM)
        parts, allowance = _pay(allowance, visible, len(searched))
        found = yield from together(list(map(_magnitude, parts, searched)))
        for index, each in zip(searched, found, strict=True):
            spans[index] = each
    choices = [sorted({*searched, *others}) for others in (wanted, at_least)]
    pending = next((each for each in choices if _worth_a_look(allowance, len(each))), searched)
    for look in range(MOST_LOOKS_UNBOUNDED if searched else MOST_LOOKS):
        if not pending or (look and allowance.alpha * (1 - LOOK_SHARES[1]) < least_left):
            break
        parts, allowance = _pay(allowance, least_visible(allowance, 16), len(pending))
        before = [spans[index] for index in pending]
        looks = yield from together(list(map(_look, parts, pending, before)))
        for index, (span, _) in zip(pending, looks, strict=True):
            spans[index] = span
        pending = [index for index, (_, crowded) in zip(pending, looks, strict=True) if crowded]
    return [_settled(span, index in searched) for index, span in enumerate(spans)], allowance


def _worth_a_look(allowance: Allowance, columns: int) -> bool:
    return least_visible(allowance, 8) * columns / LOOK_SHARES[1] <= COARSEST_VISIBLE


def _pay(allowance: Allowance, visible: float, columns: int) -> tuple[list[Allowance], Allowance]:
    spent, rest = allowance.take(float(np.clip(visible * columns / WANTED_VISIBLE, *LOOK_SHARES)))
    return spent.divide(columns), rest


def _magnitude(allowance: Allowance, column: int) -> Asking[Span]:
    summary = (RowCells(column, as_tuple(MAGNITUDES)),)
    found = yield from histogram(allowance, summary, len(MAGNITUDES) + 1, MAGNITUDE_FALSE_ALARM)
    cells = found.occupied if len(found.occupied) else [int(np.argmax(found.shares))]
    # One more cell on each side, for rows too scarce to be seen here.
    edges = np.pad(MAGNITUDES, 2, mode="edge")
    lo, hi = float(edges[cells[0]]), float(edges[cells[-1] + 3])
    if hi - lo < 10 * POWERS[0]:
        return Span.filling(ASSUMED_RANGE)
    reach = max(-lo, hi)
    seen = Bounds(min(lo, 0.0), max(hi, 0.0))
    return replace(Span.filling(seen), bounds=Bounds(-4 * reach, 4 * reach))


def _look(allowance: Allowance, column: int, span: Span) -> Asking[tuple[Span, bool]]:
    """The span after a histogram over what was seen before, and whether it is still crowded."""
    visible = least_visible(allowance, 16)
    cells = next(count for share, count in CELLS if visible <= share)
    edges = np.linspace(*span.seen, cells + 1)
    found = yield from histogram(allowance, (RowCells(column, as_tuple(edges[1:-1])),), cells)
    shares = found.shares[found.occupied]
    if shares.sum() < LEAST_SEEN:
        return span, False
    first, last = _extent(found)
    step, middles = span.seen.width / cells, found.occupied + 0.5
    mean = float(np.average(middles, weights=shares))
    spread = math.sqrt(np.average((middles - mean) ** 2, weights=shares) + 1 / 12)
    seen = span.bounds.narrowed(edges[first], edges[last + 1])
    lump = bool(shares.max() > LUMP) and first == last
    span = Span(span.bounds, seen, span.seen.lo + step * mean, step * spread, lump)
    crowded = CROWDED_WHEN_FREE if allowance.model == Model.NONE else CROWDED
    return span, last + 1 - first <= crowded * cells


def _extent(found: Histogram) -> tuple[int, int]:
    """The first and last cell that hold rows, with thin tails that only show when added up."""
    first, last = int(found.occupied[0]), int(found.occupied[-1])
    cells = len(found.shares)
    below = [start for start in range(first) if found.holds_some(slice(0, start + 1))]
    above = [end for end in range(last + 1, cells) if found.holds_some(slice(end, cells))]
    return (
        min(below) // 2 if below else first,
        (max(above) + cells) // 2 if above else last,
    )


def _settled(span: Span, searched: bool) -> Span:
    if span.lump:
        return replace(Span.filling(span.bounds), lump=True)
    return replace(span, bounds=span.widened(SEARCHED_MARGIN)) if searched else span
