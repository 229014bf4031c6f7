"""What a plan's budget buys: try it on a stand-in table, whose people need no protection."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from statistics import fmean, median
from typing import Any

from dpcli.core.errors import FileError, UsageError
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate, Release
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
TRIALS = 30
# At this α noise and caps all but vanish, which gives the stand-in's plain figures.
PLAIN_ALPHA = Fraction(1000)
# A run's own error bar is steadier than so few draws, but leaves out what a cap cuts off. It gives
# way to the measured squared error where they differ by over this ratio.
DISAGREE = 2

Key = tuple[str, object]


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
    for _ in range(TRIALS):
        tasks.reseed()
        courses, meter = tasks.courses()
        trials.append(engine.run_together(list(map(_tried, courses)), meter, None))
    plain = [_plain(tasks, each.name) for each in plan.entries]
    forecasts = list(map(_forecast, plan.entries, zip(*trials, strict=True), plain))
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


def _plain(tasks: Tasks, name: str) -> dict[Key, float]:
    """Empty for a query, whose error bars must do."""
    try:
        found = tasks.alone(name, PLAIN_ALPHA).estimates if name in tasks.statistics else []
    except UsageError:
        return {}
    return {_key(each): each.estimate for each in found}


def _key(each: Estimate) -> Key:
    return each.name, (*(each.group or {}).values(), each.bin, each.q)


def _forecast(entry: Entry, trials: Sequence[Release | None], plain: dict[Key, float]) -> Forecast:
    done = [each for each in trials if each is not None]
    errors = _usual_errors(done, plain)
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


def _usual_errors(trials: Sequence[Release], plain: dict[Key, float]) -> dict[str, float]:
    """For each column, as they have units of their own: the middle one of those not lost."""
    figures: dict[Key, list[Estimate]] = {}
    errors: dict[str, list[tuple[float, bool]]] = {}
    for release in trials:
        for each in release.estimates:
            figures.setdefault(_key(each), []).append(each)
        for point in getattr(release, "points", ()):
            errors.setdefault(release.command, []).append((point.std_error, False))
    for key, own in figures.items():
        kept = [each for each in own if not each.lost]
        lost = 2 * len(kept) < len(own)
        errors.setdefault(key[0], []).append((_rmse(own if lost else kept, plain.get(key)), lost))
    return {
        name: median([error for error, lost in own if not lost] or [error for error, _ in own])
        for name, own in errors.items()
    }


def _rmse(figures: Sequence[Estimate], plain: float | None) -> float:
    stated = fmean(each.std_error**2 for each in figures)
    if plain is None:
        return math.sqrt(stated)
    measured = fmean((each.estimate - plain) ** 2 for each in figures)
    # Draws that all hit a tied value do not show that none can miss it.
    agree = measured == 0 or stated / DISAGREE <= measured <= stated * DISAGREE
    return math.sqrt(stated if agree else measured)


def _groups(release: Release) -> dict[object, bool]:
    """Whether each group or bin would lose a figure."""
    lost: dict[object, bool] = {}
    for each in release.estimates:
        key = (*(each.group or {}).values(), each.bin)
        lost[key] = lost.get(key, False) or bool(each.lost)
    return lost or {(): False}
