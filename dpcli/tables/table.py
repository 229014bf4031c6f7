"""An open table: its columns, and its summaries per unit."""

import os
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import accumulate

import polars as pl

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.options import as_names
from dpcli.core.request import ReadOptions, Request
from dpcli.core.units import Units
from dpcli.tables.cells import missing_markers
from dpcli.tables.containers import Stored, store
from dpcli.tables.frame_part import FramePart
from dpcli.tables.frames import PandasFrame, from_pandas
from dpcli.tables.kinds import Kind, sample_kinds
from dpcli.tables.options import checked
from dpcli.tables.part import Part
from dpcli.tables.scan import Scan
from dpcli.tables.tally import Tallies
from dpcli.tables.text_part import BLOCK_BYTES, TextPart

FilePath = str | os.PathLike[str]
Source = FilePath | pl.DataFrame | pl.LazyFrame | PandasFrame | Sequence[FilePath]

# What pandas and R call the row numbers once a table with an unnamed index is saved again.
INDEX_NAMES = ("Unnamed: 0", "...1", "__index_level_0__")
MOST_NAMES_LISTED = 5


class Table:
    """One or more files, or a frame. The columns are those of the first file."""

    def __init__(self, parts: Sequence[Part], options: ReadOptions) -> None:
        self.parts, self.options = parts, options
        self.markers = missing_markers(as_names(options.missing))
        self.index_columns = {*INDEX_NAMES, *(() if parts[0].names[0] else parts[0].columns[:1])}
        self.header_in_doubt = parts[0].doubtful  # until the user names one of its columns
        ends = list(accumulate(part.size for part in parts))
        self._spans = {
            part: ((end - part.size) / ends[-1], part.size / ends[-1])
            for part, end in zip(parts, ends, strict=True)
        }
        self._passed_over: tuple[str, ...] = ()
        self._progress = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        self._require_header("")
        return tuple(dict.fromkeys(self.parts[0].columns))

    @property
    def every_name(self) -> set[str]:
        """Of all files' columns, for comparing only: one of them may be a cell."""
        return {name for part in self.parts for name in part.columns}

    def find(self, name: str, flag: str) -> str:
        """The column that the user means by `name`, which may be in another letter case."""
        first = self.parts[0]
        if first.matches(name):
            self.header_in_doubt = False
            return first.columns[first.position(name)]
        absent = f"{flag}: {first.name} has no column '{name}'."
        self._require_header(f"{absent}\n")
        hint = did_you_mean(name, self.columns)
        remedy = "\nSee its columns with dpcli inspect; --skip-rows and --separator mend a misread."
        raise UsageError(absent + (hint or remedy))

    def _require_header(self, context: str) -> None:
        """Stop before names are shown that may be somebody's row."""
        first = self.parts[0]
        if self.header_in_doubt:
            raise FileError(
                f"{context}{first.name}, line {first.header_line} may be a row, not the names of "
                "the columns. Add a header, point at it with --skip-rows, or name a column of it."
            )

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        """The default value columns. One with a stray word is included, and refused when read."""
        skipped = self.index_columns.union(excluding)
        candidates = [column for column in self.columns if column not in skipped]
        kinds = sample_kinds(self.parts, candidates, self.markers)
        if candidates and all(kind == Kind.EMPTY for kind in kinds.values()):
            raise self._no_rows([])
        self._passed_over += tuple(column for column in candidates if kinds[column] == Kind.TEXT)
        return [column for column in candidates if kinds[column] in (Kind.NUMBER, Kind.BOOLEAN)]

    def data_columns(self) -> list[str]:
        return [each for each in self.columns if each not in self.index_columns]

    def text_columns(self, among: Collection[str]) -> list[str]:
        kinds = sample_kinds(self.parts, among, self.markers)
        return [column for column, kind in kinds.items() if kind in (Kind.TEXT, Kind.DATE)]

    def has(self, name: str) -> bool:
        return bool(self.parts[0].matches(name))

    def holds_dates(self, column: str) -> bool | None:
        """None for a column that is all blank."""
        kind = sample_kinds(self.parts, [column], self.markers)[column]
        return None if kind == Kind.EMPTY else kind == Kind.DATE

    def summarise(self, request: Request) -> Units:
        """Read the table, and return what the request asks for about each unit."""
        return self.read([request])(request)

    def read(self, requests: Sequence[Request]) -> Callable[[Request], Units]:
        """Go through the table once for requests with the same id columns. Then ask for each."""
        distinct = tuple(dict.fromkeys(requests))
        scan = Scan(distinct, self.markers, self.options.decimal, self._passed_over)
        self._progress = 0.0
        with closing(self._tallies(scan)) as tallies:
            total = next(tallies)
            for each in tallies:
                total.merge(each)
        return cache(partial(self._finish, total))

    def _finish(self, tallies: Tallies, request: Request) -> Units:
        tally = tallies.of.pop(request)
        if tally.lacks_units:
            if request.where and not request.keep_blanks:
                raise FileError("No row with a value passes --where. Try it with dpcli inspect.")
            raise self._no_rows([request.user_column, request.site_column, *request.columns])
        return tally.finish()

    def _tallies(self, scan: Scan) -> Generator[Tallies, None, None]:
        if self.options.cluster is None:
            for part in self.parts:
                yield scan.run(part, partial(self.report, part))
            return
        from dpcli.tables.cluster import tally_on_cluster

        # Another machine's hash tables are of no use here, so all are merged into a new one.
        yield Tallies(scan.requests, scan.markers)
        with closing(tally_on_cluster(self.options.cluster, scan, self.parts)) as tallies:
            for part, tally in zip(self.parts, tallies, strict=True):
                self.report(part, 1.0)
                yield tally

    def report(self, part: Part, share: float, start: float = 0.0, end: float = 1.0) -> None:
        """Tell the caller how far a pass has come that fills the bar from `start` to `end`."""
        if self.options.progress is not None:
            before, length = self._spans[part]
            done = min(start + (end - start) * (before + share * length), 1.0)
            self._progress = max(self._progress, done)  # a part may be started again
            self.options.progress(self._progress)

    def _no_rows(self, needed: Sequence[str | None]) -> FileError:
        name = self.parts[0].name if len(self.parts) == 1 else "The table"
        columns = [f"'{column}'" for column in dict.fromkeys(needed) if column is not None]
        listed = ", ".join(columns) if len(columns) <= MOST_NAMES_LISTED else "every chosen column"
        detail = f"with a value in {listed}" if columns else "with values"
        return FileError(f"{name} has no rows {detail}. See what it holds with dpcli inspect.")


@contextmanager
def open_table(
    source: Source, options: ReadOptions, block_bytes: int = BLOCK_BYTES, refuse_totals: bool = True
) -> Iterator[Table]:
    """Open files or a frame as one table. "-" is standard input."""
    options = checked(options)
    if isinstance(source, PandasFrame):
        source = from_pandas(source)
    with ExitStack() as cleanup:
        if isinstance(source, pl.DataFrame | pl.LazyFrame):
            parts: list[Part] = [FramePart(source, options)]
        else:
            parts = [
                FramePart(stored, options)
                if stored.container == "parquet"
                else TextPart(stored, options, block_bytes, refuse_totals)
                for stored in _store_all(source, cleanup)
            ]
        if not parts[0].names:
            raise FileError(f"{parts[0].name} has no column of numbers, dates or text.")
        if options.cluster is not None and not all(part.path for part in parts):
            raise UsageError(
                "--cluster reads files that its workers can open, not pipes or frames."
            )
        yield Table(parts, options)


def _store_all(source: FilePath | Sequence[FilePath], cleanup: ExitStack) -> list[Stored]:
    paths = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("The table must be a path, a list of paths, or a polars or pandas frame.")
    seen = set()
    for path in paths:
        # Rows that count twice would be protected only half as well.
        if (real := path if path == "-" else os.path.realpath(path)) in seen:
            raise UsageError(f"{os.fspath(path)} is given twice. Name each file once.")
        seen.add(real)
    return [store(path, cleanup) for path in paths]
