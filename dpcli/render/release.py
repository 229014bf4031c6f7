"""The table and the figure of a release."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from dpcli.core.notes import DOUBTS, RANGE_SEARCHED, WARNING
from dpcli.core.release import Estimate, Minimax, Release
from dpcli.core.text import printable
from dpcli.core.view import Chart, EstimateTable, GroupTable, population_lines
from dpcli.core.wording import budget_words, span, to_precision
from dpcli.render.chart import TerminalChart, plot_chart
from dpcli.render.group_plot import plot_intervals
from dpcli.render.group_table import estimate_tables
from dpcli.statistics import STATISTICS

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.run.report.record import Publication

PUBLIC_FACTS = {
    "columns": "the columns' names",
    "users": "the number of {unit}s",
    "sites": "the sites",
    # Only in the releases that an earlier dpcli left in a ledger or a study.
    "rows_per_user": "the median rows of a user",
    "participants": "who took part",
    "range": "that the values lie in [-1, 1]",
}


def table_of(release: Release, explain: bool = False) -> list["RenderableType"]:
    return [*figures_of(release, explain), "", facts_table(_facts(release, explain), release.notes)]


def figures_of(release: Release, explain: bool = False) -> list["RenderableType"]:
    return [_heading(release), "", *_body(release, explain)]


def asides(release: Release, format: str, explain: bool) -> Iterator[str]:
    """What `csv` and `plain` have no place for."""
    if format == "plain":
        yield from population_lines(release)
    yield from STATISTICS[release.command].view.asides(release)
    yield from release.steps * explain
    yield from (WARNING + each.text for each in release.warnings)


def plot_release(path: str, release: Release) -> None:
    figure = STATISTICS[release.command].view.figure
    assert figure is not None
    subject, chart = figure(release)
    promise = f"α = {release.alpha:g}" if release.private else "NOT PRIVATE"
    title = f"{subject} ({release.model}, {promise})"
    if isinstance(chart, Chart):
        plot_chart(path, chart, title)
    else:
        plot_intervals(path, chart, title)


def _body(release: Release, explain: bool) -> Iterator["RenderableType"]:
    doubted = release.method == "vote" or any(each.code in DOUBTS for each in release.warnings)
    for section in STATISTICS[release.command].view.body(release):
        if isinstance(section, EstimateTable | GroupTable):
            yield from estimate_tables(section, release.population, explain, explain or doubted)
        else:
            yield TerminalChart(section) if isinstance(section, Chart) else section


def _heading(release: Release) -> "RenderableType":
    from rich.text import Text

    title = release.estimand[0].upper() + release.estimand[1:]
    mark = "" if release.private else "  NOT PRIVATE"
    return Text.assemble((printable(title), "bold"), (mark, "bold red"))


def _facts(release: Release, explain: bool) -> list[tuple[str, str]]:
    return [
        ("Protects", promise_of(release)),
        ("Error", _error(release)),
        ("Minimax", _minimax(release.minimax, explain)),
        ("Public", public_of(release)),
        ("Data", _sizes(release)),
        ("Range" if _was_searched(release) else "Bounds", _bounds(release.estimates)),
        ("Method", release.method),
        *(("", step) for step in release.steps * explain),
    ]


def facts_table(facts: Sequence[tuple[str, str]], notes: Sequence[str]) -> "RenderableType":
    from rich.table import Table

    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in facts:
        if text:
            table.add_row(label, printable(text))
    for note in notes:
        text = printable(note.removeprefix(WARNING))
        if note.startswith(WARNING):
            table.add_row("Warning", text[0].upper() + text[1:], style="yellow")
        else:
            table.add_row("Note", text)
    return table


def promise_of(release: "Release | Publication") -> str:
    if release.alpha is None:
        return release.protects
    budget = budget_words(release.alpha, release.delta, digits=6)
    return f"{release.protects}, at {budget} ({release.model})"


def _error(release: Release) -> str:
    """What the interval is for."""
    if release.population:
        sampling = f"from drawing these {release.population.draws} at random from a population"
        return "from privacy and " * (release.alpha is not None) + sampling
    if release.alpha is None or not release.error_from:
        return ""
    if "sampling" in release.error_from:
        return "from privacy and from sampling"
    testable = release.command == "mean" and release.method != "vote"
    more = " To test or generalise, add --population." * testable
    return f"from privacy alone: the interval is for this table's own figure.{more}"


def _minimax(minimax: Minimax | None, explain: bool) -> str:
    if minimax is None:
        return "no rate is known for this run"
    value = "" if minimax.formula.isdigit() else f" = {minimax.rate:.2g}"
    text = f"rate {minimax.formula}{value}" + f" ({minimax.regime})" * explain
    if error := minimax.rmse_at_scale or minimax.rmse:
        text = (
            f"error about {to_precision(error, error)}, sampling included: the order of magnitude "
            f"that the best method can promise for any data of this size and scale; {text}"
        )
    if explain and minimax.rmse and error != minimax.rmse:
        text += f"; {to_precision(minimax.rmse, minimax.rmse)} over the whole bounds"
    if explain and minimax.target_only is not None and minimax.with_sources is not None:
        text += f"; target only {minimax.target_only:.2g}, with sources {minimax.with_sources:.2g}"
    return text


def public_of(release: Release) -> str:
    if release.alpha is None or not release.public:
        return ""
    facts = ", ".join(PUBLIC_FACTS[name].format(unit=release.unit) for name in release.public)
    sized = "users" in release.public
    facts = facts.replace("the sites", "the sites and their sizes" if sized else "the sites' names")
    return f"{facts}{'' if sized else ', and no size'} (neighbours: {release.neighbours})"


def _sizes(release: Release) -> str:
    parts = []
    if release.users is not None:
        about = "about " * bool(release.public and "users" not in release.public)
        parts.append(f"{about}{release.users:,} {release.unit}{'s' * (release.users != 1)}")
    if release.unit == "user" and release.rows_per_user is not None:
        parts.append(f"T = {release.rows_per_user:,} row{'s' * (release.rows_per_user != 1)} each")
    if release.sites is not None:
        parts.append(f"at {release.sites:,} site{'s' * (release.sites != 1)}")
    return ", ".join(parts)


def _was_searched(release: Release) -> bool:
    doubtful = any(each.code == "range-doubtful" for each in release.warnings)
    return doubtful or RANGE_SEARCHED.text in release.notes


def _bounds(estimates: Sequence[Estimate]) -> str:
    """The bounds where all estimates share them, and the window where there is one estimate."""
    shared = {each.bounds for each in estimates}
    if len(shared) != 1 or (bounds := shared.pop()) is None:
        return ""
    text = f"{bounds[0]:g} to {bounds[1]:g}"
    if len(estimates) == 1 and (window := estimates[0].window):
        text += f"; window {span(window, (window[1] - window[0]) / 5)}"
    return text
