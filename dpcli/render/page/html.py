"""Filling the page's template, which escapes all text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dpcli.core.notes import WARNING
from dpcli.core.release import Release
from dpcli.core.text import printable
from dpcli.core.view import Chart
from dpcli.render import methods_page as methods
from dpcli.render.odds import odds_listing
from dpcli.render.page.drawing import Curve, curve_of
from dpcli.render.page.tables import Table, long_table, tables_of
from dpcli.render.release import independence_of, promise_of, title_of
from dpcli.run.report.labels import Labels, labels_for
from dpcli.run.report.plan import Plan
from dpcli.run.report.record import Publication
from dpcli.statistics import view_of

# Controls, and marks that turn the text after them. A page can show all other letters as they are.
UNSHOWN = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Section:
    name: str
    title: str
    parts: list[Table | Curve | str]
    has_lost: bool
    warnings: list[str]
    notes: list[str]


def page_html(plan: Plan, publication: Publication) -> str:
    # Only a run that writes a page pays for loading these.
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markdown_it import MarkdownIt

    templates = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    # With these rules alone, no text can become a tag or a link.
    markdown = MarkdownIt("zero").enable(["backticks", "emphasis", "escape", "list", "table"])
    sections = [
        _section(release, publication, labels_for(entry.statistic, plan.labels))
        for entry, release in zip(plan.entries, publication.releases, strict=True)
    ]
    return templates.get_template("page.html").render(
        title=plan.title,
        publication=publication,
        promise=promise_of(publication),
        warnings=list(map(methods.for_reader, publication.overall_warnings)),
        sections=sections,
        methods=methods,
        markdown=markdown.render,
    )


def _shown(value: object) -> object:
    """Markup, which is a kind of `str`, stays as it is."""
    return UNSHOWN.sub(lambda found: printable(found[0]), value) if type(value) is str else value


def _section(release: Release, publication: Publication, labels: Labels) -> Section:
    notes = methods.own_notes(release, publication)
    return Section(
        name=release.name or "",
        title=_title(release),
        parts=list(filter(None, _parts(release, labels))),
        has_lost=any(each.lost for each in release.estimates),
        warnings=[each for each in notes if each.startswith(WARNING)],
        notes=[each for each in notes if not each.startswith(WARNING)],
    )


def _title(release: Release) -> str:
    """With the column, where neither the terminal's title nor the table names it."""
    names, title = {each.name for each in release.estimates}, title_of(release)
    if release.command == "mean" and release.by and len(names) == 1:
        return f"{title} ({names.pop()})"
    return title


def _parts(release: Release, labels: Labels) -> Iterator[Table | Curve | str]:
    for section in view_of(release).body(release):
        if isinstance(section, str):
            yield section.replace("--format csv", f"{release.name}.csv")
        elif isinstance(section, Chart):
            yield curve_of(section)
        else:
            yield from tables_of(section, release, labels)
    if odds := odds_listing(release):
        yield long_table(odds, labels)
    yield independence_of(release)
    if asked := release.population:
        yield f"The intervals also cover drawing these {asked.draws} at random from a population."
