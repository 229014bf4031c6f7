"""`dpcli report`."""

from typing import Annotated, Any

import typer

from dpcli.cli.options import Explain, Files, Format, flags_of, typed_options, with_options
from dpcli.cli.output import check_format, complain, paid_for, progress_bar
from dpcli.core.errors import UsageError
from dpcli.run.report.plan import ReportOptions, read_plan

PlanFile = Annotated[str, typer.Argument(metavar="PLAN", help="The statistics, in TOML.")]


@with_options(flags_of(ReportOptions))
def report(
    plan: PlanFile,
    files: Files = [],  # noqa: B006
    format: Format = "table",
    explain: Explain = False,
    **options: Any,
) -> None:
    check_format(format)
    if not files and not options.get("public_data"):
        raise UsageError(
            "Missing FILE. The tables follow the plan: dpcli report plan.toml data.csv."
        )
    # Loaded here, so that `--help` is quick.
    from dpcli.cli.showing import show_publication
    from dpcli.render.report_folder import write_folder
    from dpcli.run.engine import ledger_path
    from dpcli.run.report.publish import publish

    unstored: list[str] = []
    with progress_bar("Reading") as progress:
        checked = read_plan(plan, typed_options(ReportOptions, options) | {"progress": progress})
        publication = publish(checked, files, unstored.append)
    ledger = None if publication.dry_run else ledger_path(checked.options.ledger)
    # The budget is spent, so a failure of either must not lose the other.
    try:
        with paid_for(publication.to_dict(), ledger, unstored):
            show_publication(publication, format, explain)
    finally:
        write_folder(checked, publication, complain)


report.__doc__ = ReportOptions.__doc__
