"""`methods.md`: the guarantee, for somebody who reads the figures and never runs dpcli."""

import re
from collections.abc import Iterator

from dpcli.core.notes import WARNING
from dpcli.core.protection import Unit
from dpcli.core.release import Release
from dpcli.core.text import in_markdown
from dpcli.core.version import __version__
from dpcli.core.wording import budget_words
from dpcli.rates.meaning import meaning_of_alpha
from dpcli.run.report.record import SEPARATE_UNITS, Publication
from dpcli.statistics.draft import named_limits
from dpcli.statistics.query import QueryRelease

HEADING = "How these figures were made"
MADE_WITH = f"Made with dpcli {__version__}. `report.json` holds every figure, and its steps."
NEIGHBOURS = {
    "add-remove": "whether that data is in the table or not",
    "replace": "whatever that data holds. That it is in the table is not hidden",
}
TRUST = {
    "cdp": "The holder of the table saw the raw data, and added the noise.",
    "ldp": (
        "Each answer was randomised by itself, as a person's own device would do it. Here that was "
        "done on one table, so its holder saw the raw data."
    ),
    "federated": "Noise was added for each site by itself.",
}
IN_A_STUDY = "The raw data stayed with the parties, and each added its own noise."
SEVERAL_SITES = " Somebody found at several sites is protected at each, and those budgets add up."
PUBLIC_FACTS = {
    "columns": "the names and types of the columns",
    "users": "how many {unit}s there are",
    "sites": "which sites there are",
}
INTERVALS = """\
A 95% interval is for the figure that the same table would give without privacy, within the \
limits that are named above. If a few {unit}s lie far beyond those, the figure without limits may \
be outside it. Unless a note says so, it covers neither sampling error nor mistakes in the table \
itself. Each figure has noise of its own, so parts need not add up to a total. Of many intervals, \
about one in twenty will miss. A figure that is lost in the noise should not be quoted.

The CSV files are not rounded, so their counts need not be whole. There the interval is \
`interval_lo` to `interval_hi`, `worst_case_lo` to `worst_case_hi` is never narrower, `std_error` \
is the usual size of the error, and `lost` marks what the noise hides."""
EXACT = (
    "The figures are exact for this table. Where one has an interval, that is for sampling error."
)


def methods_page(publication: Publication) -> str:
    sections = statement(publication) | {"Notes": "\n".join(_notes(publication))}
    body = "".join(f"## {title}\n\n{text}\n\n" for title, text in sections.items() if text)
    return f"# {HEADING}\n\n{body}{MADE_WITH}\n"


def statement(publication: Publication) -> dict[str, str]:
    """Markdown, by heading."""
    unit = "row" if publication.protects == "one row" else "user"
    noisy = publication.alpha is not None
    return {
        "What is protected": _protected(publication),
        "What is public": _public(publication) if noisy else "Everything in these figures.",
        "The figures": "\n".join(_figures(publication)),
        "What the intervals mean": INTERVALS.format(unit=unit) if noisy else EXACT,
    }


def _protected(publication: Publication) -> str:
    alpha, delta = publication.alpha, publication.delta
    if alpha is None or publication.neighbours is None:
        return "**Nothing. No noise was added, and these figures are not private.**"
    if not publication.private:
        return "**Nothing. This was a test with predictable noise, so it is not private.**"
    by_row = " Somebody who has several rows is protected less: their budgets add up."
    who = by_row * (publication.protects == "one row")
    if publication.user_col is not None:
        who = (
            f" A user is one id in the column {in_markdown(publication.user_col)}, and rows "
            "without one are in no figure."
        )
    trust = IN_A_STUDY if publication.study else TRUST[publication.model.rpartition("-")[2]]
    return (
        f"Random noise was added to these figures, so that all of them together are differentially "
        f"private at {budget_words(alpha, delta)}. (α is often written ε.) What is protected is "
        f"{publication.protects}: the figures would be about as likely "
        f"{NEIGHBOURS[publication.neighbours]}.{who}\n\n"
        f"{meaning_of_alpha(alpha, delta, 'that data')} This holds whatever else the observer "
        "knows. Other publications from the same table have budgets of their own, which add to "
        f"this one.\n\n{trust}"
        f"{SEVERAL_SITES * (publication.protects == Unit.USER_AT_SITE.words)}"
    )


def _public(publication: Publication) -> str:
    unit = publication.releases[0].unit
    facts = [PUBLIC_FACTS[name].format(unit=unit) for name in publication.public]
    facts.append("the questions, with any groups and limits that were declared for them")
    return "These are exact, and not protected:\n\n" + "\n".join(f"- {each}" for each in facts)


def _figures(publication: Publication) -> Iterator[str]:
    local = publication.composition == SEPARATE_UNITS
    yield f"| file | what it estimates | its part of {'those asked' if local else 'the budget'} |"
    yield "|---|---|---|"
    for release, part in zip(publication.releases, publication.division, strict=True):
        cells = (f"{part.name}.csv", _statistic(release), publication.cost(part))
        yield f"| {' | '.join(map(in_markdown, cells))} |"
    if publication.how_divided:
        yield f"\n{publication.how_divided}"


def _statistic(release: Release) -> str:
    """As its title has it, and the bounds, which a title leaves out if they were declared."""
    title = ", ".join(filter(None, [release.estimand, release.limits]))
    if isinstance(release, QueryRelease):
        title = f"{' '.join(release.query.split())}: {title}"
    bounds = {each.name: each.bounds for each in release.estimates}
    spans = {name: "{:,.12g} to {:,.12g}".format(*ends) for name, ends in bounds.items() if ends}
    beyond = named_limits(spans, len(bounds), "values beyond")
    return f"{title}; {beyond} count as those limits" if beyond else title


def _notes(publication: Publication) -> Iterator[str]:
    yield from (f"- {in_markdown(for_reader(each))}" for each in publication.overall_warnings)
    for release in publication.releases:
        for note in own_notes(release, publication):
            yield f"- **{in_markdown(release.name or '')}:** {in_markdown(note)}"


def own_notes(release: Release, publication: Publication) -> list[str]:
    own = (each for each in release.notes if each not in publication.overall_warnings)
    return list(filter(None, map(for_reader, own)))


def for_reader(note: str) -> str:
    """Without the advice on flags, which is for whoever ran the report. A warning never goes."""
    first, *rest = re.split(r"(?<=\.) ", note)
    if "--" in first and not first.startswith(WARNING):
        return ""
    return " ".join([first, *(each for each in rest if "--" not in each)])
