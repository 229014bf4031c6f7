"""The course of every run, on one table or in a study: learn the sizes, and then estimate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting, timed, together
from dpcli.core.rounds import ONE_ROUND, Clock, Rounds
from dpcli.core.spans import PartySet
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import NoRangeError
from dpcli.estimators.primitives.row_counts import rounds_for_rows, with_rows
from dpcli.estimators.primitives.sizes import ASKED_IF_USABLE, measure_usable, with_sizes
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft
from dpcli.statistics.job import Job


def public_setting(
    common: Common, roster: Ints, seed: int, known_rows: float | None, site_names: Sequence[str]
) -> Setting:
    """What may be known before any query. Nothing else that is exact reaches an estimator.

    `roster` has the units that each party lists. Where sizes are hidden, only its length is used.
    `known_rows` is T where that is no secret: without privacy, or in generated data.
    """
    model, hidden = common.model, common.hides_sizes
    rows = (common.rows_per_user or known_rows) if common.by_user else 1
    facts = {
        "columns": True,
        "users": not hidden or common.users_are_sites,
        "sites": model == Model.FEDERATED,
    }
    return Setting(
        model=model,
        budget=common.budget,
        party_sizes=np.ones(len(roster), np.int64) if hidden else roster,
        seed=seed,
        rows_per_unit=rows,
        site_names=site_names if model == Model.FEDERATED else (),
        neighbours=common.neighbours,
        roster=None if hidden else roster,
        counted=model.is_trusted,
        public=tuple(name for name, is_public in facts.items() if is_public),
    )


def conduct(
    job: Job, common: Common, setting: Setting, parties: PartySet | None = None
) -> Asking[tuple[Setting, Draft]]:
    clock = Clock(math.inf if common.rounds is None else common.rounds)
    whole = Allowance.whole(replace(setting, clock=clock), parties)
    if common.budget is not None and not common.hides_sizes:
        job.check_searchable(whole)
    check_rounds(clock.left, rounds_of(job, common, whole))
    return timed(_course(job, common, whole), clock)


def rounds_of(job: Job, common: Common, whole: Allowance) -> Rounds:
    """The job's own, and those in which it first learns how many units are usable, and T."""
    own, counts = job.rounds(whole), whole.setting.counted and job.plans_by_size
    # The count only sharpens a plan, and one round has none.
    counting = Rounds(0, int((counts or _asks_if_usable(job, common)) and own.usual > 1))
    if counts and common.hides_sizes and job.needs_size:
        counting = ONE_ROUND
    return own.plus(counting).plus(Rounds(0, _rounds_for_rows(common, whole)))


def _rounds_for_rows(common: Common, whole: Allowance) -> int:
    return rounds_for_rows(whole) * (common.relies_on_rows and whole.setting.rows_per_unit is None)


def check_rounds(limit: float, needed: Rounds) -> None:
    if limit < needed.least:
        raise UsageError(
            f"These options need --rounds {needed.least} or more.\nRaise it, or spare a round: "
            "declare the columns, their bounds or a cap, and leave --method to auto."
        )


def _asks_if_usable(job: Job, common: Common) -> bool:
    return common.model.is_local and not (job.request.empty_units or job.counts_usable)


def _course(job: Job, common: Common, whole: Allowance) -> Asking[tuple[Setting, Draft]]:
    needed, rest, stages = job.rounds(whole), whole, []
    has_spare = whole.rounds > needed.usual + _rounds_for_rows(common, whole)
    must_count = common.hides_sizes and job.needs_size
    # All that can be refused from public facts is refused before the first query, at no cost.
    next(job.estimate(whole), None)
    if whole.setting.counted and job.plans_by_size and (must_count or has_spare):
        rest = yield from with_sizes(whole)
        if rest is not whole:
            stages.append(whole.less(rest).stage("counted the usable units"))
        if common.hides_sizes:
            job.check_searchable(rest, counted=rest is not whole)
    counting: list[Asking[Any]] = []
    if _asks_if_usable(job, common):
        asked, rest = whole.take(ASKED_IF_USABLE)
        stages.append(asked.stage("said whether they have a value"))
        counting = [measure_usable(asked)]
        if has_spare:
            yield from counting.pop()
    spare = rest.rounds - (needed.least if common.relies_on_rows else needed.usual)
    wants_rows = common.relies_on_rows or job.has_rate
    if whole.setting.rows_per_unit is None and wants_rows and spare >= rounds_for_rows(rest):
        before, rest = rest, (yield from with_rows(rest, common.relies_on_rows))
        stages.append(before.less(rest).stage("measured the rows of a user"))
    try:
        *_, draft = yield from together([*counting, job.estimate(rest)])
    except NoRangeError as error:
        if error.place is None:
            raise
        raise NoRangeError(column=job.request.columns[error.place]) from None
    return rest.setting, replace(draft, stages=[*stages, *draft.stages])
