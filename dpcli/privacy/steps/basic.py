"""Steps that every estimator uses."""

from typing import Literal

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.errors import require
from dpcli.core.public_random import uniforms, words
from dpcli.core.units import Entries, Floats, Ints, Rows, UnitData
from dpcli.core.wording import plain_number
from dpcli.privacy.clipping import symbols_of
from dpcli.privacy.steps.step import Count, Counts, Label, Numbers, Step, require_ascending
from dpcli.privacy.steps.totals import Vectors, unit_largest, unit_totals, values_of, with_values

# Cells are numbered below this, so that a float holds the number exactly.
MOST_CELLS = 2**52

FEW_EDGES = 128  # a pass for each is quicker than a search, whose branches cannot be foreseen


class Columns(Step, frozen=True):
    """The unit's mean in each of these columns, or at each of these keys."""

    indices: Counts

    does = "picks some of these numbers, averaged if they come in several rows"

    @property
    def spread(self) -> int:
        return len(self.indices)

    def apply(self, data: Vectors | Rows, owners: Ints) -> Floats:
        indices = list(self.indices)
        if isinstance(data, Rows):
            sums = np.add.reduceat(data.values[:, indices], np.cumsum(data.counts) - data.counts)
            return sums / data.counts[:, None]
        if isinstance(data, Entries):
            place_of_key = np.full(data.shape[1], -1)
            place_of_key[indices] = np.arange(len(indices))
            places = place_of_key[data.key]
            kept = places >= 0
            means = np.zeros((data.shape[0], len(indices)))
            means[data.unit[kept], places[kept]] = data.value[kept]
            return means
        return data if indices == list(range(data.shape[1])) else data[:, indices]


class Holding(Columns, frozen=True):
    """The same, for the units that have a value in each. The others count as having no rows."""

    drops_blanks = True

    does = "picks some of these numbers, and counts as having no data if it lacks one"


class Rescale(Step, frozen=True):
    """(x − centre) / scale. A single centre or scale serves every coordinate."""

    centre: Numbers
    scale: Numbers

    def consent(self) -> str:
        if len(self.centre) == len(self.scale) == 1:
            ends = [self.centre[0] + side * self.scale[0] for side in (-1, 1)]
            low, high = map(plain_number, ends)
            if low != high and np.isfinite(ends).all():
                return f"rescales that so that {low} becomes -1 and {high} becomes 1"
        return "shifts and rescales that"

    def apply(self, data: Vectors, owners: Ints) -> Vectors:
        if not isinstance(data, Entries):
            return (data - np.array(self.centre)) / np.array(self.scale)
        if any(self.centre):
            raise ValueError("a long table's zeros must stay zeros")
        return with_values(data, data.value / np.broadcast_to(self.scale, data.shape[1])[data.key])


class Shrink(Step, frozen=True):
    """The vector, scaled down to an ℓ₁ norm of `cap` if it is longer."""

    cap: float

    does = "scales that down if it is too large"

    def apply(self, data: Entries, owners: Ints) -> Vectors:
        excess = np.maximum(unit_totals(np.abs(data.value), data) / self.cap, 1)
        return with_values(data, data.value / excess[data.unit])


class Norm(Step, frozen=True):
    """The length of the unit's vector; for one number, its absolute value."""

    order: Literal["l1", "l2", "max"] = "l2"

    does = "takes the size of that"

    def apply(self, data: Vectors, owners: Ints) -> Floats:
        sizes = np.abs(values_of(data))
        if self.order == "l2":
            return np.sqrt(unit_totals(sizes**2, data))[:, None]
        return (unit_totals if self.order == "l1" else unit_largest)(sizes, data)[:, None]


class Filled(Step, frozen=True):
    """The number, with `value` or its negative in place of NaN, by the party's public coin.

    It is the negative if uniform(seed, p) < ½.
    """

    value: float = 0
    seed: Label = 0

    does = "puts a public stand-in where that is missing"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        filling = np.where(uniforms(self.seed, owners) < 0.5, -self.value, self.value)
        return np.where(np.isnan(data), filling[:, None], data)


class Present(Step, frozen=True):
    """1, whatever the unit holds."""

    does = "replaces that with the number 1"

    def apply(self, data: UnitData, owners: Ints) -> Floats:
        return np.ones((len(owners), 1))


class Power(Step, frozen=True):
    """|x| to this power, in each coordinate."""

    exponent: Literal[1, 2]

    def consent(self) -> str:
        return "squares that" if self.exponent == 2 else "drops the sign"

    def apply(self, data: Vectors, owners: Ints) -> Vectors:
        return with_values(data, np.abs(values_of(data)) ** self.exponent)


class Excess(Step, frozen=True):
    """What clipping to [lo, hi] would take off the number: negative below, 0 inside."""

    lo: float
    hi: float

    does = "keeps only what lies beyond a public range"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        return data - np.clip(data, self.lo, self.hi)


class Cell(Step, frozen=True):
    """How many of the ascending `edges` lie strictly below each number."""

    edges: Numbers

    def consent(self) -> str:
        if len(self.edges) == 1:
            return f"checks whether that is above {plain_number(self.edges[0])}"
        return f"counts how many of {len(self.edges):,} public thresholds lie below that"

    def check(self) -> None:
        require_ascending(self.edges)

    def apply(self, data: Floats, owners: Ints) -> Floats:
        if len(self.edges) == 1:
            return (data > self.edges[0]).astype(float)
        if len(self.edges) > FEW_EDGES:
            return np.searchsorted(self.edges, data).astype(float)
        not_below = np.zeros(data.shape, np.uint8)
        for edge in self.edges:
            not_below += (data <= edge).view(np.uint8)
        return (len(self.edges) - not_below).astype(float)


class GridCell(Step, frozen=True):
    """Which of `count` cells of this width, from `start`, holds each number; else the nearest.

    That is ⌊(x − start)/width⌋, clipped to [0, count − 1].
    """

    start: float
    width: float
    count: Label

    does = "finds the place of that on a public grid"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        return np.clip(np.floor((data - self.start) / self.width), 0, self.count - 1)


class Level(Step, frozen=True):
    """Round a number in [-1, 1] to one of `symbols` levels: ⌊(symbols − 1)·(x + 1)/2 + u⌋.

    x is clipped first, and u is uniform(seed, p). With two symbols this asks whether x is above a
    random threshold.
    """

    symbols: Count
    seed: Label

    def consent(self) -> str:
        if self.symbols == 2:
            return "checks whether that is above a public random threshold between -1 and 1"
        return "rounds that, by public lot, to a level of a public scale"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        heights = (np.clip(data, -1, 1) + 1) * ((self.symbols - 1) / 2)
        return np.floor(heights + uniforms(self.seed, owners)[:, None])


class Parity(Step, frozen=True):
    """The parity of the bits that a cell's number shares with word(seed, p)."""

    seed: Label

    does = "turns that into a yes or no by a public random rule"

    def apply(self, data: Floats, owners: Ints) -> Floats:
        shared = symbols_of(data, MOST_CELLS).astype(np.uint64) & words(self.seed, owners)
        return (np.bitwise_count(shared) % 2).astype(float)[:, None]


class OneHot(Step, frozen=True):
    """A cell's number as a vector of `count` numbers: 1 at that cell and 0 elsewhere."""

    count: Count

    does = "marks that as a vote for one place in a list"

    def check(self) -> None:
        require(self.count >= 1, "a vote needs a place")

    def apply(self, data: Floats, owners: Ints) -> Entries:
        cells = symbols_of(data, self.count)
        return Entries(np.arange(len(cells)), cells, np.ones(len(cells)), (len(cells), self.count))


def onto_unit_range(*bounds: Bounds) -> Rescale:
    """The step that maps each of these ranges onto [-1, 1]."""
    return Rescale(tuple(each.centre for each in bounds), tuple(each.width / 2 for each in bounds))
