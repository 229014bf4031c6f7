"""Quantiles under the model `none`. This is no mechanism, so no meter and no message takes it."""

from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Cells, Floats, Ints, Rows, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.exact import ExactMoments
from dpcli.privacy.steps.totals import unit_of_row

# A share that misses q by less than this part of it has reached q, but for rounding.
ROUNDING = 1e-13


@dataclass(frozen=True)
class ExactQuantiles(ExactMoments):
    """Not private: in each group, the smallest value whose share reaches each of `shares`."""

    of: str = "rows"
    column: int = 0
    shares: tuple[float, ...] = ()

    def run(self, data: UnitData, sizes: Ints, entropy: Entropy) -> Floats:
        if isinstance(data, Rows):
            unit = unit_of_row(data)
            ones = np.ones_like(unit)
            data = Cells(unit, 0 * ones, ones, data.values, (len(data.counts), 1))
        assert isinstance(data, Cells)
        groups, values = data.shape[1], data.sums[:, self.column]
        weights = np.ones(len(values), np.longdouble)
        if self.of == "users":
            pairs = data.unit.astype(np.int64) * groups + data.key
            _, pair_of_row, rows = np.unique(pairs, return_inverse=True, return_counts=True)
            weights /= rows[pair_of_row]
        order = np.lexsort((values, data.key))
        found = np.full((groups, len(self.shares)), np.nan)
        starts = np.searchsorted(data.key[order], np.arange(1, groups))
        for group, own in enumerate(np.split(order, starts)):
            if len(own):
                up_to = np.cumsum(weights[own])
                wanted = np.array(self.shares) * up_to[-1] * (1 - ROUNDING)
                found[group] = values[own[np.searchsorted(up_to, wanted)]]
        return found.reshape(1, -1)
