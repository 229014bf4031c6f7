"""Columns in which most units sit exactly at 0 or at a bound: counts, claims, yes-or-no answers.

The few others make the mean there, and a window around the many would miss it.
"""

from dpcli.core.bounds import SMALLEST_RELATIVE_WIDTH, Bounds
from dpcli.core.queries import Asking
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import average
from dpcli.privacy.steps.basic import Cell, Norm, Rescale
from dpcli.privacy.steps.step import Summary

# With more units elsewhere than this, a window search sees them well enough.
MOST_ELSEWHERE = 0.4


def usual_value_near(centre: float, reach: float, bounds: Bounds) -> float | None:
    """0 or a bound, if one lies within `reach` of `centre`."""
    value = min((bounds.clip(0), *bounds), key=lambda each: abs(each - centre))
    return value if abs(value - centre) <= reach else None


def mostly_at(allowance: Allowance, summary: Summary, value: float, scale: float) -> Asking[bool]:
    """Whether most units' numbers equal `value`, to a tiny share of `scale`."""
    differs = (*summary, Rescale((value,), (scale,)), Norm(), Cell((SMALLEST_RELATIVE_WIDTH,)))
    elsewhere = yield from average(allowance, differs, Bounds(0, 1))
    return elsewhere.value < MOST_ELSEWHERE
