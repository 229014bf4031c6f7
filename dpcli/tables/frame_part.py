"""Read a polars frame or a Parquet file."""

import os
import re
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import polars as pl

from dpcli.core.bounds import DAY
from dpcli.core.errors import FileError
from dpcli.core.options import as_names
from dpcli.core.request import ReadOptions
from dpcli.tables.cells import missing_markers
from dpcli.tables.containers import Stored
from dpcli.tables.limits import MAX_COLUMNS
from dpcli.tables.part import SMALL_BATCH_DIVISOR, Batch, Part

BATCH_CELLS = 2**20
LEAST_BATCH_ROWS = 2**10
MOST_DIGITS = 38  # of a decimal that polars can read
NARROW_FLOATS: dict[Any, int] = {pl.Float16: 2**11, pl.Float32: 2**24}
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
MOST_TICKS = 2**63 - 3  # beyond it lie the marks for infinity and for no time
CALENDAR_DAYS = (-719_162, 2_932_897)  # from 1970 to the years 1 and 10000
DURATION_DAYS = (-999_999, 1_000_000)
# RFC 3629 without control characters. One other cell would make polars refuse the whole column.
UTF8_IN_HEX = (
    "^(?:[2-7].|0[9ad]|(?:c[2-9a-f]|d.)T|e0[ab].T|e[1-9a-cef]TT|ed[89].T"
    "|f0[9ab].TT|f[1-3]TTT|f48.TT)*$"
).replace("T", "[89ab].")


class FramePart(Part):
    """Columns of lists, structs, objects and 256-bit decimals are left out."""

    form, counted_in = "a frame", "row"

    def __init__(self, source: Stored | pl.DataFrame | pl.LazyFrame, options: ReadOptions) -> None:
        self._source, self._decimal = source, options.decimal or "."
        self.name, self.size = "the frame", 1
        if isinstance(source, Stored):
            self.name, self.size, self.container = source.name, source.size, source.container
            self.path, self.form = source.path, str(source.container)
        self._missing = missing_markers(as_names(options.missing)).numbers
        schema = self._schema()
        if len(schema) > MAX_COLUMNS:
            raise FileError(f"{self.name} has over {MAX_COLUMNS:,} columns. Keep fewer.")
        self._columns = [
            (index, name, kind)
            for index, (name, kind) in enumerate(schema.items())
            if _is_readable(_stored_as(kind))
        ]
        self.names = tuple(name for _, name, _ in self._columns)
        if not as_names(options.missing):  # which may name a date
            self.times = [at for at, each in enumerate(self._columns) if each[2] == pl.Date]

    @contextmanager
    def _scan(self) -> Iterator[pl.LazyFrame]:
        try:
            if isinstance(self._source, Stored):
                # Otherwise a zone such as +05:30 makes polars panic, in any column.
                os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
                # An open file cannot be taken for a pattern or a URL.
                with self._source.open() as file:
                    yield pl.scan_parquet(file)
            else:
                yield self._source.lazy()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise self._damaged() from None

    def _schema(self) -> pl.Schema:
        with self._scan() as frame:
            return frame.collect_schema()

    def _damaged(self) -> FileError:
        if isinstance(self._source, Stored):
            return FileError(f"{self.name} is a damaged Parquet file. Copy it again.")
        return FileError("The frame's query fails, or its rows vary. Pass its collect() instead.")

    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        floats = set(numeric)
        cells = [self._cells(each, each in floats).alias(str(each)) for each in wanted]
        size = max(BATCH_CELLS // max(len(cells), 1), LEAST_BATCH_ROWS)
        size //= SMALL_BATCH_DIVISOR if small else 1
        done = 0
        for frame, total in self._frames(wanted, cells, size):
            rows = range(done + 1, done + 1 + frame.height)
            done += frame.height
            if rows:
                yield Batch({int(each.name): each for each in frame}, rows, done / max(total, done))

    def _frames(
        self, wanted: Collection[int], cells: list[pl.Expr], size: int
    ) -> Iterator[tuple[pl.DataFrame, int]]:
        """The `cells` of `size` rows at a time, each with the rows that there are in all."""
        with self._scan() as whole:
            total, done = whole.select(pl.len()).collect().item(), 0
            for frame in whole.select(cells).collect_batches(chunk_size=size):
                done += frame.height
                yield frame, total
        # When polars panics, its batches end as if the rows had.
        if done != total:
            raise self._damaged()

    def most_exact(self, position: int) -> int:
        return NARROW_FLOATS.get(self._columns[position][2], super().most_exact(position))

    def _cells(self, position: int, as_floats: bool) -> pl.Expr:
        index, _, kind = self._columns[position]
        cells = pl.nth(index)
        if isinstance(kind, pl.BaseExtension):
            cells, kind = cells.ext.storage(), _stored_as(kind)
        if kind.is_float() and self._missing:  # -99.9 is another number at each precision
            markers = pl.Series(self._missing).cast(kind)
            cells = pl.when(~cells.is_in(markers.filter(markers.is_finite()).implode())).then(cells)
        if as_floats and position in self.times:
            ticks = cells.to_physical().cast(pl.Float64) * DAY
            return pl.when(cells.to_physical().is_between(*CALENDAR_DAYS, "left")).then(ticks)
        if kind.is_temporal():
            return _time_as_text(cells, kind)
        if kind in NARROW_FLOATS:
            cells = _as_typed(cells, kind)
        if as_floats and (kind.is_numeric() or kind == pl.Boolean):
            return cells.cast(pl.Float64)
        if isinstance(kind, pl.Decimal) and kind.scale:  # 1.50 is the 1.5 of other formats
            digits = cells.cast(pl.String).str.strip_chars_end("0").str.strip_suffix(".")
            return digits.str.replace(".", self._decimal, literal=True)
        if kind.is_float():
            return cells.cast(pl.String).str.replace(".", self._decimal, literal=True)
        if kind == pl.Binary:
            return _bytes_as_text(cells)
        return cells.cast(pl.String)


def _as_typed(cells: pl.Expr, kind: Any) -> pl.Expr:
    """A narrow 0.1 is 0.10000000149 once widened, which no key or limit would match."""
    wide = cells.cast(pl.Float64)
    short = wide.round_sig_figs(3 if kind == pl.Float16 else 6)
    return pl.when(short.cast(kind) == cells, wide.abs() < 1e5).then(short).otherwise(wide)


def _time_as_text(cells: pl.Expr, kind: Any) -> pl.Expr:
    """Blank where the calendar or the clock has no such time, as for a database's `infinity`."""
    if kind == pl.Time:
        per_day, (first, end) = DAY * TICKS_PER_SECOND["ns"], (0, 1)
    elif kind == pl.Date:
        per_day, (first, end) = 1, CALENDAR_DAYS
    else:
        per_day = DAY * TICKS_PER_SECOND[kind.time_unit]
        first, end = DURATION_DAYS if kind == pl.Duration else CALENDAR_DAYS
    ticks = cells.to_physical()
    known = ticks.is_between(max(first * per_day, -MOST_TICKS), min(end * per_day - 1, MOST_TICKS))
    ticks, zone = pl.when(known).then(ticks), getattr(kind, "time_zone", None) or ""
    if not (offset := re.fullmatch(r"([-+])([0-9]{2}):?([0-9]{2})", zone)):
        return ticks.cast(kind).dt.to_string()
    minutes = int(offset[1] + "1") * (
        60 * int(offset[2]) + int(offset[3])
    )  # polars has no such zone
    wall = (ticks + minutes * 60 * per_day // DAY).cast(pl.Datetime(kind.time_unit))
    return wall.dt.to_string() + zone


def _bytes_as_text(cells: pl.Expr) -> pl.Expr:
    """Some writers store text as bytes, and an id must be the one that other files spell out."""
    digits = cells.bin.encode("hex")
    return pl.when(digits.str.contains(UTF8_IN_HEX)).then(cells).cast(str).fill_null("0x" + digits)


def _stored_as(kind: pl.DataType) -> Any:
    """An extension, such as JSON, is a name for one of the usual types."""
    return kind.ext_storage() if isinstance(kind, pl.BaseExtension) else kind


def _is_readable(kind: pl.DataType) -> bool:
    too_wide = isinstance(kind, pl.Decimal) and kind.precision > MOST_DIGITS
    return not (kind.is_nested() or kind.is_object() or too_wide)
