"""What is asked of the reader: how to read a table, and how to summarise it per unit."""

from collections.abc import Callable
from dataclasses import dataclass

from dpcli.core.bounds import Bounds

# Called with the share of the input that has been read, from 0 to 1.
Progress = Callable[[float], None]


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for the reader's guesses, and where the reading runs."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip_rows: int | None = None
    missing: tuple[str, ...] = ()
    cluster: str | None = None
    progress: Progress | None = None


@dataclass(frozen=True)
class AsMeans:
    """Each unit's mean of each column. With a radius, rows are first pulled into that ℓ₂ ball."""

    radius: float | None = None


@dataclass(frozen=True)
class AsKeys:
    """Each unit's mean of rows that hold their value at their key and 0 elsewhere.

    With no value column the value is 1. A row whose key is missing or not listed is all zeros.
    """

    column: str
    keys: tuple[str, ...]


@dataclass(frozen=True)
class AsBins:
    """The share of each unit's rows in each of `count` equal bins over one column's bounds."""

    count: int


@dataclass(frozen=True)
class AsRows:
    """The rows themselves, grouped by unit. Dates in `time_column` become seconds since 1970."""

    time_column: str | None = None


Layout = AsMeans | AsKeys | AsBins | AsRows


@dataclass(frozen=True)
class Request:
    """Rows that lack the user, the site or one of `columns` are left out; the rest are clipped."""

    columns: tuple[str, ...]
    bounds: tuple[Bounds | None, ...]
    layout: Layout = AsMeans()
    user_column: str | None = None
    site_column: str | None = None
    # True: a unit is one user's rows (at one site). False: every row is a unit.
    by_user: bool = False
    # Sort rows by value, so that their order in the file cannot show in the result. Only for runs
    # that are not private: otherwise a row's position must not depend on any value.
    canonical_order: bool = False
