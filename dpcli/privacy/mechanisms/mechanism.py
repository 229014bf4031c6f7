"""What every mechanism declares. Its cost and its noise follow from its own fields."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import ClassVar, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.privacy.calibration import laplace_scale
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Block, Held
from dpcli.privacy.samplers import permute_and_flip

# Far outside any range, so that an audit shows a missing clip; too small to overflow without one.
FAR = 1000.0
# The weight of an answer that only one of two inputs could have given.
PROOF = 1e9
# Honest noise goes this many scales out with a chance of e^-40, or 4e-18.
FARTHEST_NOISE = 40
# Scores count units in this many parts, so that rounding a scale up to a whole number costs little.
SCORE_GRID = 2**16
# A choice that trails by this much is never made, and the number still fits in 64 bits.
HOPELESS = 2**62
DRAWS_AT_ONCE = 2**18


class Mechanism(Struct, frozen=True, tag=True, forbid_unknown_fields=True, dict=True):
    """Private for any input. Parties draw their noise independently.

    Raw data goes only into `totals`, which add up over any split of a party's units. Noise comes
    only from `finish`.
    """

    budget: Budget

    takes_delta: ClassVar[bool] = False
    # Whether answers are drawn party by party, at a few hundred times the cost of a sum's noise.
    selects: ClassVar[bool] = False

    def cost(self, neighbours: Neighbours) -> Budget:
        """Most mechanisms hide a unit's coming or going at least as well as its replacement."""
        return self.budget

    @property
    def parties_at_once(self) -> int:
        return max(DRAWS_AT_ONCE // self.draws, 1)

    def run(self, held: Held, entropy: Entropy) -> Ints:
        """A row of answers for each party."""
        blank = self.blank_totals()
        totals = np.zeros((len(held.sizes), len(blank)), np.int64)
        usable = np.zeros(len(totals), bool)
        for parties, added in held.each(self._block_totals):
            totals[parties] += added
            usable[parties] = True
        totals[~usable] = blank
        return self.finish(totals, entropy)

    def _block_totals(self, block: Block) -> tuple[Ints | slice, Ints]:
        parties = block.parties
        unbroken = parties[-1] - parties[0] < len(parties)  # a slice is far quicker to add to
        rows = slice(parties[0], parties[-1] + 1) if unbroken else parties
        return rows, self.totals(block.numbers, block.sizes)

    @abstractmethod
    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        """A row for each party, to which each unit has added a bounded part."""

    @abstractmethod
    def blank_totals(self) -> Ints:
        """The row of a party that has no usable unit."""

    @abstractmethod
    def finish(self, totals: Ints, entropy: Entropy) -> Ints: ...

    def pooled_totals(self, kinds: UnitData, counts: Floats) -> Floats:
        """For `simulate`: the totals of parties that hold so many units of each kind."""
        return counts @ self.totals(kinds, np.ones(counts.shape[1], np.int64))

    @abstractmethod
    def check(self, local: bool) -> None:
        """Refuse fields that a party must not or cannot act on."""

    @property
    def answer_length(self) -> int:
        return 1

    @property
    @abstractmethod
    def draws(self) -> int:
        """The random numbers that one party's answer takes."""

    @abstractmethod
    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        """Whether an honest party could give this answer, which has the right length."""

    @abstractmethod
    def consent(self) -> str:
        """What is sent about the units' results, in words that hold whatever those are."""

    @classmethod
    @abstractmethod
    def worst_cases(cls, budget: Budget) -> Iterator["WorstCase"]: ...

    @abstractmethod
    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        """For the audit: about the log odds that each answer came from the second totals."""


class WorstCase(NamedTuple):
    """An audit: a unit in the two forms that a mechanism hides least well, beside other units."""

    name: str
    mechanism: Mechanism
    first: ArrayLike | None  # None if the unit is blank or absent, which a mechanism sees alike
    second: ArrayLike
    others: ArrayLike = ()
    keyed: bool = False  # a form is a key and its value, in a long table
    neighbours: Neighbours = Neighbours.REPLACE  # under which the mechanism's cost is claimed
    effort: float = 1  # multiplies the share of trials


def select(entropy: Entropy, scores: Ints, sensitivity: int, alpha: Fraction) -> Ints:
    """The place of a high score in each row.

    A row's choice is α-private, if one unit moves none of its scores by over `sensitivity`.
    """
    shortfalls = np.minimum(scores.max(axis=1, keepdims=True) - scores, HOPELESS).astype(np.int64)
    # Twice the sensitivity: one score may rise while the best of the others falls.
    return permute_and_flip(entropy, shortfalls, laplace_scale(alpha, 2 * sensitivity))
