"""Running a job on one table, with this process playing every party."""

import os
import secrets
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from dpcli.api.job import Command, Job, Record, with_real_names
from dpcli.api.options import Common, Options, check_options, read_options
from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.budget import Budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import SEED_BITS, child_seed
from dpcli.core.queries import Query, Report, Setting, drive
from dpcli.core.units import Entries, Ints, Rows, Units
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.ledger_protection import ROW, USER, USER_AT_SITE, Protection
from dpcli.privacy.parties import Parties

if TYPE_CHECKING:
    from dpcli.tables import Source


def run(command: Command[Record], source: "Source", options: Options, **own: Any) -> Record:
    common = check_options(command.name, options, command.models)
    ledger = ledger_path(options.get("ledger"))
    if ledger is None:
        return run_job(*_read(command, common, source, options, own))
    # Only a run with a ledger pays for importing sqlite3.
    from dpcli.privacy.ledger_run import Account

    given = {"files": _file_names(source), **options, **own, "progress": None, "ledger": None}
    account = Account(ledger, command.name, given, _cost(common), _protection(common))
    job, common, units = _read(command, common, source, options, own)
    release = run_job(job, common, units, account.charge)
    account.keep(release)
    return release


def ledger_path(given: str | os.PathLike[str] | None) -> str | os.PathLike[str] | None:
    """`--ledger`, or else the environment's."""
    return (os.environ.get("DPCLI_LEDGER") or None) if given is None else given


def run_job(
    job: Job[Record], common: Common, units: Units, pay: Callable[[], None] = lambda: None
) -> Record:
    """`pay` is called once: after every refusal that costs nothing, and before any noise."""
    setting = setting_of(common, units)
    _check_assumed_range(job, setting, units)
    _check_finite(job, setting, units)
    parties = Parties(units.data, setting.party_sizes, common.budget, Entropy(common.seed))
    pay_once = cache(pay)

    def answer(query: Query) -> Report:
        pay_once()
        return parties.answer(query)

    release = drive(job.estimate(setting), answer)
    pay_once()  # an estimator that asks nothing still leaves a record
    return release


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


def _read(
    command: Command[Record],
    common: Common,
    source: "Source",
    options: Options,
    own: dict[str, Any],
) -> tuple[Job[Record], Common, Units]:
    # A study's collector plans jobs but reads no table, so it need not load polars.
    from dpcli.tables import open_table

    with open_table(source, read_options(options)) as table:
        common = with_real_names(common, table)
        job = command.plan(common, table, **own)
        return job, common, table.summarise(job.request)


def _cost(common: Common) -> Budget:
    if common.budget is None or common.seed is not None:
        flag = "--model none" if common.budget is None else "--seed"
        raise UsageError(
            f"{flag} is not private, so no ledger can account for it.\n"
            "Drop it, or run without --ledger and DPCLI_LEDGER."
        )
    return common.budget


def _protection(common: Common) -> Protection:
    if not common.by_user:
        return Protection(ROW)
    return Protection(USER_AT_SITE if common.site_col else USER, common.user_col, common.site_col)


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


def _check_assumed_range(job: Job[Record], setting: Setting, units: Units) -> None:
    """The one exact look at the values. The release says that it was taken."""
    if setting.model == Model.NONE or None not in job.request.bounds:
        return
    if job.assumes_range(setting) and any(units.beyond_unit_range):
        name = job.request.columns[units.beyond_unit_range.index(True)]
        raise UsageError(
            f"Column '{name}' lies outside [-1, 1], and there are too few units at this α to find "
            "its range privately.\nDeclare a range that you know without looking at the data, "
            "such as --bounds 0:100."
        )


def _check_finite(job: Job[Record], setting: Setting, units: Units) -> None:
    """Without privacy or bounds nothing clips an infinity, and the mean would be nonsense."""
    if setting.model != Model.NONE or None not in job.request.bounds:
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
