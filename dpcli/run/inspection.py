"""`inspect`: how a table is read. Exact, so for its holder alone."""

import csv
import io
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.errors import FileError, UsageError
from dpcli.core.options import flag
from dpcli.core.request import ReadOptions, Request
from dpcli.core.selection import Condition, Derived, Grouping
from dpcli.core.units import Ints
from dpcli.core.wording import listed
from dpcli.statistics.grouped import Grouped
from dpcli.statistics.header import with_real_names
from dpcli.tables import Table, open_table
from dpcli.tables.group_sizes import GroupSize
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.profile import ColumnFacts, Profile, profile

NOT_PRIVATE = "These figures are exact and not private. They are not for publication."
MOST_KEYS_NAMED = 10
MAY_BE_TOTAL = "equals the sum of the rows above it. If it is a total, remove it."
KEYS_NOTE = "Take keys, like bounds, from what you know of the subject, never from the data."


@dataclass(frozen=True)
class FileReport:
    name: str
    format: str
    container: str | None
    encoding: str | None
    separator: str | None
    header_line: int | None


@dataclass(frozen=True)
class ColumnReport:
    name: str
    type: str
    missing: int
    decimal: str | None
    bounds: Bounds | None
    below: int | None  # values that the bounds would clip
    above: int | None
    problem: str | None


@dataclass(frozen=True)
class RowsPerUser:
    least: int
    median: float
    most: int


@dataclass(frozen=True)
class Inspection:
    """It holds no smallest or largest value, since bounds must not come from the data."""

    rows: int
    users: int | None
    rows_per_user: RowsPerUser | None
    encoding: str | None  # of the first file, like the separator
    separator: str | None
    files: list[FileReport]
    columns: list[ColumnReport]
    next_command: str | None
    notes: list[str]
    # The JSON has these only where they are set: the first by `--where`, the others by `--by`.
    rows_in_file: int | None = None
    by: Sequence[str] = ()
    groups: list[GroupSize] | None = None
    rows_in_no_group: int | None = None  # their key is missing, or was not declared

    def to_dict(self) -> dict[str, Any]:
        record = {"schema": 1, "command": "inspect", "private": False, **asdict(self)}
        for name in ("rows_in_file", "by", "groups", "rows_in_no_group"):
            if record[name] in (None, ()):
                del record[name]
        return record


def inspect_table(files: Sequence[str], options: Grouped) -> Inspection:
    """Read the files as a run with these options would, and report what was found."""
    with open_table(files, options) as table:
        common = with_real_names(options.common(), table)
        user, where, by = common.user_col, common.conditions, common.by
        if user in common.bounds.by_column:
            raise UsageError(f"--bounds names '{user}', which is the --user-col. Drop it.")
        request = Request((), (), user_column=user, where=where, by=by)
        request = replace(request, derived=common.derived, time_zone=common.time_zone)
        found = profile(table, request, common.bounds)
    if not found.all_rows:
        raise FileError(f"{table.parts[0].name} has a header and no rows.")
    columns = [_column(name, facts, found.rows) for name, facts in found.columns.items()]
    reports = [
        FileReport(
            part.name, part.form, part.container, part.encoding, part.separator, part.header_line
        )
        for part in table.parts
    ]
    return Inspection(
        rows=found.rows,
        users=None if user is None else len(found.rows_by_user),
        rows_per_user=_rows_per_user(found.rows_by_user),
        encoding=reports[0].encoding,
        separator=reports[0].separator,
        files=reports,
        columns=columns,
        next_command=_next_command(files, user, columns, table, where),
        notes=[
            *_notes(table, user, columns),
            *(f"{place} {MAY_BE_TOTAL}" for place in found.sums[:MOST_NAMED]),
            *_absent_keys(found, by),
            *_selection_notes(found, user, where),
        ],
        rows_in_file=found.all_rows if where else None,
        by=tuple(each.column for each in by),
        groups=found.groups,
        rows_in_no_group=found.rows - sum(each.rows for each in found.groups or ()) if by else None,
    )


def _column(name: str, facts: ColumnFacts, rows: int) -> ColumnReport:
    counted = facts.bounds is not None and facts.problem is None
    below, above = (facts.below, facts.above) if counted else (None, None)
    missing = rows - facts.present
    return ColumnReport(
        name, facts.kind.value, missing, facts.decimal, facts.bounds, below, above, facts.problem
    )


def _rows_per_user(counts: Ints) -> RowsPerUser | None:
    if not len(counts):
        return None
    return RowsPerUser(int(counts.min()), float(np.median(counts)), int(counts.max()))


def _next_command(
    files: Sequence[str],
    user: str | None,
    columns: Sequence[ColumnReport],
    table: Table,
    where: Sequence[Condition],
) -> str | None:
    usable = [
        column
        for column in columns
        if column.type in ("number", "boolean")
        and column.problem is None
        and column.name not in table.index_columns
    ]
    if not usable:
        return None
    # One with bounds if there is one; and ids tend to stand first, measurements last.
    column = next((each for each in usable if each.bounds), usable[-1])
    words = ["dpcli", "mean", *files]
    # Whoever inspects the file holds it, so a local model would only add noise.
    words += (
        ["--model", "item-cdp"] if user is None else ["--user-col", user, "--model", "user-cdp"]
    )
    words += ["--value-col", column.name]
    if column.bounds is not None:
        words += ["--bounds", ":".join(repr(end).removesuffix(".0") for end in column.bounds)]
    words += [word for each in where for word in ("--where", _as_typed(each))]
    return shlex.join([*words, "--alpha", "1", *_reading_flags(table.options)])


def _as_typed(condition: Condition) -> str:
    """Keys are quoted as in a CSV file."""
    if condition.operator not in ("=", "!="):
        return str(condition)
    csv.writer(keys := io.StringIO(), lineterminator="\r\n").writerow(condition.values)
    return f"{condition.column}{condition.operator}{keys.getvalue()[:-2]}"


def _reading_flags(options: ReadOptions) -> Iterator[str]:
    kept = {*ReadOptions.declared(), "derive", "time_zone"}
    for name, value in (each for each in options.given().items() if each[0] in kept):
        for each in value if isinstance(value, tuple) else [value]:
            if isinstance(each, Derived):
                yield from (flag(name), f"{each.name}={each.sql}")
            elif each is True:
                yield flag(name)
            elif each is not False:
                yield from (flag(name), "tab" if each == "\t" else str(each))


def _notes(table: Table, user: str | None, columns: Sequence[ColumnReport]) -> list[str]:
    notes = [NOT_PRIVATE]
    if table.header_in_doubt:
        notes.append(
            f"Line {table.parts[0].header_line} may be a row, not the names of the columns. "
            "Add --no-header, or point at the header with --skip-rows."
        )
    if user is None:
        notes.append("If people have several rows each, add --user-col to protect all of them.")
    if any(column.bounds for column in columns):
        notes.append("Do not tune the bounds to these counts: they would leak the data.")
    else:
        notes.append("Take --bounds from what you know of the subject, never from the data.")
    return notes


def _absent_keys(found: Profile, by: Sequence[Grouping]) -> Iterator[str]:
    """Beside undeclared keys only groups with a row are listed, which would hide a mistyped key."""
    for grouping in by:
        met = {each.group[grouping.column] for each in found.groups or ()}
        if absent := [key for key in grouping.keys or () if key not in met]:
            yield f"No group has {grouping.column} = {listed(absent, MOST_KEYS_NAMED)}."


def _selection_notes(found: Profile, user: str | None, where: Sequence[Condition]) -> list[str]:
    if not where and found.groups is None:
        return []
    unowned = 0 if user is None else found.rows - int(found.rows_by_user.sum())
    left_out = f"Rows without a user ({unowned:,}) count here, but not where users are protected."
    return [*[left_out] * bool(unowned), KEYS_NOTE]
