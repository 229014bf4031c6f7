"""The answer under the model `none`. It is no mechanism, so no meter and no message takes it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpcli.core.protection import Neighbours
from dpcli.core.units import Cells, Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.entropy import Entropy


@dataclass(frozen=True)
class ExactMoments:
    """Not private: one party's means, and then its variances."""

    budget: None = None

    def cost(self, neighbours: Neighbours) -> None:
        return None

    def run(self, data: UnitData, sizes: Ints, entropy: Entropy) -> Floats:
        if isinstance(data, Rows | Cells):
            raise ValueError("the summary must end in a vector for each unit")
        units, width = data.shape
        if isinstance(data, Entries):
            means = np.bincount(data.key, data.value, width) / units
            squares = np.bincount(data.key, data.value**2, width) - units * means**2
        else:
            means = data.mean(axis=0)
            squares = ((data - means) ** 2).sum(axis=0)
        return np.concatenate([means, np.maximum(squares, 0) / max(units - 1, 1)])[None, :]


@dataclass(frozen=True)
class ExactKeys(ExactMoments):
    """Not private: every group that occurs."""

    def run(self, data: UnitData, sizes: Ints, entropy: Entropy) -> NDArray[Any]:
        assert isinstance(data, Cells)
        return np.array(data.names, object)
