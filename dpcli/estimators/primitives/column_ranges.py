"""Where a column's rows lie: inside its bounds, or anywhere if it has none.

The range search gives such a column its bounds. A noisy histogram then shows the occupied
cells. While they are few, another one looks inside them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.noisy_means import mean_of_sums, unit_noise
from dpcli.estimators.primitives.range_search import (
    UNIT_RANGE,
    Range,
    search_range,
)
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.estimators.primitives.tails import EachRow
from dpcli.privacy.steps.regression import RowCells, Standardise
from dpcli.privacy.steps.step import as_tuple

# The chance that some empty cell passes for an occupied one.
FALSE_ALARM = 0.01
# A search for a range tests about this many cells, where a false alarm costs far more.
SEARCHED_CELLS, SEARCH_FALSE_ALARM = 96, 0.001
# The searches aim to see this share of the rows, at a cost of at least that share of the budget.
SEARCH_VISIBLE, LEAST_SEARCH = 0.0075, 0.05

# A look aims to see cells that hold this share of the rows, at a cost within these shares of the
# budget. It may cost up to the dearest share if it would otherwise miss cells with the coarsest.
WANTED_VISIBLE, COARSEST_VISIBLE = 0.03, 0.15
LOOK_SHARES, DEAREST_LOOK = (0.03, 0.15), 0.3
# The most that a look at every wanted column may cost, where a look at fewer would do.
DEAREST_WANTED = 0.23
# The number of cells, by the least share that can be seen: an even spread must still show.
CELLS = ((0.008, 64), (0.02, 32), (0.05, 16), (math.inf, 8))
# Another look follows while the rows fill at most this part of the last one.
CROWDED = 1 / 8
MOST_LOOKS = 4
# With bounds, and without: a search comes first, and what it finds is loose.
LOOK_ROUNDS, SEARCH_ROUNDS = Rounds(0, 2), Rounds(1, 4)
# Looks after the first stop when less than this share of the budget is left.
LEAST_LEFT = 0.6
# With fewer rows than this in cells that stand out, a look has not seen the column.
LEAST_SEEN = 0.5
# One cell with this share after the last look is a single value, such as the 0 of a rare event.
LUMP = 0.9
# A column is scaled so that what was seen of it reaches no farther than this. Otherwise a rare
# event would set the noise for all columns.
LONGEST_REACH = 3.0
# A column lies far from 0 if a range this many times as wide as what was seen of it leaves 0 out.
SEARCHED_MARGIN = 4.0


@dataclass(frozen=True)
class ColumnRange:
    bounds: Bounds  # declared, assumed or searched for; values are clipped to them
    seen: Bounds  # holds all the rows but those too scarce to see
    mean: float
    spread: float  # roughly the standard deviation
    lump: bool = False  # nearly all rows share one value, so the others make the fit
    searched: Range | None = None  # where the bounds were not declared
    stretch: float = 0  # rows are known to lie so many scales out, though a bin may not show them

    @classmethod
    def filling(cls, bounds: Bounds) -> "ColumnRange":
        """What is presumed of a column that nobody has looked at."""
        return cls(bounds, bounds, bounds.centre, bounds.width / math.sqrt(12))

    @property
    def scale(self) -> float:
        return max(self.spread, self.farthest(self.seen) / LONGEST_REACH)

    @property
    def extreme(self) -> float:
        """The largest size of a value, once it is centred and scaled."""
        return self.farthest(self.bounds) / self.scale

    @property
    def around_seen(self) -> Bounds:
        ends = (self.mean + SEARCHED_MARGIN * (end - self.mean) for end in self.seen)
        return self.bounds.narrowed(*ends)

    def farthest(self, ends: Bounds) -> float:
        return max(abs(end - self.mean) for end in ends)


def can_find_ranges(allowance: Allowance, bounds: Sequence[Bounds | None]) -> bool:
    """Whether the columns without bounds can be found. Depends on public numbers alone."""
    visible = _least_visible(allowance, SEARCHED_CELLS, SEARCH_FALSE_ALARM)
    return visible * list(bounds).count(None) / DEAREST_LOOK <= COARSEST_VISIBLE


def ranges_rounds(bounds: Sequence[Bounds | None]) -> Rounds:
    return SEARCH_ROUNDS if None in bounds else LOOK_ROUNDS


def find_ranges(
    allowance: Allowance,
    bounds: Sequence[Bounds | None],
    wanted: Sequence[int],
    at_least: Sequence[int] = (),
) -> Asking[tuple[list[ColumnRange], Allowance]]:
    """A range for each column, and what is left to spend.

    The columns without bounds are searched for, and the `wanted` ones looked at, if that is cheap.
    If it is not, the columns of `at_least` are tried in their place.
    """
    least_left = LEAST_LEFT * allowance.alpha
    ranges = [ColumnRange.filling(each or UNIT_RANGE) for each in bounds]
    searched = [index for index, each in enumerate(bounds) if each is None]
    if searched:
        found, allowance = yield from _search(allowance, list(map(EachRow, searched)))
        for index, each in zip(searched, found, strict=True):
            ranges[index] = each
        least_left = LEAST_LEFT * allowance.alpha
    pending = searched
    for others, most in ((at_least, DEAREST_LOOK), (wanted, DEAREST_WANTED)):
        if _worth_a_look(allowance, len({*searched, *others}), most):
            pending = sorted({*pending, *others})
    for look in range(MOST_LOOKS):
        if not pending or allowance.rounds < 1 or (look and allowance.alpha < least_left):
            break
        parts, allowance = _pay(allowance, _least_visible(allowance, 16), len(pending))
        before = [ranges[index] for index in pending]
        looks = yield from together(list(map(_look, parts, pending, before)))
        for index, (column_range, _) in zip(pending, looks, strict=True):
            ranges[index] = column_range
        pending = [index for index, (_, crowded) in zip(pending, looks, strict=True) if crowded]
    return [_settled(each) for each in ranges], allowance


def tight_ranges(
    allowance: Allowance, bounds: Sequence[Bounds | None]
) -> Asking[tuple[list[ColumnRange], Allowance]]:
    """For a mean whose noise grows with its bounds. A column far from 0 is searched for again."""
    looking = allowance.before(allowance.rounds > 2)
    ranges, rest = yield from find_ranges(looking, bounds, wanted=())
    rest = rest.until(allowance)
    far = [
        EachRow(index, each.mean)
        for index, each in enumerate(ranges)
        if each.searched and each.around_seen.clip(0) != 0
    ]
    if far and rest.rounds >= 1:
        found, rest = yield from _search(rest, far)
        for rows, each in zip(far, found, strict=True):
            ranges[rows.column] = each
    return ranges, rest


def _search(
    allowance: Allowance, columns: Sequence[EachRow]
) -> Asking[tuple[list[ColumnRange], Allowance]]:
    visible = _least_visible(allowance, SEARCHED_CELLS, SEARCH_FALSE_ALARM) * len(columns)
    share = float(np.clip(visible / SEARCH_VISIBLE, LEAST_SEARCH, DEAREST_LOOK))
    parts = zip(allowance.divide(len(columns)), columns, strict=True)
    found = yield from together([search_range(part, rows, share) for part, rows in parts])
    ranges = [_within(each, rows.centre) for rows, (each, _) in zip(columns, found, strict=True)]
    return ranges, allowance.take(share)[1]


def _within(found: Range, centre: float) -> ColumnRange:
    bounds = Bounds(centre + found.bounds.lo, centre + found.bounds.hi)
    seen = bounds.narrowed(centre + found.likely.lo, centre + found.likely.hi)
    return replace(ColumnRange.filling(seen), bounds=bounds, searched=found)


def _worth_a_look(allowance: Allowance, columns: int, most: float) -> bool:
    return _least_visible(allowance, 8) * columns / most <= COARSEST_VISIBLE


def _pay(allowance: Allowance, visible: float, columns: int) -> tuple[list[Allowance], Allowance]:
    usual = float(np.clip(visible * columns / WANTED_VISIBLE, *LOOK_SHARES))
    needed = min(visible * columns / COARSEST_VISIBLE, DEAREST_LOOK)
    spent, rest = allowance.take(max(usual, needed))
    return spent.divide(columns), rest


def _least_visible(allowance: Allowance, cells: int, false_alarm: float = FALSE_ALARM) -> float:
    """The share that a cell needs to stand out, in a histogram bought with all of `allowance`."""
    return unit_noise(allowance) * errors_to_stand_out(len(allowance.parties), false_alarm / cells)


def _histogram(allowance: Allowance, column: int, edges: Floats) -> Asking[Floats]:
    """The share of the rows in each cell; 0 where it does not stand out of the noise."""
    summary, cells = (RowCells(column, as_tuple(edges)),), len(edges) + 1
    found = yield from mean_of_sums(allowance, summary, allowance.noisy_sum(cells, "l1"))
    errors = errors_to_stand_out(len(allowance.parties), FALSE_ALARM / cells)
    return np.where(found.values > errors * np.sqrt(found.variances), found.values, 0)[0]


def _look(
    allowance: Allowance, column: int, column_range: ColumnRange
) -> Asking[tuple[ColumnRange, bool]]:
    """The range after a histogram over what was seen before, and whether it is still crowded."""
    visible = _least_visible(allowance, 16)
    cells = next(count for share, count in CELLS if visible <= share)
    edges = np.linspace(*column_range.seen, cells + 1)
    shares = yield from _histogram(allowance, column, edges[1:-1])
    if shares.sum() < LEAST_SEEN:
        return replace(column_range, lump=False), False
    first, last = np.flatnonzero(shares)[[0, -1]]
    step, middles = column_range.seen.width / cells, np.arange(cells) + 0.5
    mean = float(np.average(middles, weights=shares))
    spread = math.sqrt(np.average((middles - mean) ** 2, weights=shares) + 1 / 12)
    # The rows that did not show lie farther out than those that did.
    spread = max(spread, min(spread / shares.sum(), cells / math.sqrt(12)))
    seen = column_range.bounds.narrowed(edges[first], edges[last + 1])
    lump = bool(shares.max() > LUMP)
    column_range = ColumnRange(
        column_range.bounds,
        seen,
        column_range.seen.lo + step * mean,
        step * float(spread),
        lump,
        column_range.searched,
    )
    return column_range, last + 1 - first <= max(CROWDED, lump / 2) * cells


def _settled(column_range: ColumnRange) -> ColumnRange:
    if column_range.lump:
        return replace(column_range, seen=column_range.bounds, stretch=math.inf)
    if column_range.searched is None:
        return column_range
    reach = column_range.farthest(column_range.searched.likely)
    return replace(
        column_range, stretch=reach / column_range.scale * column_range.searched.long_tail
    )


def scaled_rows(ranges: Sequence[ColumnRange], columns: Sequence[int]) -> Standardise:
    """These columns, centred and scaled. The last of them is the response."""
    chosen = [ranges[index] for index in columns]
    return Standardise(
        columns=tuple(columns),
        lo=tuple(column_range.bounds.lo for column_range in chosen),
        hi=tuple(column_range.bounds.hi for column_range in chosen),
        centre=tuple(column_range.mean for column_range in chosen),
        scale=tuple(column_range.scale for column_range in chosen),
    )
