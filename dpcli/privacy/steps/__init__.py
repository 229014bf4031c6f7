"""Carries out the steps of a query's summary.

The guarantee needs two things of every step. A unit's output depends on no other unit's data.
And whether the step fails, and the width of its output, depend on no unit's values at all.
"""

from importlib import import_module

from dpcli.core.steps import Summary
from dpcli.core.units import Ints, UnitData
from dpcli.privacy.steps.dispatch import apply


def summarise(summary: Summary, data: UnitData, owners: Ints) -> UnitData:
    for step in summary:
        # The code for a step in `core.steps.NAME` stands in `privacy.steps.NAME`.
        import_module(f"{__name__}.{type(step).__module__.rpartition('.')[2]}")
        data = apply(step, data, owners)
    return data
