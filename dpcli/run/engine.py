"""One run on one table: plan, read, charge, answer, release. This process plays every party."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.budget import Budget
from dpcli.core.errors import UsageError, log_unstored
from dpcli.core.models import Model
from dpcli.core.public_random import SEED_BITS, child_seed
from dpcli.core.queries import Asking, Query, Report, Result, Setting, together
from dpcli.core.records import Units
from dpcli.core.release import Record, Release
from dpcli.core.spans import PartySet
from dpcli.core.units import Ints
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.held import Held
from dpcli.privacy.mechanisms.exact import ExactSizes
from dpcli.privacy.meter import Meter, SpanMeter
from dpcli.privacy.parties import Parties
from dpcli.run.public_table import with_public_read
from dpcli.statistics.common import Common
from dpcli.statistics.course import conduct, public_setting
from dpcli.statistics.draft import Draft, make_release
from dpcli.statistics.header import with_real_names
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import RunOptions, Statistic

if TYPE_CHECKING:
    from dpcli.privacy.account import Account
    from dpcli.tables import Source, Table

# Stands between an estimator and the parties' own way of answering, to listen or to replay.
Relay = Callable[[Query, Callable[[Query], Report]], Report]
Course = Asking[tuple[Setting, Draft]]


def run(
    statistic: Statistic[Record],
    source: "Source",
    relay: Relay | None = None,
    unstored: Callable[[str], None] = log_unstored,
) -> Record:
    common, account = open_account(statistic, source)
    release = run_job(*read(statistic, source, common, account), account, relay)
    if account is not None:
        account.keep(release.to_dict(), unstored)
    return cast("Record", release)


def open_account(
    options: RunOptions, source: "Source", **more: Any
) -> tuple[Common, "Account | None"]:
    """The options as the ledger settles them, if there is one. It records them, and `more`."""
    common, ledger = options.common(), ledger_path(options.ledger)
    if ledger is None:
        if options.label is not None:
            raise UsageError("--label names a run in a ledger. Add --ledger FILE, or drop it.")
        return common, None

    # Only a run with a ledger pays for importing sqlite3.
    from dpcli.privacy.account import Account

    given = {"files": _file_names(source), **options.given(), **more}
    given.pop("ledger", None)
    given |= {name: _file_names(given[name]) for name in ("public_data", "join") if name in given}
    account = Account(ledger, options.name, given, _cost(common))
    common = options.common(account.neighbours)
    account.check(common.protection)
    return common, account


def ledger_path(given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """`--ledger`, or else the environment's."""
    return (os.environ.get("DPCLI_LEDGER") or None) if given is None else given


def read(
    statistic: Statistic[Any],
    source: "Source",
    common: Common | None = None,
    account: "Account | None" = None,
) -> tuple[Job, Common, Units]:
    with opened(source, statistic, common or statistic.common(), account) as (table, common):
        job = with_public_read(statistic, common, table).job(common, table)
        return job, common, table.summarise(job.request)


@contextmanager
def opened(
    source: "Source", options: RunOptions, common: Common, account: "Account | None"
) -> Iterator[tuple["Table", Common]]:
    # `simulate` runs jobs but reads no table, so it need not load polars.
    from dpcli.tables import open_table

    with open_table(source, options) as table:
        common = with_real_names(common, table)
        table.user_column, table.is_exact = common.user_col, common.budget is None
        if common.seed is not None:
            table.seed = common.seed
        if account is not None:
            account.check(common.protection, table.every_name)
        yield table, common


def run_job(
    job: Job,
    common: Common,
    units: Units,
    account: "Account | None" = None,
    relay: Relay | None = None,
) -> Release:
    meter = meter_of(common, units)
    course = answered(job, common, units, meter, relay=relay)
    ((setting, draft),) = run_together([course], meter, account)
    return make_release(common, setting, draft)


def meter_of(common: Common, units: Units) -> Meter | None:
    if common.budget is None:
        return None
    kind = SpanMeter if units.shuffled else Meter
    return kind(common.budget, len(_usable_sizes(common, units)))


def answered(
    job: Job,
    common: Common,
    units: Units,
    meter: Meter | None,
    asked: PartySet | None = None,
    relay: Relay | None = None,
) -> Course:
    """The job's course, among the `asked` parties or all. It pauses before each round of noise."""
    if common.budget is None:
        _check_finite(job, units)
    sizes, entropy = _usable_sizes(common, units), Entropy(common.seed)
    parties = Parties(
        units.data, sizes, common.budget, entropy, None, common.neighbours, units.row_counts, meter
    )
    course = conduct(job, common, setting_of(common, units), asked)
    try:
        queries = next(course)
        while True:
            yield []
            queries = course.send(
                [relay(each, parties.answer) if relay else parties.answer(each) for each in queries]
            )
    except StopIteration as end:
        return end.value


def run_together(
    courses: Sequence[Asking[Result]], meter: Meter | None, account: "Account | None"
) -> list[Result]:
    """The account is charged once: after every refusal that costs nothing, before any noise."""
    rounds = together(courses)
    try:
        next(rounds)
        if account is not None:
            account.charge()
        while True:
            rounds.send([])
    except StopIteration as end:
        return end.value
    except UsageError:
        # A refusal that follows from a noisy count costs only the noise that was drawn.
        if account is not None and meter is not None:
            account.settle(meter.most_spent())
        raise


def setting_of(common: Common, units: Units) -> Setting:
    sizes, roster = _usable_sizes(common, units), units.roster
    known_rows = None
    if roster is None or common.model == Model.NONE:
        known_rows = float(np.median(units.row_counts)) if common.by_user else 1
    else:
        sizes = roster.sizes if common.model.is_trusted else np.broadcast_to(1, len(sizes))
    seed = secrets.randbits(SEED_BITS) if common.seed is None else child_seed(common.seed, "public")
    setting = public_setting(common, sizes, seed, known_rows, units.site_names)
    return replace(setting, shuffled=units.shuffled)


def _cost(common: Common) -> Budget:
    if common.budget is None or common.seed is not None:
        flag = "--model none" if common.budget is None else "--seed"
        raise UsageError(
            f"{flag} is not private, so no ledger can account for it.\n"
            "Drop it, or run without --ledger and DPCLI_LEDGER."
        )
    return common.budget


def _file_names(source: "Source") -> list[str]:
    """Never a frame, which would put raw data in the ledger."""
    sources = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(each) for each in sources if isinstance(each, str | os.PathLike)]


def _usable_sizes(common: Common, units: Units) -> Ints:
    model = common.model
    if model.is_local and common.by_user and units.roster is not None:
        return units.roster.usable
    if model.is_local:
        return np.broadcast_to(1, len(units.row_counts))
    if model == Model.FEDERATED and units.site_sizes is not None:
        return units.site_sizes
    return np.array([len(units.row_counts)])


def _check_finite(job: Job, units: Units) -> None:
    """Without privacy or bounds nothing clips a vast number, and the mean would be nonsense."""
    if None not in job.request.bounds:
        return
    (sizes,) = ExactSizes().run(Held(units.data, np.array([len(units.row_counts)])), Entropy())
    sizes = sizes[-len(job.request.columns) :]  # past any indicators
    # The reader keeps one as the largest bound, which a unit's other rows then dilute.
    vast = LARGEST_BOUND / units.row_counts.max() / 2
    for name, bounds, size in zip(job.request.columns, job.request.bounds, sizes, strict=False):
        if bounds is None and size >= vast:
            raise UsageError(
                f"Column '{name}' holds a number too large to compute with, near ±1e100 or beyond. "
                "Clip it with --bounds LO:HI."
            )
