"""Units as records, which can be taken a block at a time from memory or from a shelf."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpcli.core.shelf import Shelf
from dpcli.core.spans import run_through
from dpcli.core.units import Cells, Entries, Floats, Ints, Rows, UnitData

Flags = NDArray[np.bool_]
# In a record's first number: it stands for a row that is listed but not usable.
BLANK = -np.inf


class Records(ABC):
    """A record is a unit's vector, or one of its rows, entries or cells."""

    starts: Ints | None  # (units + 1,): of each one's records. None if each has one

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """The records, and the numbers in each."""

    @abstractmethod
    def take(self, units: Ints) -> tuple[UnitData, Flags | None]:
        """Those of these ascending units that are usable, and which they are unless all."""

    @property
    def units(self) -> int:
        return self.shape[0] if self.starts is None else len(self.starts) - 1

    def whole(self) -> UnitData:
        return self.take(np.arange(self.units))[0]

    def _places(self, units: Ints) -> tuple[Ints, Ints]:
        """Their records, and how many each has."""
        if self.starts is None:
            return units, np.broadcast_to(1, len(units))
        firsts = self.starts[units]
        counts = self.starts[units + 1] - firsts
        return run_through(firsts, counts), counts


@dataclass
class Shelved(Records):
    shelf: Shelf
    starts: Ints | None
    form: Callable[[Floats, Ints], UnitData]  # of some records, and how many each unit has
    has_blanks: bool = False  # only where each unit has one record

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.shelf), self.shelf.width

    def take(self, units: Ints) -> tuple[UnitData, Flags | None]:
        places, counts = self._places(units)
        records = self.shelf.take(places)
        if not self.has_blanks:
            return self.form(records, counts), None
        usable = records[:, 0] != BLANK
        return self.form(records[usable], counts[usable]), usable


class InMemory(Records):
    def __init__(self, data: UnitData) -> None:
        self._data = data

    @cached_property
    def starts(self) -> Ints | None:  # type: ignore[override]
        data = self._data
        if isinstance(data, np.ndarray):
            return None
        counts = data.counts if isinstance(data, Rows) else np.bincount(data.unit, None, self.units)
        return np.append(0, np.cumsum(counts))

    @property
    def shape(self) -> tuple[int, int]:
        data = self._data
        if isinstance(data, Entries | Cells):  # cells are taken without their columns
            return len(data.unit), 1
        return (data.values if isinstance(data, Rows) else data).shape

    @property
    def units(self) -> int:
        return len(self._data.counts) if isinstance(self._data, Rows) else self._data.shape[0]

    def take(self, units: Ints) -> tuple[UnitData, None]:
        return self._data if len(units) == self.units else self._some(units), None

    def _some(self, units: Ints) -> UnitData:
        data = self._data
        if isinstance(data, np.ndarray):
            return data.take(units, axis=0)
        places, counts = self._places(units)
        if isinstance(data, Rows):
            return Rows(data.values.take(places, axis=0), counts)
        unit, shape = np.repeat(np.arange(len(units)), counts), (len(units), data.shape[1])
        if isinstance(data, Cells):
            return data.take(places, unit=unit, shape=shape)
        return Entries(unit, data.key[places], data.value[places], shape)


def as_records(data: UnitData | Records) -> Records:
    return data if isinstance(data, Records) else InMemory(data)


@dataclass(frozen=True)
class Roster:
    """The units that the id columns list, whether or not they have a usable row."""

    sizes: Ints  # (sites,), or one number for the whole table
    usable: Ints  # (listed units,): 1 or 0. Empty where rows are the units
    user_ids: Sequence[str] = ()


@dataclass(frozen=True)
class Units:
    """The usable units, by their site's name, then their user's id or their place in the file."""

    data: UnitData | Records
    row_counts: Ints  # (units,)
    # The sorted site names and the usable units at each; empty without a site column.
    site_names: Sequence[str] = ()
    site_sizes: Ints | None = None
    # Each unit's user, when units are users. May be lazy: only a study looks at it.
    user_ids: Sequence[str] = ()
    roster: Roster | None = None  # None for generated units, which are all usable
    shuffled: bool = False  # as the request may ask. Blank rows that it keeps are then units too
