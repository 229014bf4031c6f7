"""The table of a release's estimates, which names, groups, quantiles or bins tell apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dpcli.core.bounds import is_endless
from dpcli.core.release import Estimate, Population, Range, Release
from dpcli.core.text import printable
from dpcli.core.view import EstimateTable, GroupTable, in_percent, share_title
from dpcli.core.wording import Rounding, to_precision

if TYPE_CHECKING:
    from rich.console import RenderableType

# The table is for reading. The other formats carry every row.
MOST_SHOWN = 500
LOST = "*"
# Smaller p-values rest on the far tails of an approximation.
LEAST_P = 0.0001
# The cells of each column, by its title.
Columns = dict[str, list[str]]


@dataclass(frozen=True)
class Listing:
    """A line for each estimate. The first of the columns holds its figure."""

    estimates: Sequence[Estimate]
    name_title: str  # empty where their names are not shown
    columns: Columns


def estimate_tables(
    section: EstimateTable | GroupTable, release: Release, explain: bool
) -> Iterator["RenderableType"]:
    if not section.estimates:
        return
    figures, *differences = listings(section, release, explain)
    yield listed_table(figures)
    if any(each.lost for each in figures.estimates):
        yield f"{LOST} lost in the noise"
    if more := len(section.estimates) - len(figures.estimates):
        yield f"--format csv lists {more:,} more."
    for each in differences:
        yield from ("", listed_table(each))


def listings(
    section: EstimateTable | GroupTable,
    release: Release,
    explain: bool = False,
    rounded: Rounding = to_precision,
) -> Iterator[Listing]:
    """The estimates, and then any differences from a baseline."""
    shown, asked, title = section.estimates[:MOST_SHOWN], release.population, name_title(section)
    if release.alpha is None and not asked and not any(each.std_error for each in shown):
        columns = {"estimate": [f"{each.estimate:,.12g}" for each in shown]}
    else:
        columns = _figures(shown, asked, explain, rounded)
    yield Listing(shown, title, columns | _shares(shown, release))
    if asked and (compared := [each for each in shown if each.difference_interval]):
        lost_bases = {each.name for each in shown if each.lost and not each.difference_interval}
        compared = [replace(each, lost=each.lost or each.name in lost_bases) for each in compared]
        yield Listing(compared, title, _differences(compared, f"minus {asked.baseline}"))


def name_title(section: EstimateTable | GroupTable) -> str:
    keyed = isinstance(section, GroupTable) and labels_of(section.estimates[0], "")
    return section.label * (not keyed or len({each.name for each in section.estimates}) > 1)


def listed_table(listing: Listing) -> "RenderableType":
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in labels_of(listing.estimates[0], listing.name_title):
        table.add_column(printable(title.rstrip()), overflow="fold")
    first, *others = map(printable, listing.columns)
    table.add_column(first, justify="right", style="bold cyan", no_wrap=True)
    for title in others:
        table.add_column(title, justify="right", overflow="fold")
    for each, figure, *cells in zip(listing.estimates, *listing.columns.values(), strict=True):
        labels = map(printable, labels_of(each, listing.name_title).values())
        marked = f"{LOST} " * bool(each.lost) + figure
        table.add_row(*labels, marked, *cells, style="dim" if each.lost else None)
    return table


def labels_of(estimate: Estimate, name_title: str) -> dict[str, str]:
    """What tells an estimate from the others, by title. Its name is left out without a title."""
    own = {name_title: estimate.name} if name_title else {}
    if estimate.q is not None:
        own["quantile"] = f"{estimate.q:g}"
    if estimate.bin is not None:
        own["bin"] = " to ".join(map(edge_name, estimate.bin))
    # A space keeps a title apart from a column of the same name.
    return (estimate.group or {}) | {f"{title} ": text for title, text in own.items()}


def edge_name(edge: float | str) -> str:
    return edge if isinstance(edge, str) else f"{edge:,.6g}"


def _figures(
    shown: Sequence[Estimate], asked: Population | None, explain: bool, rounded: Rounding
) -> Columns:
    intervals = [each.population_interval if asked else each.interval for each in shown]
    columns = {
        "estimate": [
            _within(each.estimate, ends, rounded)
            for each, ends in zip(shown, intervals, strict=True)
        ],
        "95% interval": [_span(ends, rounded) for ends in intervals],
    }
    if asked and asked.null is not None:
        columns[f"p against {asked.null:g}"] = [_p_value(each.p_value) for each in shown]
    if explain and asked:
        columns["for this table"] = [_span(each.interval) for each in shown]
    elif explain:
        columns["std error"] = [to_precision(each.std_error, each.std_error) for each in shown]
    if explain and any(each.interval != each.worst_case_interval for each in shown):
        columns["worst case"] = [_span(each.worst_case_interval) for each in shown]
    return columns


def _shares(shown: Sequence[Estimate], release: Release) -> Columns:
    if not release.percent:
        return {}
    shares = [next(iter(in_percent([each])), None) for each in shown]
    columns = {share_title(release): [percentage(each) if each else "" for each in shares]}
    if release.alpha is not None:
        # A space keeps this title apart from that of the counts' intervals.
        columns[" 95% interval"] = [
            f"{_span(each.interval)}%" if each and each.interval[0] < each.interval[1] else ""
            for each in shares
        ]
    return columns


def percentage(share: Estimate) -> str:
    lo, hi = share.interval
    return f"{share.estimate:.1f}%" if lo == hi else f"{_within(share.estimate, share.interval)}%"


def _differences(compared: Sequence[Estimate], title: str) -> Columns:
    return {
        title: [_within(each.difference or 0, each.difference_interval) for each in compared],
        "95% interval": [_span(each.difference_interval) for each in compared],
        "p": [_p_value(each.p_value) for each in compared],
    }


def _within(value: float, ends: Range | None, rounded: Rounding = to_precision) -> str:
    """With the digits that its interval supports."""
    if ends and is_endless(ends):
        return f"{value:.2g}"
    if ends and ends[0] == ends[1]:
        return f"{value:,.12g}"
    return rounded(value, (ends[1] - ends[0]) / 4 if ends else 0)


def _span(ends: Range | None, rounded: Rounding = to_precision) -> str:
    if ends and is_endless(ends):
        return "unbounded"
    return " to ".join(_within(end, ends, rounded) for end in ends or ())


def p_words(p: float) -> str:
    return f"p {'= ' * (p >= LEAST_P)}{_p_value(p)}"


def _p_value(p: float | None) -> str:
    return "" if p is None else f"< {LEAST_P:g}" if p < LEAST_P else f"{p:.2g}"
