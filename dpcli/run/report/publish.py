"""One report: plan every entry, read once, charge once, answer, release."""

from collections.abc import Callable
from typing import Any

from dpcli.core.queries import Asking, Result
from dpcli.run import engine
from dpcli.run.query.sources import for_ledger
from dpcli.run.report.assembly import publication_of
from dpcli.run.report.folder import check_folder
from dpcli.run.report.forecast import forecast
from dpcli.run.report.plan import Plan
from dpcli.run.report.record import Publication
from dpcli.run.report.tasks import planned


def publish(plan: Plan, source: Any, unstored: Callable[[str], None]) -> Publication:
    """The caller writes the folder, once nothing can be lost by a failure to do so."""
    options = plan.options
    if options.out is not None:
        check_folder(options.out, plan.entries)
    recorded = for_ledger(options, source) if plan.queries else (options, source)
    whole, account = engine.open_account(*recorded, statistic=plan.written)
    if options.public_data is not None:
        return forecast(plan, source, whole)
    with planned(plan, source, whole, account) as tasks:
        if options.dry_run:
            return publication_of(tasks.whole, plan.entries, tasks.shares, [])
        tasks.read()
    courses, meter = tasks.courses()
    jobs = {name: each.job for name, each in tasks.statistics.items()}
    searching = {*tasks.queries, *(name for name in jobs if None in jobs[name].request.bounds)}
    in_turn = [
        _in_turn(entry.name, course, searching)
        for entry, course in zip(plan.entries, courses, strict=True)
    ]
    releases = engine.run_together(in_turn, meter, account)
    publication = publication_of(tasks.whole, plan.entries, tasks.shares, releases)
    if account is not None:
        account.keep(publication.to_dict(), unstored)
    return publication


def _in_turn(name: str, course: Asking[Result], searching: set[str]) -> Asking[Result]:
    """A search for a range may fail and stop the report, so the others spend nothing meanwhile."""
    try:
        yield next(course)  # as far as its first noise, so that all free refusals come first
        while searching and name not in searching:
            yield []
        while True:
            yield course.send([])
    except StopIteration as end:
        searching.discard(name)
        return end.value
