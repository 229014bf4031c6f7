"""One thing to audit."""

from collections.abc import Callable
from dataclasses import dataclass

from dpcli.core.budget import Budget
from dpcli.core.units import Ints
from dpcli.evidence.inputs import Inputs
from dpcli.evidence.observer import Transcript


@dataclass(frozen=True)
class Case:
    name: str
    claim: Budget
    neighbours: Inputs
    parties: int  # in one run; each has a coin of its own, and so is one trial
    share: float  # of `--trials`: a slow case gets fewer
    # One run of the shipped code for these coins, with this seed or the system's randomness.
    play: Callable[[Ints, int | None], Transcript]
    # A run with fewer rounds fell back on a simpler method, and so did not audit the named one.
    rounds: int = 1
