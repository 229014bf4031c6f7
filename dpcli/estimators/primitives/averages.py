"""The average of one number over the units that have it, clipped to a window, under any model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.release import Range
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import exact_columns
from dpcli.estimators.primitives.intervals import NORMAL_95, student_95
from dpcli.estimators.primitives.sums import Sums, noisy_sum
from dpcli.privacy.steps.basic import onto_unit_range
from dpcli.privacy.steps.step import Summary


@dataclass(frozen=True)
class Average:
    value: float  # it may lie outside the window
    variance: float
    reach: float = NORMAL_95  # standard errors in half of a 95% interval
    ends: Range | None = None  # of that interval, where it is not the value ± its margin
    units: float = 1  # that it is the average of, as far as that is known
    units_error: float = 0  # the variance of that, over its square

    @property
    def error(self) -> float:
        return math.sqrt(self.variance)

    @property
    def margin(self) -> float:
        return self.reach * self.error

    @property
    def interval(self) -> Range:
        return self.ends or (self.value - self.margin, self.value + self.margin)

    def onto(self, window: Bounds) -> "Average":
        """From [-1, 1]."""
        centre, half, (lo, hi) = window.centre, window.width / 2, self.interval
        ends = centre + half * lo, centre + half * hi
        return replace(
            self, value=centre + half * self.value, variance=half**2 * self.variance, ends=ends
        )


def average(allowance: Allowance, number: Summary, window: Bounds) -> Asking[Average]:
    """One round, which spends all of `allowance`."""
    if allowance.model == Model.NONE:
        return (yield from exact_averages(allowance, number))[0]
    found = yield from noisy_sum(allowance, (*number, onto_unit_range(window)), counted=True)
    return averages_of(found, [window])[0]


def averages_of(found: Sums, windows: list[Bounds]) -> list[Average]:
    """From counted sums of numbers that were each mapped from its window onto [-1, 1]."""
    values, variances, ends = (each.tolist() for each in found.means())
    units = max(found.count, found.count_variance**0.5, 1)
    return [
        Average(
            value, variance, found.reach, (lo, hi), units, found.count_variance / units**2
        ).onto(window)
        for window, value, variance, (lo, hi) in zip(windows, values, variances, ends, strict=True)
    ]


def exact_averages(allowance: Allowance, summary: Summary) -> Asking[list[Average]]:
    """Without privacy: each number's mean, with its ordinary sampling variance."""
    found = np.column_stack((yield from exact_columns(allowance, summary)))
    return [
        Average(mean, variance / max(units, 1), student_95(int(units) - 1), units=units)
        for mean, variance, units in found.tolist()
    ]
