"""One thing to audit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dpcli.core.budget import Budget
from dpcli.core.units import Floats, Ints

# What an observer may go by, by name: a number for each party. A clue that is missing counts as 0.
Clues = Mapping[str, Floats | float]


class Heard(NamedTuple):
    clues: Clues
    fell_back: bool = False  # a simpler method ran, so the named one was not audited
    refused: bool = False  # the command gave no release, where the case is about one


@dataclass(frozen=True)
class Case:
    name: str
    claim: Budget
    parties: int  # in one run; each has a coin of its own, and so is one trial
    share: float  # of `--trials`: a slow case gets fewer
    # One run of the shipped code: for these coins, with this seed or the system's randomness, and
    # with half of the noise or all of it.
    play: Callable[[Ints, int | None, bool], Heard]
