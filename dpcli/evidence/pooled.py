"""Parties that hold any number of units, as counts of the few kinds in a finite population.

A sum or a selection sees its units only through their totals. So these parties answer with the
law of the real ones, at a cost that does not grow with the units. For simulation only: totals
are floats here, since they may pass 64 bits.
"""

import numpy as np

from dpcli.core.calibration import laplace_scale
from dpcli.core.mechanisms import NoisySum, SelectLargest, SelectQuantile
from dpcli.core.queries import Query, Report
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.evidence.selection import quantile_moves
from dpcli.privacy.clipping import clipped_sums, symbols_of
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms import SCORE_GRID
from dpcli.privacy.samplers import discrete_gaussian, discrete_laplace, permute_and_flip
from dpcli.privacy.steps import summarise

# A choice that trails by this much is never made, and the number still fits in 64 bits.
HOPELESS = 2.0**62


class Pooled:
    def __init__(self, kinds: UnitData, counts: Ints, entropy: Entropy) -> None:
        """`counts` is (parties, kinds)."""
        self._kinds = kinds
        self._counts = counts.astype(float)
        self._ones = np.ones(counts.shape[1], np.int64)
        self._entropy = entropy

    def answer(self, query: Query) -> Report:
        counts, mechanism = self._counts[query.parties], query.mechanism
        with np.errstate(all="ignore"):
            numbers = summarise(query.summary, self._kinds, np.zeros_like(self._ones))
        match mechanism:
            case NoisySum():
                return Report(query.parties, self._sum(mechanism, numbers, counts))
            case SelectQuantile():
                chosen = [[self._quantile(mechanism, numbers, each)] for each in counts]
            case SelectLargest():
                width, signed = mechanism.width, mechanism.signed
                sums = counts @ clipped_sums(numbers, self._ones, width, "box", SCORE_GRID, signed)
                chosen = [self._largest(mechanism, each) for each in np.abs(sums)]
            case _:
                raise ValueError("this mechanism is not for parties of many units")
        return Report(query.parties, np.array(chosen, np.int64))

    def _sum(self, mechanism: NoisySum, numbers: UnitData, counts: Floats) -> Floats:
        steps = clipped_sums(numbers, self._ones, mechanism.width, mechanism.shape, mechanism.grid)
        sums = counts @ steps
        sample = discrete_gaussian if mechanism.budget.delta else discrete_laplace
        return sums + sample(self._entropy, mechanism.scale, sums.size).reshape(sums.shape)

    def _quantile(self, mechanism: SelectQuantile, numbers: UnitData, counts: Floats) -> int:
        cells = np.bincount(symbols_of(numbers, mechanism.cells), counts, mechanism.cells)
        scores = -quantile_moves(cells, mechanism.share) * SCORE_GRID
        return self._pick(scores, laplace_scale(mechanism.budget.alpha, 2 * SCORE_GRID))

    def _largest(self, mechanism: SelectLargest, scores: Floats) -> list[int]:
        sensitivity = (2 if mechanism.signed else 1) * SCORE_GRID
        scale = laplace_scale(mechanism.budget.alpha / mechanism.count, 2 * sensitivity)
        left = list(range(mechanism.width))
        return [left.pop(self._pick(scores[left], scale)) for _ in range(mechanism.count)]

    def _pick(self, scores: Floats, scale: int) -> int:
        shortfalls = np.minimum(scores.max() - scores, HOPELESS).astype(np.int64)
        return permute_and_flip(self._entropy, shortfalls, scale)
