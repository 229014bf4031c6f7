"""The steps by which a unit turns its own data into the numbers that a query asks about.

A step is plain data; `privacy.steps` carries it out. It maps each unit's numbers to new ones
without a look at any other unit. The mechanism that follows bounds whatever comes out, so no
choice of steps can weaken the guarantee.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    """Fields are whole numbers, floats, booleans, text and tuples of those, so JSON holds them."""


Summary = tuple[Step, ...]
