"""`dpcli inspect`."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from dpcli.cli import output
from dpcli.cli.options import Files, Format, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, printable, progress_bar
from dpcli.core.bounds import EPOCH
from dpcli.core.request import ReadOptions
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.tables.inspection import ColumnReport, FileReport, Inspection

CSV_COLUMNS = ("name", "type", "missing", "below", "above", "problem")
MOST_FILES_SHOWN = 5


TAKEN = {"user_col", "bounds", *ReadOptions.declared()} - {"cluster"}


@with_options({name: each for name, each in flags_of(Statistic).items() if name in TAKEN})
def inspect(files: Files, format: Format = "table", **options: Any) -> None:
    """Show how a table is read. The figures are exact, so never publish them.

    Example: dpcli inspect data.csv --user-col id --bounds 0:100
    """
    check_format(format)
    from dpcli.tables.inspection import NOT_PRIVATE, inspect_table

    user, bounds = options.pop("user_col"), options.pop("bounds")
    with progress_bar("Reading") as progress:
        report = inspect_table(
            files, from_flags(ReadOptions, options, progress=progress), user, bounds
        )
    if format == "json":
        output.write_json(report.to_dict())
    elif format == "table":
        _show_table(report)
    else:
        rows = [[getattr(column, name) for name in CSV_COLUMNS] for column in report.columns]
        if format == "csv":
            output.write_csv(CSV_COLUMNS, rows)
        else:
            output.write_plain(row[:3] for row in rows)
        output.complain(NOT_PRIVATE)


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
        facts.add_row("Note", note)
    output.write_rich(Text(warning, "bold red"), "", _columns_table(report), "", facts)
    if report.next_command:
        output.write(f"\nTry next:\n{_continued(report.next_command)}\n")


def _continued(command: str) -> str:
    """`command` on lines that fit the screen, and that a shell joins again."""
    phrases: list[str] = []  # a flag stays with its value
    for word in map(printable, map(shlex.quote, shlex.split(command))):
        if phrases and phrases[-1].startswith("--") and " " not in phrases[-1]:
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
    yield "Rows", f"{report.rows:,}"
    if each := report.rows_per_user:
        sizes = f"{each.least:,} to {each.most:,} rows each, median {each.median:,.10g}"
        if each.least == each.most:
            sizes = f"{each.most:,} row{'s' * (each.most != 1)} each"
        yield "Users", f"{report.users:,}, with {sizes}"
    elif report.users is not None:
        yield "Users", "none: every id is missing"


def _how_read(file: "FileReport") -> str:
    from dpcli.tables.options import SEPARATOR_NAMES

    if file.header_line is None:
        return "Parquet"
    separator = file.separator and SEPARATOR_NAMES.get(file.separator, f"'{file.separator}'")
    layout = f"{separator}-separated" if separator else "one column"
    parts = (file.container, file.encoding, layout, f"header on line {file.header_line}")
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
