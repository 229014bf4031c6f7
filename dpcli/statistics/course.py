"""The course of every run, on one table or in a study: learn the sizes, and then estimate."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting, timed
from dpcli.core.rounds import Clock, Rounds
from dpcli.core.spans import PartySet
from dpcli.core.units import Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.row_counts import rounds_for_rows, with_rows
from dpcli.estimators.primitives.sizes import with_sizes, with_usable_share
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft
from dpcli.statistics.job import Job


def public_setting(
    common: Common, roster: Ints, seed: int, median_rows: float | None, site_names: Sequence[str]
) -> Setting:
    """What may be known before any query. Nothing else that is exact reaches an estimator.

    `roster` has the units that each party lists. Where sizes are hidden, only its length is used.
    """
    model, hidden = common.model, common.hides_sizes
    rows = (common.rows_per_user or (None if hidden else median_rows)) if common.by_user else 1
    exact_rows = median_rows if common.by_user else common.users_are_sites
    facts = {
        "columns": True,
        "users": not hidden or common.users_are_sites,
        "rows_per_user": exact_rows and not hidden and not common.rows_per_user,
        "sites": model == Model.FEDERATED,
        "participants": model.is_local and not common.all_answer,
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
    job: Job,
    common: Common,
    setting: Setting,
    check_range: Callable[[], None] | None = None,
    parties: PartySet | None = None,
) -> Asking[tuple[Setting, Draft]]:
    """`check_range` refuses a table that lies outside the assumed range. A study has none."""
    clock = Clock(math.inf if common.rounds is None else common.rounds)
    whole = Allowance.whole(replace(setting, clock=clock), parties)
    check_rounds(clock.left, rounds_of(job, common, whole))
    return timed(_course(job, common, whole, check_range), clock)


def rounds_of(job: Job, common: Common, whole: Allowance) -> Rounds:
    """The job's own, and those in which it must first learn how many units are usable."""
    own, counts = job.rounds(whole), whole.setting.counted and job.plans_by_size
    # Against a public roster the count only sharpens a plan, and one round has none.
    counting = Rounds(
        int(counts and common.hides_sizes), int(counts and (common.hides_sizes or own.usual > 1))
    )
    rows = Rounds(0, _rounds_for_rows(common, whole))
    return own.plus(counting).plus(rows).plus(_asks_if_usable(job, common))


def _rounds_for_rows(common: Common, whole: Allowance) -> int:
    return rounds_for_rows(whole) * (common.relies_on_rows and whole.setting.rows_per_unit is None)


def check_rounds(limit: float, needed: Rounds) -> None:
    if limit < needed.least:
        raise UsageError(
            f"These options need --rounds {needed.least} or more.\nRaise it, or spare a round: "
            "declare the columns, their bounds or a cap, and leave --method to auto."
        )


def _asks_if_usable(job: Job, common: Common) -> bool:
    return common.all_answer and not job.request.empty_units


def _course(
    job: Job, common: Common, whole: Allowance, check_range: Callable[[], None] | None
) -> Asking[tuple[Setting, Draft]]:
    rest, needed = whole, job.rounds(whole)
    # All that can be refused from public facts is refused before the first query, at no cost.
    if (
        common.budget is not None
        and not common.hides_sizes
        and job.assumes_range(whole)
        and check_range
    ):
        check_range()
    stages = []
    can_count = common.hides_sizes or whole.rounds > needed.usual + _rounds_for_rows(common, whole)
    if whole.setting.counted and job.plans_by_size and can_count:
        next(job.estimate(whole), None)
        rest = yield from with_sizes(whole)
        stages = [whole.less(rest).stage("counted the usable units")] * (rest is not whole)
    elif _asks_if_usable(job, common):
        next(job.estimate(whole), None)
        rest = yield from with_usable_share(whole)
        stages = [whole.less(rest).stage("said whether they have a row that passes")]
    wants_rows = common.relies_on_rows or (common.hides_sizes and job.has_rate)
    # A density asks of T only whether to look for a ball, which takes rounds of its own.
    roughly = common.command == "density"
    spare = rest.rounds - (needed.least if common.relies_on_rows and not roughly else needed.usual)
    if whole.setting.rows_per_unit is None and wants_rows and spare >= rounds_for_rows(rest):
        rest = yield from with_rows(rest, roughly, common.relies_on_rows)
    setting = rest.setting
    if common.budget is not None and job.assumes_range(rest):
        setting = _with_assumed_range(job, common, setting, check_range)
    draft = yield from job.estimate(rest)
    return setting, replace(draft, stages=[*stages, *draft.stages])


def _with_assumed_range(
    job: Job, common: Common, setting: Setting, check_range: Callable[[], None] | None
) -> Setting:
    if common.hides_sizes:
        name = job.request.columns[job.request.bounds.index(None)]
        raise UsageError(
            f"By a noisy count, there are too few units at this α to find the range of '{name}' "
            "privately.\nDeclare one that you know without looking, such as --bounds 0:100."
        )
    if check_range is None:
        return setting
    check_range()
    return replace(setting, public=(*setting.public, "range"))
