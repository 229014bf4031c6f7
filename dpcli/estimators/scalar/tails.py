"""How far the users reach on each side of their centre, and the window that this calls for.

A window's best edge lies where too few users remain to be counted, so the tail must be
extrapolated. Each side has a posterior over laws of the form mass·exp(−(distance/scale)^shape),
with or without a far minority.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.locate import Location
from dpcli.estimators.primitives.threshold_questions import ThresholdCounts, normalised

# Value: prior weight. Half of the users lie on each side, unless many share the centre's value.
MASSES = {0.7: 0.1, 0.5: 0.7, 0.3: 0.15, 0.12: 0.05}
# 0.5 is like a lognormal tail, 1 is exponential, 1.45 is like a normal one and 2.5 ends abruptly.
SHAPES = {0.5: 0.08, 0.7: 0.18, 1.0: 0.26, 1.45: 0.38, 2.5: 0.1}
# Multiples of the logistic spread that located the centre; a bell shape gives about 1.6.
SCALES = {1.6 * 2 ** (step / 3): 2 ** -((step / 6) ** 2) for step in range(-9, 13)}
# A far minority widens a window many times over, so it must take strong evidence.
# Each is a share of the users, and how far they lie, as a share of the way to the bound.
MINORITIES = {
    **{(0.0, 1.0): 1.0, (0.005, 1.0): 1e-3, (0.02, 1.0): 1e-3, (0.07, 1.0): 1e-3},
    **{(0.17, 1.0): 5e-3, (0.33, 1.0): 0.1},
    **{(share, reach): 2e-3 for share in (0.12, 0.28) for reach in (0.4, 0.12, 0.04)},
}
# A long tail usually points to the farther bound. This is how strongly the prior believes it.
SKEW_PRIOR = 2.0
# Laws this much less likely than the best are dropped.
NEGLIGIBLE = 1e-3
# A window leaves out at most this share of the predictive law on each side, which allows for
# doubt about the centre.
MOST_OUTSIDE = 0.15
EDGES, INNER_POINTS = 32, 6
# With many users the posterior settles on one law of the grid, which is never quite right. So the
# two edges' cuts are trusted to cancel only this far.
CANCELLING = 0.85
# Errors are judged beside the best that each law allows, to this power. With 0, unlikely wide
# laws set the window; with 1, a real minority is overlooked.
REGRET_POWER = 0.6


@dataclass(frozen=True)
class Tail:
    """Weighted candidate laws of one side, on a grid of distances that ends at the bound."""

    distances: Floats  # (edges,)
    weights: Floats  # (laws,)
    beyond: Floats  # (laws, edges): the share of all users farther out
    cut: Floats  # (laws, edges): what an edge at that distance takes off the mean
    whole: Floats  # (laws,): what this side adds to the mean
    minority_cut: Floats  # (laws, edges): the part of `cut` that is due to the far minority

    def regret_weights(self, noise: float, other_side: float) -> Floats:
        """The weights, discounted by the least error that each law allows."""
        best = (self.cut**2 + noise * (self.distances + other_side) ** 2).min(axis=1)
        weights = self.weights / best**REGRET_POWER
        return weights / weights.sum()

    def widened(self, edge: int, margin: float) -> int:
        return int(np.argmin(np.abs(self.distances - margin * self.distances[edge])))

    def kept(self, edge: int) -> tuple[float, float]:
        """The posterior mean and variance of what this side adds to the mean inside `edge`."""
        kept = self.whole - self.cut[:, edge]
        mean = self.weights @ kept
        return float(mean), float(self.weights @ (kept - mean) ** 2)

    def best_probe(self, edge: int, variance: float) -> tuple[float, float]:
        """Where a share, measured with this variance, tells most about the cut at `edge`.

        Returns the distance, and the variance of the cut that the answer would explain.
        """
        # An edge at the bound cuts nothing, yet a probe may show that a nearer one would do.
        edge = min(edge, int(np.searchsorted(self.distances, self.distances[-1] / 2)))
        cut = self.cut[:, edge] - self.weights @ self.cut[:, edge]
        shares = self.beyond - self.weights @ self.beyond
        explained = ((self.weights * cut) @ shares) ** 2 / (self.weights @ shares**2 + variance)
        best = int(np.argmax(explained[:-1]))
        return float(self.distances[best]), float(explained[best])


@dataclass(frozen=True)
class Proposal:
    """The window with the least expected error, and what the pilot believes about it."""

    window: Bounds
    squared_bias: float
    mean: float  # of the users' numbers, clipped to the window
    mean_variance: float
    probes: dict[float, float]  # threshold: the variance that asking it would explain


@dataclass(frozen=True)
class Prices:
    window: float  # a mean inside a window of width w has this variance, times w²
    probe: float  # the variance of a share measured by one round of probes
    margin: float  # the best window is widened this many times


def propose(
    counts: ThresholdCounts, location: Location, bounds: Bounds, prices: Prices
) -> Proposal:
    centre, spread = location.centre, location.spread
    core = location.predictive([MOST_OUTSIDE, 1 - MOST_OUTSIDE])
    # The tails are worked out in spreads, so that no square overflows at any scale.
    nearest = np.abs(core - centre) / spread
    rooms = np.maximum(np.abs(np.array(bounds) - centre) / spread, 1e-6)
    skew = SKEW_PRIOR * float(np.clip(np.log(rooms[1] / rooms[0]), -1, 1))
    lower = _fit_tail(counts.beyond(centre, -spread), nearest[0], rooms[0], -skew)
    upper = _fit_tail(counts.beyond(centre, spread), nearest[1], rooms[1], skew)
    low, high, squared_bias = _best_edges(lower, upper, prices)
    (below, below_variance), (above, above_variance) = lower.kept(low), upper.kept(high)
    probes = {-1: lower.best_probe(low, prices.probe), 1: upper.best_probe(high, prices.probe)}
    return Proposal(
        window=bounds.narrowed(
            centre - spread * lower.distances[low], centre + spread * upper.distances[high]
        ),
        squared_bias=squared_bias * spread**2,
        mean=centre + spread * (above - below),
        mean_variance=(below_variance + above_variance) * spread**2,
        probes={
            centre + side * spread * at: gain * spread**2 for side, (at, gain) in probes.items()
        },
    )


def _fit_tail(counts: ThresholdCounts, nearest_edge: float, room: float, heaviness: float) -> Tail:
    """`counts` is by distance from the centre, and `room` is the distance to the bound."""
    # The laws form a grid of (masses, minorities, shapes, scales), and distances a last axis.
    log_prior = sum(
        np.ix_(*[np.log([*axis.values()]) for axis in (MASSES, MINORITIES, SHAPES, SCALES)])
    )
    share, reach = np.array([*MINORITIES], np.float32).T[..., None]
    shape = np.array([*SHAPES], np.float32)[:, None]
    near = np.array([*MASSES], np.float32)[:, None, None] * (1 - share)

    def decay(distances: Floats) -> Floats:
        ratios = distances.astype(np.float32) / np.array([*SCALES], np.float32)[:, None]
        return np.exp(-(ratios ** shape[..., None]))

    far = share * (counts.thresholds < reach * room)
    fitted = far[:, None, None] + near[..., None, None] * decay(counts.thresholds)
    weights = normalised(log_prior - heaviness * np.log(shape) + counts.log_likelihood(fitted))
    masses, minorities, shapes, scales = kept = np.nonzero(weights > NEGLIGIBLE * weights.max())

    edges = np.geomspace(min(max(nearest_edge, 1), 0.99 * room), room, EDGES)
    points = np.append(np.linspace(0, edges[0], INNER_POINTS, endpoint=False), edges)
    beyond = near[masses, minorities] * decay(points)[shapes, scales]
    slices = (beyond[:, 1:] + beyond[:, :-1]) / 2 * np.diff(points)
    minority_cut = (share * np.maximum(reach * room - points, 0))[minorities]
    cut = slices @ np.tri(len(points) - 1, len(points)) + minority_cut
    return Tail(
        distances=edges,
        weights=weights[kept] / weights[kept].sum(),
        beyond=beyond[:, INNER_POINTS:] + (share * (edges < reach * room))[minorities],
        cut=cut[:, INNER_POINTS:],
        whole=cut[:, 0],
        minority_cut=minority_cut[:, INNER_POINTS:],
    )


def _best_edges(lower: Tail, upper: Tail, prices: Prices) -> tuple[int, int, float]:
    """The two edges, and the squared bias that the tails are expected to cause there."""
    other_side = 1.5 * max(lower.distances[0], upper.distances[0])
    below, above = (tail.regret_weights(prices.window, other_side) for tail in (lower, upper))

    def squared_bias(lower_cut: Floats, upper_cut: Floats) -> Floats:
        # What the two edges cut off partly cancels.
        product = np.outer(below @ lower_cut, above @ upper_cut)
        return (below @ lower_cut**2)[:, None] + above @ upper_cut**2 - 2 * CANCELLING * product

    widths = lower.distances[:, None] + upper.distances
    risk = squared_bias(lower.cut, upper.cut) + prices.window * widths**2
    low, high = divmod(int(np.argmin(risk)), EDGES)
    low, high = lower.widened(low, prices.margin), upper.widened(high, prices.margin)
    # A minority that the pilot could not see is a matter for the worst-case interval.
    of_tails = squared_bias(lower.cut - lower.minority_cut, upper.cut - upper.minority_cut)
    return low, high, max(float(of_tails[low, high]), 0)
