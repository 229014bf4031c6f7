"""How far the units lie from a centre: a posterior over laws of that distance.

Under a law, the share beyond r is mass/(1 + (r/median)^steepness), plus a minority that is spread
evenly up to the greatest possible distance. The best radius lies where too few units remain to be
counted, so the laws' long tails make the choice a cautious one.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.cells import cell_shares
from dpcli.estimators.primitives.threshold_questions import ask_above, normalised
from dpcli.privacy.steps.basic import Cell
from dpcli.privacy.steps.step import Summary

MEDIANS = 56
# Value: prior weight. Skewed amounts have a steepness near 2, and bell-shaped vectors 2.4·√width.
STEEPNESS = {1.3: 0.05, 2.0: 0.15, 3.0: 0.2, 4.5: 0.2, 7.0: 0.15, 12.0: 0.15, 24.0: 0.1}
# Below 1, the other units lie at the centre.
MASSES = {1.0: 0.88, 0.55: 0.1, 0.25: 0.02}
MINORITIES = {0.0: 0.94, 0.005: 0.03, 0.025: 0.02, 0.1: 0.01}
# For each mixture of a mass and a minority, the shares of the units in its two parts.
BULK = np.outer(list(MASSES), 1 - np.array(list(MINORITIES))).ravel()
MINORITY = np.tile(list(MINORITIES), len(MASSES))
# The prior of the median falls by this power of its distance below the likely range's top.
MEDIAN_PRIOR_POWER = 0.3
RADII = 128
# What a ball cuts off on one side partly cancels what it cuts off on the other. Long tails are
# mostly one-sided, so all of their cut counts as bias, and ever less of a steeper law's.
SKEWED_STEEPNESS, LOPSIDED_POWER = 2.2, 1.3

# Local users answer in rounds, each of which narrows the median's range about this many times,
# on a logarithmic scale.
NARROWING = 2.2
# Each asks at the radii that are expected to hold these shares.
ASKED_WITHIN = (0.35, 0.72)
# A histogram has two cells for each doubling of the distance.
CELLS_PER_DOUBLING, MOST_CELLS = 2, 32
# No law is exact: a cell's share may miss it by this part of itself.
MISFIT = 0.35


@dataclass(frozen=True)
class Distances:
    """Weighted laws for the one number that `summary` gives: each shape with each mixture."""

    summary: Summary
    radii: Floats  # ascending, up to the greatest possible distance
    shapes: Floats  # (2, shapes): median and steepness
    log_weights: Floats  # (mixtures, shapes)

    def beyond(self, radii: Floats) -> Floats:
        """(mixtures, shapes, radii): the share of units farther out."""
        bulk, minority = self._parts(radii)
        return BULK[:, None, None] * bulk + MINORITY[:, None, None] * minority

    def holding(self, share: float) -> float:
        """The radius that is expected to hold this share of the units."""
        return float(np.interp(share, self._within, self.radii))

    def best_radius(self, noise: float, offset: float) -> tuple[float, float]:
        """The radius r with the least noise·r² + bias², and the squared bias expected there.

        `offset` is how far the centre may be from the mean, which makes any cut one-sided.
        """
        weights = normalised(self.log_weights)
        bulk, minority = (_mean_beyond(each, self.radii) for each in self._parts(self.radii))
        lopsided = np.minimum(SKEWED_STEEPNESS / self.shapes[1], 1) ** LOPSIDED_POWER
        bulk = bulk * np.clip(offset / self.shapes[0], lopsided, 1)[:, None]
        of_bulk = BULK**2 @ weights @ bulk**2
        of_minority = (MINORITY**2 @ weights).sum() * minority**2
        of_both = 2 * ((BULK * MINORITY) @ weights @ bulk) * minority
        risks = noise * self.radii**2 + of_bulk + of_minority + of_both
        # A ball that holds few units would only hand back its own centre.
        best = int(np.argmin(np.where(self.radii >= self.holding(0.6), risks, np.inf)))
        # A minority that was never seen widens the ball, but not the error bar.
        seen = weights[MINORITY > 0].sum() ** 2
        return float(self.radii[best]), float((of_bulk + seen * (of_minority + of_both))[best])

    @cached_property
    def _within(self) -> Floats:
        weights, (bulk, minority) = normalised(self.log_weights), self._parts(self.radii)
        return 1 - BULK @ weights @ bulk - (MINORITY @ weights).sum() * minority

    def _parts(self, radii: Floats) -> tuple[Floats, Floats]:
        """The shares beyond each radius: of the bulk under each shape, and of the minority."""
        median, steepness = self.shapes[:, :, None]
        bulk = 0.5 - 0.5 * np.tanh(steepness / 2 * (np.log(radii) - np.log(median)))
        return bulk, np.maximum(1 - radii / self.radii[-1], 0)


def survey(
    allowance: Allowance, summary: Summary, least: float, most: float, greatest: float
) -> Asking[Distances]:
    """Spend `allowance` on distances up to `greatest`, with a median from `least` to `most`."""
    distances = _prior(summary, least, most, greatest)
    doublings = math.log2(most / least)
    if not allowance.model.is_local:
        top = min(4 * most, greatest)
        cells = min(math.ceil(CELLS_PER_DOUBLING * math.log2(top / least)), MOST_CELLS)
        return (yield from _count(allowance, distances, np.geomspace(least, top, cells + 1)[:-1]))
    rounds, count = allowance.turns(
        math.ceil(math.log(4 * doublings, NARROWING)), len(ASKED_WITHIN)
    )
    shares = ASKED_WITHIN if count == len(ASKED_WITHIN) else np.arange(1, count + 1) / (count + 0.7)
    for group in allowance.divide(rounds):
        distances = yield from _ask(group, distances, list(map(distances.holding, shares)))
    return distances


def probe(allowance: Allowance, distances: Distances, radius: float) -> Asking[Distances]:
    """Spend `allowance` on the tail, where it matters for a ball of about this radius."""
    middle = distances.holding(0.5)
    if allowance.model.is_local:
        threshold = min(radius, distances.holding(0.95), 0.8 * distances.radii[-1])
        return (yield from _ask(allowance, distances, [threshold]))
    edges = middle * (max(radius / middle, 1.5) ** (np.arange(5) / 3))
    return (yield from _count(allowance, distances, edges))


def _prior(summary: Summary, least: float, most: float, greatest: float) -> Distances:
    medians = np.geomspace(least, most, MEDIANS)
    shapes = np.array([np.repeat(medians, len(STEEPNESS)), np.tile(list(STEEPNESS), MEDIANS)])
    by_shape = np.outer((medians / most) ** MEDIAN_PRIOR_POWER, list(STEEPNESS.values()))
    by_mixture = np.outer(list(MASSES.values()), list(MINORITIES.values()))
    radii = np.geomspace(least / 2, greatest, RADII)
    return Distances(summary, radii, shapes, np.log(np.outer(by_mixture, by_shape)))


def _mean_beyond(shares: Floats, radii: Floats) -> Floats:
    """From the shares of units beyond each radius, the mean distance by which they pass it."""
    slices = shares * np.gradient(radii)
    return np.cumsum(slices[..., ::-1], axis=-1)[..., ::-1] - slices / 2


def _ask(allowance: Allowance, distances: Distances, thresholds: list[float]) -> Asking[Distances]:
    counts = yield from ask_above(allowance, distances.summary, thresholds)
    return _updated(distances, counts.log_likelihood(distances.beyond(counts.thresholds)))


def _count(allowance: Allowance, distances: Distances, edges: Floats) -> Asking[Distances]:
    cell = (*distances.summary, Cell(tuple(edges.tolist())))
    shares, noise = yield from cell_shares(allowance, cell, len(edges) + 1)
    expected = -np.diff(distances.beyond(edges), prepend=1, append=0)
    variances = noise + (MISFIT * np.maximum(expected, np.clip(shares, 0, 1))) ** 2
    return _updated(distances, -((shares - expected) ** 2 / variances).sum(axis=-1) / 2)


def _updated(distances: Distances, log_likelihood: Floats) -> Distances:
    return replace(distances, log_weights=distances.log_weights + log_likelihood)
