"""`inspect`: how a table is read. Exact, so for its holder alone."""

import shlex
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds, BoundsOption, parse_bounds
from dpcli.core.errors import FileError, UsageError
from dpcli.core.options import as_names
from dpcli.core.request import ReadOptions
from dpcli.core.units import Ints
from dpcli.tables import Table, open_table
from dpcli.tables.profile import ColumnFacts, profile

NOT_PRIVATE = "These figures are exact and not private. They are not for publication."


@dataclass(frozen=True)
class FileReport:
    name: str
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

    def to_dict(self) -> dict[str, Any]:
        return {"schema": 1, "command": "inspect", "private": False, **asdict(self)}


def inspect_table(
    files: Sequence[str], options: ReadOptions, typed: str | None, bounds: BoundsOption
) -> Inspection:
    """Read the files as a run would, and report what was found. `typed` names the users."""
    declared = parse_bounds(bounds)
    with open_table(files, options) as table:
        user = None if typed is None else table.find(typed, "--user-col")
        named = {table.find(name, "--bounds"): each for name, each in declared.by_column.items()}
        if user in named:
            raise UsageError(f"--bounds names '{user}', which is the --user-col. Drop it.")
        found = profile(table, user, replace(declared, by_column=named))
    if not found.rows:
        raise FileError(f"{table.parts[0].name} has a header and no rows.")
    columns = [_column(name, facts, found.rows) for name, facts in found.columns.items()]
    reports = [
        FileReport(part.name, part.container, part.encoding, part.separator, part.header_line)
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
        next_command=_next_command(files, user, columns, table),
        notes=_notes(table, user, columns),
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
    files: Sequence[str], user: str | None, columns: Sequence[ColumnReport], table: Table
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
    words += ["--model", "item-ldp"] if user is None else ["--user-col", user]
    words += ["--value-col", column.name]
    if column.bounds is not None:
        words += ["--bounds", ":".join(repr(end).removesuffix(".0") for end in column.bounds)]
    return shlex.join([*words, "--alpha", "1", *_reading_flags(table.options)])


def _reading_flags(options: ReadOptions) -> list[str]:
    given = [
        ("--separator", "tab" if options.separator == "\t" else options.separator),
        ("--decimal", options.decimal),
        ("--encoding", options.encoding),
        ("--skip-rows", options.skip_rows),
        *(("--missing", marker) for marker in as_names(options.missing)),
    ]
    return [word for flag, value in given if value is not None for word in (flag, str(value))]


def _notes(table: Table, user: str | None, columns: Sequence[ColumnReport]) -> list[str]:
    notes = [NOT_PRIVATE]
    if table.header_in_doubt:
        notes.append(
            f"Line {table.parts[0].header_line} may be a row, not the names of the columns. "
            "Add a header, or point at it with --skip-rows."
        )
    if user is None:
        notes.append("If people have several rows each, add --user-col to protect all of them.")
    if any(column.bounds for column in columns):
        notes.append("Do not tune the bounds to these counts: they would leak the data.")
    else:
        notes.append("Take --bounds from what you know of the subject, never from the data.")
    return notes
