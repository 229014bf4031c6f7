"""A private choice of the largest sums."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.protection import Neighbours
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.privacy.clipping import clipped_sums
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import FAR, SCORE_GRID, Mechanism, WorstCase, select
from dpcli.privacy.steps.step import WIDEST

# A selection's loss nears α as the favoured choice falls behind, but it is then seldom made.
# These many scales behind strike the balance.
BEHIND = 1.0
MOST_UNITS = 1000


class SelectLargest(Mechanism, frozen=True):
    """A party reports the `count` of `width` coordinates whose sums lie farthest from 0.

    Each unit's numbers are clipped to [-1, 1], or to [0, 1] unless `signed`.
    α-private: a unit that changes, comes or goes moves each sum by at most the width of that
    range, and the choices, each private at an equal share of α, compose.
    """

    width: int
    count: int = 1
    signed: bool = True

    selects = True

    @property
    def sensitivity(self) -> int:
        return (2 if self.signed else 1) * SCORE_GRID

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        return clipped_sums(data, sizes, self.width, "box", SCORE_GRID, self.signed)

    def blank_totals(self) -> Ints:
        return np.zeros(self.width, np.int64)

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        alpha = self.budget.alpha / self.count
        chosen = np.zeros((len(totals), self.count), np.int64)
        for party, scores in enumerate(np.abs(totals)):
            left = np.arange(self.width)
            for turn in range(self.count):
                (place,) = select(entropy, scores[None, left], self.sensitivity, alpha)
                chosen[party, turn], left = left[place], np.delete(left, place)
        return chosen

    def check(self, local: bool) -> None:
        require(1 <= self.count <= self.width <= WIDEST, "a selection's size is out of range")

    @property
    def answer_length(self) -> int:
        return self.count

    @property
    def draws(self) -> int:
        return self.width * self.count

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return len(set(numbers)) == self.count and 0 <= min(numbers) <= max(numbers) < self.width

    def consent(self) -> str:
        return (
            f"{self.count:,} of {self.width:,} places in a list, drawn at random but likelier "
            "where the results add up to a large amount"
        )

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        # The changing unit moves from the leading choice to the one that trails.
        pure, forms = Budget(budget.alpha), ([FAR, -FAR], [-FAR, FAR])
        ahead = [[1, 0]] * min(math.ceil(2 * BEHIND / budget.alpha), MOST_UNITS)
        yield WorstCase("largest selection", cls(pure, 2, signed=False), *forms, ahead)
        yield WorstCase("largest selection, signed", cls(pure, 2), *forms, [[1, 1], *ahead, *ahead])
        # Coming or going moves a sum half as far as a change does, so only a gross leak can show.
        for name, neighbours in ("blank", Neighbours.REPLACE), ("removed", Neighbours.ADD_REMOVE):
            yield WorstCase(
                f"largest selection, {name}",
                cls(pure, 2),
                None,
                forms[1],
                [[1, 1], *ahead],
                neighbours=neighbours,
                effort=0.25,
            )

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        gains = np.take_along_axis(np.abs(second) - np.abs(first), sent, axis=1).mean(axis=1)
        return gains * float(self.budget.alpha) / (2 * self.sensitivity)
