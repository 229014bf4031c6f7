"""`dpcli inspect`."""

from typing import TYPE_CHECKING, Any

from dpcli.cli import output
from dpcli.cli.options import Files, Format, flags_of, from_flags, with_options
from dpcli.cli.output import check_format, progress_bar
from dpcli.core.request import ReadOptions
from dpcli.statistics.grouped import Grouped
from dpcli.statistics.totals import Count

if TYPE_CHECKING:
    from dpcli.run.inspection import Inspection

CSV_COLUMNS = ("name", "type", "missing", "below", "above", "problem")


TAKEN = {
    "user_col",
    "bounds",
    "where",
    "derive",
    "time_zone",
    "by",
    "other",
    *ReadOptions.declared(),
}


@with_options({name: each for name, each in flags_of(Grouped).items() if name in TAKEN})
def inspect(files: Files, format: Format = "table", **options: Any) -> None:
    """Show how a table is read. The figures are exact, so never publish them.

    Example: dpcli inspect data.csv --user-col id --bounds 0:100
    """
    check_format(format)
    from dpcli.render.inspection import continued, parts
    from dpcli.run.inspection import KEYS_NOTE, NOT_PRIVATE, inspect_table

    with progress_bar("Reading") as progress:
        report = inspect_table(files, from_flags(Count, options, progress=progress, model="none"))
    if format == "json":
        output.write_json(report.to_dict())
    elif format == "table":
        output.write_rich(*parts(report))
        if report.next_command:
            output.write(f"\nTry next:\n{continued(report.next_command)}\n")
    else:
        (_write_groups if report.by else _write_columns)(report, format)
        output.complain(NOT_PRIVATE)
        if report.by:
            output.complain(KEYS_NOTE)


def _write_columns(report: "Inspection", format: str) -> None:
    rows = [[getattr(column, name) for name in CSV_COLUMNS] for column in report.columns]
    if format == "csv":
        output.write_csv(CSV_COLUMNS, rows)
    else:
        output.write_plain(row[:3] for row in rows)


def _write_groups(report: "Inspection", format: str) -> None:
    """The keys come first, as in a release."""
    from dpcli.render.inspection import counted

    names = counted(report)
    rows = [
        [*each.group.values(), *(getattr(each, name) for name in names)]
        for each in report.groups or ()
    ]
    if format == "csv":
        own = (f"{name}_" if name in report.by else name for name in names)
        output.write_csv([*report.by, *own], rows)
    else:
        output.write_plain(rows)
