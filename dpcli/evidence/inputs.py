"""Two inputs for one party that differ in one unit, and tables of many such parties."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from dpcli.core.request import AsBins, AsKeys, AsMeans, AsRows, Layout
from dpcli.core.units import Entries, Floats, Ints, Rows, UnitData


@dataclass(frozen=True)
class Inputs:
    """Nothing is clipped here, unlike in a table that was read: that is left to the mechanisms.

    Where the layout is sparse, a unit has one row: its key or bin, and its value there.
    """

    rows: Floats  # (2, units, rows of a unit, columns)
    layout: Layout = field(default_factory=AsMeans)
    lacking: bool = False  # the first input lacks the changing unit, which is blank or absent

    @classmethod
    def of(cls, first: ArrayLike | None, second: ArrayLike, others: ArrayLike = ()) -> "Inputs":
        """The changing unit in its two forms, each a number, a row or rows; and the other units."""
        forms = second if first is None else first, second
        changing = np.array([np.atleast_2d(form) for form in forms], float)[:, None]
        shared = np.reshape(others, (1, -1, *changing.shape[2:])).repeat(2, axis=0)
        return cls(np.concatenate([changing, shared], axis=1), lacking=first is None)

    @property
    def units(self) -> int:
        return self.rows.shape[1]

    def sizes(self, coins: Ints) -> Ints:
        """The usable units of each party."""
        return self.units - (self.lacking & (coins == 0)).astype(np.int64)

    def data(self, coins: Ints) -> UnitData:
        """The usable units of one party after another, each with the input that its coin picks."""
        usable = np.arange(self.units) >= self.units - self.sizes(coins)[:, None]
        held = self.rows[coins][usable]
        if isinstance(self.layout, AsMeans):
            return held.mean(axis=1)
        units, rows = len(held), held.reshape(-1, held.shape[-1])
        if isinstance(self.layout, AsRows):
            return Rows(rows, np.full(units, held.shape[1]))
        assert isinstance(self.layout, AsBins | AsKeys)
        width = self.layout.count if isinstance(self.layout, AsBins) else len(self.layout.keys)
        return Entries(np.arange(units), rows[:, 0].astype(np.int64), rows[:, 1], (units, width))
