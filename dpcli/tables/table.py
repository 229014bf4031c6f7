"""An open table: its columns, and its summaries per unit."""

import os
import re
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache, partial
from itertools import accumulate
from typing import TypeVar

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.kinds import NUMERIC_KINDS, Kind
from dpcli.core.options import as_names
from dpcli.core.records import Units
from dpcli.core.request import ReadOptions, Request
from dpcli.expressions.formulas import formulas_of
from dpcli.expressions.record import Expression, reads_times
from dpcli.tables.bundles import bundles
from dpcli.tables.cells import missing_markers
from dpcli.tables.computed import Reading, reads_of
from dpcli.tables.joined import with_joined
from dpcli.tables.kinds import sample_kinds
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.opening import Source, open_parts
from dpcli.tables.options import checked
from dpcli.tables.part import Part
from dpcli.tables.scan import Scan
from dpcli.tables.tally import Tallies
from dpcli.tables.text_part import BLOCK_BYTES
from dpcli.tables.witnesses import Witnesses

Result = TypeVar("Result")

# Row numbers and spacers have no name, or the one that pandas or R gave them for lack of one.
UNNAMED = re.compile(r"(Unnamed: \d+|\.\.\.\d+|__index_level_0__)?")
FOR_JOINED = ("decimal", "encoding", "missing")
NAME_THE_ENCODING = (
    "\nIts names may be misread. Give --encoding, such as gbk or big5 (Chinese), cp932 (Japanese), "
    "cp949 (Korean) or cp1251 (Cyrillic)."
)


class Table:
    """One or more files, or a frame. The columns are those of the first, and those of `--join`."""

    def __init__(
        self, parts: Sequence[Part], options: ReadOptions, joined: "Table | None" = None
    ) -> None:
        self.parts, self.options, self.joined = parts, options, joined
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
        self.user_column: str | None = None
        self.lenient = False  # a party's or a public table need not hold every sort of key
        self.of_one_unit = self.is_exact = False  # then one unit may decide what a column is
        self._candidates: list[str] = []  # for the default columns
        self._told: dict[str, Kind] = {}  # the kinds that runs were planned by
        self._shown: dict[tuple[object, ...], bool] = {}
        self._progress = 0.0

    @property
    def columns(self) -> tuple[str, ...]:
        if self.header_in_doubt:
            raise FileError(self._doubt())
        more = (each for each in self.joined.columns if not self._owns(each)) if self.joined else ()
        return tuple(dict.fromkeys([*self.parts[0].columns, *more]))

    @property
    def every_name(self) -> set[str]:
        """Of all files' columns, for comparing only: one of them may be a cell."""
        return {name for part in self.parts for name in part.columns}

    def find(self, name: str, flag: str) -> str:
        """The column that the user means by `name`, which may be in another letter case."""
        first = self.parts[0]
        if self.joined and self.joined.has(name):
            theirs = self.joined.find(name, flag)
            if not self._owns(name):
                return theirs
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

    def has(self, name: str) -> bool:
        return self._holder(name)._owns(name)

    def is_joined(self, name: str) -> bool:
        return self.has(name) and not self._owns(name)

    def _owns(self, name: str) -> bool:
        return bool(self.parts[0].matches(name))

    def _holder(self, column: str) -> "Table":
        return self.joined if self.joined and not self._owns(column) else self

    def data_columns(self) -> list[str]:
        return [each for each in self.columns if each not in self._holder(each).index_columns]

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        """The default value columns. `read` refuses the table if one unit could change them."""
        candidates = [column for column in self.data_columns() if column not in excluding]
        self._candidates += candidates
        kinds = self.kinds(candidates)
        return [column for column in candidates if kinds[column] in NUMERIC_KINDS]

    def proved_numeric_columns(self, among: Collection[str], user_column: str | None) -> list[str]:
        """Those with nothing but numbers, for a caller who will not `read`. Takes a whole pass."""
        self.user_column, others = user_column, set()
        for witnesses, columns in self._witnesses(among):
            witnesses.check_keys(columns)
            others |= witnesses.with_words(columns)
        return [column for column in among if column not in others]

    def check_keys(self, columns: Collection[str]) -> None:
        """Where rows bring the columns' names, no one unit may bring one of these."""
        for witnesses, own in self._witnesses(() if self.is_exact else columns):
            witnesses.check_keys(own)

    def kinds(self, columns: Collection[str]) -> dict[str, Kind]:
        """Each is settled once, from the table's start. Reading it holds every cell to that."""
        for witnesses, new in self._witnesses({*columns} - self._told.keys()):
            self._told |= sample_kinds(witnesses.parts, new, self.markers)
        return self._told

    def kind(self, column: str) -> Kind:
        return Kind.EMPTY if self.lenient else self.kinds([column])[column]

    def proved_kind(self, column: str) -> Kind:
        """Without words a column is no text. As numbers, a mix of other forms is refused."""
        if (kind := self.kinds([column])[column]) in NUMERIC_KINDS:
            return kind
        proved = self._proves(Witnesses.with_words, column, (column,), kind != Kind.TEXT)
        return kind if proved else Kind.NUMBER

    def holds_numbers(self, column: str) -> bool:
        """And nothing else. For ids, which no reading holds to their kind."""
        return not self._proves(Witnesses.with_words, column, (column,), True)

    def shows(self, column: str, pattern: str | None = None) -> bool:
        if pattern is None:
            return self._proves(Witnesses.with_words, column, (column,), False)
        return self._proves(Witnesses.shows, column, column, pattern)

    def _proves(self, test: Callable[..., object], column: str, *arguments: object) -> bool:
        if (key := (test, self.user_column, *arguments)) not in self._shown:
            ((witnesses, _),) = self._witnesses([column])
            alone = self.of_one_unit or self.is_exact
            self._shown[key] = bool(test(witnesses._replace(of_one_unit=alone), *arguments))
        return self._shown[key]

    def _witnesses(self, columns: Collection[str]) -> Iterator[tuple[Witnesses, list[str]]]:
        """For the table and for the joined one, each with its own of these columns."""
        settings = (self.user_column, self.markers, self.options.decimal, self.of_one_unit)
        for table in filter(None, (self, self.joined)):
            if own := [each for each in columns if self._holder(each) is table]:
                yield Witnesses(table.parts, *settings), own

    def reading(self, expressions: Sequence[Expression], zone: str | None) -> Reading:
        """For these expressions, with what they need of the joined table."""
        options, user = self.options, self.user_column
        guesses = options.encoding is None
        reading = Reading(self.markers, options.decimal, guesses, user, zone, self._told)
        if zone and not self.lenient and not any(map(reads_times, expressions)):
            raise UsageError("--time-zone has no use: no time is read. Drop it.")
        if self.joined is None:
            return reading
        if user is None:
            raise UsageError("--join matches rows on their user. Add --user-col.")
        self.joined.find(user, "--join")
        others = (each for each in reads_of(expressions) if each.value != user)
        reads = [each for each in others if self.joined.has(str(each.value))]
        for name in filter(self._owns, (str(each.value) for each in reads)):
            raise UsageError(f"--join: both tables have a column '{name}'. Rename one.")
        return with_joined(reading, self.joined.parts[0], reads)

    def summarise(self, request: Request) -> Units:
        """Read the table, and return what the request asks for about each unit."""
        return self.read([request])(request)

    def read(self, requests: Sequence[Request]) -> Callable[[Request], Units]:
        """Go through the table once for requests with the same id columns. Then ask for each."""
        self.user_column = requests[0].user_column
        distinct = {each: formulas_of(each, self) for each in requests}
        self._check_defaults()
        asked = [each for formulas in distinct.values() for each in formulas.expressions()]
        passed_over = tuple(each for each in self._candidates if self._told[each] == Kind.TEXT)
        scan = Scan(distinct, self.reading(asked, requests[0].time_zone), passed_over)
        self._progress = 0.0
        with closing(self._tallies(scan)) as tallies:
            # Another machine's hash tables are of no use here, so all are merged into a new one.
            total = Tallies(requests, self.markers) if self.options.cluster else next(tallies)
            for each in tallies:
                total.merge(each)
        if requests[0].one_site_each and total.roll.has_user_at_two_sites:
            raise UsageError(
                f"An id in '{requests[0].user_column}' stands at two sites, and would spend α at "
                "each.\nDrop --site-col to protect whole users, or type --model federated to "
                "protect a user's rows at one site."
            )
        return cache(partial(self._finish, total))

    def _tallies(self, scan: Scan) -> Generator[Tallies, None, None]:
        if self.options.cluster is not None:
            yield from self.each([scan.run] * len(self.parts))
            return
        for parts in bundles(self.parts):
            if parts[1:] and (together := scan.run_together(parts)):
                self._report(parts[-1], 0.0, 1.0, 1.0)
                yield together
            else:
                yield from (scan.run(part, partial(self._report, part, 0.0, 1.0)) for part in parts)

    def _check_defaults(self) -> None:
        for witnesses, columns in self._witnesses(self._candidates):
            witnesses.check_keys(columns)
            witnesses.with_words(
                [each for each in columns if self._told[each] not in NUMERIC_KINDS]
            )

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
        parts, joined = open_parts(source, options, block_bytes, cleanup), None
        if options.join is not None:
            # The other options tell where the table stands in one file.
            shared = ReadOptions(**{name: getattr(options, name) for name in FOR_JOINED})
            joined = Table(open_parts(options.join, shared, block_bytes, cleanup), shared)
            if len(joined.parts) > 1:
                raise UsageError("--join takes one file or frame.")
        for part in (*parts, *(joined.parts if joined else ())):
            part.skips_totals, part.refuses_totals = bool(options.skip_totals), refuse_totals
        yield Table(parts, options, joined)
