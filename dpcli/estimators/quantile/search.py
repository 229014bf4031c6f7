"""What a search for one quantile of each group is given, and what it finds."""

import math
from dataclasses import dataclass, replace

from dpcli.core.bounds import Bounds
from dpcli.core.public_data import PublicColumn
from dpcli.core.units import Floats
from dpcli.estimators.primitives.caps import Cap
from dpcli.estimators.quantile.grid import Grid, Guess
from dpcli.privacy.steps.ranks import Distances, Of, OneGroup
from dpcli.privacy.steps.step import Summary

# The cap where a unit is a row, or weighs as one in a single group. It cuts nothing off.
ONE_ROW = Cap(1.0)
# A cut that has no limit draws a warning. The interval then allows for this share of what is kept,
# since a guess at the limit would leave it the whole range.
OPEN_CUT = 0.25


@dataclass(frozen=True)
class Column:
    """What is public about the values."""

    cells: Summary
    groups: int
    of: Of
    index: int
    bounds: Bounds | None
    by_user: bool
    figures: int  # of the whole run, which share its memory
    public: PublicColumn | None = None

    def pooled(self) -> "Column":
        """All groups as one, in which each unit weighs the same and so needs no cap."""
        cells, figures = (*self.cells, OneGroup()), self.figures // self.groups
        return replace(self, cells=cells, groups=1, of="users", figures=figures)

    def distances(self, centre: float) -> "Column":
        bounds = self.bounds and Bounds(0, self.bounds.width)
        cells = (*self.cells, Distances(self.index, centre))
        return replace(self, cells=cells, index=0, bounds=bounds)


@dataclass(frozen=True)
class Search:
    column: Column
    share: float
    guess: Guess
    cap: Cap = ONE_ROW  # in rows

    @property
    def grid(self) -> Grid:
        return Grid.around(self.guess, self.column.figures)

    @property
    def rank_cap(self) -> float:
        """The cap on residual ranks, of which one row makes at most max(q, 1 − q)."""
        return self.cap.size * max(self.share, 1 - self.share)

    @property
    def most_cut(self) -> float:
        """A limit on how far the cap moves a group's total of ranks, with the cap as the unit.

        The large units may favour a group, so it gets the root of its share.
        """
        cap = self.cap
        cut = min(cap.most_cut, math.inf if cap.bounded else OPEN_CUT * cap.kept)
        return cut / cap.size / math.sqrt(self.column.groups)


@dataclass(frozen=True)
class Found:
    """For each group. An end that the answers do not bound is infinite."""

    values: Floats
    lows: Floats
    highs: Floats
    reach: Floats | float  # standard errors in half of the interval
