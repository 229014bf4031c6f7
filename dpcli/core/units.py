"""Raw data, summarised per protected unit. Made by `tables`, and read by `privacy` alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.floating[Any]]
    Ints = NDArray[np.integer[Any]]
else:  # `--help` loads the statistics, and must not wait for numpy
    Floats = Ints = Any


@dataclass(frozen=True)
class Entries:
    """A sparse units × keys matrix, sorted by unit and then key, with no position twice."""

    unit: Ints
    key: Ints
    value: Floats
    shape: tuple[int, int]


@dataclass(frozen=True)
class Rows:
    """Rows grouped by unit: the first `counts[0]` belong to unit 0, and so on."""

    values: Floats  # (rows, columns)
    counts: Ints  # (units,), each at least 1


@dataclass(frozen=True)
class Cells:
    """What each unit holds in each group, sorted by unit. Summed ones are sorted by key too."""

    unit: Ints
    key: Ints  # the group times `bins`, plus the bin
    rows: Ints
    stored: Floats  # the sums, as (cells, columns) unless there are `places`
    shape: tuple[int, int]  # units, and groups times bins
    bins: int = 1
    # Where keys were not declared, the groups that occur, sorted. As private as any value.
    names: Sequence[tuple[str, ...]] = ()
    # Where each cell's sums are stored. A query reads few columns, so the others are never copied.
    places: Ints | None = None

    @property
    def columns(self) -> int:
        return int(self.stored.shape[1])

    def column(self, column: int) -> Floats:
        return self.stored[:, column] if self.places is None else self.stored[self.places, column]

    @property
    def sums(self) -> Floats:
        return self.stored if self.places is None else self.stored.take(self.places, axis=0)

    def with_sums(self, sums: Floats) -> "Cells":
        return replace(self, stored=sums, places=None)

    def take(self, places: Ints, **changes: Any) -> "Cells":
        kept = {name: getattr(self, name)[places] for name in ("unit", "key", "rows")}
        kept["places"] = places if self.places is None else self.places[places]
        return replace(self, **kept | changes)


def no_cells(shape: tuple[int, int], columns: int) -> Cells:
    import numpy as np

    nothing = np.zeros(0, np.int64)
    return Cells(nothing, nothing, nothing, np.zeros((0, columns)), shape)


# A plain array is (units, columns).
UnitData = Floats | Entries | Rows | Cells
