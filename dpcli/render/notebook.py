"""A record as its command's table: text for Python's prompt, and HTML for a notebook."""

from collections.abc import Iterable
from html import escape
from typing import Any

from rich.console import Group, RenderableType
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from dpcli.core.release import Release
from dpcli.core.shown import Shown
from dpcli.rates.report import RateReport
from dpcli.render import rate_table
from dpcli.render.console import drawn
from dpcli.render.release import table_of
from dpcli.render.report import report_table
from dpcli.run.report.record import Publication
from dpcli.statistics import csv_of

# A notebook would otherwise set a key between two dollar signs as a formula.
NO_FORMULAS = "tex2jax_ignore mathjax_ignore"


def as_frame(record: Release | Publication | RateReport) -> Any:
    from dpcli.tables import frames

    header, rows = csv_of(record) if isinstance(record, Release) else record.csv()
    return frames.as_frame(header, rows, keys=getattr(record, "by", ()))


def as_text(record: Shown) -> str:
    return drawn(_parts(record)).rstrip()


def as_html(record: Shown) -> str:
    return f'<div class="{NO_FORMULAS}">{"".join(map(_html, _parts(record)))}</div>'


def _parts(record: Shown) -> Iterable[RenderableType]:
    if isinstance(record, Release):
        return table_of(record)
    if isinstance(record, Publication):
        return report_table(record)
    assert isinstance(record, RateReport)
    return rate_table.parts(record)


def _html(part: RenderableType) -> str:
    if isinstance(part, Group):
        return "".join(map(_html, part.renderables))
    if isinstance(part, Table):
        return _table(part)
    if isinstance(part, Rule):
        return f"<h4>{_text(part.title)}</h4>"
    tag = "p" if isinstance(part, str | Text) else "pre"
    return f"<{tag}>{_text(part)}</{tag}>" if part else ""


def _table(table: Table) -> str:
    def row(tag: str, cells: Iterable[RenderableType]) -> str:
        aligned = zip(table.columns, map(_text, cells), strict=True)
        return "".join(
            f'<{tag} style="text-align:{column.justify}">{text}</{tag}>' for column, text in aligned
        )

    rows = [row("th", (each.header for each in table.columns))] * table.show_header
    rows += (
        row("td", cells) for cells in zip(*(each.cells for each in table.columns), strict=True)
    )
    return f"<table>{''.join(f'<tr>{each}</tr>' for each in rows)}</table>"


def _text(part: RenderableType) -> str:
    return escape(str(part) if isinstance(part, str | Text) else drawn([part]))
