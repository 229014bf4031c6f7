"""`dpcli rate`."""

from contextlib import nullcontext
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpcli.cli import output
from dpcli.cli.options import Format, Plot, flags, with_options
from dpcli.core.models import Model
from dpcli.core.options import PRIVACY
from dpcli.evidence.rate import rate as look_up
from dpcli.rates.options import PROBLEMS

if TYPE_CHECKING:
    from dpcli.rates.report import RateReport

STUDY, PROBLEM, PLANNING = "Study", "Problem", "Plan a mean"


def text_option(names: str, metavar: str, panel: str, help: str, *choices: str) -> Any:
    return Annotated[str | None, flags(names, metavar, panel, help, choices)]


SIZES = {
    "users": text_option("--users -n", "N,...", STUDY, "Users, or sites, such as 1e3,1e4."),
    "rows_per_user": text_option("--rows-per-user -T", "T,...", STUDY, "Rows of each; may be inf."),
    "correlation": text_option(
        "--correlation", "R", STUDY, "Between two rows of a user. Default: 0."
    ),
    "alpha": text_option(
        "--alpha --epsilon", "A,...", PRIVACY, "The budget. Smaller is more private."
    ),
    "delta": text_option("--delta", "D", PRIVACY, "For vector means. Default: 0."),
    "model": text_option(
        "--model", "M", PRIVACY, f"Only one of {', '.join(Model)}.", *map(str, Model)
    ),
    "dim": text_option("--dim -d", "D", PROBLEM, "Coordinates. Default: 1."),
    "ball": text_option(
        "--ball", "B", PROBLEM, "Where vectors lie: l2 (default), box.", "l2", "box"
    ),
    "sparsity": text_option("--sparsity -s", "S", PROBLEM, "Non-zero coordinates."),
    "smoothness": text_option("--smoothness", "B", PROBLEM, "Of a density or curve. Default: 2."),
    "points_per_curve": text_option("--points-per-curve -m", "M", PROBLEM, "Default: 1."),
    "shift": text_option("--shift", "H", PROBLEM, "From sources to target. Default: 0."),
}
PLAN = {
    "bounds": text_option("--bounds", "LO:HI", PLANNING, "The column's range. Gives the RMSE."),
    "error": text_option("--error", "E", PLANNING, "The wanted RMSE. Leave out -n or --alpha."),
    "spread": text_option("--spread", "SD", PLANNING, "Of the users' means. Plans for adaptive."),
    "row_spread": text_option("--row-spread", "SD", PLANNING, "Of one row, in place of --spread."),
    "method": text_option("--method", "M,...", PLANNING, "auto, direct, adaptive, two-stage."),
}
Problem = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM", help=f"{', '.join(PROBLEMS)}.", autocompletion=lambda: list(PROBLEMS)
    ),
]


@with_options(SIZES | PLAN)
def rate(
    problem: Problem = "mean", format: Format = "table", plot: Plot = None, **options: Any
) -> None:
    """Look up the least squared error that any method can reach. Without numbers, the formulas.

    With --bounds, plan a mean: the error to expect, or the users or α that an error needs.

    Example: dpcli rate -n 1000 -T 50 --alpha 0.5
    """
    output.check_format(format)
    slow = options["spread"] is not None or options["row_spread"] is not None
    with output.progress_bar("Simulating") if slow else nullcontext() as progress:
        report = look_up(problem, progress=progress, **options)
    if plot is not None:
        from dpcli.render.rate_plot import draw

        draw(report, plot)
    if format == "table":
        from dpcli.render.rate_table import parts

        output.write_rich(*parts(report))
    elif format == "json":
        output.write_json(report.to_dict())
    else:
        if format == "csv":
            output.write_csv(*report.csv())
        else:
            _write_plain(report, named=options["model"] is None)
        for note in report.notes:
            output.complain(f"Note: {note}")


def _write_plain(report: "RateReport", named: bool) -> None:
    """With lists, each line starts with the values that tell it from the others."""
    methods = {case.plan.method for case in report.each if case.plan}
    for case in report.each:
        keys = [case.study()[name] for name in report.listed]
        keys += [case.plan.method] if case.plan and len(methods) > 1 else []
        output.write_plain([*keys, *line] for line in _plain_lines(case, named))


def _plain_lines(case: "RateReport", named: bool) -> list[list[Any]]:
    if case.plan:
        return [[case.plan.value or case.plan.expected_error]]
    rows = [(row.model.value, row.rate, row.formula) for row in case.rates]
    rows += [(bound.name, bound.value, bound.formula) for bound in case.bounds]
    lines = [[name, formula if value is None else value] for name, value, formula in rows]
    return lines if named or case.bounds else [line[1:] for line in lines]
