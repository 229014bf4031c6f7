"""`count`, `sum` and `histogram`: totals for each group, under one cap on what a unit adds."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.kinds import Kind
from dpcli.core.numbers import between, whole
from dpcli.core.options import METHOD, OUTPUT, Names, option, switch
from dpcli.core.periods import parse_period, parse_time, seconds, written
from dpcli.core.queries import Asking
from dpcli.core.release import Bin
from dpcli.core.request import AsCells, Request
from dpcli.core.rounds import Rounds
from dpcli.core.selection import MOST_GROUPS, count_groups, is_declared, listed_keys
from dpcli.core.view import grouped_view
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.cross_table import CrossTable
from dpcli.statistics.draft import capped_amount
from dpcli.statistics.grouped import Grouped, Question, check_of, of_option
from dpcli.statistics.header import Header
from dpcli.statistics.job import Job, make_request, one_column, value_columns
from dpcli.statistics.statistic import columns_option

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.capped import Contributions
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups
    from dpcli.estimators.total import Measured

DEFAULT_BINS, MOST_BINS = 10, 1000
# A group that is large enough to be chosen has a clear count of users on the little that is left.
USERS_KEYS_SHARE = 0.73
EDGE = between("-1e100", "1e100", "0,10,100")
DATED = r"\s*[0-9]{4}(?:-[0-9QW]|\.\.)"


@dataclass(frozen=True, kw_only=True)
class _Total(Grouped):
    cap: float | None = option(
        "X",
        METHOD,
        "The most that one user adds to all groups. Default: found privately.",
        number=between("1e-100", "1e100", "50"),
    )
    margins: bool | None = switch(OUTPUT, "Also the totals over each --by and over all.")

    def _cross_table(self, common: Common, of: str) -> CrossTable:
        return CrossTable(common, of, bool(self.margins))

    def _job(
        self,
        common: Common,
        request: Request,
        of: str,
        names: Sequence[str],
        estimand: str,
        bins: Sequence[Bin] = (),
    ) -> Job:
        one_cell, unit = not common.by and not bins, "user" if common.by_user else "row"
        if self.cap is not None and (
            common.budget is None
            or (of == "rows" and not common.by_user)
            or (of == "users" and one_cell)
        ):
            why = (
                "--model none cuts nothing off"
                if common.budget is None
                else f"each {unit} adds 1 here"
            )
            raise UsageError(f"--cap has no use: {why}. Drop it.")

        filtered = bool(common.where) or common.filtered

        def held_in(cells: tuple[Any, ...], groups: int, column: int) -> Contributions:
            from dpcli.estimators.total import contributions

            width = groups * max(len(bins), 1)
            bounds = request.bounds[column] if of == "sums" else None
            held = contributions(cells, of, column, width, bounds, common.by_user)
            return replace(held, may_be_empty=filtered)

        def rounds(whole: Allowance) -> Rounds:
            from dpcli.estimators.total import total_rounds

            groups = count_groups(common.by) if is_declared(common.by) else MOST_GROUPS
            columns = (held_in((), groups, at) for at in range(len(names)))
            return max(total_rounds(whole, held, self.cap) for held in columns)

        def measure(part: Allowance, found: FoundGroups, column: int) -> Asking[Measured]:
            from dpcli.estimators.total import group_totals

            return group_totals(part, held_in(found.cells, len(found.groups), column), self.cap)

        def estimator(part: Allowance, found: FoundGroups, column: int) -> Asking[Figures]:
            return (yield from measure(part, found, column)).figures

        parts = [{"bin": each} for each in bins] or [{}]
        question = Question(
            common, request, names, estimator, rounds, "capped totals", estimand, parts
        )
        # Too few users after a filter are an answer, and no reason to refuse.
        searches = self.cap is None and (common.model.is_local or not filtered)
        question = replace(question, searches=searches, capped=capped_amount(unit, of))
        if of == "users" and not bins:
            question = replace(question, keys_share=USERS_KEYS_SHARE)
        return self._cross_table(common, of).job(question, measure)


@dataclass(frozen=True, kw_only=True)
class Count(_Total):
    """Count rows or users, in all or by group.

    Example: dpcli count data.csv --user-col id --alpha 1 --by month=1..12
    """

    name = "count"
    summary = "Number of rows or of users."
    view = replace(grouped_view("count"), counts=True)

    of: str | None = of_option("What is counted. Default: rows.")
    percent: str | None = option("all|C", OUTPUT, "Each group's share of all, or of its key of C.")
    test: bool | None = switch(OUTPUT, "With two --by: test that they are independent.")

    def _cross_table(self, common: Common, of: str) -> CrossTable:
        # A column is named in any letter case, as in --by.
        spelled = {each.column.casefold(): each.column for each in common.by}
        percent = self.percent
        if percent is not None and percent not in ("all", *spelled.values()):
            percent = spelled.get(percent.casefold(), percent)
        return CrossTable(common, of, bool(self.margins), percent, bool(self.test))

    def plan(self, common: Common, header: Header) -> Job:
        check_of(common, of := self.of or "rows")
        if self.bounds is not None:
            raise UsageError("count reads no values. Drop --bounds, or choose rows with --where.")
        return self._job(common, make_request(common, [], AsCells()), of, [of], f"number of {of}")


@dataclass(frozen=True, kw_only=True)
class Sum(_Total):
    """Add up a column, in all or by group.

    Example: dpcli sum data.csv --user-col id --value-col price --alpha 1 --by shop=A,B
    """

    name = "sum"
    summary = "Total of a column."
    view = grouped_view("column")

    value_col: Names = columns_option("Repeatable. Default: every other numeric column.")

    def plan(self, common: Common, header: Header) -> Job:
        names = value_columns(common, header, self.value_col)
        request = make_request(common, names, AsCells(own_blanks=len(names) > 1))
        clipped = ", clipped to the bounds" * any(request.bounds)
        return self._job(common, request, "sums", names, f"sum of {listed(names, 3)}{clipped}")


def _bins(flag: str, given: Any) -> int | tuple[float, ...] | tuple[str, ...]:
    """A number of bins, or their edges. Dates stay text."""
    if isinstance(given, str) and re.match(DATED, given):
        given = _date_edges(flag, given)
    if isinstance(given, str) and "," in given:
        given = given.split(",")
    if isinstance(given, str) or not isinstance(given, Iterable):
        return cast("int", whole(20, most=MOST_BINS).read(flag, given))
    given = [str(each) if isinstance(each, date) else each for each in given]
    dated = all(isinstance(each, str) and re.match(DATED, each) for each in given)
    edges: Any = tuple(
        _date_edge(flag, each)
        if dated
        else EDGE.read(flag, each.strip() if isinstance(each, str) else each)
        for each in given
    )
    if not 2 <= len(edges) <= MOST_BINS + 1 or any(lo >= hi for lo, hi in pairwise(edges)):
        raise UsageError(f"{flag} takes 2 to {MOST_BINS + 1:,} rising edges, such as 0,10,100.")
    return edges


def _date_edges(flag: str, typed: str) -> Sequence[str]:
    """A range has a bin for each of its periods."""
    keys = listed_keys(flag, typed)
    last = parse_period(keys[-1])
    edges = (*keys, str(last.end)) if last and ".." in typed else keys
    return [_date_edge(flag, each) for each in edges]


def _date_edge(flag: str, typed: str) -> str:
    if (period := parse_period(typed.strip())) is None:
        raise UsageError(f"{flag} takes dates as 2024-01-01,2024-07-01 or 2024-01..2024-12.")
    return written(seconds(period.start))


@dataclass(frozen=True, kw_only=True)
class Histogram(_Total):
    """Count a column's values in bins, in all or by group.

    Example: dpcli histogram data.csv --user-col id --alpha 1 --bounds 0:100 --bins 20
    """

    name = "histogram"
    summary = "Counts of a column's values in bins."
    view = replace(grouped_view("count", ["bin_lo", "bin_hi"]), counts=True)

    value_col: Names = columns_option("Default: the one other numeric column.")
    of: str | None = of_option("Count rows (default), or the users with a row in the bin.")
    bins: int | str | Sequence[Any] | None = option(
        "N|EDGES",
        OUTPUT,
        "N equal bins over --bounds (default 10), edges (0,10,100) or periods (2024-01..2024-12).",
        check=_bins,
    )

    def check_figure(self) -> None:
        """There are always bins to draw."""

    def plan(self, common: Common, header: Header) -> Job:
        check_of(common, of := self.of or "rows")
        name = one_column(self.name, value_columns(common, header, self.value_col))
        dated = self._is_dated(common, name, header.kind(name))
        request = make_request(common, [name], AsCells(), name)
        edges = self._edges(*request.bounds)
        layout = AsCells(edges[1:-1], dated=dated)
        request = replace(request, layout=layout, bounds=(Bounds(edges[0], edges[-1]),))
        return self._job(
            common,
            request,
            of,
            [name],
            f"number of {of} in each bin of {name}",
            list(pairwise(map(written, edges))) if dated else list(pairwise(edges)),
        )

    def _is_dated(self, common: Common, name: str, kind: Kind) -> bool:
        if kind == Kind.TEXT:
            raise UsageError(
                f"Column '{name}' holds text, which has no bins. "
                f"Count its labels: dpcli count --by {name}=A,B."
            )
        dated = (name if name in common.bounds.by_column else None) in common.bounds.dated
        if isinstance(self.bins, tuple):
            dated = isinstance(self.bins[0], str)
        if kind == Kind.DATE and not dated:
            raise UsageError(
                f"Column '{name}' holds dates. Give --bins 2024-01..2024-12, or "
                "--bounds 2024-01-01:2025-01-01."
            )
        if dated and kind not in (Kind.DATE, Kind.EMPTY):
            raise UsageError(f"Column '{name}' holds no dates. Give numbers for its bins.")
        return dated

    def _edges(self, bounds: Bounds | None) -> tuple[float, ...]:
        if isinstance(self.bins, tuple):
            edges: Any = [parse_time(each) if isinstance(each, str) else each for each in self.bins]
            if self.bounds is not None and bounds not in (None, (edges[0], edges[-1])):
                raise UsageError("The edges in --bins take the place of --bounds. Drop --bounds.")
            return tuple(edges)
        if bounds is None:
            raise UsageError(
                "Bins need a range: give --bounds LO:HI, or their edges as --bins E0,E1,..."
            )
        # In decimals, so that an edge that is meant as 0.3 holds the cells that say 0.3.
        lo, hi, count = (
            *(Decimal(repr(end)) for end in bounds),
            cast("int", self.bins or DEFAULT_BINS),
        )
        return tuple(float(lo + (hi - lo) * step / count) for step in range(count + 1))
