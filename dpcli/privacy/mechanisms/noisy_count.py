"""A count of the usable units, with Laplace noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import require
from dpcli.core.protection import Neighbours
from dpcli.core.units import Floats, Ints, UnitData
from dpcli.core.wording import roughly
from dpcli.privacy.calibration import laplace_scale
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.mechanism import FARTHEST_NOISE, Mechanism, WorstCase
from dpcli.privacy.samplers import discrete_laplace

# A count is kept in this many parts, so that rounding a scale up to a whole number costs little.
PARTS = 2**8


class NoisyCount(Mechanism, frozen=True):
    """A party reports how many of its units are usable, plus discrete Laplace noise.

    α-private: a unit that comes, goes or turns blank moves the count by 1, to which the noise is
    scaled, and any other change leaves it alone.
    """

    @property
    def scale(self) -> int:
        return laplace_scale(self.budget.alpha, PARTS)

    @property
    def variance(self) -> float:
        return 2 * (self.scale / PARTS) ** 2

    def read(self, answers: Ints) -> Floats:
        return answers[:, 0] / PARTS

    def run(self, held: Held, entropy: Entropy) -> Ints:
        """Without a pass over the data."""
        return self.finish(self.totals(np.zeros((0, 0)), held.sizes), entropy)

    def totals(self, data: UnitData, sizes: Ints) -> Ints:
        return sizes[:, None].astype(np.int64) * PARTS

    def blank_totals(self) -> Ints:
        return np.zeros(1, np.int64)

    def finish(self, totals: Ints, entropy: Entropy) -> Ints:
        return totals + discrete_laplace(entropy, self.scale, len(totals))[:, None]

    def check(self, local: bool) -> None:
        require(not local, "a count is for sites, not single users")

    @property
    def draws(self) -> int:
        return 1

    def could_send(self, numbers: Sequence[int], units: int) -> bool:
        return abs(numbers[0]) <= units * PARTS + FARTHEST_NOISE * self.scale

    def consent(self) -> str:
        noise = f"random Laplace noise of about ±{roughly(self.variance**0.5)}"
        return f"how many have usable data, with {noise}"

    @classmethod
    def worst_cases(cls, budget: Budget) -> Iterator[WorstCase]:
        count = cls(Budget(budget.alpha))
        yield WorstCase("noisy count, blank", count, None, 0)
        yield WorstCase(
            "noisy count, removed", count, None, 0, [0], neighbours=Neighbours.ADD_REMOVE
        )

    def evidence(self, sent: Ints, first: Ints, second: Ints) -> Floats:
        return (np.abs(sent - first) - np.abs(sent - second))[:, 0] / self.scale
