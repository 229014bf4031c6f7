"""`sql`: its options, and the record that it prints. `run/query` plans and answers it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.options import DATA, OUTPUT, Names, as_names, of_type, option
from dpcli.core.release import Release
from dpcli.core.selection import Grouping, parse_groupings
from dpcli.core.text import printable
from dpcli.core.view import GroupTable, Lines, Section, View
from dpcli.statistics.grouped import By
from dpcli.statistics.statistic import RunOptions

IN_THE_QUERY = ("where", "derive", "join", "cluster")


@dataclass(frozen=True, kw_only=True)
class QueryOptions(RunOptions):
    """Answer a SELECT over one table or several, under one budget.

    A table is named by its file up to the first dot, or given as NAME=FILE.

    Example: dpcli sql 'SELECT SUM(paid) FROM sales' sales.csv --user-col id --alpha 1
    """

    name = "sql"
    models = tuple(each for each in Model if each != Model.ITEM_LDP)

    user_col: Any = option(
        "[TABLE.]C",
        DATA,
        "Who a row belongs to, in each table that has C. Repeatable.",
        repeatable=True,
    )
    link: Names = option(
        "CHILD.C=PARENT.C",
        DATA,
        "A row belongs to the user of its parent. Repeatable.",
        repeatable=True,
    )
    public: Names = option("TABLE", DATA, "It needs no protection. Repeatable.", repeatable=True)
    by: By = option(
        "C=KEYS",
        DATA,
        "The values of a key of GROUP BY. Repeatable.",
        repeatable=True,
        all_at_once=True,
        check=parse_groupings,
        read_lists=parse_groupings,
    )
    dry_run: bool | None = option(
        "",
        OUTPUT,
        "Check the query, show its owners and its budget, and spend nothing.",
        check=of_type(bool, "true or false"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in (name for name in IN_THE_QUERY if getattr(self, name)):
            raise UsageError(f"A query takes no --{name}. Drop it, or write it in the SQL.")

    @classmethod
    def declared(cls) -> dict[str, Any]:
        return {name: each for name, each in super().declared().items() if name not in IN_THE_QUERY}

    @property
    def selects(self) -> bool:
        return True

    @property
    def user_column(self) -> str | None:
        return next(iter(as_names(self.user_col)), None)

    @property
    def declared_keys(self) -> tuple[Grouping, ...]:
        return cast("Any", self.by or ())


@dataclass(frozen=True, kw_only=True)
class QueryRelease(Release):
    """`estimates` has an entry for each noisy column of each row, unless it is blank."""

    query: str
    columns: list[str]
    noisy: list[bool]  # for each column
    # A cell for each column, and then the two ends of each noisy one's interval.
    rows: list[list[str | float | int | bool | None]]
    owners: dict[str, str]  # by table
    division: list[dict[str, str | float | None]] = field(default_factory=list)
    dry_run: bool = False
    counts: list[str] = field(default_factory=list)  # the columns that are a COUNT


def _body(release: QueryRelease) -> list[Section]:
    if release.dry_run:
        return [*release.steps, "", "The query can be answered. Nothing was spent."]
    if release.estimates and len(release.estimates) == len(release.rows) * sum(release.noisy):
        return [GroupTable(release.estimates, "column")]
    # No column is a noisy number, or an exact one is blank, so the estimates leave cells out.
    lines = [release.columns, *_plain(release)] if release.rows else [["No rows."]]
    return [printable("  ".join(map(str, each))) for each in lines]


def _plain(release: QueryRelease) -> Lines:
    if release.dry_run:
        return [[each["name"], each["share"]] for each in release.division]
    return [
        ["" if cell is None else spelled(cell) for cell in row[: len(release.columns)]]
        for row in release.rows
    ]


def _csv(release: QueryRelease) -> tuple[Sequence[str], Lines]:
    if release.dry_run:
        return list(release.division[0]), [list(each.values()) for each in release.division]
    noisy = [
        name for name, is_noisy in zip(release.columns, release.noisy, strict=True) if is_noisy
    ]
    ends = [f"{name}_{end}" for name in noisy for end in ("low", "high")]
    return [*release.columns, *ends], [list(map(spelled, row)) for row in release.rows]


def spelled(cell: Any) -> Any:
    return str(cell).lower() if isinstance(cell, bool) else cell


QUERY_VIEW: View[QueryRelease] = View(_body, _plain, _csv)
