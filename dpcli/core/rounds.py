"""How often the parties may be asked. In a study each round is a wait for all of them."""

import math
from dataclasses import dataclass
from typing import NamedTuple


class Rounds(NamedTuple):
    """An estimator keeps to any limit from `least` up."""

    least: int
    usual: int  # the limit of a study that names none: more would not pay for the wait

    def plus(self, others: "Rounds | int") -> "Rounds":
        least, usual = (others, others) if isinstance(others, int) else others
        return Rounds(self.least + least, self.usual + usual)


ONE_ROUND = Rounds(1, 1)


@dataclass
class Clock:
    """The rounds that a run has left. Its estimators read it, and its course counts it down."""

    left: float = math.inf
