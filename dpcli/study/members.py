"""A plan as a study: each statistic is a study of its own, with its part of the budget."""

import os
from dataclasses import replace
from typing import Any

from msgspec import structs

from dpcli.core.errors import FileError, MalformedError, UsageError, require
from dpcli.core.options import flag
from dpcli.core.public_random import child_seed
from dpcli.core.spans import listed
from dpcli.run.report.plan import Entry, Plan, ReportOptions
from dpcli.run.report.tasks import check_drawn, check_shared_bounds
from dpcli.run.shares import share_out
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.statistic import Statistic
from dpcli.study.codec import decode, encode
from dpcli.study.conversation import everyone, rounds_at_most
from dpcli.study.design import (
    PARTY,
    ColumnsUnknownError,
    check_target,
    common_of,
    new_study,
    options_of,
    plan_job,
    statistic_of,
)
from dpcli.study.messages import Listed, Member, Message, Study


class KeptPlan(Message, frozen=True):
    """The options of a report's study."""

    title: str
    labels: dict[str, dict[str, str]]
    statistics: tuple[Listed, ...]


def study_of(plan: Plan, parties: str | os.PathLike[str], rounds: int | None) -> Study:
    """The division is kept with it, so that no upgrade can give a user to a second statistic."""
    _check_usable(plan.options)
    whole = common_of(plan.options)
    study = new_study(whole, {}, parties)
    # A party's ledger adds up α and δ, so it could not account for a shared ρ.
    shares = plan.shares(whole, may_pool=False)
    groups: list[Any] = [None] * len(shares)
    if whole.model.is_local:
        dealt = share_out(everyone(study), shares, child_seed(study.seed, "entries"))
        groups = [tuple(sorted(listed(each).tolist())) for each in dealt]
    kept, bounds = [], encode(plan.options.bounds)
    for entry, share, drawn in zip(plan.entries, shares, groups, strict=True):
        assert share.budget is not None
        with entry.named():
            check_drawn(drawn)
            command, options = entry.statistic.name, _options(entry, rounds)
            each = Listed(entry.name, command, options, entry.weight, share.budget, drawn, bounds)
            kept.append(_with_rounds(study, each))
    _check_bounds(whole, [_member(study, each) for each in kept])
    labels = {column: dict(table) for column, table in plan.labels.items()}
    return structs.replace(
        study,
        options=encode(KeptPlan(plan.title, labels, tuple(kept))),
        rounds_at_most=max(each.rounds_at_most or 0 for each in kept),
    )


def _check_usable(options: ReportOptions) -> None:
    for name in options.given():
        if reason := options.declared()[name][0].not_in_study:
            raise UsageError(f"study open has no use for the plan's {name}: {reason}.")


def _options(entry: Entry, rounds: int | None) -> dict[str, Any]:
    statistic = entry.statistic
    assert isinstance(statistic, Statistic)
    # The stand-in for an id column is not an option, and no public table has it.
    ids: Any = {
        name: None for name in ("user_col", "site_col") if getattr(statistic, name) == PARTY
    }
    return options_of(replace(statistic, rounds=rounds or statistic.rounds, **ids))


def _with_rounds(study: Study, each: Listed) -> Listed:
    member = _member(study, each)
    check_target(member)
    try:
        plan_job(member, None)
    except ColumnsUnknownError:
        keys = ("value_col", "feature_col")
        known = (flag(key) for key in keys if key in STATISTICS[each.command].declared())
        raise UsageError(
            "the parties agree to a whole report at once, so it must name its columns. "
            f"Give {' and '.join(known)}."
        ) from None
    return structs.replace(each, rounds_at_most=rounds_at_most(member))


def _check_bounds(whole: Common, members: list[Member]) -> None:
    sharing = (each for each in members if each.listed.shares_bounds)
    check_shared_bounds(whole, [plan_job(each, None).request for each in sharing])


def _member(study: Study, each: Listed) -> Member:
    own = {name: getattr(each, name) for name in ("command", "budget", "options", "rounds_at_most")}
    own["seed"] = child_seed(study.seed, f"entry {each.name}")
    return Member(**structs.asdict(study) | own, listed=each)


def kept_plan(study: Study) -> KeptPlan:
    try:
        kept = decode(KeptPlan, study.options)
        require(all(each.command in STATISTICS for each in kept.statistics), "unknown command")
    except MalformedError:
        raise FileError(
            "This dpcli cannot read the study's plan. Upgrade it, or restore study.json."
        ) from None
    return kept


def members_of(study: Study) -> list[Member]:
    return [_member(study, each) for each in kept_plan(study).statistics]


def entry_of(member: Member) -> Entry:
    return Entry(member.listed.name, statistic_of(member), member.listed.weight)


def plan_of(study: Study, out: str) -> Plan:
    """For writing the report's folder."""
    kept, entries = kept_plan(study), list(map(entry_of, members_of(study)))
    return Plan(ReportOptions(out=out), entries, (), kept.title, kept.labels)
