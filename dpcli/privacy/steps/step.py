"""What every step is, and the limits on its fields.

A step's docstring defines it for other clients too. There x is the unit's vector, d its length,
and p its party's position. `word`, `uniform` and `child` are as in docs/study-messages.md.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct

from dpcli.core.errors import require
from dpcli.core.units import Floats, Ints, UnitData

# Columns, keys, bins, symbols, cells, the items of any list in a step, and a unit's numbers.
WIDEST = 2**22
EXACT_IN_A_FLOAT = 2**53

# These limits hold wherever a step is read from a message.
Count = Annotated[int, Meta(ge=0, le=WIDEST)]
Counts = Annotated[tuple[Count, ...], Meta(max_length=WIDEST)]
Numbers = Annotated[tuple[float, ...], Meta(max_length=WIDEST)]
# A seed, or a number of cells that are only numbered and never written out.
Label = Annotated[int, Meta(ge=0, le=EXACT_IN_A_FLOAT)]
# Each costs a pass over the data.
Passes = Annotated[int, Meta(ge=0, le=64)]


class Step(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """Maps each unit's numbers to new ones. It is plain data, so that a message can hold it.

    The guarantee needs two things of every step. A unit's output depends on no other unit, nor on
    its own place among them, even in the last bit (see `privacy/arithmetic.py`). And whether the
    step fails, and the form and width of its output, depend on no unit's values at all. The
    mechanism that follows bounds whatever comes out, so no choice of steps can weaken it.
    """

    # Lower where a step builds a matrix with a row for each number, however few the units are.
    widest_input: ClassVar[int] = WIDEST
    # Whether it multiplies a unit's entries, so that a chain of such steps could fill the memory.
    must_be_last: ClassVar[bool] = False
    # Whether a unit to which it gives NaN counts as having no value.
    drops_blanks: ClassVar[bool] = False
    # For `consent`, where the fields do not change the words.
    does: ClassVar[str] = "works out new numbers from that alone"

    @abstractmethod
    def apply(self, data: Any, owners: Ints) -> UnitData:
        """`owners` gives each unit's party, for its public randomness."""

    @property
    def spread(self) -> int:
        """The numbers that it writes out for each unit, where those are not its input's."""
        return 1

    def check(self) -> None:
        """Refuse fields with which one unit's output would depend on another's."""

    def consent(self) -> str:
        """What is done to one unit's numbers, in words that hold whatever steps came before."""
        return self.does


Summary = tuple[Step, ...]


def summarise(summary: Summary, data: UnitData, owners: Ints) -> UnitData:
    for step in summary:
        data = step.apply(data, owners)
    return data


def require_ascending(numbers: Sequence[float]) -> None:
    """In a list that is out of order, numpy's search for one unit starts where another's ended."""
    require(list(numbers) == sorted(numbers), "a step's edges must ascend")


def as_tuple(numbers: Floats) -> tuple[float, ...]:
    """As a step's field."""
    return tuple(np.ravel(numbers).astype(float).tolist())
