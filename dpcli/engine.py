"""One run on one table: plan, read, charge, answer, release. This process plays every party."""

import inspect
import os
import secrets
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.budget import Budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import SEED_BITS, child_seed
from dpcli.core.queries import Query, Report, Setting, drive
from dpcli.core.release import Record, Release
from dpcli.core.units import Cells, Entries, Ints, Rows, Units
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties
from dpcli.statistics.common import Common
from dpcli.statistics.course import conduct, public_setting
from dpcli.statistics.draft import make_release
from dpcli.statistics.job import Job, with_real_names
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.privacy.account import Account
    from dpcli.tables import Source

Keywords = ParamSpec("Keywords")
# Stands between an estimator and the parties' own way of answering, to listen or to replay.
Relay = Callable[[Query, Callable[[Query], Report]], Report]


Found = TypeVar("Found", bound=Release, covariant=True)


class PythonFunction(Protocol[Keywords, Found]):
    def __call__(
        self, source: "Source", *_: Keywords.args, **options: Keywords.kwargs
    ) -> Found: ...


def python_function(
    declared: Callable[Keywords, Statistic[Record]],
) -> PythonFunction[Keywords, Record]:
    """`dpcli.NAME`, whose keywords are the statistic's fields."""
    kind, signature = cast("type[Statistic[Record]]", declared), inspect.signature(declared)

    def function(source: "Source", *_: Keywords.args, **options: Keywords.kwargs) -> Record:
        signature.bind(source, *_, **options)
        return run(kind(**options), source)  # type: ignore[arg-type]

    first = inspect.Parameter("source", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    parameters = [first, *signature.parameters.values()]
    signature = signature.replace(parameters=parameters, return_annotation=kind.record)
    function.__signature__ = signature  # type: ignore[attr-defined]
    function.__module__ = "dpcli"
    function.__name__ = function.__qualname__ = kind.name.replace("-", "_")
    function.__doc__ = f"{kind.summary} The keywords are the flags of `dpcli {kind.name}`."
    return function


def run(statistic: Statistic[Record], source: "Source", relay: Relay | None = None) -> Record:
    common, ledger = statistic.common(), ledger_path(statistic.ledger)
    if ledger is None:
        return cast("Record", run_job(*read(statistic, source), relay=relay))

    # Only a run with a ledger pays for importing sqlite3.
    from dpcli.privacy.account import Account

    given = {"files": _file_names(source), **statistic.given()}
    given.pop("ledger", None)
    account = Account(ledger, statistic.name, given, _cost(common))
    common = statistic.common(account.neighbours)
    account.check(common.protection)
    release = run_job(*read(statistic, source, common, account), account, relay)
    account.keep(release)
    return cast("Record", release)


def ledger_path(given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """`--ledger`, or else the environment's."""
    return (os.environ.get("DPCLI_LEDGER") or None) if given is None else given


def read(
    statistic: Statistic[Any],
    source: "Source",
    common: Common | None = None,
    account: "Account | None" = None,
) -> tuple[Job, Common, Units]:
    # `simulate` runs jobs but reads no table, so it need not load polars.
    from dpcli.tables import open_table

    with open_table(source, statistic) as table:
        common = with_real_names(common or statistic.common(), table)
        if account is not None:
            account.check(common.protection, table.every_name)
        job = statistic.plan(common, table)
        return job, common, table.summarise(job.request)


def run_job(
    job: Job,
    common: Common,
    units: Units,
    account: "Account | None" = None,
    relay: Relay | None = None,
) -> Release:
    """The account is charged once: after every refusal that costs nothing, before any noise."""
    if common.budget is None:
        _check_finite(job, units)
    sizes = _usable_sizes(common, units)
    entropy = Entropy(common.seed)
    parties = Parties(
        units.data, sizes, common.budget, entropy, None, common.neighbours, units.row_counts
    )

    def answer(query: Query) -> Report:
        if account is not None:
            account.charge()
        return relay(query, parties.answer) if relay else parties.answer(query)

    course = conduct(
        job, common, setting_of(common, units), partial(_check_assumed_range, job, units)
    )
    try:
        return make_release(common, *drive(course, answer))
    except UsageError:
        # A refusal that follows from a noisy count costs only that count.
        if account is not None and parties.meter is not None:
            account.settle(parties.meter.most_spent())
        raise


def setting_of(common: Common, units: Units) -> Setting:
    sizes, roster = _usable_sizes(common, units), units.roster
    if roster is None or common.model == Model.NONE:
        median_rows = float(np.median(units.row_counts))
    else:
        sizes = roster.sizes if common.model.is_trusted else np.broadcast_to(1, len(sizes))
        median_rows = roster.median_rows
    seed = secrets.randbits(SEED_BITS) if common.seed is None else child_seed(common.seed, "public")
    return public_setting(common, sizes, seed, median_rows, units.site_names)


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
    if common.all_answer and units.roster is not None:
        return units.roster.usable
    if model.is_local:
        return np.broadcast_to(1, len(units.row_counts))
    if model == Model.FEDERATED and units.site_sizes is not None:
        return units.site_sizes
    return np.array([len(units.row_counts)])


def _check_assumed_range(job: Job, units: Units) -> None:
    """The one exact look at the values. The release says that it was taken."""
    if any(units.beyond_unit_range):
        name = job.request.columns[units.beyond_unit_range.index(True)]
        raise UsageError(
            f"Column '{name}' lies outside [-1, 1], and there are too few units at this α to find "
            "its range privately.\nDeclare a range that you know without looking at the data, "
            "such as --bounds 0:100."
        )


def _check_finite(job: Job, units: Units) -> None:
    """Without privacy or bounds nothing clips an infinity, and the mean would be nonsense."""
    if None not in job.request.bounds:
        return
    data = units.data
    if isinstance(data, Entries):
        data = data.value[:, None]
    elif isinstance(data, Cells):
        data = data.sums
    sizes = np.abs(data.values if isinstance(data, Rows) else data).max(axis=0, initial=0)
    # The reader keeps an infinity as the largest bound, which a unit's other rows then dilute.
    infinite = LARGEST_BOUND / units.row_counts.max() / 2
    for name, bounds, size in zip(job.request.columns, job.request.bounds, sizes, strict=False):
        if bounds is None and size >= infinite:
            raise UsageError(f"Column '{name}' holds an infinity. Clip it, as with --bounds 0:100.")
