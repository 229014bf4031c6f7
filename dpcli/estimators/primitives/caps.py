"""A cap on what one unit adds to all groups together, and how much it is likely to cut off."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.tails import Tails
from dpcli.estimators.primitives.threshold_questions import weighted_quantiles

# The largest unit is taken to lie where a law expects this many beyond.
LAST_UNIT = 0.1
# Units between two sizes lie at least this far along on average, even where none lie beyond.
LEAST_REACH = 0.3
# Quantiles of the cut: the one that is added back, and the one that a cap is chosen against. The
# laws' long tails would make its mean far too large.
EXPECTED = [0.2, 0.7]
# Those for the interval, which add a standard error of scatter, and for the worst case.
LIMITS = [0.95, 0.995]
# With a known limit within this factor of the cap, this share of those unseen may lie between.
NEAR_LIMIT, STRAYS = 4, 0.7
# A cap keeps at least this share of the units whole.
LEAST_WHOLE = 0.4
# A cap lies within this factor of the units that were seen. Noise now and then suggests stragglers
# far beyond, and a cap that followed them would multiply the error.
FARTHEST_CAP = 2.6
# The cut has no useful limit if that is over this share of all, and the tail is no thinner than
# this: the share of the units beyond a cap that are also beyond twice the cap.
OPEN_SHARE, OPEN_TAIL = 0.3, 0.2
# Nor has it one unless the units that show are this many times those that could hide.
FEWEST_UNITS = 5


@dataclass(frozen=True)
class Cap:
    """Sizes are norms of the units' vectors. The cut is the sum of what they exceed the cap by."""

    size: float
    kept: float = 1.0  # the sum of the capped sizes
    cut: float = 0.0  # as expected
    cut_error: float = 0.0
    most_cut: float = 0.0  # an upper limit
    worst_cut: float = 0.0  # a far more cautious one
    largest: float = 0.0  # an upper limit on the largest unit
    bounded: bool = True  # whether those limits can be trusted
    unseen: float = 0.0  # units that could lie far beyond, and not show

    def __str__(self) -> str:
        return f"a cap of {float(f'{self.size:.4g}'):,.12g}"

    def risk(self, noise: float, bias_weight: float) -> float:
        """The squared error, where noise has this standard error under a cap of 1."""
        return (noise * self.size) ** 2 + bias_weight * (self.cut**2 + self.cut_error**2)


def best_cap(
    tails: Tails, noise: float, bias_weight: float, limit: float = math.inf, least: float = 0
) -> Cap:
    """The cap from `least` up that has the least `risk`. No unit exceeds `limit`."""
    whole = 1 - tails.weights @ tails.beyond / tails.units >= LEAST_WHOLE
    whole[-1] = True
    sizes = tails.sizes[whole]
    if tails.seen:
        sizes = sizes[sizes <= max(FARTHEST_CAP * tails.last_seen, sizes[0])]
    sizes = np.unique(np.clip([*sizes, *[limit] * (limit < math.inf)], least, limit))
    best = Cap(math.inf)
    for size in sizes.tolist():
        if (noise * size) ** 2 >= best.risk(noise, bias_weight):
            break  # noise alone is worse from here on
        best = min(best, cap_at(tails, size, limit), key=lambda cap: cap.risk(noise, bias_weight))
    return best


def cap_at(tails: Tails, size: float, limit: float = math.inf) -> Cap:
    if size >= limit:
        return Cap(limit)
    points = np.unique(np.clip([*tails.sizes, size], size, limit))
    beyond = _beyond(tails, points)
    beyond[beyond < LAST_UNIT] = 0
    between = np.maximum(np.sqrt(beyond[:, 1:] * beyond[:, :-1]), LEAST_REACH * beyond[:, :-1])
    slices = between * np.diff(points)
    cuts = slices.sum(axis=1)
    # A law gives what to expect. The few units of one table scatter about that.
    scatter = np.sqrt(slices @ (points[1:] + points[:-1] - 2 * size))
    cut, hi = weighted_quantiles(cuts, tails.weights, EXPECTED)
    # Units need not lie evenly between two sizes: whole numbers often lie at the upper one.
    most, worst = weighted_quantiles(
        beyond[:, :-1] @ np.diff(points) + scatter, tails.weights, LIMITS
    )
    (largest,) = weighted_quantiles(
        points[np.minimum((beyond > 0).sum(1), len(points) - 1)], tails.weights, [0.95]
    )
    lower = np.append(0, np.minimum(tails.sizes, size))
    kept = float(np.append(tails.units, tails.weights @ tails.beyond[:, :-1]) @ np.diff(lower))
    here, twice = _beyond(tails, np.array([1, 2]) * max(size, tails.last_seen)).T
    thick = tails.weights @ (twice > OPEN_TAIL * here) > 0.3
    is_open = (thick and most > OPEN_SHARE * kept) or tails.units < FEWEST_UNITS * tails.unseen
    error = math.hypot(hi - cut, float(tails.weights @ np.minimum(scatter, hi)))
    if limit <= NEAR_LIMIT * size:  # so few sizes are possible that no law describes them
        most, largest = max(most, STRAYS * tails.unseen * min(limit - size, size / 2)), limit
    elif tails.thins_out:
        most = max(
            most, hi + STRAYS * tails.unseen * tails.last_seen * min(tails.last_seen / size, 1)
        )
    return Cap(
        size,
        kept,
        float(cut),
        error,
        float(most),
        float(max(most, worst)),
        float(largest),
        tails.seen and not is_open,
        tails.unseen,
    )


def _beyond(tails: Tails, sizes: Floats) -> Floats:
    """(laws, sizes), between the measured sizes too."""
    places = np.interp(sizes, tails.sizes, np.arange(len(tails.sizes)))
    below = np.minimum(places.astype(int), len(tails.sizes) - 2)
    part = places - below
    return tails.beyond[:, below] * (1 - part) + tails.beyond[:, below + 1] * part
