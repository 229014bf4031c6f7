"""What is public about the coordinates, and the records that the stages hand to one another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.steps import Summary
from dpcli.core.steps.sparse import Divide, Subset
from dpcli.core.units import Floats, Ints
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.fit import Fit
from dpcli.estimators.sparse.luck import laplace_share


@dataclass(frozen=True)
class Space:
    ends: Floats  # (coordinates, 2): the bounds of each
    # A row of a long table has one entry, so the sizes of a unit's entries add up to its reach.
    long: bool = False
    # Every entry of a row is 0 or 1.
    counts: bool = False

    @classmethod
    def of_keys(cls, keys: int, values: Bounds, counts: bool) -> "Space":
        ends = np.array([min(values.lo, 0), max(values.hi, 0)], float)
        return cls(np.broadcast_to(ends, (keys, 2)), True, counts)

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
        """The coordinates at these ascending indices, as shares of `shrink` times their reach."""
        steps: Summary = ()
        if 2 * len(indices) <= self.count:
            steps = (Subset(tuple(indices.tolist())),)
        elif len(indices) < self.count:
            steps = (Subset(tuple(self.without(indices).tolist()), drop=True),)
        scales = self.reach[indices] * shrink
        if np.all(scales == 1):
            return steps
        return (*steps, Divide(tuple((scales if np.ptp(scales) else scales[:1]).tolist())))

    def without(self, indices: Ints) -> Ints:
        return np.delete(self.everything, indices)


@dataclass(frozen=True)
class Shortlist:
    """The coordinates that are worth estimating."""

    indices: Ints  # ascending
    missed: float  # about the largest entry that could be left off, as a share of its reach
    rest: Allowance
    steps: tuple[str, ...]


@dataclass(frozen=True)
class Measured:
    """Unbiased estimates of some coordinates. The arrays line up with `indices`."""

    indices: Ints
    values: Floats
    errors: Floats
    laplace_share: float  # of the noise, as `luck` takes it
    fit: Callable[[int], Fit]  # by place in `indices`; made only for those that are listed
    steps: tuple[str, ...]

    @classmethod
    def of_fits(cls, indices: Ints, fits: Sequence[Fit], step: str) -> "Measured":
        values, variances = np.array([(fit.average.value, fit.average.variance) for fit in fits]).T
        details = fits[0].steps if len(fits[0].steps) > 1 else ()
        share = laplace_share(max(fit.average.reach for fit in fits))
        return cls(indices, values, np.sqrt(variances), share, fits.__getitem__, (step, *details))


@dataclass(frozen=True)
class Found:
    """The entries to list, largest first."""

    method: str
    fits: dict[int, Fit]
    missed: float  # about the largest entry that could be left out, in the data's units
    steps: tuple[str, ...]
    notes: tuple[str, ...] = ()


def coordinates(count: int) -> str:
    return f"{count:,} coordinate{'s' * (count != 1)}"
