"""The table of a release that has groups, quantiles or bins."""

from typing import TYPE_CHECKING

from dpcli.cli.output import printable
from dpcli.core.release import Estimate
from dpcli.core.view import GroupTable
from dpcli.core.wording import span, to_precision

if TYPE_CHECKING:
    from rich.console import RenderableType

# The table is for reading. The other formats carry every row.
MOST_SHOWN = 500
LOST = "*"


def group_table(section: GroupTable) -> "RenderableType":
    from rich import box
    from rich.console import Group
    from rich.table import Table

    shown, first = section.estimates[:MOST_SHOWN], section.estimates[0]
    titles = list(labels_of(first, ""))
    named = not titles or len({each.name for each in section.estimates}) > 1
    exact = not any(each.std_error for each in shown)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in labels_of(first, section.label * named):
        table.add_column(printable(title), overflow="fold")
    table.add_column("estimate", justify="right", style="bold cyan", no_wrap=True)
    for title in () if exact else ("std error", "95% interval"):
        table.add_column(title, justify="right", no_wrap=True)
    for each in shown:
        labels = map(printable, labels_of(each, section.label * named).values())
        table.add_row(*labels, *_figures(each, exact), style="dim" if each.lost else None)
    below = [f"{LOST} lost in the noise"] * any(each.lost for each in shown)
    if more := len(section.estimates) - len(shown):
        below.append(f"--format csv lists {more:,} more.")
    return Group(table, *below)


def labels_of(estimate: Estimate, name_title: str) -> dict[str, str]:
    """What tells an estimate from the others, by title. Its name is left out without a title."""
    own = {name_title: estimate.name} if name_title else {}
    if estimate.q is not None:
        own["quantile"] = f"{estimate.q:g}"
    if estimate.bin is not None:
        own["bin"] = " to ".join(f"{edge:,.6g}" for edge in estimate.bin)
    # A space keeps a title apart from a column of the same name.
    return (estimate.group or {}) | {f"{title} ": text for title, text in own.items()}


def _figures(estimate: Estimate, exact: bool) -> list[str]:
    if exact:
        return [f"{estimate.estimate:,.12g}"]
    error, (lo, hi) = estimate.std_error, estimate.interval
    value = f"{LOST} " * bool(estimate.lost) + to_precision(estimate.estimate, error)
    return [value, to_precision(error, error), span((lo, hi), max(error, (hi - lo) / 5))]
