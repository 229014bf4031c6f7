"""A cap on what one unit adds to all groups together, and how much it is likely to cut off."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.primitives.tails import Tails
from dpcli.estimators.primitives.threshold_questions import weighted_quantiles

# The largest unit is taken to lie where a law expects this many beyond.
LAST_UNIT = 0.1
# A cap keeps at least this share of the units whole.
LEAST_WHOLE = 0.4
# The cut has no useful limit if that is over this share of all, and the tail is no thinner than
# this: the share of the units beyond a cap that are also beyond twice the cap.
OPEN_SHARE, OPEN_TAIL = 0.05, 0.2


@dataclass(frozen=True)
class Cap:
    """Sizes are norms of the units' vectors. The cut is the sum of what they exceed the cap by."""

    size: float
    kept: float = 1.0  # the sum of the capped sizes
    cut: float = 0.0  # as expected
    cut_error: float = 0.0
    most_cut: float = 0.0  # an upper 97.5% limit
    largest: float = 0.0  # likewise, on the largest unit
    bounded: bool = True  # whether those limits can be trusted
    unseen: float = 0.0  # units that could lie far beyond, and not show

    def risk(self, noise: float, bias_weight: float) -> float:
        """The squared error, where noise has this standard error under a cap of 1."""
        return (noise * self.size) ** 2 + bias_weight * (self.cut**2 + self.cut_error**2)


def best_cap(tails: Tails, noise: float, bias_weight: float, limit: float = math.inf) -> Cap:
    """The cap with the least `risk`. No unit exceeds `limit`."""
    whole = 1 - tails.weights @ tails.beyond / tails.units >= LEAST_WHOLE
    sizes = [size for size in tails.sizes[whole].tolist() if size < limit] or [
        min(tails.sizes[-1], limit)
    ]
    caps = [cap_at(tails, size, limit) for size in (*sizes, *[limit] * (limit < math.inf))]
    return min(caps, key=lambda cap: cap.risk(noise, bias_weight))


def cap_at(tails: Tails, size: float, limit: float = math.inf) -> Cap:
    if size >= limit:
        return Cap(limit)
    points = np.unique(np.clip([*tails.sizes, size], size, limit))
    beyond = _beyond(tails, points)
    beyond[beyond < LAST_UNIT] = 0
    slices = np.sqrt(beyond[:, 1:] * beyond[:, :-1] + 1e-3 * beyond[:, :-1] ** 2) * np.diff(points)
    cuts = slices.sum(axis=1)
    # A law gives what to expect. The few units of one table scatter about that.
    scatter = np.sqrt(slices @ (points[1:] + points[:-1] - 2 * size))
    lo, cut, hi = weighted_quantiles(cuts, tails.weights, [0.16, 0.5, 0.84])
    (most,) = weighted_quantiles(1.1 * cuts + scatter, tails.weights, [0.95])
    (largest,) = weighted_quantiles(
        points[np.minimum((beyond > 0).sum(1), len(points) - 1)], tails.weights, [0.95]
    )
    lower = np.append(0, np.minimum(tails.sizes, size))
    kept = float(np.append(tails.units, tails.weights @ tails.beyond[:, :-1]) @ np.diff(lower))
    here, twice = _beyond(tails, np.array([1, 2]) * max(size, _last_seen(tails))).T
    thick = tails.weights @ (twice > OPEN_TAIL * here) > 0.3
    is_open = limit == math.inf and thick and most > OPEN_SHARE * kept
    error = math.hypot((hi - lo) / 2, float(tails.weights @ np.minimum(scatter, hi)))
    return Cap(
        size,
        kept,
        float(cut),
        error,
        float(most),
        float(largest),
        tails.seen and not is_open,
        tails.unseen,
    )


def _last_seen(tails: Tails) -> float:
    """The size beyond which units are too few to count well."""
    return float(
        tails.sizes[max(int(np.sum(tails.weights @ tails.beyond > tails.unseen / 4)) - 1, 0)]
    )


def _beyond(tails: Tails, sizes: Floats) -> Floats:
    """(laws, sizes), between the measured sizes too."""
    places = np.interp(sizes, tails.sizes, np.arange(len(tails.sizes)))
    below = np.minimum(places.astype(int), len(tails.sizes) - 2)
    part = places - below
    return tails.beyond[:, below] * (1 - part) + tails.beyond[:, below + 1] * part
