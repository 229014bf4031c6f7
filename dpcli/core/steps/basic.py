"""Steps that every estimator uses."""

from dataclasses import dataclass

from dpcli.core.bounds import Bounds
from dpcli.core.steps import Step


@dataclass(frozen=True)
class Columns(Step):
    """The unit's mean in each of these columns, or at each of these keys."""

    indices: tuple[int, ...]


@dataclass(frozen=True)
class Rescale(Step):
    """(x − centre) / scale. A single centre or scale serves every coordinate."""

    centre: tuple[float, ...]
    scale: tuple[float, ...]


@dataclass(frozen=True)
class Norm(Step):
    """The ℓ₂ norm of the unit's numbers; for one number, its absolute value."""


@dataclass(frozen=True)
class Excess(Step):
    """What clipping to [lo, hi] would take off the number: negative below, 0 inside."""

    lo: float
    hi: float


@dataclass(frozen=True)
class Cell(Step):
    """How many of the ascending `edges` lie below the number. With one edge: is it above?"""

    edges: tuple[float, ...]


@dataclass(frozen=True)
class GridCell(Step):
    """Which of `count` cells of this width, from `start`, holds each number; else the nearest."""

    start: float
    width: float
    count: int


@dataclass(frozen=True)
class Level(Step):
    """Round a number in [-1, 1] to one of `symbols` levels: ⌊(symbols − 1)·(x + 1)/2 + u⌋.

    u is the party's public uniform number under `seed`. With two symbols this asks whether x is
    above a random threshold.
    """

    symbols: int
    seed: int


@dataclass(frozen=True)
class Parity(Step):
    """The parity of the bits that a cell's number shares with the party's word under `seed`."""

    seed: int


@dataclass(frozen=True)
class OneHot(Step):
    """A cell's number as a vector of `count` numbers: 1 at that cell and 0 elsewhere."""

    count: int


def onto_unit_range(*bounds: Bounds) -> Rescale:
    """The step that maps each of these ranges onto [-1, 1]."""
    return Rescale(tuple(each.centre for each in bounds), tuple(each.width / 2 for each in bounds))
