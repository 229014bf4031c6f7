"""The function to which each kind of step attaches its code."""

from functools import singledispatch

from dpcli.core.steps import Step
from dpcli.core.units import Ints, UnitData


@singledispatch
def apply(step: Step, data: UnitData, owners: Ints) -> UnitData:
    """Carry out one step. `owners` gives each unit's party, for its public randomness."""
    raise ValueError(f"no such step: {type(step).__name__}")
