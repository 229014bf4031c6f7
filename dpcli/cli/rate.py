"""`dpcli rate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import dpcli
from dpcli.cli import output
from dpcli.cli.options import PRIVACY, Format, Plot, option, with_options
from dpcli.core.models import Model
from dpcli.rates.options import PROBLEMS

if TYPE_CHECKING:
    from dpcli.rates.report import RateReport

STUDY, PROBLEM = "Study", "Problem"


def _text(flags: str, metavar: str, panel: str, help: str, *choices: str) -> Any:
    """Numbers arrive as text, so that 1e6 and inf are read in one place."""
    return Annotated[str | None, option(flags, metavar, panel, help, choices)]


SIZES = {
    "users": _text("--users -n", "N", STUDY, "Users, or sites. 1e6 works."),
    "rows_per_user": _text("--rows-per-user -T", "T", STUDY, "Rows of each; may be inf."),
    "alpha": _text("--alpha --epsilon", "A", PRIVACY, "The budget. Smaller is more private."),
    "delta": _text("--delta", "D", PRIVACY, "For vector means. Default: 0."),
    "model": _text("--model", "M", PRIVACY, f"Only one of {', '.join(Model)}.", *map(str, Model)),
    "dim": _text("--dim -d", "D", PROBLEM, "Coordinates. Default: 1."),
    "ball": _text("--ball", "B", PROBLEM, "Where vectors lie: l2 (default), box.", "l2", "box"),
    "sparsity": _text("--sparsity -s", "S", PROBLEM, "Non-zero coordinates."),
    "smoothness": _text("--smoothness", "B", PROBLEM, "Of a density or curve. Default: 2."),
    "points_per_curve": _text("--points-per-curve -m", "M", PROBLEM, "Default: 1."),
    "shift": _text("--shift", "H", PROBLEM, "From sources to target. Default: 0."),
}
Problem = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM", help=f"{', '.join(PROBLEMS)}.", autocompletion=lambda: list(PROBLEMS)
    ),
]


@with_options(SIZES)
def rate(
    problem: Problem = "mean", format: Format = "table", plot: Plot = None, **options: Any
) -> None:
    """Look up the least squared error that any method can reach. Without numbers, the formulas.

    Example: dpcli rate -n 1000 -T 50 --alpha 0.5
    """
    output.check_format(format)
    report = dpcli.rate(problem, **options)
    if plot is not None:
        from dpcli.cli.rate_plot import draw

        draw(report, plot)
    if format == "table":
        from dpcli.cli.rate_table import parts

        output.write_rich(*parts(report))
    elif format == "json":
        output.write_json(report.to_dict())
    else:
        if format == "csv":
            _write_csv(report)
        else:
            _write_plain(report, named=options["model"] is None)
        for note in report.notes:
            output.complain(f"Note: {note}")


def _write_csv(report: "RateReport") -> None:
    rows = [row.to_dict() for row in report.rates] or [
        {"bound": bound.name, "formula": bound.formula, "value": bound.value}
        | {"log10_value": bound.log10, "radius": bound.radius}
        for bound in report.bounds
    ]
    header = list(dict.fromkeys(name for row in rows for name in row))
    output.write_csv(header, ([row.get(name) for name in header] for row in rows))


def _write_plain(report: "RateReport", named: bool) -> None:
    rows = [(row.model.value, row.rate, row.formula) for row in report.rates]
    rows += [(bound.name, bound.value, bound.formula) for bound in report.bounds]
    lines = [(name, formula if value is None else value) for name, value, formula in rows]
    output.write_plain(lines if named or report.bounds else [line[1:] for line in lines])
