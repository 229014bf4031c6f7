"""The table of `dpcli inspect`."""

import shlex
from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from dpcli.core.bounds import EPOCH
from dpcli.core.text import printable
from dpcli.render.console import WIDTH
from dpcli.render.group_table import MOST_SHOWN
from dpcli.run.inspection import ColumnReport, FileReport, Inspection
from dpcli.tables.group_sizes import GroupSize
from dpcli.tables.options import SEPARATOR_NAMES

MOST_FILES_SHOWN = 5


def counted(report: Inspection) -> Sequence[str]:
    return ("rows",) if report.users is None else ("rows", "users")


def parts(report: Inspection) -> list[RenderableType]:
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
    return [Text(warning, "bold red"), "", _columns_table(report), "", *groups, facts]


def continued(command: str) -> str:
    """`command` on lines that fit the screen, and that a shell joins again."""
    phrases: list[str] = []  # a flag stays with its value
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if phrases and phrases[-1].startswith("--") and " " not in phrases[-1] and word[:2] != "--":
            phrases[-1] += f" {word}"
        else:
            phrases.append(word)
    lines = [" "]
    for phrase in phrases:
        if len(f"{lines[-1]} {phrase} \\") > WIDTH:
            lines.append("   ")
        lines[-1] += f" {phrase}"
    return " \\\n".join(lines)


def _facts(report: Inspection) -> Iterator[tuple[str, str]]:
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


def _group_facts(groups: Sequence[GroupSize], left_out: int) -> str:
    text = f"{len(groups):,}"
    if empty := sum(not each.rows for each in groups):
        text += f", of which {empty:,} {'has' if empty == 1 else 'have'} no row"
    if left_out:
        text += f"; {left_out:,} {'row is' if left_out == 1 else 'rows are'} in no group"
    return text


def _groups_table(report: Inspection, groups: Sequence[GroupSize]) -> RenderableType:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in report.by:
        table.add_column(printable(column), overflow="fold")
    for title in counted(report):
        table.add_column(title, justify="right", no_wrap=True)
    for each in groups[:MOST_SHOWN]:
        counts = (f"{getattr(each, name):,}" for name in counted(report))
        keys = map(printable, each.group.values())
        table.add_row(*keys, *counts, style=None if each.rows else "yellow")
    more = len(groups) - MOST_SHOWN
    return Group(table, *[f"--format csv lists {more:,} more."] * (more > 0))


def _how_read(file: FileReport) -> str:
    separator = file.separator and SEPARATOR_NAMES.get(file.separator, f"'{file.separator}'")
    layout = f"{separator}-separated" if separator else "one column"
    header = f"header on line {file.header_line}" if file.header_line else "no header"
    parts = {
        "text": (file.container, file.encoding, layout, header),
        "Excel": (file.format, header),
        "JSON Lines": (file.container, file.format),
    }.get(file.format, (file.format,))
    return ", ".join(part for part in parts if part)


def _columns_table(report: Inspection) -> RenderableType:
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


def _clipping(column: ColumnReport) -> list[str]:
    if column.bounds is None or column.below is None or column.above is None:
        return []
    ends = [f"{end:g}" for end in column.bounds]
    if column.type == "date" and all(-6e10 < end < 2e11 for end in column.bounds):  # years 68-8307
        ends = [f"{EPOCH + timedelta(seconds=end):%Y-%m-%d}" for end in column.bounds]
    return [" to ".join(ends), f"{column.below:,}", f"{column.above:,}"]
