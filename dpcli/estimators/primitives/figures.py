"""An estimate for each group, with its error bars."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.units import Floats
from dpcli.estimators.primitives.capped import Cap
from dpcli.estimators.primitives.intervals import proven_bias, stands_out
from dpcli.estimators.primitives.sampling import Sampling


@dataclass(frozen=True)
class Figures:
    values: Floats  # NaN for a group that has none, which happens only without privacy
    errors: Floats
    intervals: Floats  # (groups, 2)
    lost: NDArray[np.bool_]  # whether noise hides the estimate
    stages: tuple[Stage, ...] = ()
    # The limits that the run chose or was given, which the title names.
    cap: Cap | None = None
    counted_between: Bounds | None = None
    samplings: Sequence[Sampling] = ()  # one for each group, where that was asked for

    @classmethod
    def exact(cls, values: Floats, errors: Floats, reach: Floats | float = 0) -> "Figures":
        intervals = values[:, None] + reach * errors[:, None] * [-1, 1]
        stage = Stage("The figures were computed exactly")
        return cls(values, errors, intervals, np.zeros(len(values), bool), (stage,))

    def rounded(self) -> "Figures":
        """For exact counts, which have passed through a mean."""
        return Figures.exact(np.rint(self.values), self.errors)

    def quieted(self, tight: "Figures", reach: float) -> "Figures":
        """With the values under a tighter clip, except where these show them to be off."""
        gain = self.errors / np.maximum(tight.errors, 1e-300)
        gaps, noise = self.values - tight.values, np.hypot(self.errors, tight.errors)
        off = stands_out(gaps, noise, gain, reach)
        quiet_errors = np.hypot(tight.errors, proven_bias(gaps, noise, reach))
        values = np.where(off, self.values, tight.values)
        lo, hi = self.intervals.T
        return replace(
            self,
            values=values,
            errors=np.where(off, self.errors, quiet_errors),
            intervals=np.column_stack([np.minimum(lo, values), np.maximum(hi, values)]),
            lost=self.lost & tight.lost,
        )
