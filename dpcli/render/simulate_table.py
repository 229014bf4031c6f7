"""The table of `dpcli simulate`."""

import math
from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from dpcli.core.models import Model
from dpcli.evidence.populations import ROW_SPREAD
from dpcli.evidence.simulate import Result, Simulation
from dpcli.rates.options import STUDY
from dpcli.render.rate_words import LETTERS, SUBJECTS, from_log10, settings, size_text

LEGEND = (
    "mse: squared error from the population's value, for data in [-1, 1]; ±: its standard error. "
    "The rate drops constants and logarithms, so look for a steady ratio, not a ratio of 1."
)
PRIVACY_LEGEND = (
    "privacy: the RMSE from the non-private mean. For its forecast, give dpcli rate the same "
    f"options and --bounds -1:1 --row-spread {ROW_SPREAD:.2f}."
)


def varying(simulation: Simulation) -> list[str]:
    """Those of n, T and α that take several values."""
    return [name for name in STUDY if len({getattr(each, name) for each in simulation.results}) > 1]


def compares_methods(simulation: Simulation) -> bool:
    return len({each.asked_method for each in simulation.results if each.model != Model.NONE}) > 1


def heading(simulation: Simulation) -> tuple[str, str]:
    first, lists = simulation.results[0], varying(simulation)
    shared = {name: getattr(first, name) for name in STUDY if name not in lists}
    sizes = settings(simulation.problem, shared | simulation.sizes)
    runs = (
        f"{simulation.repeats:,} run{'s' * (simulation.repeats > 1)} each, seed {simulation.seed}"
    )
    return f"Measured squared error of {SUBJECTS[simulation.problem]}", "; ".join(
        filter(None, [sizes, runs])
    )


def approximations(simulation: Simulation) -> list[str]:
    marked = [each for each in simulation.results if each.approximation]
    return list(dict.fromkeys(f"{each.model} was {each.approximation}." for each in marked))


def parts(simulation: Simulation) -> Iterator[RenderableType]:
    title, sizes = heading(simulation)
    yield Text(title, style="bold")
    yield sizes
    lists = varying(simulation)
    table = Table("model", "method", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    # The column is left out where it would push the table beyond 80 columns.
    apart = simulation.results[0].privacy_error is not None and len(lists) < len(STUDY)
    names = ["mse", "±", "rate", "ratio", *["privacy"] * apart]
    for name in (*(LETTERS[name] for name in lists), *names):
        table.add_column(name, justify="right", overflow="fold")
    for each in simulation.results:
        values = [size_text(getattr(each, name)) for name in lists]
        method = each.asked_method if compares_methods(simulation) else each.method
        table.add_row(each.model, method, *values, *_figures(each)[: len(names)])
    yield table
    yield from (f"* {note}" for note in approximations(simulation))
    yield LEGEND
    if apart:
        yield PRIVACY_LEGEND


def _figures(result: Result) -> list[str]:
    mse, error, rate = result.mse, result.mse_std_error, result.rate
    return [
        "*" * bool(result.approximation) + _short(mse),
        f"{error / mse:.0%}" if error and mse else "",
        "" if rate is None else _short(rate),
        _short(mse / rate) if rate and mse / rate < math.inf else "",
        "" if result.model == Model.NONE else _short(result.privacy_error or 0),
    ]


def _short(number: float) -> str:
    return from_log10(math.log10(number) if number else None)
