"""The table and the figure of a release."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import TYPE_CHECKING

from dpcli.core.notes import WARNING
from dpcli.core.release import Estimate, Release
from dpcli.core.text import printable
from dpcli.core.view import Chart, EstimateTable, GroupTable, population_lines
from dpcli.core.wording import as_sentence, budget_words, listed, span, to_precision
from dpcli.render.chart import TerminalChart, plot_chart
from dpcli.render.cross_table import cross_tables
from dpcli.render.group_plot import plot_intervals
from dpcli.render.group_table import estimate_tables, labels_of, listed_table, p_words
from dpcli.render.odds import odds_listing
from dpcli.statistics import view_of

if TYPE_CHECKING:
    from rich.console import RenderableType

    from dpcli.run.report.record import Publication

MOST_LOST_NAMED = 20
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
        if release.test:
            yield f"Test of independence: p_value {release.test.p_value}"
    yield from view_of(release).asides(release)
    if format == "plain" and (lost := [each for each in release.estimates if each.lost]):
        names = [" ".join(labels_of(each, "").values()) or each.name for each in lost]
        yield f"Lost in the noise: {listed(names, MOST_LOST_NAMED)}."
    if release.limits:
        yield f"{title_of(release)}."
    yield from release.steps * explain
    yield from (WARNING + each.text for each in release.warnings)


def plot_release(path: str, release: Release) -> None:
    figure = view_of(release).figure
    assert figure is not None
    subject, chart = figure(release)
    promise = f"α = {release.alpha:g}" if release.private else "NOT PRIVATE"
    title = f"{_with_limits(subject, release)} ({release.model}, {promise})"
    if release.test:
        title += f". Independence: {p_words(release.test.p_value)}"
    if isinstance(chart, Chart):
        plot_chart(path, chart, title)
    else:
        plot_intervals(path, chart, title)


def _body(release: Release, explain: bool) -> Iterator["RenderableType"]:
    for section in view_of(release).body(release):
        if isinstance(section, EstimateTable | GroupTable):
            crossed = [] if explain else cross_tables(section.estimates, release)
            yield from crossed or estimate_tables(section, release, explain)
        else:
            yield TerminalChart(section) if isinstance(section, Chart) else section
    if odds := odds_listing(release):
        yield from ("", listed_table(odds))
    if tested := independence_of(release):
        yield from ("", printable(tested))


def independence_of(release: Release) -> str:
    if (test := release.test) is None:
        return ""
    return (
        f"Independence of {' and '.join(release.by)}: {p_words(test.p_value)}, "
        f"with {test.draws} as the draws"
    )


def title_of(release: Release) -> str:
    """The statistic that the intervals are for."""
    return as_sentence(_with_limits(release.estimand, release))


def _with_limits(subject: str, release: Release) -> str:
    return ", ".join(filter(None, [subject, release.limits]))


def _heading(release: Release) -> "RenderableType":
    from rich.text import Text

    title = title_of(release)
    mark = "" if release.private else "  NOT PRIVATE"
    return Text.assemble((printable(title), "bold"), (mark, "bold red"))


def _facts(release: Release, explain: bool) -> list[tuple[str, str]]:
    facts = [
        ("Protects", promise_of(release)),
        ("Error", _error(release)),
        ("Minimax", _minimax(release, explain)),
    ]
    if not explain:
        return facts
    return [
        *facts,
        ("Public", public_of(release)),
        ("Data", _sizes(release)),
        ("Bounds", _bounds(release.estimates)),
        ("Method", release.method),
        *(("", step) for step in release.steps),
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
            table.add_row("Warning", as_sentence(text), style="yellow")
        else:
            table.add_row("Note", text)
    return table


def promise_of(release: "Release | Publication") -> str:
    if release.alpha is None:
        return release.protects
    budget = budget_words(release.alpha, release.delta, digits=6)
    return f"{release.protects}, at {budget} ({release.model})"


def _error(release: Release) -> str:
    """Its usual size, and what the interval allows for."""
    if release.population:
        sampling = f"from drawing these {release.population.draws} at random from a population"
        return "from privacy and " * (release.alpha is not None) + sampling
    if release.alpha is None or not release.error_from:
        return ""
    source = "and from sampling" if "sampling" in release.error_from else "alone"
    # Several columns or terms have units of their own.
    alike = len({each.name for each in release.estimates}) == 1
    errors = [each.std_error for each in release.estimates if alike and not each.lost]
    usual = median(errors or [0])  # 0 too for a quantile at a value that many share
    size = f"about {_roughly(usual)}, " if usual else ""
    return f"{size}from privacy {source}"


def _roughly(error: float) -> str:
    return to_precision(error, error)


def _minimax(release: Release, explain: bool) -> str:
    if (minimax := release.minimax) is None:
        return ""
    text = f"rate {minimax.formula}"
    if error := minimax.rmse_at_scale or minimax.rmse:
        together = " over all figures" * (len(release.estimates) > 1)
        # Without this, a run whose noise is below the sampling error would seem to beat the rate.
        apart = minimax.regime == "sampling" and release.error_from == ["privacy"]
        sampling = " with sampling" * (apart and not release.population and not explain)
        text = f"about {_roughly(error)}{together}{sampling}, by the {text}"
    if not explain:
        return text
    text += "" if minimax.formula.isdigit() else f" = {minimax.rate:.2g}"
    text += f" ({minimax.regime}), sampling included"
    if minimax.rmse and error != minimax.rmse:
        text += f"; {_roughly(minimax.rmse)} over the whole bounds"
    if minimax.target_only is not None and minimax.with_sources is not None:
        text += f"; target only {minimax.target_only:.2g}, with sources {minimax.with_sources:.2g}"
    return text


def public_of(release: Release) -> str:
    if release.alpha is None or not release.public:
        return ""
    facts = ", ".join(PUBLIC_FACTS[name].format(unit=release.unit) for name in release.public)
    sized = "users" in release.public
    facts = facts.replace("the sites", "the sites and their sizes" if sized else "the sites' names")
    return f"{facts}{'' if sized else ', and no size'} ({release.neighbours})"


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


def _bounds(estimates: Sequence[Estimate]) -> str:
    """The bounds where all estimates share them, and the window where there is one estimate."""
    shared = {each.bounds for each in estimates}
    if len(shared) != 1 or (bounds := shared.pop()) is None:
        return ""
    text = f"{bounds[0]:g} to {bounds[1]:g}"
    if len(estimates) == 1 and (window := estimates[0].window):
        text += f"; window {span(window, (window[1] - window[0]) / 5)}"
    return text
