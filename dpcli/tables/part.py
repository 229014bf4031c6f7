"""One file or frame of a table, read in batches of cells."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.units import Ints
from dpcli.tables.cells import folded

SMALL_BATCH_DIVISOR = 16
MOST_EXACT_FLOAT = 2**53


class Batch(NamedTuple):
    columns: dict[int, pl.Series]  # by position
    lines: range | Ints  # where each row starts
    share: float  # of the part, read so far
    totals: Sequence[int] | Ints = ()  # rows that stay for their ids alone, and count for nothing

    @property
    def line_array(self) -> Ints:
        lines = self.lines
        return np.arange(lines.start, lines.stop) if isinstance(lines, range) else lines

    def without(self, rows: Sequence[int] | Ints) -> "Batch":
        if not len(rows):
            return self
        kept = np.delete(np.arange(len(self.lines)), rows)
        columns = {position: column.gather(kept) for position, column in self.columns.items()}
        return Batch(columns, self.line_array[kept], self.share)


class Part(ABC):
    """`names` has one entry a column, and "" for a column that has no name."""

    form: str  # what the format is called
    name: str
    names: tuple[str, ...]
    size: int
    path: str | None = None  # None for a pipe or a frame
    container: str | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    has_header = True  # or a schema; otherwise each row names its own columns
    doubtful = False  # whether the names may be a row of data
    counted_in = "line"
    first_cell = 0  # the position at which `batches` gives each row's own first cell
    times: Collection[int] = ()  # typed dates, which may be `numeric` and come as seconds
    spelled: Collection[int] = ()  # ids that come in their one spelling
    skips_totals, refuses_totals = False, True

    @abstractmethod
    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        """The wanted columns as text. A `numeric` one may come as floats, if it is plain.

        `small` batches suit a caller who will stop early, or needs much memory for a cell.
        With `blanks`, a row of empty cells is a row, and not filler.
        """

    def check_cells(self, batch: Batch, positions: Collection[int]) -> None:  # noqa: B027
        """Refuse the cells of these columns whose text misstates them. Few formats have any."""

    def most_exact(self, position: int) -> int:
        """From here on, the floats of this column skip whole numbers."""
        return MOST_EXACT_FLOAT

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(name or f"column {place}" for place, name in enumerate(self.names, 1))

    @cached_property
    def _alike(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, column in enumerate(self.columns):
            positions.setdefault(folded(column), []).append(position)
        return positions

    def matches(self, column: str) -> Sequence[int]:
        """The columns of this name or, failing that, of this name in another letter case."""
        alike = self._alike.get(folded(column), [])
        if not self.has_header:  # one row's spelling must not take the name from the others
            return alike
        return [position for position in alike if self.columns[position] == column] or alike

    def position(self, column: str) -> int:
        found = self.matches(column)
        if not found:
            raise FileError(f"{self.name} has no column '{column}'. Every file needs it.")
        if len(found) > 1:
            raise FileError(
                f"{self.name}: the name '{column}' stands twice, "
                f"on columns {found[0] + 1} and {found[1] + 1}. Rename one."
            )
        return found[0]

    def place(self, line: int) -> str:
        return f"{self.counted_in} {line}"

    def fault(self, line: int, position: int, complaint: str) -> FileError:
        """An error about one cell, which says where it is and not what it holds."""
        column = self.columns[position]
        return FileError(f"{self.name}, {self.place(line)}, column '{column}': {complaint}")


def mark_in_keys(part: Part, decimal: str | None) -> str:
    """The decimal mark of a key or an id such as 4,0. No cell may decide it for the others."""
    return decimal or ("," if part.separator == ";" else ".")
