"""One report on one table: plan every entry, read once, charge once, answer, release."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from dpcli.core.budget import Concentrated
from dpcli.core.errors import UsageError
from dpcli.core.notes import Stage
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Setting
from dpcli.core.records import Units
from dpcli.core.release import Caution, Release
from dpcli.core.spans import PartySet
from dpcli.privacy.calibration import concentrated_budget
from dpcli.privacy.meter import Meter
from dpcli.run import engine
from dpcli.run.public_table import with_public_read
from dpcli.run.report.division import Share, divide, share_out
from dpcli.run.report.folder import check_folder
from dpcli.run.report.plan import Entry, Plan
from dpcli.run.report.record import BASIC, CONCENTRATED, SEPARATE_UNITS, Part, Publication
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, make_release
from dpcli.statistics.header import with_real_names
from dpcli.statistics.job import Job, check_bounds_used
from dpcli.statistics.promise import SEEDED, promise_notes

if TYPE_CHECKING:
    from dpcli.privacy.account import Account
    from dpcli.tables import Source, Table


@dataclass(frozen=True)
class Task:
    entry: Entry
    share: Share
    common: Common
    job: Job


def publish(plan: Plan, source: "Source", unstored: Callable[[str], None]) -> Publication:
    """The caller writes the folder, once nothing can be lost by a failure to do so."""
    if plan.options.out is not None:
        check_folder(plan.options.out, plan.entries)
    whole, account = engine.open_account(plan.options, source, statistic=plan.written)
    shares = divide(whole, plan.entries)
    with engine.opened(source, plan.options, whole, account) as (table, whole):
        tasks = [_task(*each, whole, table) for each in zip(plan.entries, shares, strict=True)]
        _check_shared_bounds(whole, tasks)
        if plan.options.dry_run:
            return _publication(whole, tasks, [])
        summarised, units = table.read([each.job.request for each in tasks]), []
        for task in tasks:
            with task.entry.named():
                units.append(summarised(task.job.request))
    publication = _publication(whole, tasks, _releases(whole, tasks, units, account))
    if account is not None:
        account.keep(publication.to_dict(), unstored)
    return publication


def _task(entry: Entry, share: Share, whole: Common, table: "Table") -> Task:
    # With one seed for all, a seeded report would show the same noise in every entry.
    seed = None if whole.seed is None else child_seed(whole.seed, f"entry {entry.name}")
    with entry.named():
        common = replace(entry.common(whole), budget=share.budget, seed=seed)
        common = with_real_names(common, table)
        job = with_public_read(entry.statistic, common, table).job(common, table)
    # No minimax rate is known for a part of a report, so nothing is spent on printing one.
    return Task(entry, share, common, replace(job, has_rate=False))


def _check_shared_bounds(whole: Common, tasks: Sequence[Task]) -> None:
    sharing = [each.job.request for each in tasks if each.common.shares_bounds]
    columns = {column for request in sharing for column in request.columns}
    check_bounds_used(whole.bounds, columns)
    if whole.bounds.default and not columns:
        raise UsageError("No statistic has a use for the report's --bounds. Drop them.")


def _releases(
    whole: Common, tasks: Sequence[Task], units: Sequence[Units], account: "Account | None"
) -> list[Release]:
    meter = engine.meter_of(tasks[0].common if whole.model.is_local else whole, units[0])
    meters: Sequence[Meter | None] = [meter] * len(tasks)
    asked: Sequence[PartySet | None] = [None] * len(tasks)
    if whole.model.is_local:
        # All have one roster, so the one meter keeps a unit from answering for two of them.
        setting = engine.setting_of(tasks[0].common, units[0])
        seed = child_seed(setting.seed, "entries")
        asked = share_out(setting.everyone(), [each.share for each in tasks], seed)
    elif meter is not None:
        meters = meter.divide([each.share.budget for each in tasks if each.share.budget])
    searching = {each.entry.name for each in tasks if None in each.job.request.bounds}
    courses = [
        _in_turn(task.entry.name, course, searching)
        for task, course in zip(tasks, map(_course, tasks, units, meters, asked), strict=True)
    ]
    found = engine.run_together(courses, meter, account)
    return [
        _release(task, *each, some) for task, each, some in zip(tasks, found, asked, strict=True)
    ]


def _course(task: Task, units: Units, meter: Meter | None, asked: PartySet | None) -> engine.Course:
    with task.entry.named():
        if asked is not None and not len(asked):
            raise UsageError("its weight leaves nobody to answer for it. Raise weight, or drop it.")
        return (yield from engine.answered(task.job, task.common, units, meter, asked))


def _in_turn(name: str, course: engine.Course, searching: set[str]) -> engine.Course:
    """A search for a range may fail and stop the report, so the others spend nothing meanwhile."""
    try:
        yield next(course)  # as far as its first noise, so that all free refusals come first
        while searching and name not in searching:
            yield []
        while True:
            yield next(course)
    except StopIteration as end:
        searching.discard(name)
        return end.value


def _release(task: Task, setting: Setting, draft: Draft, asked: PartySet | None) -> Release:
    stages = list(draft.stages)
    if asked is not None:
        noun = "users" if task.common.by_user else "rows"
        stages.insert(0, Stage("were drawn for this statistic", len(asked), noun))
    elif (rho := _rho(task.share)) is not None:
        shared = f"Its α and δ are shared with other statistics, and its part is ρ = {rho:.3g}"
        stages.insert(0, Stage(f"{shared}. Each α below stands for ρ = α²/2"))
    draft = replace(draft, stages=stages, minimax=None)
    release = make_release(replace(task.common, budget=task.share.promised), setting, draft)
    return replace(release, name=task.entry.name)


def _rho(share: Share) -> float | None:
    pooled = isinstance(share.budget, Concentrated)
    return float(concentrated_budget(share.budget)) if pooled else None


def _publication(whole: Common, tasks: Sequence[Task], releases: list[Release]) -> Publication:
    budget, division = whole.budget, list(map(_part, tasks))
    composition = CONCENTRATED if any(each.rho for each in division) else BASIC
    if whole.model.is_local:
        composition = SEPARATE_UNITS
    most_units = max((each.users or 0 for each in releases), default=0)
    notes = [*[SEEDED] * (whole.seed is not None), *promise_notes(whole, most_units, False)]
    return Publication(
        model=whole.model.value,
        alpha=float(budget.alpha) if budget else None,
        delta=float(budget.delta) if budget and budget.delta else 0,
        private=budget is not None and whole.seed is None,
        protects=whole.protects,
        user_col=whole.user_col if whole.by_user else None,
        neighbours=whole.neighbours.value if budget else None,
        public=list(dict.fromkeys(fact for each in releases for fact in each.public)),
        composition=composition if budget else None,
        dry_run=not releases,
        division=division,
        releases=releases,
        warnings=[Caution(each.code, each.text) for each in notes if each.is_warning],
    )


def _part(task: Task) -> Part:
    promised = task.share.promised
    return Part(
        name=task.entry.name,
        command=task.common.command,
        weight=float(task.entry.weight),
        share=float(task.share.fraction),
        alpha=float(promised.alpha) if promised else None,
        delta=float(promised.delta) if promised and promised.delta else 0,
        rho=_rho(task.share),
    )
