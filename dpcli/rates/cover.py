"""The risk of `user-ldp` at T = ∞, between two bounds that come from covering numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal, localcontext

from dpcli.rates.sizes import Symbols
from dpcli.rates.spaces import Space, entropy_at_least, entropy_at_most
from dpcli.rates.terms import ARITHMETIC, UNKNOWN, exp

LOWER = "(r²/2)·(1 − (12nα² + ln 2)/ln N(2r))"
UPPER = "r² + D²·N(r)·e^(−nα²/20)"

# Beyond this much information per coordinate, both bounds are below every number that we hold.
MOST_INFORMATION = Decimal("1e25")
# Once the lower bound is positive, r² costs it e^(−2·depth), so its peak lies within this depth.
PEAK_WITHIN = 12.0
# Beyond this depth a grid has so many cells a side that rounding their number changes nothing.
FINE_GRID = 30.0


@dataclass(frozen=True)
class Bound:
    """A bound on the risk, and the radius at which it is best. NaN where a number is missing."""

    formula: str
    value: Decimal
    radius: Decimal


def cover_bounds(x: Symbols, *, sparse: bool) -> tuple[Bound, Bound]:
    """The lower and the upper bound, each at its best r."""
    lower, upper = x.local_formula(LOWER), x.local_formula(UPPER)
    with localcontext(ARITHMETIC):
        free = x.s if sparse else x.d
        if (x.information + x.d + free).is_nan():
            return Bound(lower, UNKNOWN, UNKNOWN), Bound(upper, UNKNOWN, UNKNOWN)
        # An interval is a box, whose covering number is known exactly.
        space = Space(int(x.d), int(free), is_ball=not (x.on_box or sparse or x.d == 1))
        information = float(min(x.information / free, MOST_INFORMATION))
        return (
            _bound(lower, space, *_best_lower(space, information)),
            _bound(upper, space, *_best_upper(space, information)),
        )


def _bound(formula: str, space: Space, depth: float, log_share: float) -> Bound:
    """`log_share` is the logarithm of the bound as a share of the risk of guessing."""
    guess = Decimal(space.squared_radius)
    return Bound(formula, guess * exp(Decimal(log_share)), guess.sqrt() * exp(Decimal(-depth)))


def _best_lower(space: Space, information: float) -> tuple[float, float]:
    needed = 12 * information + math.log(2) / space.free

    def entropy(depth: float) -> float:
        return entropy_at_least(space, depth - math.log(2))

    def log_share(depth: float) -> float:
        if entropy(depth) <= needed:
            return -math.inf
        return -2 * depth + math.log((entropy(depth) - needed) / entropy(depth) / 2)

    start = _first(lambda depth: entropy(depth) > needed, 0, 2 * needed + PEAK_WITHIN)
    depth = _peak(log_share, start, start + PEAK_WITHIN)
    return depth, log_share(depth)


def _best_upper(space: Space, information: float) -> tuple[float, float]:
    def log_share(depth: float) -> float:
        # D is twice the radius of the space.
        wrong_cell = math.log(4) + space.free * (entropy_at_most(space, depth) - information / 20)
        small, large = sorted((-2 * depth, wrong_cell))
        return large + math.log1p(math.exp(small - large))

    # With hardly any information, no r does better than guessing the centre.
    deepest = information / 20 - entropy_at_most(space, 0) + 1
    if deepest <= 0:
        return 0, 0
    depth = _peak(lambda depth: -log_share(depth), 0, deepest)
    if not space.is_ball and depth < FINE_GRID:
        cells = math.floor(math.exp(depth))
        depth = min(math.log(cells), math.log(cells + 1), key=log_share)
    return (depth, log_share(depth)) if log_share(depth) < 0 else (0, 0)


def _first(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition that holds at `high` begins to hold."""
    while low < (middle := (low + high) / 2) < high:
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def _peak(height: Callable[[float], float], low: float, high: float) -> float:
    """The highest point of ever finer grids: the sparse bound has steps, which mislead a slope."""
    best = low
    for points in (400, *[20] * 14):
        step = (high - low) / points
        best = max([best, *(low + step * index for index in range(points + 1))], key=height)
        low, high = max(low, best - step), min(high, best + step)
    return best
