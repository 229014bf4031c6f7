"""The answer under the model `none`. It is no mechanism, so no meter and no message takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dpcli.core.moments import Moments
from dpcli.core.protection import Neighbours
from dpcli.core.selection import Group
from dpcli.core.units import Cells, Entries, Floats, Rows
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Block, Held


@dataclass(frozen=True)
class ExactMoments:
    """Not private: one party's means, then its variances, then its units. NaN is blank."""

    budget: None = None

    parties_at_once: ClassVar[int] = 1

    def cost(self, neighbours: Neighbours) -> None:
        return None

    def run(self, held: Held, entropy: Entropy) -> Floats:
        units, means, squares = reduce(Moments.joined, held.each(_moments))
        variances = np.maximum(squares, 0) / np.maximum(units - 1, 1)
        return np.concatenate([means, variances, units + np.zeros(len(means))])[None, :]


def _moments(block: Block) -> Moments:
    data = block.numbers
    if isinstance(data, Rows | Cells):
        raise ValueError("the summary must end in a vector for each unit")
    if not isinstance(data, Entries):
        if not (blank := np.isnan(data)).any():
            return Moments.of(data)
        held = (~blank).sum(axis=0)
        means = np.nansum(data, axis=0) / np.maximum(held, 1)
        return Moments(held, means, np.nansum((data - means) ** 2, axis=0))
    units, width = data.shape
    means = np.bincount(data.key, data.value, width) / units
    return Moments(units, means, np.bincount(data.key, data.value**2, width) - units * means**2)


@dataclass(frozen=True)
class ExactProducts(ExactMoments):
    """Not private: the sum of each unit's sparse vector times itself, as (width, width)."""

    def run(self, held: Held, entropy: Entropy) -> Floats:
        return reduce(np.add, held.each(_products))


def _products(block: Block) -> Floats:
    from scipy.sparse import csr_array

    data = block.numbers
    assert isinstance(data, Entries)
    vectors = csr_array((data.value, (data.unit, data.key)), data.shape)
    return (vectors.T @ vectors).toarray()


@dataclass(frozen=True)
class ExactKeys(ExactMoments):
    """Not private: every group that occurs."""

    def run(self, held: Held, entropy: Entropy) -> NDArray[Any]:
        return np.array(next(held.each(names_in), ()), object)


def names_in(block: Block) -> Sequence[Group]:
    """Every block knows the names of all groups."""
    assert isinstance(block.numbers, Cells)
    return block.numbers.names


@dataclass(frozen=True)
class ExactSizes(ExactMoments):
    """Not private: the largest absolute value in each column of the data."""

    def run(self, held: Held, entropy: Entropy) -> Floats:
        return np.max([*held.each(_sizes)], axis=0, keepdims=True)


def _sizes(block: Block) -> Floats:
    data = block.numbers
    if isinstance(data, Entries):
        data = data.value[:, None]
    elif isinstance(data, Cells):
        data = data.sums
    return np.fmax.reduce(np.abs(data.values if isinstance(data, Rows) else data), initial=0)
