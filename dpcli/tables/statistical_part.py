"""Read the files of Stata, SPSS and SAS. Their missing codes are blanks, and labels are ignored."""

import codecs
import re
import warnings
from collections.abc import Collection, Iterator
from datetime import date, datetime
from typing import Any

import polars as pl

from dpcli.core.bounds import DAY
from dpcli.core.errors import FileError, UsageError
from dpcli.core.request import ReadOptions
from dpcli.tables.containers import Stored, read_chunks
from dpcli.tables.frame_part import FramePart

READERS = {"Stata": "read_dta", "SPSS": "read_sav", "SAS": "read_sas7bdat", "XPORT": "read_xport"}
TYPES = {"string": pl.String, "float": pl.Float32, "double": pl.Float64}  # the others are whole
CARD = 80  # bytes; a transport file is a whole number of them
TABLE_START = re.compile(rb"HEADER RECORD\*{7}OBS")

# Only its display format makes a number a time. Each pattern has a type, and its unit in seconds.
# The library knows fewer formats, and would refuse everybody for one date beyond the year 9999.
Times = dict[str, tuple[Any, float]]
STATA_TIMES: Times = {
    r"%-?t[cC][Hh]{2}[^DdNnYyJj]*$": (pl.Time, 0.001),
    r"%-?t[cC]": (pl.Datetime, 0.001),
    r"%-?t?d": (pl.Date, DAY),
}
STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
SPSS_TIMES: Times = {
    r"DATETIME|YMDHMS": (pl.Datetime, 1),
    r"[AEJS]?DATE|MOYR|QYR|WKYR": (pl.Date, 1),
    r"[DM]?TIME": (pl.Duration, 1),
}
SAS_TIMES: Times = {
    r"(DATETIME|(DATE|MDY)AMPM|DT(DATE|MONYY)|(IS|[BE])8601D[TNZ]|NLDATM)[\d.]*$": (pl.Datetime, 1),
    r"((NL)?DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|MONYY|YYMON|JULIAN"
    r"|W(EEK|ORD)DAT[EX]|(IS|[BE])8601DA)[\d.]*$": (pl.Date, DAY),
    r"(TOD|TIMEAMPM)[\d.]*$": (pl.Time, 1),
    r"(TIME|HHMM|MMSS|(IS|[BE])8601TM)[\d.]*$": (pl.Duration, 1),
}
TIMES = {"Stata": STATA_TIMES, "SPSS": SPSS_TIMES, "SAS": SAS_TIMES, "XPORT": SAS_TIMES}


class StatisticalPart(FramePart):
    def __init__(self, stored: Stored, options: ReadOptions) -> None:
        self._stored, self._declared_encoding = stored, options.encoding
        super().__init__(stored, options)

    def _schema(self) -> pl.Schema:
        facts = self._read(metadataonly=True)[1]
        if not all(facts.column_names):
            raise self._damaged()
        self._rows, self._formats = facts.number_rows, facts.original_variable_types
        types = facts.readstat_variable_types
        self._types = {name: TYPES.get(types[name], pl.Int64) for name in facts.column_names}
        if self.form == "XPORT":
            self._check_transport(sum(facts.variable_storage_width.values()))
        return self._typed(pl.LazyFrame(schema=self._types)).collect_schema()

    def _frames(
        self, wanted: Collection[int], cells: list[pl.Expr], size: int
    ) -> Iterator[tuple[pl.DataFrame, int]]:
        schema, done = {self.names[at]: self._types[self.names[at]] for at in wanted}, 0
        while True:
            columns = self._read(usecols=list(schema), row_offset=done, row_limit=size)[0]
            frame = pl.DataFrame({name: columns[name] for name in schema}, schema)
            done += frame.height
            yield self._typed(frame.lazy()).select(cells).collect(), self._rows or 2 * done
            if frame.height < size:
                break
        if self._rows not in (None, done):
            raise self._damaged()

    def _typed(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        """Every column in its place. Those that were not read are blank."""
        types = frame.collect_schema()
        cells = {name: pl.nth(at) for at, name in enumerate(types)}
        for name in (name for name, kind in types.items() if kind.is_numeric()):
            cells[name] = _as_shown(cells[name], self.form, self._formats[name] or "")
        return frame.select(cells.get(name, pl.lit(None)).alias(name) for name in self._types)

    def _read(self, **options: Any) -> tuple[dict[str, list[Any]], Any]:
        try:
            import pyreadstat
        except ImportError:
            raise UsageError(
                f"{self.name} is a file of Stata, SPSS or SAS, which needs pyreadstat. "
                'In the dpcli folder, run: pip install ".[readstat]"'
            ) from None
        if self._declared_encoding:  # as iconv spells it
            options["encoding"] = codecs.lookup(self._declared_encoding).name.replace("_", "-")
        read = getattr(pyreadstat, READERS[self.form])
        try:
            with warnings.catch_warnings(action="ignore"), self._stored.open() as file:
                return read(file, output_format="dict", disable_datetime_conversion=True, **options)
        except MemoryError:
            raise
        except Exception:  # the library has errors of many kinds, and some quote a cell
            raise self._damaged() from None

    def _damaged(self) -> FileError:
        return FileError(
            f"{self.name} is a damaged {self.form} file, or misstates its text's encoding. "
            "Copy it again, or give --encoding."
        )

    def _check_transport(self, row_bytes: int) -> None:
        """The library ends a cut file without a word, and takes a second table for more rows."""
        starts, offset = [], 0
        for chunk, _ in read_chunks(self._stored, CARD * 2**14):
            starts += [offset + each.start() + CARD for each in TABLE_START.finditer(chunk)]
            offset += len(chunk)
        if len(starts) > 1:
            raise FileError(f"{self.name} holds {len(starts)} tables. Export each to its own file.")
        if not (starts and row_bytes) or self.size % CARD:
            raise self._damaged()
        with self._stored.open() as file:
            file.seek(self.size - (self.size - starts[0]) % row_bytes)
            if file.read().strip(b" \0"):
                raise self._damaged()


def _as_shown(numbers: pl.Expr, form: str, display: str) -> pl.Expr:
    """The times that the numbers stand for, if the format is one of times."""
    if form == "Stata" and (period := re.match("%-?t([mqh])", display)):
        months = numbers.cast(pl.Int32, strict=False).cast(pl.Int64) * STATA_MONTHS[period[1]]
        year = 1960 + months // 12
        return pl.date(pl.when(year.is_between(1, date.max.year)).then(year), months % 12 + 1, 1)
    for pattern, (kind, unit) in TIMES[form].items():
        if re.match(pattern, display if form == "Stata" else display.upper()):
            origin = datetime(1582, 10, 14) if form == "SPSS" else datetime(1960, 1, 1)
            return _as_time(numbers.cast(pl.Float64) * unit, kind, origin)
    return numbers


def _as_time(seconds: pl.Expr, kind: Any, origin: datetime) -> pl.Expr:
    if kind != pl.Duration:
        seconds += (origin - datetime(1970, 1, 1)).total_seconds()
    ticks = (seconds * 1000).round().cast(pl.Int64, strict=False)
    if kind == pl.Date:
        return (ticks // (DAY * 1000)).cast(pl.Int32, strict=False).cast(kind)
    return (ticks % (DAY * 1000) * 10**6).cast(kind) if kind == pl.Time else ticks.cast(kind("ms"))
