"""The mean of several numbers a unit, which share one budget."""

from collections.abc import Sequence

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import Columns
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.fit import Fit
from dpcli.estimators.scalar import scalar_mean


def vector_mean(
    allowance: Allowance, summary: Summary, bounds: Sequence[Bounds], method: str
) -> Asking[list[Fit]]:
    """A fit for each of the summary's numbers, under any private model."""
    parts = allowance.divide(len(bounds))
    return together(
        [
            scalar_mean(part, (*summary, Columns((index,))), each, method)
            for index, (part, each) in enumerate(zip(parts, bounds, strict=True))
        ]
    )
