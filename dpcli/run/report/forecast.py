"""What a plan's budget buys: try it on a stand-in table, whose people need no protection."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import Any

from dpcli.core.errors import FileError, UsageError
from dpcli.core.queries import Asking
from dpcli.core.release import Release
from dpcli.estimators.primitives.clip import NoRangeError
from dpcli.run import engine
from dpcli.run.query.sources import files_of
from dpcli.run.report.assembly import publication_of
from dpcli.run.report.plan import Entry, Plan
from dpcli.run.report.record import Forecast, Publication
from dpcli.run.report.tasks import Tasks, planned
from dpcli.statistics.common import Common
from dpcli.statistics.query import QueryOptions

# Caps and ranges are found with noise, so the error differs from one trial to the next.
TRIALS = 7


def forecast(plan: Plan, source: Any, whole: Common) -> Publication:
    """Of the private `source`, if there is one, only the names of the columns are used."""
    try:
        with planned(plan, plan.options.public_data, whole, None) as tasks:
            tasks.read()
    except (FileError, UsageError) as error:
        raise type(error)(f"In --public-data: {error}") from None
    if source is not None and not (isinstance(source, list | tuple) and not source):
        _check_columns(plan, tasks, source)
    trials = []
    for _ in range(TRIALS if whole.seed is None else 1):
        courses, meter = tasks.courses()
        trials.append(engine.run_together(list(map(_tried, courses)), meter, None))
    forecasts = list(map(_forecast, plan.entries, zip(*trials, strict=True)))
    return replace(publication_of(tasks.whole, plan.entries, tasks.shares, []), forecasts=forecasts)


def _check_columns(plan: Plan, tasks: Tasks, source: Any) -> None:
    from dpcli.expressions.formulas import formulas_of
    from dpcli.tables import open_table
    from dpcli.tables.computed import reads_of

    for entry in plan.queries:
        from dpcli.run.query.answer import check_query  # which loads sqlglot

        assert isinstance(entry.statistic, QueryOptions)
        with entry.named():
            check_query(entry.query, source, entry.statistic, tasks.whole)
    if tasks.table is None:
        return
    with open_table(files_of(source) if plan.queries else source, plan.options) as table:
        for task in tasks.statistics.values():
            reads = reads_of(formulas_of(task.job.request, tasks.table).expressions())
            for name in (*task.common.roles, *(str(each.value) for each in reads)):
                table.find(name, f"Statistic '{task.entry.name}'")


def _tried(course: Asking[Release]) -> Asking[Release | None]:
    try:
        return (yield from course)
    except NoRangeError:
        return None


def _forecast(entry: Entry, trials: Sequence[Release | None]) -> Forecast:
    done = [each for each in trials if each is not None]
    by_name: dict[str, list[float]] = {}
    for release in done:
        for name, error in _usual_errors(release).items():
            by_name.setdefault(name, []).append(error)
    errors = {name: fmean(each * each for each in own) ** 0.5 for name, own in by_name.items()}
    groups = [_groups(each) for each in done] or [{}]
    return Forecast(
        name=entry.name,
        command=entry.statistic.name,
        expected_error=median(errors.values()) if errors else None,
        expected_errors=errors,
        groups=round(median(map(len, groups))),
        lost=round(median(sum(each.values()) for each in groups)),
        fails=1 - len(done) / len(trials),
    )


def _usual_errors(release: Release) -> dict[str, float]:
    """For each column, as they have units of their own: the middle one of those not lost."""
    errors: dict[str, list[tuple[float, bool]]] = {}
    for each in release.estimates:
        errors.setdefault(each.name, []).append((each.std_error, bool(each.lost)))
    for point in getattr(release, "points", ()):
        errors.setdefault(release.command, []).append((point.std_error, False))
    return {
        name: median([error for error, lost in own if not lost] or [error for error, _ in own])
        for name, own in errors.items()
    }


def _groups(release: Release) -> dict[object, bool]:
    """Whether each group or bin would lose a figure."""
    lost: dict[object, bool] = {}
    for each in release.estimates:
        key = (*(each.group or {}).values(), each.bin)
        lost[key] = lost.get(key, False) or bool(each.lost)
    return lost or {(): False}
