"""The table of `dpcli rate`."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from dpcli.core.options import flag
from dpcli.rates.options import PROBLEMS
from dpcli.rates.report import ModelRate, RateReport
from dpcli.render.rate_plan import plan_parts
from dpcli.render.rate_words import (
    LETTERS,
    from_log10,
    letter,
    plain_table,
    settings,
    size_text,
    title,
)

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
FREE = "Privacy costs nothing once its noise is below the sampling error:"
OURS = "These crossings are our result, not the papers'. Real ones can be far later."


def parts(report: RateReport) -> Iterator[RenderableType]:
    if report.each[0].plan:
        yield from plan_parts(report)
        return
    yield Text(title(report), style="bold")
    if sizes := settings(report.problem, report.sizes):
        yield sizes
    yield _rates(report) if report.rates else _bounds(report)
    if any(row.free_from for row in report.rates):
        yield from (FREE, _crossings(report), OURS)
    yield from (f"{line}." for line in _by_case(report, _boundary, but="rows_per_user"))
    yield SCALE if report.rates else COVER
    if report.meaning:
        yield report.meaning
    for note in report.notes:
        yield f"Note: {note}"
    values = [row.rate for row in report.rates] + [each.value for each in report.each[0].bounds]
    if None in values:
        yield _legend(report)
        yield f"For numbers, give {', '.join(map(flag, report.missing))}."
    if report.problem == "mean" and set(values) == {None}:
        yield f"Other problems: {', '.join(name for name in PROBLEMS if name != 'mean')}."


def _table(report: RateReport, first: str, numbers: list[str]) -> Table:
    """With lists, their values stand in place of the formula, if there are numbers to show."""
    table = plain_table(first)
    if report.cases and numbers:
        numbers = [*(LETTERS[name] for name in report.listed), *numbers]
    else:
        table.add_column("formula", overflow="fold")
    for name in numbers:
        table.add_column(name, justify="left" if name == "regime" else "right", no_wrap=True)
    return table


def _values(report: RateReport, case: RateReport) -> list[str]:
    return [size_text(case.sizes[name]) for name in report.listed]


def _rates(report: RateReport) -> Table:
    has_numbers = any(row.rate is not None for row in report.rates)
    # Two lists leave no room for the root.
    figures = ["rate", "√rate"][: 1 if len(report.listed) > 1 else 2]
    table = _table(report, "model", [*figures, "regime"] if has_numbers else [])
    for place in range(len(report.each[0].rates)):
        for case in report.each if has_numbers else report.each[:1]:
            row, values = case.rates[place], _values(report, case) * has_numbers
            numbers = (
                []
                if row.rate is None
                else [*_with_root(row.log10_rate)[: len(figures)], row.regime or ""]
            )
            middle: Sequence[RenderableType] = values or [_formula(row)]
            table.add_row(row.model.value, *middle, *numbers)
            for figure in () if values else row.beside:
                numbers = [] if figure.value is None else _with_root(figure.log10)
                table.add_row(" " + figure.name.replace("_", " "), figure.formula, *numbers)
    return table


def _crossings(report: RateReport) -> Padding:
    table = Table.grid(padding=(0, 2))
    for place, row in enumerate(report.each[0].rates):
        if row.free_from:
            sizes = [
                f"{LETTERS[name]} = {value}"
                for name in ("rows_per_user", "users")
                for value in _by_case(report, partial(_free_size, place, name), but=name)
            ]
            found = "from " * bool(sizes) + ("\n  or " if report.cases else ", or ").join(sizes)
            table.add_row(row.model.value, f"if {row.free_from.formula}", found)
    return Padding(table, (0, 1))


def _free_size(place: int, name: str, case: RateReport) -> str:
    size = getattr(case.rates[place].free_from, name)
    return "" if size is None else from_log10(math.log10(size))


def _by_case(report: RateReport, words: Callable[[RateReport], str], but: str) -> list[str]:
    """The words for each case once, with the listed sizes that they depend on."""
    names = [name for name in report.listed if name != but]
    for name in list(names):
        others = [each for each in names if each != name]
        keys = [tuple(case.sizes[each] for each in others) for case in report.each]
        if len(set(keys)) == len(set(zip(keys, map(words, report.each), strict=True))):
            names = others
    lines = []
    for case in filter(words, report.each):
        given = settings(report.problem, {name: case.sizes[name] for name in names})
        lines.append(words(case) + f" at {given}" * bool(given))
    return list(dict.fromkeys(lines))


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
    has_numbers = report.each[0].lower is not None
    table = _table(report, "bound", ["value", "at r"] * has_numbers)
    for case in report.each if has_numbers else report.each[:1]:
        for bound in case.bounds:
            numbers = [] if bound.value is None else [bound.log10, bound.log10_radius]
            values = _values(report, case) * has_numbers
            table.add_row(bound.name, *values or [bound.formula], *map(from_log10, numbers))
    return table


def _boundary(case: RateReport) -> str:
    for row in case.rates:
        if row.boundary_formula:
            value = "" if row.log10_boundary is None else f" = {from_log10(row.log10_boundary)}"
            return (
                f"Under {row.model}, more rows stop helping near T = {row.boundary_formula}{value}"
            )
    return ""


def _legend(report: RateReport) -> str:
    names = [name for name in report.sizes if name in MEANINGS]
    return "; ".join(f"{letter(report.problem, name)}: {MEANINGS[name]}" for name in names) + "."
