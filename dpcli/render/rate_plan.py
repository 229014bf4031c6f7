"""The table of a plan of `dpcli rate`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dpcli.core.models import Model
from dpcli.rates.lookup import ABOVE_ONE
from dpcli.rates.meaning import USER_LEVEL
from dpcli.rates.options import STUDY
from dpcli.rates.report import Plan, RateReport
from dpcli.render.rate_words import LETTERS, plain_table, settings, size_text

LEGEND = "privacy: the RMSE from the non-private mean"
TOTAL = "; total: from the population's, with sampling error"


def plan_parts(report: RateReport) -> Iterator[RenderableType]:
    yield from _one(report, report.plan) if report.plan else _several(report)
    if report.meaning:
        yield report.meaning
    yield from (f"Note: {note}" for note in report.notes if note != ABOVE_ONE)


def _one(report: RateReport, plan: Plan) -> Iterator[RenderableType]:
    (row,) = report.rates
    yield Text(_headline(report, plan), style="bold")
    facts = Table.grid(padding=(0, 2))
    facts.add_row("RMSE", f"{_short(plan.expected_error)} from the non-private mean")
    if plan.total_error is not None:
        facts.add_row("", f"{_short(plan.total_error)} from the population's, with sampling error")
    facts.add_row("bounds", "{:g} to {:g}".format(*plan.bounds))
    facts.add_row("model", row.model.value)
    facts.add_row("method", plan.method)
    if plan.spread is not None:
        whose = "the users' means" if row.model in USER_LEVEL else "the rows"
        facts.add_row("spread", f"{_short(plan.spread)}, of {whose}")
    yield Padding(facts, (1, 1))


def _headline(report: RateReport, plan: Plan) -> str:
    model = report.rates[0].model
    holders = "sites" if model == Model.FEDERATED else "users"
    users, rows, alpha = (report.sizes[name] for name in STUDY)
    people = f"{users:,} {holders[:-1] if users == 1 else holders}"
    if model not in USER_LEVEL or plan.row_spread is not None:
        people += f" with {size_text(rows)} row{'s' * (rows != 1)} each"
    if plan.unknown is None:
        return f"Expect an RMSE of {_short(plan.expected_error)} from {people} at α = {alpha:g}."
    if plan.unknown == "users":
        return f"You need {people} at α = {alpha:g}."
    return f"You need α = {alpha:g} with {people}."


def _several(report: RateReport) -> Iterator[RenderableType]:
    plans = [(case, case.plan) for case in report.cases if case.plan]
    first = plans[0][1]
    wanted = "Expected RMSE" if first.error is None else f"Studies with an RMSE of {first.error:g}"
    yield Text(f"{wanted} under {report.rates[0].model}", style="bold")
    yield settings("mean", report.sizes) + ", bounds {:g} to {:g}".format(*first.bounds)
    sizes = [*report.listed, *filter(None, [first.unknown])]
    errors = ["privacy", *["total"] * (first.total_error is not None)]
    table = plain_table("method")
    for name in (*(LETTERS[name] for name in sizes), *errors):
        table.add_column(name, justify="right")
    for case, plan in plans:
        found = [each for each in (plan.expected_error, plan.total_error) if each is not None]
        table.add_row(plan.method, *(size_text(case.sizes[n]) for n in sizes), *map(_short, found))
    yield table
    yield f"{LEGEND}{TOTAL * (first.total_error is not None)}."


def _short(error: float) -> str:
    return f"{float(f'{error:.3g}'):,g}"
