"""Steps for vectors of very many coordinates. Each takes a wide table or a long one."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.public_random import child_seed, words
from dpcli.core.steps import Step
from dpcli.core.units import Ints

# The standard deviation of normal noise over its mean absolute value.
DEVIATION_PER_SIZE = math.sqrt(math.pi / 2)
# Parties share this many codes for the coordinates, so that an unlucky code misleads few of them.
CODE_BOOKS = 8
# Codes are at least this long, so that among few coordinates most codes stay unused.
LEAST_CODE_BITS = 13


@dataclass(frozen=True)
class Subset(Step):
    """The coordinates at these ascending `indices`; with `drop`, all the others."""

    indices: tuple[int, ...]
    drop: bool = False


@dataclass(frozen=True)
class Divide(Step):
    """x / scale. A single scale serves every coordinate."""

    scales: tuple[float, ...]


@dataclass(frozen=True)
class Squared(Step):
    """x² in each coordinate."""


@dataclass(frozen=True)
class Size(Step):
    """The largest absolute value of the unit's numbers; with `total`, the sum of them all."""

    total: bool = False


@dataclass(frozen=True)
class Marks(Step):
    """Weights, of ℓ₁ norm 1, on the numbers that stand out among the unit's own.

    A number is divided by what its largest neighbour would reach if all were noise, clipped to
    [-1, 1] and raised to `power`. It keeps its sign.
    """

    power: int


@dataclass(frozen=True)
class Sketch(Step):
    """Add each number, with a public sign, to one of `buckets` sums: a power of two.

    The low bits of a coordinate's code name its bucket. Its sign is the parity of the other bits
    that it shares with the party's row, so that a Hadamard transform undoes all parties' at once.
    """

    seed: int
    buckets: int

    def size(self, coordinates: int) -> int:
        """The number of codes."""
        return max(2 ** max(int(coordinates - 1).bit_length(), LEAST_CODE_BITS), self.buckets)

    def codes(self, coordinates: int) -> Ints:
        """(books, coordinates). Each operation is one to one, so no two in a book are equal."""
        size = self.size(coordinates)
        factors = words(child_seed(self.seed, "codes"), np.arange(4 * CODE_BOOKS)) % size
        first, *others = factors.astype(np.int64).reshape(4, CODE_BOOKS, 1)
        codes = np.arange(coordinates) ^ first
        for factor in others:
            codes = codes * (factor | 1) & (size - 1)
            codes ^= codes >> (size.bit_length() // 2)
        return codes

    def lots(self, parties: Ints, coordinates: int) -> tuple[Ints, Ints]:
        """Each party's book and row."""
        lots = (words(self.seed, parties) >> 1).astype(np.int64)
        return lots % CODE_BOOKS, lots // CODE_BOOKS % (self.size(coordinates) // self.buckets)


@dataclass(frozen=True)
class Draw(Step):
    """The symbol 2j, or 2j + 1 for a negative number, with coordinate j drawn with chance |x_j|.

    The chance that is left over goes to a uniform symbol. Above an ℓ₁ norm of 1 all shrink alike.
    """

    seed: int


@dataclass(frozen=True)
class SparseCell(Step):
    """The cell that holds the unit's `sparsity` largest numbers, in a cover of sparse vectors.

    A size up to `floor` counts as 0, and those from there to 1 fall into `levels` equal ranges.
    Cells are in order of their number of entries, then of their support, then of their levels.
    """

    sparsity: int
    levels: int
    floor: float
    signed: bool

    @property
    def choices(self) -> int:
        """For one entry: the positive levels, and then the negative ones."""
        return self.levels * (1 + self.signed)

    def cells_below(self, entries: int, coordinates: int) -> int:
        """The number of cells that have fewer than `entries` entries."""
        return sum(math.comb(coordinates, count) * self.choices**count for count in range(entries))
