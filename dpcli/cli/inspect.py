"""`dpcli inspect`."""

import shlex
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from dpcli.cli import output
from dpcli.cli.group_table import MOST_SHOWN
from dpcli.cli.options import Files, Format, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, printable, progress_bar
from dpcli.core.bounds import EPOCH
from dpcli.core.request import ReadOptions
from dpcli.core.selection import parse_condition, parse_groupings
from dpcli.statistics.grouped import Grouped
from dpcli.statistics.job import real_selection

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.tables.group_sizes import GroupSize
    from dpcli.tables.inspection import ColumnReport, FileReport, Inspection

CSV_COLUMNS = ("name", "type", "missing", "below", "above", "problem")
MOST_FILES_SHOWN = 5


TAKEN = {"user_col", "bounds", "where", "by", *ReadOptions.declared()}


@with_options({name: each for name, each in flags_of(Grouped).items() if name in TAKEN})
def inspect(files: Files, format: Format = "table", **options: Any) -> None:
    """Show how a table is read. The figures are exact, so never publish them.

    Example: dpcli inspect data.csv --user-col id --bounds 0:100
    """
    check_format(format)
    from dpcli.tables.inspection import KEYS_NOTE, NOT_PRIVATE, inspect_table

    user, bounds = options.pop("user_col"), options.pop("bounds")
    where = [parse_condition("--where", each) for each in options.pop("where") or ()]
    by = parse_groupings("--by", options.pop("by") or ())
    with progress_bar("Reading") as progress:
        reading = from_flags(ReadOptions, options, progress=progress)
        report = inspect_table(files, reading, user, bounds, partial(real_selection, where, by))
    if format == "json":
        output.write_json(report.to_dict())
    elif format == "table":
        _show_table(report)
    else:
        (_write_groups if by else _write_columns)(report, format)
        output.complain(NOT_PRIVATE)
        if by:
            output.complain(KEYS_NOTE)


def _write_columns(report: "Inspection", format: str) -> None:
    rows = [[getattr(column, name) for name in CSV_COLUMNS] for column in report.columns]
    if format == "csv":
        output.write_csv(CSV_COLUMNS, rows)
    else:
        output.write_plain(row[:3] for row in rows)


def _write_groups(report: "Inspection", format: str) -> None:
    """The keys come first, as in a release."""
    counted = _counted(report)
    rows = [
        [*each.group.values(), *(getattr(each, name) for name in counted)]
        for each in report.groups or ()
    ]
    if format == "csv":
        own = (f"{name}_" if name in report.by else name for name in counted)
        output.write_csv([*report.by, *own], rows)
    else:
        output.write_plain(rows)


def _counted(report: "Inspection") -> Sequence[str]:
    return ("rows",) if report.users is None else ("rows", "users")


def _show_table(report: "Inspection") -> None:
    from rich.table import Table
    from rich.text import Text

    warning, *notes = report.notes
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for label, text in _facts(report):
        facts.add_row(label, printable(text))
    for column in report.columns:
        if column.problem:
            facts.add_row("Problem", printable(column.problem.replace("\n", " ")), style="yellow")
    for note in notes:
        facts.add_row("Note", printable(note))
    groups = [_groups_table(report, report.groups), ""] if report.groups else []
    output.write_rich(Text(warning, "bold red"), "", _columns_table(report), "", *groups, facts)
    if report.next_command:
        output.write(f"\nTry next:\n{_continued(report.next_command)}\n")


def _continued(command: str) -> str:
    """`command` on lines that fit the screen, and that a shell joins again."""
    phrases: list[str] = []  # a flag stays with its value
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if phrases and phrases[-1].startswith("--") and " " not in phrases[-1] and word[:2] != "--":
            phrases[-1] += f" {word}"
        else:
            phrases.append(word)
    lines = [" "]
    for phrase in phrases:
        if len(f"{lines[-1]} {phrase} \\") > output.WIDTH:
            lines.append("   ")
        lines[-1] += f" {phrase}"
    return " \\\n".join(lines)


def _facts(report: "Inspection") -> Iterator[tuple[str, str]]:
    for file in report.files[:MOST_FILES_SHOWN]:
        yield "File", file.name
        yield "", _how_read(file)
    if len(report.files) > MOST_FILES_SHOWN:
        yield "", f"and {len(report.files) - MOST_FILES_SHOWN:,} more; --format json lists them"
    passing = "" if report.rows_in_file is None else f" of {report.rows_in_file:,} pass --where"
    yield "Rows", f"{report.rows:,}{passing}"
    if each := report.rows_per_user:
        sizes = f"{each.least:,} to {each.most:,} rows each, median {each.median:,.10g}"
        if each.least == each.most:
            sizes = f"{each.most:,} row{'s' * (each.most != 1)} each"
        yield "Users", f"{report.users:,}, with {sizes}"
    elif report.users is not None:
        yield "Users", "none: every id is missing" if report.rows else "none"
    if report.groups is not None:
        yield "Groups", _group_facts(report.groups, report.rows_in_no_group or 0)


def _group_facts(groups: Sequence["GroupSize"], left_out: int) -> str:
    text = f"{len(groups):,}"
    if empty := sum(not each.rows for each in groups):
        text += f", of which {empty:,} {'has' if empty == 1 else 'have'} no row"
    if left_out:
        text += f"; {left_out:,} {'row is' if left_out == 1 else 'rows are'} in no group"
    return text


def _groups_table(report: "Inspection", groups: Sequence["GroupSize"]) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in report.by:
        table.add_column(printable(column), overflow="fold")
    for title in _counted(report):
        table.add_column(title, justify="right", no_wrap=True)
    for each in groups[:MOST_SHOWN]:
        counts = (f"{getattr(each, name):,}" for name in _counted(report))
        keys = map(printable, each.group.values())
        table.add_row(*keys, *counts, style=None if each.rows else "yellow")
    more = len(groups) - MOST_SHOWN
    return Group(table, *[f"--format csv lists {more:,} more."] * (more > 0))


def _how_read(file: "FileReport") -> str:
    from dpcli.tables.options import SEPARATOR_NAMES

    separator = file.separator and SEPARATOR_NAMES.get(file.separator, f"'{file.separator}'")
    layout = f"{separator}-separated" if separator else "one column"
    header = f"header on line {file.header_line}" if file.header_line else "no header"
    parts = {
        "text": (file.container, file.encoding, layout, header),
        "Excel": (file.format, header),
        "JSON Lines": (file.container, file.format),
    }.get(file.format, (file.format,))
    return ", ".join(part for part in parts if part)


def _columns_table(report: "Inspection") -> "RenderableType":
    from rich import box
    from rich.table import Table

    clipping = any(column.bounds for column in report.columns)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("column", overflow="fold")
    table.add_column("type")
    for title in ("missing", *(("bounds", "below", "above") if clipping else ())):
        table.add_column(title, justify="right", overflow="fold")
    for column in report.columns:
        kind = column.type + (", decimal comma" if column.decimal == "," else "")
        cells = [printable(column.name), kind, f"{column.missing:,}", *_clipping(column)]
        table.add_row(*cells, style="yellow" if column.problem else None)
    return table


def _clipping(column: "ColumnReport") -> list[str]:
    from datetime import timedelta

    if column.bounds is None or column.below is None or column.above is None:
        return []
    ends = [f"{end:g}" for end in column.bounds]
    if column.type == "date" and all(-6e10 < end < 2e11 for end in column.bounds):  # years 68-8307
        ends = [f"{EPOCH + timedelta(seconds=end):%Y-%m-%d}" for end in column.bounds]
    return [" to ".join(ends), f"{column.below:,}", f"{column.above:,}"]
