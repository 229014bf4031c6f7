"""What a search for one quantile of each group is given, and what it finds."""

from dataclasses import dataclass, replace

from dpcli.core.bounds import Bounds
from dpcli.core.public_data import PublicColumn
from dpcli.core.units import Floats
from dpcli.estimators.quantile.prior import Prior
from dpcli.privacy.steps.ranks import Of, OneGroup
from dpcli.privacy.steps.step import Summary

# The chance that an interval misses. Its ends are sought on either side of a first estimate. Only
# the one on the side of the quantile can miss, so each may take all of this.
MISS = 0.05
# A quantile is an outer one if less than this share lies beyond it.
OUTER_TAIL = 0.24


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

    @property
    def needs_cap(self) -> bool:
        """Whether a unit can weigh more than one row."""
        return self.by_user and (self.of == "rows" or self.groups > 1)

    def pooled(self) -> "Column":
        """All groups as one, in which each unit weighs the same and so needs no cap."""
        cells, figures = (*self.cells, OneGroup()), self.figures // self.groups
        return replace(self, cells=cells, groups=1, of="users", figures=figures)


@dataclass(frozen=True)
class Search:
    column: Column
    share: float
    prior: Prior
    cap: float = 1  # in rows

    @property
    def tail(self) -> float:
        return min(self.share, 1 - self.share)

    @property
    def is_outer(self) -> bool:
        return self.tail < OUTER_TAIL

    @property
    def rank_cap(self) -> float:
        """One row adds at most max(q, 1 − q) to a rank."""
        return self.cap * (1 - self.tail)


@dataclass(frozen=True)
class Found:
    """For each group. An end that the answers do not bound is infinite."""

    values: Floats
    lows: Floats
    highs: Floats
    errors: Floats  # typical ones
