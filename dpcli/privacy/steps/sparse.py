"""The code of the steps for vectors of very many coordinates.

Totals are taken unit by unit, never as differences of a running sum, so that not even a rounding
error passes from one unit to another.
"""

from dataclasses import replace

import numpy as np

from dpcli.core.public_random import child_seed, uniforms, words
from dpcli.core.steps.sparse import (
    DEVIATION_PER_SIZE,
    Divide,
    Draw,
    Marks,
    Size,
    Sketch,
    SparseCell,
    Squared,
    Subset,
)
from dpcli.core.units import Entries, Floats, Ints
from dpcli.privacy.steps.dispatch import apply

Vectors = Floats | Entries

# A wide table is sketched in blocks of about this many numbers, which stay in the cache.
BLOCK = 2**16


@apply.register(Subset)
def _subset(step: Subset, data: Vectors, owners: Ints) -> Vectors:
    wanted = np.full(data.shape[1], step.drop)
    wanted[list(step.indices)] = not step.drop
    if not isinstance(data, Entries):
        return np.compress(wanted, data, axis=1)
    kept, places = wanted[data.key], np.cumsum(wanted) - 1
    shape = (data.shape[0], int(wanted.sum()))
    return Entries(data.unit[kept], places[data.key[kept]], data.value[kept], shape)


@apply.register(Divide)
def _divide(step: Divide, data: Vectors, owners: Ints) -> Vectors:
    scales = np.broadcast_to(step.scales, data.shape[1])
    if isinstance(data, Entries):
        return replace(data, value=data.value / scales[data.key])
    return data / scales


@apply.register(Squared)
def _squared(step: Squared, data: Vectors, owners: Ints) -> Vectors:
    return replace(data, value=data.value**2) if isinstance(data, Entries) else data**2


@apply.register(Size)
def _size(step: Size, data: Vectors, owners: Ints) -> Floats:
    sizes = np.abs(_values(data))
    return (_totals(sizes, data) if step.total else _largest(sizes, data))[:, None]


@apply.register(Marks)
def _marks(step: Marks, data: Vectors, owners: Ints) -> Vectors:
    values = _values(data)
    sizes = np.abs(values)
    count = np.maximum(_totals(sizes > 0, data), 1)
    loudest = DEVIATION_PER_SIZE * _totals(sizes, data) / count * (np.sqrt(2 * np.log(count)) + 1)
    sizes /= _beside(np.where(loudest > 0, loudest, 1), data)
    np.minimum(sizes, 1, out=sizes)
    marks = sizes.copy()
    for _ in range(step.power - 1):
        marks *= sizes
    norms = _totals(marks, data)
    marks /= _beside(np.where(norms > 0, norms, 1), data)
    np.copysign(marks, values, out=marks)
    return replace(data, value=marks) if isinstance(data, Entries) else marks


@apply.register(Sketch)
def _sketch(step: Sketch, data: Vectors, owners: Ints) -> Entries:
    units, coordinates = data.shape
    high, low = np.divmod(step.codes(coordinates).astype(np.int32), step.buckets)
    books, rows = step.lots(owners, coordinates)

    def sums(unit: Ints, at: Ints | tuple[Ints, Ints], values: Floats) -> tuple[Ints, Floats]:
        odd = np.bitwise_count(high[at] & rows[unit].astype(np.int32)) & 1
        signed = values * (1 - 2 * odd.astype(np.int8))
        if step.buckets == 1 and not isinstance(data, Entries):
            return unit[:, 0], signed.sum(axis=1)
        places, inverse = np.unique((unit * step.buckets + low[at]).ravel(), return_inverse=True)
        return places, np.bincount(inverse, signed.ravel()).astype(float)

    if isinstance(data, Entries):
        parts = [sums(data.unit.astype(np.int64), (books[data.unit], data.key), data.value)]
    else:
        blocks = np.array_split(np.arange(units), min(units, 1 + data.size // BLOCK))
        parts = [sums(block[:, None], books[block], data[block]) for block in blocks]
    places, totals = map(np.concatenate, zip(*parts, strict=True))
    return Entries(places // step.buckets, places % step.buckets, totals, (units, step.buckets))


@apply.register(Draw)
def _draw(step: Draw, data: Vectors, owners: Ints) -> Floats:
    """A race of exponential clocks, which each runner wins in proportion to its speed."""
    entries = _as_entries(data)
    seeds, sizes = words(step.seed, owners), np.abs(entries.value)
    paces = sizes / -np.log(uniforms(seeds[entries.unit], entries.key))
    left_over = np.maximum(1 - _totals(sizes, entries), 0)
    to_beat = left_over / -np.log(uniforms(child_seed(step.seed, "left over"), owners))
    symbols = np.floor(uniforms(child_seed(step.seed, "symbol"), owners) * 2 * data.shape[1])
    winners = _winners(np.where(paces > to_beat[entries.unit], paces, 0), entries)
    symbols[entries.unit[winners]] = 2 * entries.key[winners] + (entries.value[winners] < 0)
    return symbols[:, None]


@apply.register(SparseCell)
def _sparse_cell(step: SparseCell, data: Vectors, owners: Ints) -> Floats:
    entries = _as_entries(data)
    sizes = np.abs(entries.value) if step.signed else entries.value
    left = np.where(sizes > step.floor, sizes, 0)
    kept = np.zeros(len(left), bool)
    for _ in range(step.sparsity):
        winners = _winners(left, entries)
        kept[winners], left[winners] = True, 0
    unit, key = entries.unit[kept], entries.key[kept]
    levels = np.floor((sizes[kept] - step.floor) / (1 - step.floor) * step.levels)
    choices = np.minimum(levels, step.levels - 1) + step.levels * (entries.value[kept] < 0)
    # The support's rank is C(first key, 1) + C(second key, 2) + ...
    place = np.arange(len(unit)) - np.searchsorted(unit, unit)
    units, coordinates = data.shape
    binomials = [np.arange(coordinates, dtype=float)]
    for _ in range(step.sparsity - 1):
        binomials.append(np.cumsum(binomials[-1]) - binomials[-1])
    ranks = np.bincount(unit, np.array(binomials)[place, key], units)
    digits = np.bincount(unit, choices * float(step.choices) ** place, units)
    counts = np.bincount(unit, minlength=units)
    starts = [step.cells_below(count, coordinates) for count in range(step.sparsity + 1)]
    cells = np.array(starts, float)[counts] + ranks * float(step.choices) ** counts + digits
    return cells[:, None]


def _values(data: Vectors) -> Floats:
    return data.value if isinstance(data, Entries) else data


def _as_entries(data: Vectors) -> Entries:
    if isinstance(data, Entries):
        return data
    unit, key = np.nonzero(data)
    return Entries(unit, key, data[unit, key], (data.shape[0], data.shape[1]))


def _totals(values: np.ndarray, data: Vectors) -> Floats:
    if isinstance(data, Entries):
        return np.bincount(data.unit, values, data.shape[0]).astype(float)
    return values.sum(axis=1)


def _largest(sizes: Floats, data: Vectors) -> Floats:
    if not isinstance(data, Entries):
        return sizes.max(axis=1)
    largest = np.zeros(data.shape[0])
    np.maximum.at(largest, data.unit, sizes)
    return largest


def _beside(per_unit: Floats, data: Vectors) -> Floats:
    """Each unit's number, lined up with its values."""
    return per_unit[data.unit] if isinstance(data, Entries) else per_unit[:, None]


def _winners(sizes: Floats, entries: Entries) -> Ints:
    """The place of each unit's first largest size, for the units that have a positive one."""
    tied = np.flatnonzero((sizes > 0) & (sizes == _largest(sizes, entries)[entries.unit]))
    return tied[np.diff(entries.unit[tied], prepend=-1) != 0]
