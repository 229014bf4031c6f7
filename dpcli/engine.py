"""One run on one table: plan, read, charge, answer, release. This process plays every party."""

import inspect
import os
import secrets
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.budget import Budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import SEED_BITS, child_seed
from dpcli.core.queries import Query, Report, Setting, drive
from dpcli.core.release import Record, Release
from dpcli.core.units import Entries, Ints, Rows, Units
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties
from dpcli.statistics.common import Common
from dpcli.statistics.draft import make_release
from dpcli.statistics.job import Job, with_real_names
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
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
    account = Account(ledger, statistic.name, given, _cost(common), common.protection)
    release = run_job(*read(statistic, source), account.charge, relay)
    account.keep(release)
    return cast("Record", release)


def ledger_path(given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """`--ledger`, or else the environment's."""
    return (os.environ.get("DPCLI_LEDGER") or None) if given is None else given


def read(statistic: Statistic[Any], source: "Source") -> tuple[Job, Common, Units]:
    # `simulate` and `audit` run jobs but read no table, so they need not load polars.
    from dpcli.tables import open_table

    common = statistic.common()
    with open_table(source, statistic) as table:
        common = with_real_names(common, table)
        job = statistic.plan(common, table)
        return job, common, table.summarise(job.request)


def run_job(
    job: Job,
    common: Common,
    units: Units,
    pay: Callable[[], None] = lambda: None,
    relay: Relay | None = None,
) -> Release:
    """`pay` is called once: after every refusal that costs nothing, and before any noise."""
    setting = setting_of(common, units)
    whole = Allowance.whole(setting)
    if common.budget is None:
        _check_finite(job, units)
    elif job.assumes_range(whole):
        _check_assumed_range(job, units)
    parties = Parties(units.data, setting.party_sizes, common.budget, Entropy(common.seed))
    pay_once = cache(pay)

    def answer(query: Query) -> Report:
        pay_once()
        return relay(query, parties.answer) if relay else parties.answer(query)

    draft = drive(job.estimate(whole), answer)
    pay_once()  # an estimator that asks nothing still leaves a record
    return make_release(common, setting, draft)


def setting_of(common: Common, units: Units) -> Setting:
    """The public facts about a table. Nothing else exact may reach an estimator."""
    rows = (common.rows_per_user or float(np.median(units.row_counts))) if common.by_user else 1
    seeded = common.seed is not None
    return Setting(
        model=common.model,
        budget=common.budget,
        party_sizes=_party_sizes(common.model, units),
        seed=child_seed(common.seed or 0, "public") if seeded else secrets.randbits(SEED_BITS),
        rows_per_unit=rows,
        site_names=units.site_names if common.model == Model.FEDERATED else (),
    )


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


def _party_sizes(model: Model, units: Units) -> Ints:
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
    sizes = np.abs(data.values if isinstance(data, Rows) else data).max(axis=0, initial=0)
    # The reader keeps an infinity as the largest bound, which a unit's other rows then dilute.
    infinite = LARGEST_BOUND / units.row_counts.max() / 2
    for name, bounds, size in zip(job.request.columns, job.request.bounds, sizes, strict=True):
        if bounds is None and size >= infinite:
            raise UsageError(f"Column '{name}' holds an infinity. Clip it, as with --bounds 0:100.")
