"""Quantiles under the model `none`. This is no mechanism, so no meter and no message takes it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dpcli.core.shelf import Shelf
from dpcli.core.sorting import in_parts, sort_rows, unchanged
from dpcli.core.units import Cells, Floats, Rows
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Block, Held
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

    def run(self, held: Held, entropy: Entropy) -> Floats:
        shelf, totals = Shelf(3), np.zeros(0, np.longdouble)
        for rows, groups in held.each(self._weighed):
            shelf.add(rows)
            totals = totals if len(totals) else np.zeros(groups, np.longdouble)
            np.add.at(totals, rows[:, 0].astype(np.int64), _weights(rows))
        wanted = np.outer(totals, self.shares) * (1 - ROUNDING)
        found, before = np.full(wanted.shape, np.nan), np.zeros_like(totals)
        for rows in in_parts(shelf, 2, unchanged, partial(sort_rows, keys=2), ties_together=False):
            for own in filter(len, np.split(rows, np.flatnonzero(np.diff(rows[:, 0])) + 1)):
                group = int(own[0, 0])
                up_to = before[group] + np.cumsum(_weights(own))
                reached = own[np.searchsorted(up_to[:-1], wanted[group]), 1]
                still_open = (wanted[group] > before[group]) | (not before[group])
                found[group, still_open], before[group] = reached[still_open], up_to[-1]
        return found.reshape(1, -1)

    def _weighed(self, block: Block) -> tuple[Floats, int]:
        """Each row's group, its value, and the rows that share its weight; then the groups."""
        data = block.numbers
        if isinstance(data, Rows):
            unit = unit_of_row(data)
            ones = np.ones_like(unit)
            data = Cells(unit, 0 * ones, ones, data.values, (len(data.counts), 1))
        assert isinstance(data, Cells)
        groups, sharing = data.shape[1], np.ones(len(data.key), np.int64)
        if self.of == "users":
            pairs = data.unit.astype(np.int64) * groups + data.key
            _, pair_of_row, rows = np.unique(pairs, return_inverse=True, return_counts=True)
            sharing = rows[pair_of_row]
        return np.column_stack([data.key, data.column(self.column), sharing]), groups


def _weights(rows: Floats) -> Floats:
    return 1 / rows[:, 2].astype(np.longdouble)
