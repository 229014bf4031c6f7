"""A private choice among groups whose keys nobody has declared."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours, Protection
from dpcli.core.units import Cells, Ints
from dpcli.privacy.calibration import ceil_sqrt, concentrated_budget
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Block, Held
from dpcli.privacy.mechanisms.exact import names_in
from dpcli.privacy.samplers import discrete_gaussian

# Steps in a unit's whole weight.
GRID = 2**20
# A unit speaks for this many groups in a round: those in which it has most rows.
MOST_KEYS = 64
# Cheap rounds first take out the common keys, so that units spend their weight on the rest.
ROUND_SHARES = (Fraction(9, 139), Fraction(30, 139), Fraction(100, 139))
# Below e to this power, a chance no longer fits in a float.
LEAST_LOG_CHANCE = -600


@dataclass(frozen=True)
class SelectKeys:
    """Each party names the groups that enough of its units hold. No message can hold its answer.

    In each round a unit gives 1/√k to each of its k groups that are not yet named, and a group is
    named if its total plus discrete Gaussian noise passes a threshold (Gopi et al. 2020; in rounds,
    Swanberg et al. 2023).

    (α, δ)-private. Suppose first that groups held by the changed unit alone were never named. The
    others exist in both tables, and a round moves their totals by at most 1 in ℓ₂, or √2 for a
    replacement, as weights are not negative. So the rounds compose in zero-concentrated privacy, to
    (α, δ/2). The thresholds name one of that unit's own groups with a chance below δ/(2 + 2e^α) in
    all, which on both sides of the inequality adds the other δ/2.
    """

    budget: Budget
    neighbours: Neighbours

    parties_at_once: ClassVar[int] = 2**12

    def cost(self, neighbours: Neighbours) -> Budget:
        # A threshold can fail outright, which no zero-concentrated budget allows for.
        ordinary = Budget(self.budget.alpha, self.budget.delta)
        return Protection(neighbours=neighbours).price(ordinary, self.neighbours)

    @property
    def units_needed(self) -> float:
        """With this many units that hold no other, a group is named in about half of the runs."""
        return self.threshold(self.scale(ROUND_SHARES[-1])) / GRID

    def scale(self, share: Fraction) -> int:
        rho = share * concentrated_budget(Budget(self.budget.alpha, self.budget.delta / 2))
        squared_move = GRID**2 * (2 if self.neighbours == Neighbours.REPLACE else 1)
        return ceil_sqrt(math.ceil(squared_move / (2 * rho)))

    def threshold(self, scale: int) -> int:
        """No group of one unit passes it, but with the chance that this round may use."""
        alpha, delta = float(self.budget.alpha), self.budget.delta
        log_chance = math.log(delta.numerator) - math.log(delta.denominator)
        log_chance -= math.log(2 * len(ROUND_SHARES)) + alpha + math.log1p(math.exp(-alpha))
        heights = (
            GRID / math.sqrt(keys) + scale * _normal_point(log_chance - math.log(keys))
            for keys in range(1, MOST_KEYS + 1)
        )
        # A discrete Gaussian's tail lies below the normal one that starts a step earlier (Canonne,
        # Kamath and Steinke 2020). The factor is far more than the floats' error.
        return math.ceil(max(heights) * (1 + 1e-9)) + 1

    def run(self, held: Held, entropy: Entropy) -> NDArray[Any]:
        """The groups that any party names, as rows of texts in sorted order."""
        names = next(held.each(names_in), ())
        named = np.zeros(0, np.int64)  # a candidate is a party and a group, in one number
        for scale in map(self.scale, ROUND_SHARES):
            candidates, totals = _summed(held.each(partial(_votes, named=named)))
            noise = discrete_gaussian(entropy, scale, len(candidates))
            named = np.append(named, candidates[totals + noise > self.threshold(scale)])
        return np.array([names[each] for each in np.unique(named % max(len(names), 1))], object)


def _votes(block: Block, named: Ints) -> tuple[Ints, Ints]:
    """The candidates that get weight from these units, and how much."""
    assert isinstance(block.numbers, Cells)
    groups = max(len(block.numbers.names), 1)
    unit, group = _by_rows(block.numbers, groups)
    candidate = block.parties.repeat(block.sizes)[unit] * groups + group
    unnamed = ~np.isin(candidate, named)
    weights = _weights(unit[unnamed])
    return _by_candidate(candidate[unnamed][weights > 0], weights[weights > 0])


def _summed(votes: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Ints]:
    """Votes wait until they outnumber the candidates so far, so that sorting stays cheap."""
    waiting: list[tuple[Ints, Ints]] = [(np.zeros(0, np.int64), np.zeros(0, np.int64))]
    for each in votes:
        waiting.append(each)
        if sum(len(candidates) for candidates, _ in waiting) > 2 * len(waiting[0][0]):
            waiting = [_by_candidate(*map(np.concatenate, zip(*waiting, strict=True)))]
    return _by_candidate(*map(np.concatenate, zip(*waiting, strict=True)))


def _by_candidate(candidate: Ints, weights: Ints) -> tuple[Ints, Ints]:
    candidates, places = np.unique(candidate, return_inverse=True)
    totals = np.zeros(len(candidates), np.int64)
    np.add.at(totals, places, weights)
    return candidates, totals


def _by_rows(data: Cells, groups: int) -> tuple[Ints, Ints]:
    """Each unit's groups, those with most of its rows first, and otherwise in order of name."""
    pairs, pair = np.unique(data.unit * groups + data.key // data.bins, return_inverse=True)
    unit, group = np.divmod(pairs, groups)
    order = np.lexsort((-np.bincount(pair, data.rows, len(pairs)), unit))
    return unit[order], group[order]


def _weights(unit: Ints) -> Ints:
    first = np.searchsorted(unit, unit)
    keys = np.minimum(np.searchsorted(unit, unit, side="right") - first, MOST_KEYS)
    # Rounded down, so that a unit's squares add up to at most GRID².
    weight = np.array([0, *(math.isqrt(GRID**2 // each) for each in range(1, MOST_KEYS + 1))])
    return weight[keys] * (np.arange(len(unit)) - first < MOST_KEYS)


def _normal_point(log_chance: float) -> float:
    """A point that a standard normal number passes with at most this chance."""
    if log_chance < LEAST_LOG_CHANCE:
        return math.sqrt(-2 * log_chance)
    return -NormalDist().inv_cdf(math.exp(log_chance))
