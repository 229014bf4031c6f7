"""Finding a tight range for a density: a rough one, a centre in it, and a reach on each side."""

import math

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.notes import RANGE_ASSUMED, RANGE_SEARCHED, Note, Stage
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.ball_search import share_for
from dpcli.estimators.primitives.distances import probe, survey
from dpcli.estimators.primitives.exact import exact_quantiles
from dpcli.estimators.primitives.locate import locate
from dpcli.estimators.primitives.quantiles import quantile_cell, rank_error
from dpcli.estimators.primitives.range_search import ASSUMED_RANGE, can_search, search_range
from dpcli.estimators.primitives.threshold_questions import ThresholdCounts, ask_above
from dpcli.privacy.steps.basic import GridCell, Norm, Rescale
from dpcli.privacy.steps.density import RowQuantiles

# A unit speaks for its rows but this share at each end.
OWN_TAIL = 0.01
ENDS = (OWN_TAIL, 1 - OWN_TAIL)
MIDDLE = (RowQuantiles((0.5,)),)
# A side passes the ends of all but this share of the units, times √T: the more rows a unit has,
# the fewer of them lie near its end. It then goes on by a margin.
LEFT_OUT, MOST_LEFT_OUT, MARGIN = 0.025, 0.08, 1.2
CELLS = 2**16
# Without privacy, at most this share lies beyond each end.
EXACT_TAIL = 0.001

# Local search: the information that the centre and each side take, over the root of all there is.
CENTRE_COST, SIDE_COST = 3.0, 1.9
CENTRE_ROUNDS, CENTRE_POINTS = 10, [0.2, 0.5, 0.8]
# Central and federated search: the share by which the median may miss, and a side's information.
CENTRE_ERROR, SIDE_INFORMATION, LEAST_SHARE = 0.45, 900, 0.02
# Of the whole allowance, the most for the centre and both sides.
MOST_SHARE = 0.45


def can_find_range(allowance: Allowance) -> bool:
    """Depends on public numbers alone."""
    centre, side = _shares(allowance)
    return can_search(allowance) and centre + 2 * side <= MOST_SHARE


def find_range(allowance: Allowance) -> Asking[tuple[Bounds, Allowance, Stage]]:
    """A range that holds nearly all rows, what is left of `allowance`, and the step taken."""
    sizes, rest = yield from search_range(allowance, (RowQuantiles(ENDS), Norm()))
    rough = Bounds(-sizes.bounds.hi, sizes.bounds.hi)
    centre_share, side_share = _shares(rest)
    search, rest = rest.take(min(centre_share + 2 * side_share, 0.65))
    for_centre, for_sides = search.take(centre_share / (centre_share + 2 * side_share))
    centre = yield from _centre(for_centre, rough)
    below, above = yield from together(
        [
            _reach(part, centre, side, end, rough.width)
            for part, side, end in zip(for_sides.divide(2), (-1.0, 1.0), ENDS, strict=True)
        ]
    )
    found = _rounded(centre - below, centre + above)
    step = allowance.less(rest).stage(f"found the range {found.lo:.10g} to {found.hi:.10g}")
    return found, rest, step


def some_range(allowance: Allowance) -> Asking[tuple[Bounds, Allowance, list[Stage], Note]]:
    """For a column without bounds: the best range that the model and the budget allow."""
    if allowance.model == Model.NONE:
        text = (
            f"The range was set from the data. At most {EXACT_TAIL:.1%} lies beyond each end, and "
            "is drawn at that end."
        )
        return (yield from exact_range(allowance)), allowance, [], Note("range-exact", text)
    if not can_find_range(allowance):
        return ASSUMED_RANGE, allowance, [], RANGE_ASSUMED
    found, rest, stage = yield from find_range(allowance)
    return found, rest, [stage], RANGE_SEARCHED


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


def _centre(allowance: Allowance, rough: Bounds) -> Asking[float]:
    if not allowance.model.is_local:
        grid = GridCell(rough.lo, rough.width / CELLS, CELLS)
        cell = yield from quantile_cell(allowance, (*MIDDLE, grid), CELLS, 0.5)
        return rough.lo + (cell + 0.5) * grid.width
    counts = ThresholdCounts.empty()
    for group in allowance.divide(CENTRE_ROUNDS):
        thresholds = np.clip(locate(counts, rough).predictive(CENTRE_POINTS), *rough)
        counts += yield from ask_above(group, MIDDLE, thresholds.tolist())
    return locate(counts, rough).centre


def _reach(
    allowance: Allowance, centre: float, side: float, end: float, greatest: float
) -> Asking[float]:
    distance = (RowQuantiles((end,)), Rescale((centre,), (side,)))
    first, second = allowance.take(0.65)
    distances = yield from survey(first, distance, greatest / CELLS, greatest / 2, greatest)
    distances = yield from probe(second, distances, distances.holding(0.88))
    left_out = LEFT_OUT * math.sqrt(allowance.setting.rows_per_unit or 1)
    return MARGIN * distances.holding(1 - min(left_out, MOST_LEFT_OUT))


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
