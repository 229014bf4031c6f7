"""The table of a report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from dpcli.core.text import printable
from dpcli.core.wording import to_precision
from dpcli.render.release import (
    facts_table,
    figures_of,
    promise_of,
    public_of,
    table_of,
)
from dpcli.run.report.record import SEPARATE_UNITS, Forecast, Publication

if TYPE_CHECKING:
    from rich.console import RenderableType

DRY_RUN = "The plan fits the table's columns. Nothing was spent."
MOST_ERRORS = 12
FORECAST = "Nothing was spent. The errors hold for a table like the stand-in, and as large."


def report_table(publication: Publication, explain: bool = False) -> Iterator["RenderableType"]:
    from rich.rule import Rule
    from rich.text import Text

    overall = publication.overall_warnings
    for release in publication.releases:
        yield Rule(Text(printable(release.name or ""), "bold"), align="left", style="dim")
        if explain:
            yield from table_of(release, explain)
        else:
            yield from figures_of(release)
            if notes := [each for each in release.notes if each not in overall]:
                yield from ("", facts_table([], notes))
        yield ""
    if publication.alpha is not None or publication.dry_run:
        yield from (_division(publication), "")
    if publication.forecasts:
        yield from (_forecasts(publication.forecasts), "")
    facts = [("Protects", promise_of(publication)), ("Budget", publication.how_divided)]
    if publication.dry_run:
        facts.append(("Dry run", FORECAST if publication.forecasts else DRY_RUN))
    else:
        facts.append(
            ("Public", public_of(replace(publication.releases[0], public=publication.public)))
        )
    yield facts_table(facts, overall)


def _division(publication: Publication) -> "RenderableType":
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    local = publication.composition == SEPARATE_UNITS
    for title in ("statistic", "command", "weight", "those asked" if local else "budget"):
        table.add_column(title, justify="right" if title == "weight" else "left", overflow="fold")
    for each in publication.division:
        table.add_row(
            printable(each.name), each.command, f"{each.weight:g}", publication.cost(each)
        )
    return table


def _forecasts(forecasts: Sequence[Forecast]) -> "RenderableType":
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in ("statistic", "expected error", "groups lost"):
        table.add_column(title, overflow="fold")
    for each in forecasts:
        errors = [
            to_precision(error, error) + f" for {name}" * (len(each.expected_errors) > 1)
            for name, error in list(each.expected_errors.items())[:MOST_ERRORS]
        ]
        errors += ["..."] * (len(each.expected_errors) > MOST_ERRORS)
        errors += [f"no range in {each.fails:.0%} of trials: give bounds"] * bool(each.fails)
        lost = f"{each.lost:,} of {each.groups:,}" if each.groups else ""
        table.add_row(printable(each.name), "\n".join(map(printable, errors)), lost)
    return table
