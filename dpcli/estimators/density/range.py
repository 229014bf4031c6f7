"""Tightening a searched range for a density, whose basis spreads its detail over all of it.

The search gives a rough range that holds 0. A centre is found in it, and then each side's tail.
"""

import math

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.models import Model
from dpcli.core.notes import RANGE_SEARCHED, Note, Stage, range_doubtful
from dpcli.core.queries import Asking, together
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball_search import share_for
from dpcli.estimators.primitives.exact import exact_quantiles
from dpcli.estimators.primitives.locate import locate
from dpcli.estimators.primitives.quantiles import quantile_cell, quantile_rounds, rank_error
from dpcli.estimators.primitives.range_search import (
    MOST_OUTSIDE,
    Range,
    can_search,
    search_range,
    search_rounds,
)
from dpcli.estimators.primitives.tails import (
    EachRow,
    Sizes,
    measure_sides,
    measure_tails,
    tails_rounds,
)
from dpcli.estimators.primitives.threshold_questions import ThresholdCounts, ask_above
from dpcli.privacy.steps.basic import Excess, GridCell, Norm, Rescale
from dpcli.privacy.steps.density import RowQuantiles
from dpcli.privacy.steps.step import Summary

# A local user speaks for its rows but this share at each end.
OWN_TAIL = 0.01
ENDS = (OWN_TAIL, 1 - OWN_TAIL)
MIDDLE = (RowQuantiles((0.5,)),)
# A side goes this many times as far as the last rows that are seen. Under a local model those are
# the ends of all but this share of the users on that side.
MARGIN, LOCAL_MARGIN, LOCAL_LEFT_OUT = 2.0, 1.5, 0.1
# A side that holds nothing has this share of the other.
LEAST_SIDE = 0.05
CELLS = 2**16
# Without privacy, at most this share lies beyond each end.
EXACT_TAIL = 0.001

# Local search: the information that the centre and each side take, over the root of all there is.
CENTRE_COST, SIDE_COST = 3.0, 1.9
CENTRE_ROUNDS, CENTRE_POINTS = 10, [0.2, 0.5, 0.8]
BRIEF_CENTRE = Rounds(3, 5)
# Central and federated search: the share by which the median may miss, and a side's information.
CENTRE_ERROR, SIDE_INFORMATION, LEAST_SHARE = 0.45, 900, 0.02
# The information for the rough range, which need not see the tails, within these shares.
ROUGH_INFORMATION, ROUGH_SHARES = 2000, (0.04, 0.35)
# Of the whole allowance, the most for the centre and both sides.
MOST_SHARE = 0.45


def can_find_range(allowance: Allowance) -> bool:
    """Depends on public numbers alone."""
    centre, side = _shares(allowance)
    return can_search(allowance) and centre + 2 * side <= MOST_SHARE


def range_rounds(allowance: Allowance) -> Rounds:
    if allowance.model.is_local and not can_find_range(allowance):
        return Rounds(0, 0)
    return search_rounds(allowance).plus(_centre_rounds(allowance)).plus(_sides_rounds(allowance))


def _centre_rounds(allowance: Allowance) -> Rounds:
    rounds = quantile_rounds(allowance, CELLS)
    return BRIEF_CENTRE if allowance.model.is_local else Rounds(rounds, rounds)


def _sides_rounds(allowance: Allowance) -> Rounds:
    return tails_rounds(allowance, Sizes(1, 1, CELLS))


def some_range(allowance: Allowance) -> Asking[tuple[Bounds, Allowance, list[Stage], Note]]:
    """For a column without bounds: the best range that the model and the budget allow."""
    if allowance.model == Model.NONE:
        text = (
            f"The range was set from the data. At most {EXACT_TAIL:.1%} lies beyond each end, and "
            "is drawn at that end."
        )
        return (yield from exact_range(allowance)), allowance, [], Note("range-exact", text)
    of_centre, of_sides = _centre_rounds(allowance), _sides_rounds(allowance)
    first = allowance.sharing(search_rounds(allowance), of_centre.plus(of_sides))
    rough, rest = yield from _rough_range(first)
    rest = rest.until(allowance)
    centre_share, side_share = _shares(rest)
    search, rest = rest.take(min(centre_share + 2 * side_share, 0.65))
    for_centre, for_sides = search.take(centre_share / (centre_share + 2 * side_share))
    centre = yield from _centre(for_centre.sharing(of_centre, of_sides), rough.bounds)
    (below, above), note = yield from _reaches(for_sides, centre, rough)
    found = _rounded(centre - below, centre + above)
    stage = allowance.less(rest).stage(f"found the range {found.lo:.10g} to {found.hi:.10g}")
    return found, rest, [stage], note


def exact_range(allowance: Allowance) -> Asking[Bounds]:
    """Without privacy: all rows, or nearly all where the last few lie far out."""
    least, lo, hi, most = yield from exact_quantiles(allowance, (0, EXACT_TAIL, 1 - EXACT_TAIL, 1))
    reach = (hi - lo) / 2 or math.inf
    lo, hi = max(least, lo - reach), min(most, hi + reach)
    # A tie at the very end would be drawn twice as high as one inside.
    return _rounded(float(lo - (hi - lo) / 50), float(hi + (hi - lo) / 50))


def _shares(allowance: Allowance) -> tuple[float, float]:
    """For the centre, and for each side."""
    if allowance.model.is_local:
        root = math.sqrt(max(allowance.information, 1))
        return CENTRE_COST / root, SIDE_COST / root
    centre = rank_error(allowance, CELLS) / CENTRE_ERROR
    return max(centre, LEAST_SHARE), max(share_for(allowance, SIDE_INFORMATION), LEAST_SHARE)


def _rough_range(allowance: Allowance) -> Asking[tuple[Range, Allowance]]:
    if allowance.model.is_local:
        return search_range(allowance, (RowQuantiles(ENDS), Norm()))
    share = float(np.clip(share_for(allowance, ROUGH_INFORMATION), *ROUGH_SHARES))
    return search_range(allowance, EachRow(0), share)


def _centre(allowance: Allowance, rough: Bounds) -> Asking[float]:
    if not allowance.model.is_local:
        grid = GridCell(rough.lo, rough.width / CELLS, CELLS)
        cell = yield from quantile_cell(allowance, (*MIDDLE, grid), CELLS, 0.5)
        return rough.lo + (cell + 0.5) * grid.width
    counts = ThresholdCounts.empty()
    rounds, count = allowance.turns(CENTRE_ROUNDS, len(CENTRE_POINTS))
    points = (
        CENTRE_POINTS if rounds == CENTRE_ROUNDS else [(at + 0.5) / count for at in range(count)]
    )
    for group in allowance.divide(rounds):
        thresholds = np.clip(locate(counts, rough).predictive(points), *rough)
        counts += yield from ask_above(group, MIDDLE, thresholds.tolist())
    return locate(counts, rough).centre


def _reaches(allowance: Allowance, centre: float, rough: Range) -> Asking[tuple[list[float], Note]]:
    """How far to go below the centre and above it, and what to say of that."""
    width, seen = rough.bounds.width, rough.seen
    cell = width / CELLS
    sizes = Sizes(4 * cell, width / 32, width)
    if allowance.model.is_local:
        beyond = Excess(-LARGEST_BOUND, 0.0)
        ends = zip(allowance.divide(2), _past(centre), strict=True)
        sides = yield from together(
            [measure_tails(part, (*end, beyond), sizes) for part, end in ends]
        )
        reaches = [LOCAL_MARGIN * side.passed_by(LOCAL_LEFT_OUT * side.units) for side in sides]
    else:
        # From the top of the centre's cell, a tie there is on neither side and hides no tail.
        rows, far = EachRow(0, centre + cell / 2), width * CELLS
        sides = yield from measure_sides(allowance, rows, sizes._replace(most=far, per_doubling=2))
        reaches = [MARGIN * side.last_seen * side.any_seen for side in sides]
        seen = seen or any(side.seen for side in sides)
    outside = min(sides[0].unseen / allowance.setting.party_sizes.sum(), 1)
    # Where many units could hide, a side that seems empty may not be.
    empty = (max(reaches) or width / 2) * (1 if outside > MOST_OUTSIDE else LEAST_SIDE)
    note = RANGE_SEARCHED if seen else range_doubtful(outside, seen)
    return [max(reach or empty, LEAST_SIDE * max(reaches)) for reach in reaches], note


def _past(centre: float) -> list[Summary]:
    """How far a unit's own lower end lies below the centre, and its upper end above."""
    return [
        (RowQuantiles((end,)), Rescale((centre,), (side,)))
        for end, side in zip(ENDS, (-1.0, 1.0), strict=True)
    ]


def _rounded(lo: float, hi: float) -> Bounds:
    """Outwards, to two digits of the width. A range of no width gets some."""
    least = max(abs(lo), abs(hi)) * 1e-6 or 1.0
    if hi - lo < least:
        lo, hi = lo - least / 2, hi + least / 2
    digits = 1 - math.floor(math.log10(hi - lo))
    step = 10.0**-digits
    return Bounds(
        round(math.floor(lo / step) * step, digits), round(math.ceil(hi / step) * step, digits)
    )
