"""`dpcli simulate`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from dpcli.cli import output
from dpcli.cli.options import Format, Plot, flags, read_seed, with_options
from dpcli.cli.rate import PROBLEM, SIZES, text_option
from dpcli.core.models import METHODS, Model
from dpcli.core.numbers import whole
from dpcli.core.options import METHOD, PRIVACY
from dpcli.rates.options import PROBLEMS, STUDY
from dpcli.render.figures import check_plot

if TYPE_CHECKING:
    from dpcli.evidence.simulate import Simulation

SIMULATED = [name for name in PROBLEMS if name != "cover"]
LISTS = {
    "alpha": text_option("--alpha --epsilon", "A,...", PRIVACY, "The budget. Default: 1."),
    "delta": text_option("--delta", "D", PRIVACY, "Allow Gaussian noise. Default: 0."),
    "model": text_option(
        "--model", "M,...", PRIVACY, "Default: each that has a rate.", *map(str, Model)
    ),
    "dim": text_option("--dim -d", "D", PROBLEM, "Coordinates. Default: 1; regress 5; sparse 64."),
    "sparsity": text_option("--sparsity -s", "S", PROBLEM, "Non-zero coordinates. Default: 4."),
    "points_per_curve": text_option("--points-per-curve -m", "M", PROBLEM, "Default: 4."),
}
Problem = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM", help=f"{', '.join(SIMULATED)}.", autocompletion=lambda: SIMULATED
    ),
]


@with_options(SIZES | LISTS)
def simulate(
    problem: Problem = "mean",
    method: Annotated[
        str, flags("--method", "M,...", METHOD, f"{', '.join(METHODS)}.", METHODS)
    ] = "auto",
    repeats: Annotated[str, flags("--repeats", "R", METHOD, "Runs for each result.")] = "20",
    seed: Annotated[str | None, flags("--seed", "N", METHOD, "Repeatable output.")] = None,
    format: Format = "table",
    plot: Plot = None,
    **options: Any,
) -> None:
    """Run the real estimators on generated data, and show their squared error beside the rate.

    Example: dpcli simulate mean -n 5000 -T 10,100,1000 --alpha 1
    """
    output.check_format(format)
    check_plot(plot)
    from dpcli.evidence.experiment import parse_experiment
    from dpcli.evidence.simulate import simulate

    experiment = parse_experiment(problem, method, options.pop("model"), options)
    runs, chosen_seed = whole(20, most=100_000).read("--repeats", repeats), read_seed(seed)
    with output.progress_bar("Simulating") as progress:
        simulation = simulate(experiment, runs, chosen_seed, progress)
    _show(simulation, format)
    if plot is not None:
        from dpcli.render.simulate_plot import draw

        draw(simulation, plot)


def _show(simulation: "Simulation", format: str) -> None:
    from dpcli.render.simulate_table import approximations, compares_methods, parts

    rows = [each.to_dict() for each in simulation.results]
    if format == "table":
        output.write_rich(*parts(simulation))
    elif format == "json":
        output.write_json(simulation.to_dict())
    elif format == "csv":
        output.write_csv(list(rows[0]), (list(row.values()) for row in rows))
    else:
        names = ["model", *STUDY, "mse", "rate"]
        if compares_methods(simulation):
            names.append("asked_method")
        output.write_plain(["" if row[n] is None else row[n] for n in names] for row in rows)
        for note in approximations(simulation):
            output.complain(f"Note: {note}")
