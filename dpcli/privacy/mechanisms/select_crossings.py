"""A private choice of where each of some summed paths crosses a level."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.protection import Neighbours, Protection
from dpcli.core.units import Cells, Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.calibration import laplace_scale
from dpcli.privacy.clipping import LARGEST_NUMBER, in_order
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import DRAWS_AT_ONCE, FAR, Mechanism, WorstCase, select
from dpcli.privacy.steps.step import WIDEST, Numbers

# Grid steps from 0 to 1, and the scale at which the grid is coarsened. With these limits the
# heights of 2^32 units, the level and a handicap add up within 64 bits.
FINEST_GRID, LARGEST_SCALE = 2**28, 2**48
HIGHEST_LEVEL, MOST_HANDICAP = 2**60, 2**10
# Pulls a unit's paths just inside their limit, so that float error does not fail the exact check.
INSIDE = 1 - 2**-30


class SelectCrossings(Mechanism, frozen=True):
    """A party reports, for each of `paths`, the cell in which its units' total crosses `level`.

    A unit gives each path's height at each of `edges`; in a long table a height holds until the
    path's next one. The edges make one more cell than they are. A cell trails by how far the total
    would have to move to be at most `level` at its left edge and at least that at its right, and
    by its public handicap, in scales of the noise.

    α-private: each unit is scaled until the largest absolute heights h of its paths add up to at
    most 1, which is checked in whole numbers. When it comes, goes or turns blank, no score of a
    path moves by more than that path's h, so permute-and-flip at scale 2/α costs αh there, and the
    paths compose to α. When it changes, one goes and one comes, so `replace` doubles the scale.
    """

    paths: int
    edges: int
    level: float = 0.0
    handicaps: Numbers = ()  # one for each cell, or none
    neighbours: Neighbours = Neighbours.REPLACE

    selects = True

    @cached_property
    def grid(self) -> int:
        scale = laplace_scale(self.budget.alpha, 2 * self._movers)
        return min(FINEST_GRID, max(1, LARGEST_SCALE // scale))

    @property
    def sensitivity(self) -> int:
        return self._movers * self.grid

    @cached_property
    def scale(self) -> int:
        """A cell that trails by this many grid steps is e times less likely to be in the draw."""
        return laplace_scale(self.budget.alpha, 2 * self.sensitivity)

    @property
    def _movers(self) -> int:
        return 2 if self.neighbours == Neighbours.REPLACE else 1

    def cost(self, neighbours: Neighbours) -> Budget:
        return Protection(neighbours=neighbours).price(self.budget, self.neighbours)

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        width = self.paths * self.edges
        heights = _in_order(data, width)
        firsts = np.diff(heights.unit * self.paths + heights.key // self.edges, prepend=-1) > 0
        steps = self._bounded(heights, firsts)
        rises = np.where(firsts, steps, np.diff(steps, prepend=0))
        sums = np.zeros(len(sizes) * width, np.int64)
        party_of_unit = np.repeat(np.arange(len(sizes)), sizes)
        np.add.at(sums, party_of_unit[heights.unit] * width + heights.key, rises)
        return sums.reshape(-1, self.edges).cumsum(axis=1).reshape(len(sizes), width)

    def _bounded(self, heights: Entries, firsts: np.ndarray) -> Ints:
        """The heights in grid steps. `firsts` marks where each path of each unit starts."""
        starts = np.flatnonzero(firsts)

        def norms(values: np.ndarray) -> np.ndarray:
            totals = np.zeros(heights.shape[0], values.dtype)
            np.add.at(totals, heights.unit[starts], np.maximum.reduceat(np.abs(values), starts))
            return totals[heights.unit]

        values = np.clip(np.nan_to_num(heights.value), -LARGEST_NUMBER, LARGEST_NUMBER)
        steps = np.trunc(values * (self.grid * INSIDE / np.maximum(norms(values), 1)))
        whole = steps.astype(np.int64)
        return np.where(norms(whole) <= self.grid, whole, 0)

    def blank_totals(self) -> Ints:
        return np.zeros(self.paths * self.edges, np.int64)

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        handicaps = (np.array(self.handicaps or 0.0) * self.scale).astype(np.int64)
        paths, step = totals.reshape(-1, self.edges), max(DRAWS_AT_ONCE // self.edges, 1)
        scores = (
            -self._trails(paths[at : at + step]) - handicaps for at in range(0, len(paths), step)
        )
        chosen = [select(entropy, each, self.sensitivity, self.budget.alpha) for each in scores]
        return np.concatenate(chosen).reshape(len(totals), self.paths)

    def _trails(self, paths: Ints) -> Ints:
        above = paths - int(np.clip(self.level * self.grid, -HIGHEST_LEVEL, HIGHEST_LEVEL))
        padded = np.pad(above, ((0, 0), (1, 1)))
        return np.maximum(np.maximum(padded[:, :-1], -padded[:, 1:]), 0)

    def check(self, local: bool) -> None:
        fits = min(self.paths, self.edges) >= 1 and self.paths * self.edges <= WIDEST
        require(fits and math.isfinite(self.level), "a crossing is out of range")
        require(
            len(self.handicaps) in (0, self.edges + 1)
            and all(0 <= each <= MOST_HANDICAP for each in self.handicaps),
            "a crossing's handicaps do not fit",
        )

    @property
    def answer_length(self) -> int:
        return self.paths

    @property
    def draws(self) -> int:
        return self.paths * (self.edges + 1)

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return 0 <= min(numbers) <= max(numbers) <= self.edges

    def consent(self) -> str:
        times = f", {self.paths:,} times" * (self.paths > 1)
        return (
            f"one of {self.edges + 1:,} places{times}, drawn at random but likelier where the "
            "results' total passes a public level"
        )

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        # The unit brings one outer cell closer by all that it takes from the other. Handicaps rule
        # out the middle cell, and leave the last a scale behind, where a selection loses most.
        pure, handicaps = Budget(budget.alpha), (0.0, float(MOST_HANDICAP), 1.0)
        yield WorstCase(
            "crossing selection", cls(pure, 1, 2, 0, handicaps), [-FAR] * 2, [FAR] * 2, [-1, 1]
        )
        yield WorstCase("crossing selection, 2 paths", cls(pure, 2, 1), [-FAR] * 2, [FAR] * 2)
        for name, neighbours in ("blank", Neighbours.REPLACE), ("removed", Neighbours.ADD_REMOVE):
            yield WorstCase(
                f"crossing selection, {name}",
                cls(pure, 1, 2, 0, handicaps, neighbours),
                None,
                [FAR] * 2,
                [-1, 1],
                neighbours=neighbours,
            )

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        one, other = (self._trails(each[0].reshape(-1, self.edges)) for each in (first, second))
        gains = one - other
        return gains[np.arange(self.paths), sent].sum(axis=1) / self.scale


def _in_order(data: UnitData, width: int) -> Entries:
    """As a long table, without any entry that repeats a position or steps back."""
    if isinstance(data, Rows | Cells) or data.shape[1] != width:
        raise ValueError("the summary is not as wide as the mechanism")
    if not isinstance(data, Entries):
        unit, key = np.divmod(np.arange(data.size), width)
        return Entries(unit, key, data.ravel().astype(float), (len(data), width))
    data = in_order(data)
    return Entries(data.unit.astype(np.int64), data.key, data.value.astype(float), data.shape)
