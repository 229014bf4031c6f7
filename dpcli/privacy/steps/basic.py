"""The code of the steps that every estimator uses."""

import numpy as np

from dpcli.core.public_random import uniforms, words
from dpcli.core.steps.basic import (
    Cell,
    Columns,
    Excess,
    GridCell,
    Level,
    Norm,
    OneHot,
    Parity,
    Rescale,
)
from dpcli.core.units import Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.clipping import symbols_of
from dpcli.privacy.steps.dispatch import apply

# Cells are numbered below this, so that a float holds the number exactly.
MOST_CELLS = 2**52


@apply.register(Columns)
def _columns(step: Columns, data: UnitData, owners: Ints) -> Floats:
    indices = list(step.indices)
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


@apply.register(Rescale)
def _rescale(step: Rescale, data: Floats, owners: Ints) -> Floats:
    return (data - np.array(step.centre)) / np.array(step.scale)


@apply.register(Norm)
def _norm(step: Norm, data: Floats, owners: Ints) -> Floats:
    return np.sqrt((data**2).sum(axis=1, keepdims=True))


@apply.register(Excess)
def _excess(step: Excess, data: Floats, owners: Ints) -> Floats:
    return data - np.clip(data, step.lo, step.hi)


@apply.register(Cell)
def _cell(step: Cell, data: Floats, owners: Ints) -> Floats:
    if len(step.edges) == 1:
        return (data > step.edges[0]).astype(float)
    return np.searchsorted(step.edges, data).astype(float)


@apply.register(GridCell)
def _grid_cell(step: GridCell, data: Floats, owners: Ints) -> Floats:
    return np.clip(np.floor((data - step.start) / step.width), 0, step.count - 1)


@apply.register(Level)
def _level(step: Level, data: Floats, owners: Ints) -> Floats:
    heights = (np.clip(data, -1, 1) + 1) * ((step.symbols - 1) / 2)
    return np.floor(heights + uniforms(step.seed, owners)[:, None])


@apply.register(Parity)
def _parity(step: Parity, data: Floats, owners: Ints) -> Floats:
    shared = symbols_of(data, MOST_CELLS).astype(np.uint64) & words(step.seed, owners)
    return (np.bitwise_count(shared) % 2).astype(float)[:, None]


@apply.register(OneHot)
def _one_hot(step: OneHot, data: Floats, owners: Ints) -> Entries:
    cells = symbols_of(data, step.count)
    return Entries(np.arange(len(cells)), cells, np.ones(len(cells)), (len(cells), step.count))
