"""Steps for vectors of very many coordinates. Each takes a wide table or a long one."""

import math

import numpy as np

from dpcli.core.public_random import child_seed, uniforms, words
from dpcli.core.units import Entries, Floats, Ints
from dpcli.privacy.steps.step import Count, Counts, Label, Passes, Step
from dpcli.privacy.steps.totals import Vectors, unit_largest, unit_totals, values_of, with_values

# The standard deviation of normal noise over its mean absolute value.
DEVIATION_PER_SIZE = math.sqrt(math.pi / 2)
# Parties share this many codes for the coordinates, so that an unlucky code misleads few of them.
CODE_BOOKS = 8
# Codes are at least this long, so that among few coordinates most codes stay unused.
LEAST_CODE_BITS = 13
# A wide table is sketched in blocks of about this many numbers, which stay in the cache.
BLOCK = 2**16


class Subset(Step, frozen=True):
    """The coordinates at these ascending `indices`; with `drop`, all the others."""

    indices: Counts
    drop: bool = False

    does = "keeps some of these numbers"

    def apply(self, data: Vectors, owners: Ints) -> Vectors:
        wanted = np.full(data.shape[1], self.drop)
        wanted[list(self.indices)] = not self.drop
        if not isinstance(data, Entries):
            return np.compress(wanted, data, axis=1)
        kept, places = wanted[data.key], np.cumsum(wanted) - 1
        shape = (data.shape[0], int(wanted.sum()))
        return Entries(data.unit[kept], places[data.key[kept]], data.value[kept], shape)


class WithRest(Step, frozen=True):
    """A long table's vector, and one more number: what its sizes lack of adding up to 1."""

    does = "adds what these numbers lack of a total of 1"

    def apply(self, data: Entries, owners: Ints) -> Entries:
        (units, width), everyone = data.shape, np.arange(data.shape[0])
        rest = np.maximum(1 - unit_totals(np.abs(data.value), data), 0)
        ends = np.searchsorted(data.unit, everyone, side="right")
        return Entries(
            np.insert(data.unit, ends, everyone),
            np.insert(data.key, ends, width),
            np.insert(data.value.astype(float), ends, rest),
            (units, width + 1),
        )


class Marks(Step, frozen=True):
    """Weights, of ℓ₁ norm 1, on the numbers that stand out among the unit's own.

    A number is divided by what its largest neighbour would reach if all were noise, clipped to
    [-1, 1] and raised to `power`. It keeps its sign.

    With m numbers that are not 0, that divisor is √(π/2)·‖x‖₁/m·(√(2 ln m) + 1). Zeros stay zeros.
    """

    power: Passes

    does = "marks the numbers that stand out"

    def apply(self, data: Vectors, owners: Ints) -> Vectors:
        values = values_of(data)
        sizes = np.abs(values)
        count = np.maximum(unit_totals(sizes > 0, data), 1)
        loudest = (
            DEVIATION_PER_SIZE * unit_totals(sizes, data) / count * (np.sqrt(2 * np.log(count)) + 1)
        )
        sizes /= _beside(np.where(loudest > 0, loudest, 1), data)
        np.minimum(sizes, 1, out=sizes)
        marks = sizes.copy()
        for _ in range(self.power - 1):
            marks *= sizes
        norms = unit_totals(marks, data)
        marks /= _beside(np.where(norms > 0, norms, 1), data)
        np.copysign(marks, values, out=marks)
        return with_values(data, marks)


class Sketch(Step, frozen=True):
    """Add each number, with a public sign, to one of `buckets` sums: a power of two.

    The low bits of a coordinate's code name its bucket. Its sign is the parity of the other bits
    that it shares with the party's row, so that a Hadamard transform undoes all parties' at once.

    Let 2ᵏ be the least power of two that is at least d, 2¹³ and buckets. With
    w = word(seed, p) >> 1, the book is B = w mod 8, and the row r = (w div 8) mod (2ᵏ/buckets). Let
    fᵢ = word(child(seed, "codes"), 8i + B) mod 2ᵏ. Coordinate j starts with the code c = j xor f₀;
    then for i = 1, 2, 3, c = c·(fᵢ or 1) mod 2ᵏ and c = c xor c >> ((k + 1) div 2). xⱼ goes to sum
    number c mod buckets, negated if (c div buckets) and r has an odd number of one bits.
    """

    seed: Label
    buckets: Count

    does = "folds that into sums with public random signs"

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

    def apply(self, data: Vectors, owners: Ints) -> Entries:
        units, coordinates = data.shape
        high, low = np.divmod(self.codes(coordinates).astype(np.int32), self.buckets)
        books, rows = self.lots(owners, coordinates)

        def sums(unit: Ints, at: Ints | tuple[Ints, Ints], values: Floats) -> tuple[Ints, Floats]:
            odd = np.bitwise_count(high[at] & rows[unit].astype(np.int32)) & 1
            signed = values * (1 - 2 * odd.astype(np.int8))
            if self.buckets == 1 and not isinstance(data, Entries):
                return unit[:, 0], unit_totals(signed, data)
            places, inverse = np.unique(
                (unit * self.buckets + low[at]).ravel(), return_inverse=True
            )
            return places, np.bincount(inverse, signed.ravel()).astype(float)

        if isinstance(data, Entries):
            parts = [sums(data.unit.astype(np.int64), (books[data.unit], data.key), data.value)]
        else:
            blocks = np.array_split(np.arange(units), min(units, 1 + data.size // BLOCK))
            parts = [sums(block[:, None], books[block], data[block]) for block in blocks]
        places, totals = map(np.concatenate, zip(*parts, strict=True))
        return Entries(places // self.buckets, places % self.buckets, totals, (units, self.buckets))


class Draw(Step, frozen=True):
    """The symbol 2j, or 2j + 1 for a negative number, with coordinate j drawn with chance |x_j|.

    The chance that is left over goes to a uniform symbol. Above an ℓ₁ norm of 1 all shrink alike.

    j is the first with the largest |xⱼ|/−ln uniform(word(seed, p), j), if that exceeds
    max(1 − ‖x‖₁, 0)/−ln uniform(child(seed, "left over"), p). Otherwise the symbol is
    ⌊2d·uniform(child(seed, "symbol"), p)⌋.
    """

    seed: Label

    does = "draws one of these numbers by public lot and keeps its place and sign"

    def apply(self, data: Vectors, owners: Ints) -> Floats:
        """A race of exponential clocks, which each runner wins in proportion to its speed."""
        entries = _as_entries(data)
        seeds, sizes = words(self.seed, owners), np.abs(entries.value)
        paces = sizes / -np.log(uniforms(seeds[entries.unit], entries.key))
        left_over = np.maximum(1 - unit_totals(sizes, entries), 0)
        to_beat = left_over / -np.log(uniforms(child_seed(self.seed, "left over"), owners))
        symbols = np.floor(uniforms(child_seed(self.seed, "symbol"), owners) * 2 * data.shape[1])
        winners = _winners(np.where(paces > to_beat[entries.unit], paces, 0), entries)
        symbols[entries.unit[winners]] = 2 * entries.key[winners] + (entries.value[winners] < 0)
        return symbols[:, None]


class Pick(Step, frozen=True):
    """The place j, drawn with chance x_j, or with the chance that is left the one after the last.

    Above a sum of 1 all chances shrink alike. NaN and negative numbers count as 0, and j is then
    found as in `Draw`.
    """

    seed: Label

    does = "draws the place of one of these numbers by public lot"

    def apply(self, data: Vectors, owners: Ints) -> Floats:
        entries = _as_entries(data)
        sizes = np.fmax(entries.value, 0)
        paces = sizes / -np.log(uniforms(words(self.seed, owners)[entries.unit], entries.key))
        left_over = np.maximum(1 - unit_totals(sizes, entries), 0)
        to_beat = left_over / -np.log(uniforms(child_seed(self.seed, "left over"), owners))
        places = np.full(len(owners), float(data.shape[1]))
        winners = _winners(np.where(paces > to_beat[entries.unit], paces, 0), entries)
        places[entries.unit[winners]] = entries.key[winners]
        return places[:, None]


class SparseCell(Step, frozen=True):
    """The cell that holds the unit's `sparsity` largest numbers, in a cover of sparse vectors.

    A size up to `floor` counts as 0, and those from there to 1 fall into `levels` equal ranges.
    Cells are in order of their number of entries, then of their support, then of their levels.

    A number's size is its absolute value if `signed`, and otherwise itself. Among equals the first
    is kept. The m that are kept stand at j₀ < j₁ < ..., and each has the digit
    min(⌊levels·(size − floor)/(1 − floor)⌋, levels − 1), plus levels if it is negative. With K its
    `choices`, the cell is Σ over i < m of C(d, i)·Kⁱ + Kᵐ·C(jᵢ, i + 1) + digitᵢ·Kⁱ.
    """

    sparsity: Passes
    levels: Count
    floor: float
    signed: bool

    does = "notes the places and rough sizes of the largest numbers"

    @property
    def choices(self) -> int:
        """For one entry: the positive levels, and then the negative ones."""
        return self.levels * (1 + self.signed)

    def cells_below(self, entries: int, coordinates: int) -> int:
        """The number of cells that have fewer than `entries` entries."""
        return sum(math.comb(coordinates, count) * self.choices**count for count in range(entries))

    def apply(self, data: Vectors, owners: Ints) -> Floats:
        entries = _as_entries(data)
        sizes = np.abs(entries.value) if self.signed else entries.value
        left = np.where(sizes > self.floor, sizes, 0)
        kept = np.zeros(len(left), bool)
        for _ in range(self.sparsity):
            winners = _winners(left, entries)
            kept[winners], left[winners] = True, 0
        unit, key = entries.unit[kept], entries.key[kept]
        levels = np.floor((sizes[kept] - self.floor) / (1 - self.floor) * self.levels)
        choices = np.minimum(levels, self.levels - 1) + self.levels * (entries.value[kept] < 0)
        # The support's rank is C(first key, 1) + C(second key, 2) + ...
        place = np.arange(len(unit)) - np.searchsorted(unit, unit)
        units, coordinates = data.shape
        binomials = [np.arange(coordinates, dtype=float)]
        for _ in range(self.sparsity - 1):
            binomials.append(np.cumsum(binomials[-1]) - binomials[-1])
        ranks = np.bincount(unit, np.array(binomials)[place, key], units)
        digits = np.bincount(unit, choices * float(self.choices) ** place, units)
        counts = np.bincount(unit, minlength=units)
        starts = [self.cells_below(count, coordinates) for count in range(self.sparsity + 1)]
        cells = np.array(starts, float)[counts] + ranks * float(self.choices) ** counts + digits
        return cells[:, None]


def _as_entries(data: Vectors) -> Entries:
    if isinstance(data, Entries):
        return data
    unit, key = np.nonzero(data)
    return Entries(unit, key, data[unit, key], (data.shape[0], data.shape[1]))


def _beside(per_unit: Floats, data: Vectors) -> Floats:
    """Each unit's number, lined up with its values."""
    return per_unit[data.unit] if isinstance(data, Entries) else per_unit[:, None]


def _winners(sizes: Floats, entries: Entries) -> Ints:
    """The place of each unit's first largest size, for the units that have a positive one."""
    tied = np.flatnonzero((sizes > 0) & (sizes == unit_largest(sizes, entries)[entries.unit]))
    return tied[np.diff(entries.unit[tied], prepend=-1) != 0]
