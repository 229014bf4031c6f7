"""What is public about the coordinates, and the records that the stages hand to one another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Note, Stage
from dpcli.core.request import AsKeys, Request
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.fit import Fit
from dpcli.privacy.steps.basic import Filled, Rescale
from dpcli.privacy.steps.sparse import Subset
from dpcli.privacy.steps.step import Summary


@dataclass(frozen=True)
class Space:
    ends: Floats  # (coordinates, 2): the bounds of each
    # A row of a long table has one entry, so the sizes of a unit's entries add up to its reach.
    long: bool = False
    # Every entry of a row is 0 or 1.
    counts: bool = False
    # Some bounds were searched for, and leave room for a tail far beyond most values.
    loose: bool = False
    # What is done to a unit's vector before any question.
    vector: Summary = ()

    @classmethod
    def of(cls, request: Request, undeclared: Bounds) -> "Space":
        """With `undeclared` as the bounds of the columns that were given none."""
        bounds, loose = [each or undeclared for each in request.bounds], None in request.bounds
        if not isinstance(request.layout, AsKeys):
            return cls(np.array(bounds, float), loose=loose)
        lo, hi = bounds[0] if bounds else (0, 1)
        ends = np.array([min(lo, 0), max(hi, 0)], float)
        return cls(np.broadcast_to(ends, (len(request.layout.keys), 2)), True, not bounds, loose)

    @property
    def count(self) -> int:
        return len(self.ends)

    @property
    def everything(self) -> Ints:
        return np.arange(self.count)

    @property
    def reach(self) -> Floats:
        """How far from 0 each coordinate can lie."""
        return np.abs(self.ends).max(axis=1)

    @property
    def signed(self) -> np.ndarray:
        """Whether a coordinate's values can cancel. If not, any that a unit holds is real."""
        return (self.ends[:, 0] < 0) & (self.ends[:, 1] > 0)

    def bounds(self, index: int) -> Bounds:
        return Bounds(*self.ends[index].tolist())

    def scaled(self, indices: Ints, shrink: float = 1) -> Summary:
        """The coordinates at these ascending indices, as shares of `shrink` times their reach.

        A blank counts as 0, which serves to select a coordinate but not to estimate it.
        """
        steps = self.vector
        if 2 * len(indices) <= self.count:
            steps += (Subset(tuple(indices.tolist())),)
        elif len(indices) < self.count:
            steps += (Subset(tuple(self.without(indices).tolist()), drop=True),)
        if not self.long:
            steps += (Filled(),)
        scales = self.reach[indices] * shrink
        if np.all(scales == 1):
            return steps
        return (*steps, Rescale((0.0,), tuple((scales if np.ptp(scales) else scales[:1]).tolist())))

    def without(self, indices: Ints) -> Ints:
        return np.delete(self.everything, indices)


@dataclass(frozen=True)
class Shortlist:
    """The coordinates that are worth estimating."""

    indices: Ints  # ascending
    missed: float  # about the largest entry that could be left off, as a share of its reach
    rest: Allowance
    steps: tuple[Stage, ...] = ()
    size: float = 0  # of a usual unit's largest value, as such a share; 0 if it was not measured


@dataclass(frozen=True)
class Measured:
    """Estimates of some coordinates. The arrays line up with `indices`."""

    indices: Ints
    values: Floats
    errors: Floats  # the standard errors by which each is told from 0
    reach: float  # of them in half of a 95% interval, which gives the shape of the noise
    fit: Callable[[int], Fit]  # by place in `indices`; made only for those that are listed
    steps: tuple[Stage, ...]


@dataclass(frozen=True)
class Found:
    """The entries to list, largest first."""

    method: str
    fits: dict[int, Fit]
    missed: float  # about the largest entry that could be left out, in the data's units
    steps: tuple[Stage, ...]
    notes: tuple[Note, ...] = ()


def coordinates(count: int) -> str:
    return f"{count:,} coordinate{'' if count == 1 else 's'}"
