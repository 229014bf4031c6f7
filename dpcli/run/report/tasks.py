"""A plan on its tables: every entry is planned, they are read once, and each runs its course."""

from collections.abc import Iterator, Sequence, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from dpcli.core.errors import UsageError
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking
from dpcli.core.records import Units
from dpcli.core.release import Release
from dpcli.core.request import Request
from dpcli.core.spans import PartySet
from dpcli.privacy.meter import Meter
from dpcli.run import engine
from dpcli.run.public_table import with_public_read
from dpcli.run.query.sources import files_of
from dpcli.run.report.assembly import entry_release
from dpcli.run.report.plan import Entry, Plan
from dpcli.run.shares import Share, share_out
from dpcli.statistics.common import Common
from dpcli.statistics.header import with_real_names
from dpcli.statistics.job import Job, check_bounds_used
from dpcli.statistics.query import QueryOptions
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.privacy.account import Account
    from dpcli.run.query.answer import Query
    from dpcli.tables import Table


@dataclass(frozen=True)
class Task:
    entry: Entry
    share: Share
    common: Common
    job: Job


class Tasks:
    """Statistics share one table, of all the files. A query takes each file as a table."""

    def __init__(self, plan: Plan, whole: Common) -> None:
        self.whole, self.entries, self.shares = whole, plan.entries, plan.shares(whole)
        self.table: Table | None = None
        self.statistics: dict[str, Task] = {}
        self.queries: dict[str, Query] = {}
        self._units: dict[str, Units] = {}

    def read(self) -> None:
        if self.table is not None:
            summarised = self.table.read([each.job.request for each in self.statistics.values()])
        for entry in self.entries:
            with entry.named():
                if task := self.statistics.get(entry.name):
                    self._units[entry.name] = summarised(task.job.request)
                else:
                    self.queries[entry.name].read()

    def courses(self) -> tuple[list[Asking[Release]], Meter | None]:
        """One for each entry, and the meter over all of them."""
        whole, shares = self.whole, self.shares
        meter = Meter(whole.budget, 1) if whole.budget else None
        meters: Sequence[Meter | None] = [None] * len(shares)
        asked: Sequence[PartySet | None] = [None] * len(shares)
        for name, units in list(self._units.items())[:1]:
            common = self.statistics[name].common
            meter = engine.meter_of(common if whole.model.is_local else whole, units)
            if whole.model.is_local:
                # All have one roster, so the one meter keeps a unit from answering for two.
                setting, meters = engine.setting_of(common, units), [meter] * len(shares)
                asked = share_out(setting.everyone(), shares, child_seed(setting.seed, "entries"))
        if meter is not None and not whole.model.is_local:
            meters = meter.divide([each.budget for each in shares if each.budget])
        return list(map(self._course, self.entries, meters, asked)), meter

    def reseed(self) -> None:
        """So that seeded courses, too, draw other noise each time."""
        for name, task in self.statistics.items():
            if task.common.seed is not None:
                common = replace(task.common, seed=child_seed(task.common.seed, "again"))
                self.statistics[name] = replace(task, common=common)

    def alone(self, name: str, alpha: Fraction) -> Release:
        """One statistic at another α, which nothing meters with the others: for public tables."""
        task = self.statistics[name]
        budget = task.common.budget and replace(task.common.budget, alpha=alpha)
        return engine.run_job(task.job, replace(task.common, budget=budget), self._units[name])

    def _course(self, entry: Entry, meter: Meter | None, asked: PartySet | None) -> Asking[Release]:
        with entry.named():
            if entry.name in self.queries:
                return (yield from self.queries[entry.name].course(meter))
            check_drawn(asked)
            task, units = self.statistics[entry.name], self._units[entry.name]
            found = yield from engine.answered(task.job, task.common, units, meter, asked)
            return entry_release(task.common, task.share, *found, asked)


@contextmanager
def planned(plan: Plan, source: Any, whole: Common, account: "Account | None") -> Iterator[Tasks]:
    tasks = Tasks(plan, whole)
    with ExitStack() as cleanup:
        if len(plan.queries) < len(plan.entries):
            files = files_of(source) if plan.queries else source
            opened = engine.opened(files, plan.options, whole, account)
            tasks.table, tasks.whole = cleanup.enter_context(opened)
        for entry, share in zip(plan.entries, tasks.shares, strict=True):
            with entry.named():
                options, common = entry.statistic, entry.share_of(tasks.whole, share.budget)
                if isinstance(options, QueryOptions):
                    from dpcli.run.query.answer import prepared  # which loads sqlglot

                    query = prepared(entry.query, source, options, common, account)
                    tasks.queries[entry.name] = cleanup.enter_context(query)
                else:
                    assert tasks.table
                    common = with_real_names(common, tasks.table)
                    job = _job(options, common, tasks.table, plan)
                    tasks.statistics[entry.name] = Task(entry, share, common, job)
        if not plan.queries:
            sharing = (each for each in tasks.statistics.values() if each.common.shares_bounds)
            check_shared_bounds(tasks.whole, [each.job.request for each in sharing])
        yield tasks


def check_drawn(asked: Sized | None) -> None:
    if asked is not None and not len(asked):
        raise UsageError("its weight leaves nobody to answer for it. Raise weight, or drop it.")


def _job(statistic: Statistic[Any], common: Common, table: "Table", plan: Plan) -> Job:
    # A stand-in may well hold the very people of an entry's own public table.
    private = table if plan.options.public_data is None else None
    job = with_public_read(statistic, common, private).job(common, table)
    # No minimax rate is known for a part of a report, so nothing is spent on printing one.
    return replace(job, has_rate=False)


def check_shared_bounds(whole: Common, sharing: Sequence[Request]) -> None:
    columns = {column for request in sharing for column in request.columns}
    check_bounds_used(whole.bounds, columns)
    if whole.bounds.default and not columns:
        raise UsageError("No statistic has a use for the report's --bounds. Drop them.")
