"""The table of `dpcli rate`."""

from collections.abc import Iterator

from rich import box
from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dpcli.cli.rate_words import from_log10, letter, settings, title
from dpcli.core.models import Model
from dpcli.core.options import flag
from dpcli.rates.lookup import ABOVE_ONE
from dpcli.rates.meaning import USER_LEVEL
from dpcli.rates.options import PROBLEMS, STUDY
from dpcli.rates.report import ModelRate, Plan, RateReport

MEANINGS = {
    "users": "users or sites",
    "rows_per_user": "rows of each",
    "alpha": "privacy budget",
    "dim": "coordinates",
    "sparsity": "non-zero coordinates",
    "smoothness": "smoothness",
    "points_per_curve": "points a curve",
    "shift": "distance from sources to target",
}
SCALE = "Orders of magnitude for data in [-1, 1], with constants and logarithms dropped."
COVER = "N(r) balls of radius r cover the space, whose diameter is D. Each bound takes its best r."


def parts(report: RateReport) -> Iterator[RenderableType]:
    if report.plan:
        yield from _plan(report, report.plan)
        return
    yield Text(title(report), style="bold")
    if sizes := settings(report.problem, report.sizes):
        yield sizes
    yield _rates(report) if report.rates else _bounds(report)
    for row in report.rates:
        if row.boundary_formula:
            yield _boundary(row)
    yield SCALE if report.rates else COVER
    if report.meaning:
        yield report.meaning
    for note in report.notes:
        yield f"Note: {note}"
    values = [row.rate for row in report.rates] + [bound.value for bound in report.bounds]
    if None in values:
        yield _legend(report)
        yield f"For numbers, give {', '.join(map(flag, report.missing))}."
    if report.problem == "mean" and set(values) == {None}:
        yield f"Other problems: {', '.join(name for name in PROBLEMS if name != 'mean')}."


def _plan(report: RateReport, plan: Plan) -> Iterator[RenderableType]:
    (row,) = report.rates
    holders = "sites" if row.model == Model.FEDERATED else "users"
    users, rows, alpha = (report.sizes[name] for name in STUDY)
    people = f"{users:,} {holders[:-1] if users == 1 else holders}"
    if row.model not in USER_LEVEL:
        people += f" with {rows:,g} row{'s' * (rows != 1)} each"
    need = (
        f"{people} at α = {alpha:g}" if plan.unknown == "users" else f"α = {alpha:g} with {people}"
    )
    yield Text(f"You need {need}.", style="bold")
    facts = Table.grid(padding=(0, 2))
    facts.add_row("RMSE", f"{plan.expected_error:.3g} from the non-private mean")
    facts.add_row("bounds", "{:g} to {:g}".format(*plan.bounds))
    facts.add_row("model", row.model.value)
    spread = "" if plan.spread is None else f", simulated with a spread of {plan.spread:g}"
    facts.add_row("method", plan.method + spread)
    yield Padding(facts, (1, 1))
    yield report.meaning or ""
    yield from (f"Note: {note}" for note in report.notes if note != ABOVE_ONE)


def _table(first: str, numbers: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column(first, no_wrap=True)
    table.add_column("formula", overflow="fold")
    for name in numbers:
        table.add_column(name, justify="left" if name == "regime" else "right", no_wrap=True)
    return table


def _rates(report: RateReport) -> Table:
    has_numbers = any(row.rate is not None for row in report.rates)
    table = _table("model", ["rate", "√rate", "regime"] if has_numbers else [])
    for row in report.rates:
        numbers = [] if row.rate is None else [*_with_root(row.log10_rate), row.regime or ""]
        table.add_row(row.model.value, _formula(row), *numbers)
        for figure in row.beside:
            numbers = [] if figure.value is None else _with_root(figure.log10)
            table.add_row(" " + figure.name.replace("_", " "), figure.formula, *numbers)
    return table


def _formula(row: ModelRate) -> Text:
    """The whole formula, with the term in force in bold."""
    if any(figure.name == "target_only" for figure in row.beside):
        return Text("the smaller of")
    text = Text(row.formula)
    if row.term and row.regime != "guessing":
        text.highlight_words([row.term], "bold")
    return text


def _with_root(exponent: float | None) -> list[str]:
    return [from_log10(exponent), from_log10(exponent and exponent / 2)]


def _bounds(report: RateReport) -> Table:
    table = _table("bound", [] if report.lower is None else ["value", "at r"])
    for bound in report.bounds:
        numbers = [] if bound.value is None else [bound.log10, bound.log10_radius]
        table.add_row(bound.name, bound.formula, *map(from_log10, numbers))
    return table


def _boundary(row: ModelRate) -> str:
    value = "" if row.log10_boundary is None else f" = {from_log10(row.log10_boundary)}"
    return f"Under {row.model}, more rows stop helping near T = {row.boundary_formula}{value}."


def _legend(report: RateReport) -> str:
    names = [name for name in report.sizes if name in MEANINGS]
    return "; ".join(f"{letter(report.problem, name)}: {MEANINGS[name]}" for name in names) + "."
