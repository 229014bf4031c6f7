"""A private choice of the cell that holds a quantile."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.protection import Neighbours
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.privacy.clipping import symbols_of
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import (
    FAR,
    SCORE_GRID,
    Mechanism,
    WorstCase,
    select,
)
from dpcli.privacy.steps.step import WIDEST


class SelectQuantile(Mechanism, frozen=True):
    """Each unit names one of `cells` cells; a party reports one with about `share` up to it.

    A cell scores by how many units would have to move for it to hold the wanted rank.
    α-private: a unit that changes leaves the rank alone, and moves each count by at most 1. One
    that comes, goes or turns blank moves the rank and the counts by at most 1, all the same way.
    So no score moves by over 1, and permute-and-flip at scale 2/α is α-private for such scores.
    """

    cells: int
    share: float

    selects = True

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        places = np.repeat(np.arange(len(sizes)) * self.cells, sizes) + symbols_of(data, self.cells)
        return np.bincount(places, minlength=len(sizes) * self.cells).reshape(-1, self.cells)

    def blank_totals(self) -> Ints:
        return np.zeros(self.cells, np.int64)

    def pooled_totals(self, kinds: UnitData, counts: Floats) -> Floats:
        cells = symbols_of(kinds, self.cells)
        return np.array([np.bincount(cells, each, self.cells) for each in counts])

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        scores = np.array([-self._moves(counts) * SCORE_GRID for counts in totals])
        return select(entropy, scores, SCORE_GRID, self.budget.alpha)[:, None]

    def _moves(self, counts: Ints) -> Ints:
        up_to = np.cumsum(counts)
        rank = min(max(math.ceil(self.share * up_to[-1]), 1), up_to[-1])
        return np.maximum(np.maximum(rank - up_to, up_to - counts - (rank - 1)), 0)

    def check(self, local: bool) -> None:
        require(1 <= self.cells <= WIDEST and 0 <= self.share <= 1, "a quantile is out of range")

    @property
    def draws(self) -> int:
        return self.cells

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return 0 <= numbers[0] < self.cells

    def consent(self) -> str:
        return (
            f"one of {self.cells:,} places, drawn at random but likelier where about "
            f"{100 * self.share:.3g}% of the results lie up to it"
        )

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        # A few cells below the median grow less likely, while many above it grow more so.
        median = cls(Budget(budget.alpha), 50, 0.5)
        yield WorstCase("quantile selection", median, -FAR, FAR, [7, 7], effort=2)
        # These move the scores as the first does, so they need only show a gross leak.
        for name, neighbours in ("blank", Neighbours.REPLACE), ("removed", Neighbours.ADD_REMOVE):
            yield WorstCase(
                f"quantile selection, {name}",
                median,
                None,
                FAR,
                [7, 7],
                neighbours=neighbours,
                effort=0.25,
            )

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        gains = self._moves(first[0]) - self._moves(second[0])
        return gains[sent[:, 0]] * float(self.budget.alpha) / 2
