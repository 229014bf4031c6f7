"""The public values among which a quantile is looked for, and how likely each is beforehand.

They are decimal numbers, so that tied values lie among them, and they crowd around a guess.
"""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats

# Cells of all grids together, which bounds the memory; and points to each side of the guess for
# each power of ten, beyond which a finer grid costs time and gains nothing.
MOST_CELLS, MOST_POINTS = 2**22, 1000
# A quantile is looked for this many powers of ten below and above the usual distance from a guess.
DECADES = 6
# Without bounds that distance is about the guess's size, or this if the guess is 0.
ANY_SPREAD = 10.0
# With bounds it is this share of their width, unless that is so many times as much.
NEAR_SHARE, LOOSE_BOUNDS = 0.1, 100
# For `Guess.powers`: where any size may occur, and where the spread is assumed or measured.
ANY_SIZE, VAGUE, MEASURED = (0.5, 0.4), (0.5, 1.0), (0.8, 2.0)
# A value between two points has this weight against the roundest point. A point with one more
# digit has that weight against the one before.
GAP_WEIGHT, DIGIT_WEIGHT = 0.05, 0.5


@dataclass(frozen=True)
class Guess:
    """Where a quantile is expected."""

    centre: float
    spread: float
    bounds: Bounds | None
    # The chance of lying within a small distance grows by the first of these powers of it, and
    # that of lying beyond a large one falls by the second.
    powers: tuple[float, float] = VAGUE
    decades: int = DECADES

    @classmethod
    def blind(cls, bounds: Bounds | None) -> "Guess":
        """Before any answer. Most columns crowd towards 0; without bounds any size may occur."""
        if bounds is None:
            return cls(0.0, ANY_SPREAD, None, ANY_SIZE, 3 * DECADES)
        return cls(bounds.clip(0), bounds.width, bounds, VAGUE, 2 * DECADES)

    @classmethod
    def near(cls, value: float, bounds: Bounds | None) -> "Guess":
        # A value close to 0 may be the middle of a column that is far wider.
        spread = max(abs(value), math.sqrt(abs(value))) / 2 or ANY_SPREAD
        if bounds is not None:
            spread = min(NEAR_SHARE * bounds.width, LOOSE_BOUNDS * spread)
        return cls(value, spread, bounds)

    @property
    def limits(self) -> Bounds:
        reach = self.spread * 10.0**self.decades
        return self.bounds or Bounds(self.centre - reach, self.centre + reach)

    def log_chance(self, values: Floats, widths: Floats) -> Floats:
        """Of lying in cells of these widths around these values, up to a constant."""
        distances = np.log(np.maximum(np.abs(values - self.centre), widths / 2) / self.spread)
        powers = np.where(distances < 0, self.powers[0], -self.powers[1])
        return np.log(widths / self.spread) + (powers - 1) * distances


@dataclass(frozen=True)
class Grid:
    """Cells in ascending order: a point, the gap up to the next point, that point, and so on."""

    values: Floats
    edges: Floats  # the largest number in each cell but the last
    log_prior: Floats  # at most 0

    @classmethod
    def around(cls, guess: Guess, figures: int) -> "Grid":
        """One of `figures` that are held at once."""
        points, steps = _decimals(guess, MOST_CELLS // figures)
        middles, steps = (points[1:] + points[:-1]) / 2, np.minimum(steps, guess.spread)
        roundness = math.log(DIGIT_WEIGHT) * np.log10(guess.spread / steps)
        log_prior = _in_turn(
            guess.log_chance(points, steps) + np.maximum(roundness, math.log(GAP_WEIGHT)),
            guess.log_chance(middles, np.diff(points)) + math.log(GAP_WEIGHT),
        )
        edges = _in_turn(points, just_below(points[1:]))[:-1]
        return cls(_in_turn(points, middles), edges, log_prior - log_prior.max())


def just_below(values: Floats) -> Floats:
    return np.nextafter(values, -np.inf)


def _decimals(guess: Guess, cells: int) -> tuple[Floats, Floats]:
    """Multiples of each power of ten near the centre, and the largest power that each is one of."""
    lo, hi = guess.limits
    finest = math.floor(math.log10(guess.spread)) - guess.decades
    powers = range(math.floor(math.log10(hi - lo)), finest - 1, -1)
    # Two sides, and a gap for each point.
    count = min(max(cells // (4 * len(powers)) - 1, 0), MOST_POINTS)
    runs = [np.array([lo, hi] * (guess.bounds is not None))]
    for power in powers:
        multiples = np.rint(guess.centre / 10.0**power) + np.arange(-count, count + 1)
        # Dividing by a whole number gives the very float that the decimal is read as.
        runs.append(multiples * 10.0**power if power >= 0 else multiples / 10.0**-power)
    steps = np.repeat([hi - lo, *(10.0**power for power in powers)], list(map(len, runs)))
    points, firsts = np.unique(np.concatenate(runs) + 0.0, return_index=True)
    inside = (lo <= points) & (points <= hi)
    return points[inside], steps[firsts[inside]]


def _in_turn(evens: Floats, odds: Floats) -> Floats:
    both = np.empty(len(evens) + len(odds))
    both[::2], both[1::2] = evens, odds
    return both
