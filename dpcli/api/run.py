"""Running a job on one table, with this process playing every party."""

import secrets
from typing import Any

import numpy as np

from dpcli.api.job import Command, Job, Record, with_real_names
from dpcli.api.options import Common, Options, check_options, read_options
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.public_random import SEED_BITS, child_seed
from dpcli.core.queries import Setting, drive
from dpcli.core.units import Ints, Units
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties
from dpcli.tables import Source, open_table


def run(command: Command[Record], source: Source, options: Options, **own: Any) -> Record:
    common = check_options(command.name, options, command.models)
    with open_table(source, read_options(options)) as table:
        common = with_real_names(common, table)
        job = command.plan(common, table, **own)
        units = table.summarise(job.request)
    return run_job(job, common, units)


def run_job(job: Job[Record], common: Common, units: Units) -> Record:
    setting = setting_of(common, units)
    _check_assumed_range(job, setting, units)
    parties = Parties(units.data, setting.party_sizes, common.budget, Entropy(common.seed))
    return drive(job.estimate(setting), parties.answer)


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
