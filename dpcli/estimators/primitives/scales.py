"""A centre and a scale for the rows of each column. They steer a fit, and enter no interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cdf import EachRow, Number, cell_counts, weighted_quantiles
from dpcli.estimators.primitives.clip import SEARCH_SHARE, NoRangeError, can_search, choose_clip
from dpcli.estimators.primitives.extent import Clip
from dpcli.estimators.primitives.sums import sum_error
from dpcli.privacy.steps.regression import Standardise

# A look counts each cell to the first share of the units, and is not made if it would miss the
# second. One round of looks takes this much of the budget at least and at most.
LOOK_ERRORS, LOOK_SHARES = (0.018, 0.045), (0.01, 0.15)
CELLS, MOST_LOOKS = 16, 4
# Looks after the first stop when less than this share of the budget is left.
LEAST_LEFT = 0.75
# The bulk is all but this share at each end. In so few cells it gets a closer look.
OUTSIDE_BULK, CROWDED = 0.06, 3
# What was seen of a column is all but this share at each end.
OUTSIDE_SEEN = 0.01
# A search for a range gains little from more than this many looks would cost. All searches take
# this much of the budget at least and at most.
LOOKS_A_SEARCH, SEARCH_SHARES = 40, (0.05, 0.24)
# A normal number's standard deviation over its mean distance from the centre.
NORMAL_SPREAD = math.sqrt(math.pi / 2)
ANY_NUMBER = Bounds(-LARGEST_BOUND, LARGEST_BOUND)


@dataclass(frozen=True)
class Scale:
    bounds: Bounds  # declared, or found
    seen: Bounds  # the part of them that holds all but a few rows
    centre: float
    spread: float  # roughly the standard deviation
    tied: bool = False  # nearly all rows share one value, and the others may lie anywhere
    clips: bool = True  # whether values are cut to the bounds
    gap: float = 0  # between two values that nearly all rows share, or the most that it could be

    @classmethod
    def filling(cls, bounds: Bounds) -> "Scale":
        """What is presumed of a column that nobody has looked at."""
        return cls(bounds, bounds, bounds.centre, bounds.width / math.sqrt(12))

    @property
    def extreme(self) -> float:
        """The largest size of a value inside the bounds, once it is centred and scaled."""
        return max(abs(end - self.centre) for end in self.bounds) / self.spread


def scaled_rows(scales: Sequence[Scale], columns: Sequence[int]) -> Standardise:
    """These columns, centred and scaled. The last of them is the response."""
    chosen = [scales[index] for index in columns]
    lo, hi = zip(*(each.bounds if each.clips else ANY_NUMBER for each in chosen), strict=True)
    centres, spreads = zip(*((each.centre, each.spread) for each in chosen), strict=True)
    return Standardise(tuple(columns), lo, hi, centres, spreads)


def can_find_ranges(allowance: Allowance, bounds: Sequence[Bounds | None]) -> bool:
    return can_search(allowance.divide(list(bounds).count(None) or 1)[0])


def scales_rounds(bounds: Sequence[Bounds | None]) -> Rounds:
    return Rounds(1, 4) if None in bounds else Rounds(0, 2)


def find_ranges(
    allowance: Allowance, numbers: Sequence[Number], share: float = SEARCH_SHARE
) -> Asking[tuple[list[Clip], Allowance]]:
    """Side by side, with at most this share for the first try."""
    if not numbers:
        return [], allowance
    parts = zip(allowance.divide(len(numbers)), numbers, strict=True)
    found = yield from together([choose_clip(part, each, None, share) for part, each in parts])
    left = sum((rest.budget for _, rest in found[1:]), found[0][1].budget)
    rest, again = replace(found[0][1], budget=left), list[Clip]()
    missed = [each for each, (clip, _) in zip(numbers, found, strict=True) if clip is None]
    # A column that is mostly 0 may show once it need not share the search with so many others.
    if missed:
        if 3 * len(missed) > len(numbers) or rest.rounds < 1:
            raise NoRangeError
        again, rest = yield from find_ranges(rest, missed, share / 2)
    return [clip or again.pop(0) for clip, _ in found], rest


def find_scales(
    allowance: Allowance, bounds: Sequence[Bounds | None], wanted: Sequence[int]
) -> Asking[tuple[list[Scale], Allowance]]:
    """Columns without bounds are searched for. Then the `wanted` get a look, if that is cheap."""
    searched = [index for index, each in enumerate(bounds) if each is None]
    cost = count_error(allowance) * len(searched) * LOOKS_A_SEARCH / LOOK_ERRORS[0]
    share = float(np.clip(cost, *SEARCH_SHARES))
    searching = allowance.before(allowance.rounds > 2)
    clips, rest = yield from find_ranges(searching, list(map(EachRow, searched)), share)
    found = dict(zip(searched, clips, strict=True))
    scales = [Scale.filling(each) if each else _of(found[at]) for at, each in enumerate(bounds)]
    windows = {at: bounds[at] or found[at].window for at in wanted}
    rest, least = rest.until(allowance), LEAST_LEFT * rest.alpha
    for look in range(MOST_LOOKS):
        error = count_error(rest) * len(windows)
        affordable = error <= LOOK_ERRORS[1] * LOOK_SHARES[1] and rest.alpha >= least
        if not windows or not affordable or rest.rounds < 1:
            break
        spent, rest = rest.take(float(np.clip(error / LOOK_ERRORS[0], *LOOK_SHARES)))
        parts = zip(spent.divide(len(windows)), windows.items(), strict=True)
        is_last = look == MOST_LOOKS - 1
        looks = yield from together(
            [_look(part, at, scales[at], window, is_last) for part, (at, window) in parts]
        )
        for at, (scale, closer) in zip(list(windows), looks, strict=True):
            scales[at] = scale
            del windows[at]
            if closer:
                windows[at] = closer
    return scales, rest


def scales_stages(whole: Allowance, rest: Allowance) -> list[Stage]:
    spent = whole.less(rest)
    return [spent.stage("found where the columns' values lie")] if spent.alpha else []


def count_error(allowance: Allowance) -> float:
    return sum_error(allowance, 1, "l1") / allowance.units


def _of(clip: Clip) -> Scale:
    """A search gives the spread of the very bulk, which is too small for a long tail."""
    spread = max(clip.spread, clip.window.width / 8)
    return Scale(clip.bounds, clip.window, clip.centre, spread, tied=not clip.spread)


def _look(
    allowance: Allowance, column: int, scale: Scale, window: Bounds, is_last: bool
) -> Asking[tuple[Scale, Bounds | None]]:
    """The scale by a histogram over the window, and a narrower window if that needs a look too."""
    # Rows are often tied at an end or at 0, so those have cells of their own.
    ties = np.array([*window, window.clip(0)])
    edges = np.union1d(np.linspace(*window, CELLS + 1), [*ties, *np.nextafter(ties, -np.inf)])[1:-1]
    found = yield from cell_counts(allowance, EachRow(column), edges)
    ends, step = np.concatenate([[window.lo], edges, [window.hi]]), window.width / CELLS
    middles, is_tie = (ends[:-1] + ends[1:]) / 2, np.diff(ends) < step / 1000
    # Less one standard error, so that the empty cells add little.
    counts = np.maximum(found.values - found.errors, 0)
    if counts.sum() < allowance.units / 3:
        return scale, None
    shares = counts / counts.sum()
    centre = float(shares @ middles)
    first, last = weighted_quantiles(middles, shares, [OUTSIDE_BULK, 1 - OUTSIDE_BULK]).tolist()
    if shares.max() > 1 - 2 * OUTSIDE_BULK and (is_last or is_tie[shares.argmax()]):
        width = scale.bounds.width
        return replace(scale, centre=centre, spread=width / 3, tied=True, gap=width), None
    distances = np.maximum(np.abs(middles - centre), step / 4)
    seen = _seen(scale, ends, shares)
    spread, fullest = NORMAL_SPREAD * float(shares @ distances), np.argsort(shares)[-2:]
    gap = float(np.ptp(middles[fullest])) if shares[fullest].sum() > 1 - 2 * OUTSIDE_BULK else 0
    scale = Scale(scale.bounds, seen, centre, spread, gap=gap)
    if last - first >= (CROWDED - 0.75) * step:
        return scale, None
    return scale, scale.bounds.narrowed(first - 0.75 * step, last + 0.75 * step)


def _seen(scale: Scale, ends: Floats, shares: Floats) -> Bounds:
    """From a look's cells. The outermost also hold the rows beyond, so say nothing of an end."""
    first, last = np.searchsorted(shares.cumsum(), [OUTSIDE_SEEN, 1 - OUTSIDE_SEEN]).tolist()
    lo = ends[first] if first else scale.seen.lo
    hi = ends[last + 1] if last < len(shares) - 1 else scale.seen.hi
    return scale.bounds.narrowed(lo, hi)
