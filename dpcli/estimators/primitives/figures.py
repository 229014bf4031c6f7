"""An estimate for each group, with its error bars."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpcli.core.notes import Stage
from dpcli.core.units import Floats
from dpcli.estimators.primitives.caps import Cap
from dpcli.estimators.primitives.fit import Fit
from dpcli.estimators.primitives.sampling import Sampling


@dataclass(frozen=True)
class Figures:
    values: Floats  # NaN for a group that has none, which happens only without privacy
    errors: Floats
    intervals: Floats  # (groups, 2)
    worst_cases: Floats
    lost: NDArray[np.bool_]  # whether noise hides the estimate
    stages: tuple[Stage, ...]
    cap: Cap | None = None
    samplings: Sequence[Sampling] = ()  # one for each group, where that was asked for
    fits: Sequence[Fit] = ()  # the scalar means that they were made from, if any

    @classmethod
    def exact(cls, values: Floats, errors: Floats, reach: Floats | float = 0) -> "Figures":
        intervals = values[:, None] + reach * errors[:, None] * [-1, 1]
        stage = Stage("The figures were computed exactly")
        return cls(values, errors, intervals, intervals, np.zeros(len(values), bool), (stage,))

    def rounded(self) -> "Figures":
        """For exact counts, which have passed through a mean."""
        return Figures.exact(np.rint(self.values), self.errors)
