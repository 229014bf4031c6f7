"""An open table: its columns, and its summaries per unit."""

import os
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import accumulate
from typing import TypeVar

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.options import as_names
from dpcli.core.records import Units
from dpcli.core.request import ReadOptions, Request
from dpcli.tables.cells import missing_markers
from dpcli.tables.kinds import NUMERIC_KINDS, Kind, sample_kinds
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.opening import Source, open_parts
from dpcli.tables.options import checked
from dpcli.tables.part import Part
from dpcli.tables.scan import Scan
from dpcli.tables.tally import Tallies
from dpcli.tables.text_part import BLOCK_BYTES
from dpcli.tables.witnesses import check_keys, with_words

Result = TypeVar("Result")

# Row numbers and spacers have no name, or the one that pandas or R gave them for lack of one.
UNNAMED = re.compile(r"(Unnamed: \d+|\.\.\.\d+|__index_level_0__)?")
NAME_THE_ENCODING = (
    "\nIts names may be misread. Give --encoding, such as gbk or big5 (Chinese), cp932 (Japanese), "
    "cp949 (Korean) or cp1251 (Cyrillic)."
)


class Table:
    """One or more files, or a frame. The columns are those of the first file."""

    def __init__(self, parts: Sequence[Part], options: ReadOptions) -> None:
        self.parts, self.options = parts, options
        self.markers = missing_markers(as_names(options.missing))
        named = zip(parts[0].columns, parts[0].names, strict=True)
        self.index_columns = {column for column, name in named if UNNAMED.fullmatch(name)}
        self.header_in_doubt = parts[0].doubtful  # until the user names one of its columns
        ends = list(accumulate(part.size for part in parts))
        self._spans = {
            part: ((end - part.size) / ends[-1], part.size / ends[-1])
            for part, end in zip(parts, ends, strict=True)
        }
        # One for all requests: a report's entries must mean the same row by the same place.
        self.seed = int.from_bytes(os.urandom(16))
        self._candidates: list[str] = []  # for the default columns
        self._told: dict[str, Kind] = {}  # the kinds that runs were planned by
        self._progress = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        if self.header_in_doubt:
            raise FileError(self._doubt())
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
        hint = "" if self.header_in_doubt else did_you_mean(name, self.columns)
        guessed = first.encoding and not self.options.encoding
        if not hint and guessed and not name.isascii() and not "".join(first.names).isascii():
            hint = NAME_THE_ENCODING
        elif self.header_in_doubt:
            hint = f"\n{self._doubt()}"
        remedy = "\nSee its columns with dpcli inspect; --skip-rows and --separator mend a misread."
        raise UsageError(absent + (hint or remedy))

    def _doubt(self) -> str:
        """Said before names are shown that may be somebody's row."""
        first = self.parts[0]
        return (
            f"{first.name}, line {first.header_line} may be a row, not the names of the columns. "
            "Add --no-header, point at the header with --skip-rows, or name a column of it."
        )

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        """The default value columns. `read` refuses the table if one unit could change them."""
        candidates = [column for column in self.data_columns() if column not in excluding]
        self._candidates += candidates
        kinds = self._kinds(candidates)
        return [column for column in candidates if kinds[column] in NUMERIC_KINDS]

    def proved_numeric_columns(self, among: Collection[str], user_column: str | None) -> list[str]:
        """Those with nothing but numbers, for a caller who will not `read`. Takes a whole pass."""
        check_keys(self.parts[0], among, user_column, self.markers, self.options.decimal)
        others = with_words(self.parts, among, user_column, self.markers, self.options.decimal)
        return [column for column in among if column not in others]

    def _kinds(self, columns: Collection[str]) -> dict[str, Kind]:
        self._told |= sample_kinds(self.parts, {*columns} - self._told.keys(), self.markers)
        return self._told

    def data_columns(self) -> list[str]:
        return [each for each in self.columns if each not in self.index_columns]

    def text_columns(self, among: Collection[str]) -> list[str]:
        kinds = sample_kinds(self.parts, among, self.markers)
        return [
            column
            for column, kind in kinds.items()
            if kind in (Kind.TEXT, Kind.DATE, Kind.DURATION)
        ]

    def has(self, name: str) -> bool:
        return bool(self.parts[0].matches(name))

    def holds_dates(self, column: str) -> bool | None:
        """None for a column that is all blank."""
        kind = self._kinds([column])[column]
        return None if kind == Kind.EMPTY else kind == Kind.DATE

    def summarise(self, request: Request) -> Units:
        """Read the table, and return what the request asks for about each unit."""
        return self.read([request])(request)

    def read(self, requests: Sequence[Request]) -> Callable[[Request], Units]:
        """Go through the table once for requests with the same id columns. Then ask for each."""
        distinct = tuple(dict.fromkeys(requests))
        self._check_witnesses(distinct)
        passed_over = tuple(each for each in self._candidates if self._told[each] == Kind.TEXT)
        scan = Scan(distinct, self.markers, self.options.decimal, passed_over, self._told)
        self._progress = 0.0
        with closing(self.each([scan.run] * len(self.parts))) as tallies:
            # Another machine's hash tables are of no use here, so all are merged into a new one.
            total = Tallies(distinct, self.markers) if self.options.cluster else next(tallies)
            for each in tallies:
                total.merge(each)
        if requests[0].one_site_each and total.roll.has_user_at_two_sites:
            raise UsageError(
                f"An id in '{requests[0].user_column}' stands at two sites, and would spend α at "
                "each.\nDrop --site-col to protect whole users, or type --model federated to "
                "protect a user's rows at one site."
            )
        return cache(partial(self._finish, total))

    def _check_witnesses(self, requests: Sequence[Request]) -> None:
        """Of the kinds that chose columns, and of dates that no bounds declared to be such."""
        unbounded = [
            column
            for request in requests
            for column, bounds in zip(request.columns, request.bounds, strict=True)
            if bounds is None and self._told.get(column) == Kind.DATE
        ]
        left_out = [each for each in self._candidates if self._told[each] not in NUMERIC_KINDS]
        user = requests[0].user_column
        check_keys(self.parts[0], self._candidates, user, self.markers, self.options.decimal)
        with_words(self.parts, [*left_out, *unbounded], user, self.markers, self.options.decimal)

    def _finish(self, tallies: Tallies, request: Request) -> Units:
        tally = tallies.of.pop(request)
        if tally.lacks_units:
            if request.where and not request.keep_blanks:
                raise FileError("No row with a value passes --where. Try it with dpcli inspect.")
            needed = [request.user_column, request.site_column, *request.columns]
            raise self._no_rows(needed)
        return tally.finish(self.seed)

    def each(
        self, works: Sequence[Callable[..., Result]], start: float = 0.0, end: float = 1.0
    ) -> Generator[Result, None, None]:
        """What each part's work returns, here or on the cluster. It takes the part, and may
        take a `Progress`, which fills the bar from `start` to `end`.
        """
        if self.options.cluster is None:
            for work, part in zip(works, self.parts, strict=True):
                yield work(part, partial(self._report, part, start, end))
            return
        from dpcli.tables.cluster import read_on_cluster

        with closing(read_on_cluster(self.options.cluster, works, self.parts)) as results:
            for part, result in zip(self.parts, results, strict=True):
                self._report(part, start, end, 1.0)
                yield result

    def _report(self, part: Part, start: float, end: float, share: float) -> None:
        if self.options.progress is not None:
            before, length = self._spans[part]
            done = min(start + (end - start) * (before + share * length), 1.0)
            self._progress = max(self._progress, done)  # a part may be started again
            self.options.progress(self._progress)

    def _no_rows(self, needed: Sequence[str | None]) -> FileError:
        name = self.parts[0].name if len(self.parts) == 1 else "The table"
        columns = [f"'{column}'" for column in dict.fromkeys(needed) if column is not None]
        listed = ", ".join(columns) if len(columns) <= MOST_NAMED else "every chosen column"
        detail = f"with a value in {listed}" if columns else "with values"
        return FileError(f"{name} has no rows {detail}. See what it holds with dpcli inspect.")


@contextmanager
def open_table(
    source: Source, options: ReadOptions, block_bytes: int = BLOCK_BYTES, refuse_totals: bool = True
) -> Iterator[Table]:
    """Open files or a frame as one table. "-" is standard input."""
    options = checked(options)
    with ExitStack() as cleanup:
        parts = open_parts(source, options, block_bytes, cleanup)
        for part in parts:
            part.skips_totals, part.refuses_totals = bool(options.skip_totals), refuse_totals
        yield Table(parts, options)
