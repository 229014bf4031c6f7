"""Showing a release in each of the four formats."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from dpcli.cli import output
from dpcli.cli.output import printable, to_precision
from dpcli.core.release import WARNING, Estimate, Range, Release

if TYPE_CHECKING:
    from rich.console import RenderableType

Record = TypeVar("Record", bound=Release)
Rows = Iterable[Sequence[Any]]

ESTIMATE_COLUMNS = (
    *("name", "estimate", "std_error", "interval_lo", "interval_hi"),
    *("worst_case_lo", "worst_case_hi"),
)


@dataclass(frozen=True)
class View(Generic[Record]):
    """How one command's release looks."""

    body: Callable[[Record], list["RenderableType"]]  # the table's top part, above the facts
    csv: Callable[[Record], tuple[Sequence[str], Rows]]
    plain: Callable[[Record], Rows]
    # What was asked for but has no place in `csv` or `plain`. It goes to standard error.
    asides: Callable[[Record], Iterable[str]] = lambda _: ()
    draw: Callable[[str, Record], None] | None = None  # writes the figure of `--plot` to a path


def show(release: Record, view: View[Record], format: str) -> None:
    if format == "json":
        output.write_json(release.to_dict())
    elif format == "table":
        output.write_rich(_heading(release), "", *view.body(release), "", _facts(release))
    else:
        if format == "csv":
            output.write_csv(*view.csv(release))
        else:
            output.write_plain(view.plain(release))
        warnings = [note for note in release.notes if note.startswith(WARNING)]
        for line in (*view.asides(release), *warnings):
            output.complain(line)


def figure_title(subject: str, release: Release) -> str:
    promise = f"α = {release.alpha:g}" if release.private else "NOT PRIVATE"
    return f"{subject} ({release.model}, {promise})"


def estimates_csv(release: Release) -> tuple[Sequence[str], Rows]:
    return ESTIMATE_COLUMNS, (
        (each.name, each.estimate, each.std_error, *each.interval, *each.worst_case_interval)
        for each in release.estimates
    )


def estimates_table(estimates: Sequence[Estimate], label: str = "column") -> "RenderableType":
    from rich import box
    from rich.table import Table

    windowed = any(each.interval != each.worst_case_interval for each in estimates)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column(label, overflow="fold")
    table.add_column("estimate", justify="right", style="bold cyan", no_wrap=True)
    for title in ("std error", "95% interval", *(["worst case"] if windowed else [])):
        table.add_column(title, justify="right", overflow="fold")
    for each in estimates:
        error = each.std_error
        ranges = (each.interval, each.worst_case_interval)[: 1 + windowed]
        table.add_row(
            printable(each.name),
            to_precision(each.estimate, error),
            to_precision(error, error),
            *(_span(ends, max(error, (ends[1] - ends[0]) / 5)) for ends in ranges),
        )
    return table


def _span(ends: Range, error: float) -> str:
    return " to ".join(to_precision(end, error) for end in ends)


def _heading(release: Release) -> "RenderableType":
    from rich.text import Text

    title = release.estimand[0].upper() + release.estimand[1:]
    mark = "" if release.private else "  NOT PRIVATE"
    return Text.assemble((printable(title), "bold"), (mark, "bold red"))


def _facts(release: Release) -> "RenderableType":
    from rich.table import Table

    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for label, text in (
        ("Protects", _promise(release)),
        ("Minimax", _minimax(release)),
        ("Data", _sizes(release)),
        ("Bounds", _bounds(release.estimates)),
        ("Method", release.method),
        *(("", step) for step in release.steps),
    ):
        if text:
            facts.add_row(label, printable(text))
    for note in release.notes:
        text = printable(note.removeprefix(WARNING))
        if note.startswith(WARNING):
            facts.add_row("Warning", text[0].upper() + text[1:], style="yellow")
        else:
            facts.add_row("Note", text)
    return facts


def _promise(release: Release) -> str:
    if release.alpha is None:
        return release.protects
    delta = f", δ = {release.delta:g}" if release.delta else ""
    return f"{release.protects}, at α = {release.alpha:g}{delta} ({release.model})"


def _minimax(release: Release) -> str:
    minimax = release.minimax
    if minimax is None:
        return "no rate is known for this model"
    value = "" if minimax.formula.isdigit() else f" = {minimax.rate:.2g}"
    text = f"rate {minimax.formula}{value} ({minimax.regime})"
    if minimax.rmse is not None:
        text = f"error about {to_precision(minimax.rmse, minimax.rmse)}, from the {text}"
    if minimax.target_only is not None and minimax.with_sources is not None:
        text += f"; target only {minimax.target_only:.2g}, with sources {minimax.with_sources:.2g}"
    return f"{text}. That is an order of magnitude; the std error is the figure to quote."


def _sizes(release: Release) -> str:
    text = f"{release.users:,} {release.unit}{'s' * (release.users != 1)}"
    if release.unit == "user" and release.rows_per_user is not None:
        text += f", T = {release.rows_per_user:,} row{'s' * (release.rows_per_user != 1)} each"
    if release.sites is not None:
        text += f", at {release.sites:,} site{'s' * (release.sites != 1)}"
    return text


def _bounds(estimates: Sequence[Estimate]) -> str:
    """The bounds where all estimates share them, and the window where there is one estimate."""
    shared = {each.bounds for each in estimates}
    if len(shared) != 1 or (bounds := shared.pop()) is None:
        return ""
    text = f"{bounds[0]:g} to {bounds[1]:g}"
    if len(estimates) == 1 and (window := estimates[0].window):
        text += f"; window {_span(window, (window[1] - window[0]) / 5)}"
    return text
