"""The estimates of two `--by`, with the keys of one down and those of the other across."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import TopologicalSorter
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import is_endless
from dpcli.core.release import Estimate, Release
from dpcli.core.selection import ALL
from dpcli.core.text import printable
from dpcli.core.view import in_percent, keys_of, share_title
from dpcli.core.wording import Rounding, to_precision
from dpcli.render.console import WIDTH
from dpcli.render.group_table import LOST, MOST_SHOWN

if TYPE_CHECKING:
    from rich.console import RenderableType

GAP = 2
# A table with a smaller share of its cells filled reads better as a list.
LEAST_FILLED = 0.5
# By their two keys.
Cells = dict[tuple[str, ...], Estimate]
# The text of each line of a table, the titles first.
Grid = list[list[str]]


def cross_tables(estimates: Sequence[Estimate], release: Release) -> list["RenderableType"]:
    """With a second table for shares. Nothing where the estimates do not fit one."""
    if len(release.by) != 2 or release.population or not 0 < len(estimates) <= MOST_SHOWN:
        return []
    cells = _by_keys(estimates)
    if len(cells) < len(estimates) or estimates[0].bin is not None:
        return []
    tables = [(cells, "")] + [(_by_keys(in_percent(estimates)), "%")] * bool(release.percent)
    for turned in (False, True):
        for stacked in (False, True):
            keys = keys_in_order(cells)[:: -1 if turned else 1]
            if len(cells) < LEAST_FILLED * len(keys[0]) * len(keys[1]):
                return []
            grids = [_grid(*each, release.by, keys, turned, stacked) for each in tables]
            if max(map(_width, grids)) <= WIDTH:
                return _with_captions(grids, estimates, release)
    return []


def _by_keys(estimates: Iterable[Estimate]) -> Cells:
    return {tuple(keys_of(each)): each for each in estimates}


def keys_in_order(cells: Collection[tuple[Any, ...]]) -> list[list[Any]]:
    """The first and the second. A row may lack some, so their order is pieced from all."""
    order = TopologicalSorter[str]({second: () for _, second in cells})
    for (first, before), (same, after) in pairwise(cells):
        if first == same:
            order.add(after, before)
    return [list(dict.fromkeys(first for first, _ in cells)), list(order.static_order())]


def _grid(
    cells: Cells,
    unit: str,
    by: Sequence[str],
    keys: Sequence[list[str]],
    turned: bool,
    stacked: bool,
) -> Grid:
    """Each error stands beside its estimate, or below it if `stacked`."""
    (down, across), way = keys, -1 if turned else 1
    columns = [
        _column([cells.get((row, key)[::way]) for row in down], unit, stacked) for key in across
    ]
    titles = [" \\ ".join(by[::way]), *across]
    lines = zip(map(printable, down), *columns, strict=True)
    return [list(map(printable, titles)), *map(list, lines)]


def _column(estimates: Sequence[Estimate | None], unit: str, stacked: bool) -> list[str]:
    pairs = [_marked(each, unit) if each else ("", "") for each in estimates]
    if stacked:
        return ["\n".join(filter(None, pair)) for pair in pairs]
    longest = max(len(error) for _, error in pairs)
    return [f"{value} {error:>{longest}}" if longest else value for value, error in pairs]


def _marked(estimate: Estimate, unit: str) -> tuple[str, str]:
    value, error = with_error(estimate, unit)
    return f"{LOST} " * bool(estimate.lost) + value, error


def with_error(estimate: Estimate, unit: str, rounded: Rounding = to_precision) -> tuple[str, str]:
    """The estimate, and the longer side of its interval."""
    (lo, hi), value = estimate.interval, estimate.estimate
    if lo == hi:
        return f"{value:.1f}%" if unit else f"{value:,.12g}", ""
    if is_endless((lo, hi)):
        return f"{value:.2g}{unit}", "±∞"
    reach = max(value - lo, hi - value)
    return rounded(value, reach) + unit, f"±{rounded(reach, reach)}"


def _width(grid: Grid) -> int:
    from rich.cells import cell_len

    columns = ("\n".join(column).split("\n") for column in zip(*grid, strict=True))
    return sum(max(map(cell_len, column)) + GAP for column in columns) - GAP


def _with_captions(
    grids: Sequence[Grid], estimates: Sequence[Estimate], release: Release
) -> list["RenderableType"]:
    parts = [_table(grids[0])]
    if release.percent:
        parts += ["", printable(f"As a {share_title(release)}"), "", _table(grids[1])]
    captions = [] if estimates[0].q is None else [f"Quantile {estimates[0].q:g}."]
    captions += error_captions(estimates)
    if any(each.lost for each in estimates):
        captions.append(f"{LOST} lost in the noise")
    return [*parts, " ".join(captions)] if captions else parts


def error_captions(estimates: Sequence[Estimate]) -> list[str]:
    if all(each.interval[0] == each.interval[1] for each in estimates):
        return []
    totals = ["Totals add up before rounding."] if ALL in keys_of(estimates[-1]) else []
    return ["± spans the 95% interval.", *totals]


def _table(grid: Grid) -> "RenderableType":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    (corner, *titles), *lines = grid
    table.add_column(corner, overflow="fold")
    for title in titles:
        table.add_column(title, justify="right", overflow="fold")
    for key, *texts in lines:
        cells = [Text(text) for text in texts]
        for cell in cells:
            if not cell.plain.startswith(LOST):
                cell.highlight_regex(r"^\S+", "bold cyan")
            cell.highlight_regex(r"±.*|^\*.*", "dim")
        table.add_row(key, *cells)
    return table
