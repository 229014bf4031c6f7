"""What is asked of the reader: how to read a table, and how to summarise it per unit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from dpcli.core.bounds import Bounds
from dpcli.core.numbers import whole
from dpcli.core.options import DATA, READING, Names, Options, as_given, of_type, option, switch
from dpcli.core.progress import Progress
from dpcli.core.selection import Condition, Derived, Grouping

NO_TABLE = "the collector reads no table. Give it to study answer"


def _reading(metavar: str, help: str, **details: Any) -> Any:
    return option(metavar, READING, help, not_in_study=NO_TABLE, **details)


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """Overrides for the reader's guesses, and where the reading runs."""

    separator: str | None = _reading("S", "Between fields: , ; | or tab.")
    decimal: str | None = _reading("D", "Decimal mark: . or ,")
    encoding: str | None = _reading("E", "Such as utf-8 or windows-1252.")
    skip_rows: int | None = _reading("N", "Lines above the header.", number=whole(2, least=0))
    no_header: bool | None = switch(READING, "Columns are named column 1, column 2, ...", NO_TABLE)
    skip_after_header: int | None = _reading(
        "N", "Rows of labels below the header.", number=whole(2, least=0, most=1000)
    )
    skip_footer: int | None = _reading(
        "N", "Lines of notes at the end.", number=whole(1, least=0, most=1000)
    )
    skip_totals: bool | None = switch(READING, "Drop rows labelled as totals.", NO_TABLE)
    sheet: str | None = _reading("NAME", "The sheet of an .xlsx workbook.")
    missing: Names = _reading("TEXT", "Marks a missing cell. Repeatable.", repeatable=True)
    join: Any = option(
        "FILE",
        DATA,
        "Add the columns of a table with one row a user.",
        check=as_given,
        not_in_study=NO_TABLE,
    )
    cluster: str | None = _reading("ADDRESS", "Read the files on a Dask cluster.")
    progress: Progress | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        of_type(Callable | None, "a function")("progress", self.progress)


class _Layout(Struct, frozen=True, tag=True, forbid_unknown_fields=True):
    """A study's messages hold one, under its name."""


class AsMeans(_Layout, frozen=True):
    """Each unit's mean of each column. With a radius, rows are first pulled into that ℓ₂ ball."""

    radius: float | None = None
    # Each column has its own blanks, and a unit with no value in one holds NaN there.
    own_blanks: bool = False


class AsKeys(_Layout, frozen=True):
    """Each unit's mean of rows that hold their value at their key and 0 elsewhere.

    With no value column the value is 1. A row whose key is missing or not listed is all zeros.
    """

    column: str
    keys: tuple[str, ...]


class AsBins(_Layout, frozen=True):
    """The share of each unit's rows in each of `count` equal bins over one column's bounds."""

    count: int


class AsRows(_Layout, frozen=True):
    """The rows themselves, grouped by unit. Dates in `time_column` become seconds since 1970.

    A row starts with the indicators of the request's `by`.
    """

    time_column: str | None = None


class AsCells(_Layout, frozen=True):
    """Each unit's rows and sums in each group that it has. Without `summed`, each row stays alone.

    The inner `edges` cut the first column into bins, and each group into as many cells.
    """

    edges: tuple[float, ...] = ()
    summed: bool = True
    # Each column has its own blanks. They add 0, and as many more columns count them.
    own_blanks: bool = False
    every_row: bool = False  # with `own_blanks`, a row that is all blank stays too
    dated: bool = False  # the one column holds dates, which become seconds since 1970


Layout = AsMeans | AsKeys | AsBins | AsRows | AsCells


@dataclass(frozen=True)
class Request:
    """Rows that lack the user, the site or a value are left out; the rest are clipped.

    A row needs a value in each of `columns`, or in any where the layout has `own_blanks`.
    """

    columns: tuple[str, ...]
    bounds: tuple[Bounds | None, ...]
    layout: Layout = field(default_factory=AsMeans)
    user_column: str | None = None
    site_column: str | None = None
    # True: a unit is one user's rows (at one site). False: every row is a unit.
    by_user: bool = False
    one_site_each: bool = False  # refuse a table that has a user at two sites
    # Sort rows by value, so that their order in the file cannot show in the result. Only for runs
    # that are not private: otherwise a row's position must not depend on any value.
    canonical_order: bool = False
    # For rows that are parties: in an order that looks random, so that any run of them is a sample.
    shuffled: bool = False
    # Where a refusal would tell that no unit is usable, or that there is none at all, none is made.
    keep_blanks: bool = False
    may_be_empty: bool = False
    where: tuple[Condition, ...] = ()  # rows that fail one are left out
    by: tuple[Grouping, ...] = ()  # for `AsCells` and `AsRows`; rows with another key are left out
    empty_units: bool = False  # for `AsCells` without sites: a unit with no cell is usable too
    derived: tuple[Derived, ...] = ()
    time_zone: str | None = None

    @property
    def dated(self) -> bool:
        return isinstance(self.layout, AsCells) and self.layout.dated

    @property
    def time_column(self) -> str | None:
        return self.columns[0] if self.dated else getattr(self.layout, "time_column", None)
