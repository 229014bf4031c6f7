"""Printing a release or a report in each of the four formats."""

from typing import Any

from dpcli.cli import output
from dpcli.core.release import Release
from dpcli.core.text import printable
from dpcli.render.release import asides, table_of
from dpcli.render.report import report_table
from dpcli.run.report.record import Publication
from dpcli.run.stored import restored, restored_report
from dpcli.statistics import csv_of, view_of


def show(release: Release, format: str, explain: bool = False) -> None:
    if format == "json":
        output.write_json(release.to_dict())
    elif format == "table":
        output.write_rich(*table_of(release, explain))
    else:
        if format == "csv":
            output.write_csv(*csv_of(release))
        else:
            output.write_plain(view_of(release).plain(release))
        for line in asides(release, format, explain):
            output.complain(line)


def show_stored(stored: dict[str, Any], format: str, explain: bool = False) -> None:
    """Print a release that a ledger or a study has kept, as its command did."""
    if format == "json":
        output.write_json(stored)
    elif "releases" in stored:
        show_publication(restored_report(stored), format, explain)
    else:
        show(restored(stored), format, explain)


def show_publication(publication: Publication, format: str, explain: bool = False) -> None:
    if format == "json":
        output.write_json(publication.to_dict())
        return
    if format == "table":
        output.write_rich(*report_table(publication, explain))
        return
    if format == "csv":
        output.write_csv(*publication.csv())
    else:
        output.write_plain(publication.plain())
    overall = publication.overall_warnings
    for line in overall:
        output.complain(line)
    for release in publication.releases:
        for line in asides(release, format, explain):
            if line not in overall:
                output.complain(f"{printable(release.name or '')}: {line}")
