"""How far the users reach on one side of their centre, and the window that this calls for.

A window's best edge lies where too few users remain to be counted, so the tail must be
extrapolated. Each side has a posterior over laws of the form mass·exp(−(distance/scale)^shape),
with or without a far minority at the bound.
"""

from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats
from dpcli.estimators.thresholds import Tally, normalised

# Value: prior weight. Half of the users lie on each side, unless many share the centre's value.
MASSES = {0.7: 0.05, 0.5: 0.8, 0.3: 0.1, 0.12: 0.05}
# 0.5 is like a lognormal tail, 1 is exponential, 1.45 is like a normal one and 2.5 ends abruptly.
SHAPES = {0.5: 0.06, 0.7: 0.12, 1.0: 0.22, 1.45: 0.45, 2.5: 0.15}
# Multiples of the logistic spread that located the centre.
SCALES = 2.0 ** (np.arange(-9, 16) / 3)
# A far minority widens a window many times over, so it must take strong evidence.
MINORITIES = {0.0: 1.0, 0.004: 1e-4, 0.012: 1e-4, 0.035: 1e-4, 0.1: 3e-4, 0.25: 1e-3}
EDGES = 48
NEGLIGIBLE = 1e-3


@dataclass(frozen=True)
class Tail:
    """Weighted candidate laws, on a grid of distances from the centre that ends at the bound."""

    distances: Floats  # (edges,)
    weights: Floats  # (laws,)
    beyond: Floats  # (laws, edges): the share of all users farther out
    cut: Floats  # (laws, edges): what an edge at that distance takes off the mean

    def best_probe(self, edge: int, variance: float) -> tuple[float, float]:
        """The distance at which a share, measured with this variance, tells most about the cut at
        `edge`; and the variance of the cut that it would explain."""
        cut = self.cut[:, edge] - self.weights @ self.cut[:, edge]
        shares = self.beyond - self.weights @ self.beyond
        explained = ((self.weights * cut) @ shares) ** 2 / (self.weights @ shares**2 + variance)
        best = int(np.argmax(explained[:-1]))
        return float(self.distances[best]), float(explained[best])


def fit_tail(tally: Tally, spread: float, room: float) -> Tail:
    """`tally` is by distance from the centre, and `room` is the distance to the bound."""
    scales = dict(zip(SCALES * spread, np.exp(-(np.log2(SCALES / 2) ** 2) / 8), strict=True))
    axes = (MASSES, SHAPES, scales, MINORITIES)
    laws = np.stack([each.ravel() for each in np.meshgrid(*[list(axis) for axis in axes])])
    prior = np.prod([each.ravel() for each in np.meshgrid(*[[*a.values()] for a in axes])], axis=0)
    weights = normalised(np.log(prior) + tally.log_likelihood(_beyond(laws, tally.thresholds)))
    kept = weights > NEGLIGIBLE * weights.max()
    distances = np.geomspace(min(spread, room) / 2, room, EDGES)
    beyond = _beyond(laws[:, kept], distances)
    slices = (beyond[:, 1:] + beyond[:, :-1]) / 2 * np.diff(distances)
    cut = np.pad(np.cumsum(slices[:, ::-1], axis=1)[:, ::-1], ((0, 0), (0, 1)))
    return Tail(distances, weights[kept] / weights[kept].sum(), beyond, cut)


def best_edges(lower: Tail, upper: Tail, noise: float) -> tuple[int, int, float]:
    """The edges with the least expected squared error, and the squared bias expected there.

    A window of width w has variance noise·w². What its two edges cut off partly cancels.
    """
    squared_bias = (
        (lower.weights @ lower.cut**2)[:, None]
        + upper.weights @ upper.cut**2
        - 2 * np.outer(lower.weights @ lower.cut, upper.weights @ upper.cut)
    )
    risk = squared_bias + noise * (lower.distances[:, None] + upper.distances) ** 2
    low, high = np.unravel_index(np.argmin(risk), risk.shape)
    return int(low), int(high), max(float(squared_bias[low, high]), 0)


def _beyond(laws: Floats, distances: Floats) -> Floats:
    mass, shape, scale, minority = laws[:, :, None]
    return minority + mass * (1 - minority) * np.exp(-((distances / scale) ** shape))
