"""From a command's options to a job, for a collector that has no table to look at."""

import os
import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dpcli.core.bounds import parse_bounds
from dpcli.core.errors import FileError, MalformedError, UsageError, did_you_mean
from dpcli.core.models import Model
from dpcli.core.options import flag
from dpcli.core.public_data import PublicData
from dpcli.core.public_random import SEED_BITS
from dpcli.core.selection import Condition, Derived, Grouping, is_declared
from dpcli.run.public_table import with_public_read
from dpcli.statistics import STATISTICS
from dpcli.statistics.common import Common
from dpcli.statistics.header import Header, with_real_names, with_real_selection
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import RunOptions, Statistic
from dpcli.study.codec import decode, encode
from dpcli.study.messages import Member, Study

MODELS = (Model.USER_LDP, Model.FEDERATED)
# Stands for the id column where none is named: in a study, a party knows who it is.
PARTY = "(party)"


class ColumnsUnknownError(Exception):
    """The options leave the columns to the table, so the parties must be asked for them."""

    def __init__(self, taken: Collection[str]) -> None:
        self._taken = {name.casefold() for name in taken}

    def choices(self, reported: Sequence[str]) -> list[str]:
        """Those of the parties' columns that have no other role."""
        return [name for name in reported if name.casefold() not in self._taken]


@dataclass(frozen=True)
class NamedColumns(Header):
    """A header that believes every name. Each party looks the names up in its own file."""

    common: Common
    reported: Sequence[str] | None

    def find(self, name: str, flag: str) -> str:
        known = [*self.common.roles, *(self.reported or ()), *self.common.bounds.by_column]
        alike = [each for each in known if each.casefold() == name.casefold()]
        return name if name in (self.reported or ()) or not alike else alike[0]

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        unknown = ColumnsUnknownError(excluding)
        if self.reported is None:
            raise unknown
        return unknown.choices(self.reported)

    def has(self, name: str) -> bool:
        derived = {each.name for each in self.common.derived}
        return name in {*(self.reported or ()), *self.common.bounds.by_column} - derived


def statistic_of(study: Study) -> Statistic[Any]:
    declared = STATISTICS[study.command]
    known = {name for name, (each, _) in declared.declared().items() if not each.not_in_study}
    options = {name: study.options[name] for name in known & study.options.keys()}
    kinds: dict[str, Any] = {
        "by": tuple[Grouping, ...],
        "where": tuple[Condition, ...],
        "derive": tuple[Derived, ...],
        "feature_col": tuple[Grouping | str, ...],
        "keys": tuple[str, ...],
        "public_data": PublicData,
    }
    for name, kind in kinds.items():
        try:
            options |= {name: decode(kind, options[name])} if name in options else {}
        except MalformedError:
            raise FileError(f"The study's {flag(name)} was edited. Open a new study.") from None
    # The study's terms stand, whatever the defaults have become since it was opened.
    options |= {"model": study.model, "neighbours": study.neighbours.value}
    if isinstance(study, Member):
        options |= {"alpha": study.budget.alpha, "delta": study.budget.delta}
    return declared(**options)


def terms_of(study: Study) -> Common:
    common = common_of(statistic_of(study))
    if not isinstance(study, Member):
        return common
    if study.listed.shares_bounds:
        bounds = parse_bounds(study.listed.report_bounds)
        common = replace(common, bounds=bounds, shares_bounds=True)
    return replace(common, hides_sizes=study.hides_sizes)


def common_of(statistic: RunOptions) -> Common:
    models = [model for model in statistic.models if model in MODELS]
    if statistic.model not in (None, *models):
        raise UsageError(
            f"A study of {statistic.name} cannot have --model {statistic.model}. "
            f"Choose {' or '.join(models)}, where each party adds its own noise."
        )
    if not is_declared(statistic.groupings):
        raise UsageError("A study needs its keys declared, as in --by C=A,B or --by C=@keys.txt.")
    user, site = statistic.user_col, statistic.site_col
    model = statistic.model or (Model.FEDERATED if site else models[0])
    if statistic.model is None and model == Model.FEDERATED and user and not site:
        raise UsageError(
            f"The parties to a study of {statistic.name} are sites. To protect their users, add "
            "--site-col with any name.\nIf each user is a party, only single rows can be "
            "protected: type --model federated."
        )
    if user is None:
        if model == Model.USER_LDP or (site is None and statistic.rows_per_user is not None):
            user = PARTY
        elif site is None:
            site = PARTY
    return replace(statistic, model=model, user_col=user, site_col=site).common(in_study=True)


def options_of(statistic: Statistic[Any]) -> dict[str, Any]:
    """As a study keeps them."""
    if statistic.where:
        # Each condition is told from SQL once, so that it means the same in every round.
        common = common_of(statistic)
        where: Any = with_real_selection(common, NamedColumns(common, None)).where
        statistic = replace(statistic, where=where)
    return encode(with_public_read(statistic, common_of(statistic)).given())


def new_study(common: Common, options: dict[str, Any], parties: str | os.PathLike[str]) -> Study:
    from dpcli.tables import read_lines, spelled_ids

    assert common.budget is not None
    party_column = common.site_col or common.user_col
    return Study(
        id=secrets.token_hex(16),
        command=common.command,
        model="user-ldp" if common.model.is_local else "federated",
        budget=common.budget,
        party_column=None if party_column == PARTY else party_column,
        user_column=common.user_col if common.site_col else None,
        seed=secrets.randbits(SEED_BITS),
        options=options,
        parties=tuple(sorted({*spelled_ids(read_lines(parties, "--parties"))})),
        neighbours=common.neighbours,
        hides_sizes=common.hides_sizes,
        states_rosters=True,
    )


def check_target(study: Study) -> None:
    if (target := study.options.get("target")) is not None and target not in study.parties:
        hint = did_you_mean(target, study.parties)
        raise UsageError(f"--target '{target}' is not in --parties.{hint}")


def plan_job(study: Study, reported: Sequence[str] | None) -> Job:
    """`reported` are the parties' columns, once they have been asked."""
    common = terms_of(study)
    header = NamedColumns(common, reported)
    job = statistic_of(study).job(with_real_names(common, header), header)
    # No minimax rate is known for a part of a report, so nothing is spent on printing one.
    return replace(job, has_rate=False) if isinstance(study, Member) else job
