"""Two inputs for one party that differ in one unit, and tables of many such parties."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from dpcli.core.budget import Budget
from dpcli.core.request import AsBins, AsKeys, AsMeans, AsRows, Layout
from dpcli.core.units import Entries, Floats, Ints, Rows, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties


@dataclass(frozen=True)
class Inputs:
    """Nothing is clipped here, unlike in a table that was read: that is left to the mechanisms.

    Where the layout is sparse, a unit has one row: its key or bin, and its value there.
    """

    rows: Floats  # (2, units, rows of a unit, columns)
    layout: Layout = field(default_factory=AsMeans)

    @classmethod
    def of(cls, first: ArrayLike, second: ArrayLike, others: ArrayLike = ()) -> "Inputs":
        """The changing unit in its two forms, each a number, a row or rows; and the other units."""
        changing = np.array([np.atleast_2d(first), np.atleast_2d(second)], float)[:, None]
        shared = np.reshape(others, (1, -1, *changing.shape[2:])).repeat(2, axis=0)
        return cls(np.concatenate([changing, shared], axis=1))

    @property
    def units(self) -> int:
        return self.rows.shape[1]

    def parties(self, coins: Ints, budget: Budget | None, seed: int | None) -> Parties:
        return Parties(self.data(coins), np.full(len(coins), self.units), budget, Entropy(seed))

    def data(self, coins: Ints) -> UnitData:
        """The units of one party after another, each with the input that its coin picks."""
        units, columns = len(coins) * self.units, self.rows.shape[-1]
        if isinstance(self.layout, AsMeans):
            return self.rows.mean(axis=2)[coins].reshape(units, columns)
        rows = self.rows[coins].reshape(-1, columns)
        if isinstance(self.layout, AsRows):
            return Rows(rows, np.full(units, self.rows.shape[2]))
        assert isinstance(self.layout, AsBins | AsKeys)
        width = self.layout.count if isinstance(self.layout, AsBins) else len(self.layout.keys)
        return Entries(np.arange(units), rows[:, 0].astype(np.int64), rows[:, 1], (units, width))
