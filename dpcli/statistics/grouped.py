"""What the statistics that take `--by` share: their options, their groups and their release."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.bounds import Bounds, is_endless
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, Stage, warning
from dpcli.core.options import DATA, option, switch
from dpcli.core.periods import UNITS
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking, together
from dpcli.core.release import Estimate, Release
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.core.selection import (
    MOST_GROUPS,
    Group,
    Grouping,
    count_groups,
    is_declared,
    parse_groupings,
    with_other,
)
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, cap_size, counted_between, named_limits
from dpcli.statistics.inference import Inference
from dpcli.statistics.informed import steering_notes
from dpcli.statistics.job import Job
from dpcli.statistics.pull import fit_limits
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups

By = str | Sequence[str] | Mapping[str, Any] | None
# Takes a part of the allowance, the groups and the number of a column.
Estimator = Callable[["Allowance", "FoundGroups", int], Asking["Figures"]]

SWAMPED_FIGURES = (
    "noise hides every figure. More users, fewer groups or a larger --alpha would help."
)


def swamped(estimates: Sequence[Estimate], more: str = "") -> Note:
    """For a release whose figures are all lost."""
    unbounded = any(each.bounds is None and is_endless(each.interval) for each in estimates)
    return warning("noise-dominates", SWAMPED_FIGURES + " So might --bounds." * unbounded + more)


def chosen_note(common: Common, needed: float, any_chosen: bool, remedy: str) -> Note:
    """For keys that were chosen privately."""
    units = "users" if common.by_user else "rows"
    site = " at one site" if common.model == Model.FEDERATED else ""
    more = ", and more if they are in many groups" if common.by_user else ""
    needs = f"A group needs about {math.ceil(needed):,} {units}{site}{more}."
    if any_chosen:
        return Note("rare-groups", f"Rare groups are left out. {needs}")
    return warning(
        "no-groups", f"no group was chosen, as rare groups are left out. {needs} {remedy}"
    )


@dataclass(frozen=True, kw_only=True)
class Grouped(Statistic[Release]):
    by: By = option(
        "C[=KEYS]",
        DATA,
        "One result a group. KEYS: A,B, 1..12, 2024-01..2024-06 or @FILE. C:month for dates.",
        repeatable=True,
        all_at_once=True,
        check=parse_groupings,
        read_lists=parse_groupings,
    )
    other: bool | None = switch(DATA, "With one --by: a group for all other rows.")

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        by = cast("tuple[Grouping, ...]", self.by or ())
        return with_other(by) if self.other else by

    @property
    def selects(self) -> bool:
        return True

    def check_figure(self) -> None:
        if not self.by:
            raise UsageError("--plot draws groups. Add --by, or drop it.")


def of_option(help: str) -> Any:
    return option("rows|users", DATA, help, choices=["rows", "users"])


def check_of(common: Common, of: str | None, flag: str = "--of users") -> None:
    if of == "users" and common.user_col is None:
        raise UsageError(f"{flag} needs --user-col, the column that says whose a row is.")
    if of == "users" and not common.by_user:
        raise UsageError(
            f"{flag} needs users to be protected, and this protects rows.\n"
            "Use --model user-cdp or user-ldp, or federated with --site-col."
        )


@dataclass(frozen=True)
class Question:
    """A grouped statistic, with an estimate for each group, each name and each part."""

    common: Common
    request: Request
    names: Sequence[str]
    estimator: Estimator
    rounds: Callable[[Allowance], Rounds]  # of the estimator
    method: str
    estimand: str
    # What tells a group's estimates apart, as fields of each: its quantile, or its bin.
    parts: Sequence[Mapping[str, Any]] = ({},)
    numbers: int = 1  # that a unit gives for each of those
    sampled: bool = False  # without privacy, the interval is for sampling error
    within_bounds: bool = False  # the figures lie where the values do
    capped: str = "weight"  # the title's word for what a cap limits
    keys_share: float = 0.4  # of the budget, for choosing the groups
    needs_size: bool = False
    searches: int = 1  # for the size of values that have no bounds
    of_formula: bool = False  # a name is no column, and a cap is in no column's units
    inference: Inference | None = None
    public: Sequence[PublicColumn] | None = None  # for each name

    def job(self, plans_by_size: bool) -> Job:
        """Refuses what cannot be asked."""
        common = self.common
        if count_groups(common.by) * len(self.parts) > MOST_GROUPS:
            raise UsageError(f"This asks for over {MOST_GROUPS:,} figures. Ask for fewer.")
        has_delta = bool(common.budget and common.budget.delta)
        if common.budget and not has_delta and not is_declared(common.by):
            column, period = next((each.column, each.period) for each in common.by if not each.keys)
            keys = (
                f"{column}={UNITS[period]}"
                if period
                else f"{column}=A,B or --by {column}=@keys.txt"
            )
            choose = (
                ""
                if common.model.is_local
                else ", or add --delta 1e-6 to have them chosen privately"
            )
            raise UsageError(
                f"The keys of '{column}' would tell who is in the table.\n"
                f"Declare them, as in --by {keys}{choose}."
            )
        # The number of units also tells whether δ is too large.
        return Job(
            self.request,
            self._estimate,
            self._can_search,
            self._rounds,
            plans_by_size=plans_by_size or has_delta,
            needs_size=self.needs_size,
            has_rate=False,
        )

    def _can_search(self, whole: Allowance) -> bool:
        from dpcli.estimators.primitives.clip import can_search

        return not self.searches or can_search(whole.divide(len(self.names) * self.searches)[0])

    def _rounds(self, whole: Allowance) -> Rounds:
        return self.rounds(whole).plus(not is_declared(self.common.by))

    def _estimate(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.primitives.capped import check_width
        from dpcli.estimators.primitives.clip import in_column
        from dpcli.estimators.primitives.groups import find_groups

        found, every = (yield from find_groups(whole, self.common.by, self.keys_share)), []
        if found.groups:
            check_width(whole, len(found.groups) * len(self.parts) * self.numbers)
            count = len(self.names)
            parts = [found.rest] * count if whole.model == Model.NONE else found.rest.divide(count)
            apart = count > 1 and not self.of_formula
            asking = [
                self.estimator(part, found.with_value(at) if apart else found, at)
                for at, part in enumerate(parts)
            ]
            if self._are_columns:
                asking = [in_column(*each) for each in enumerate(asking)]
            every = yield from together(asking)
        estimates = self._estimates(found.groups, every)
        stages = [stage for figures in every[:1] for stage in figures.stages]
        if len(every) > 1 and self.common.budget:
            what = "columns" if self._are_columns else "figures"
            stages.insert(
                0, Stage(f"Each of {len(every)} {what} got an equal part. For the first:")
            )
        draft = Draft(
            method="direct" if whole.model == Model.NONE else self.method,
            estimand=self.estimand,
            limits=self._limits(every),
            estimates=estimates,
            minimax=None,
            stages=[*found.stages, *stages],
            notes=[
                *self._group_notes(found, estimates),
                *(steering_notes(self.public, self.names, estimates) if self.public else ()),
            ],
            sampled=self.sampled,
        )
        if self.inference is None:
            return draft
        samplings = [
            figures.samplings[place]
            for place in range(len(found.groups))
            for figures in every
            if not math.isnan(figures.values[place])
        ]
        bounds = dict(zip(self.names, self._ranges(every), strict=False))
        return self.inference.extended(draft, samplings, bounds)

    @property
    def _are_columns(self) -> bool:
        return tuple(self.names) == self.request.columns

    @property
    def _declared(self) -> Sequence[Bounds | None]:
        return self.request.bounds if self._are_columns else [None] * len(self.names)

    def _ranges(self, every: Sequence[Figures]) -> list[Bounds | None]:
        """What each column's values were clipped to."""
        pairs = zip(every, self._declared, strict=False)
        return [each.counted_between or ends for each, ends in pairs]

    def _limits(self, every: Sequence[Figures]) -> str | None:
        if self.of_formula:
            return fit_limits(self.common, any(each.cap and each.cap.binds for each in every), None)
        named = dict(zip(self.names, every, strict=False))
        caps = {
            name: cap_size([each.cap.size], each.cap.power == 2 and len(each.values) > 1)
            for name, each in named.items()
            if each.cap and each.cap.binds
        }
        unit = "user" if self.common.by_user else "row"
        between = counted_between({name: each.counted_between for name, each in named.items()})
        if between and not self.within_bounds:
            return f"with a {unit}'s {self.capped} {between}"
        limits = (
            between,
            named_limits(caps, len(named), f"with a {unit}'s {self.capped} capped at"),
        )
        return ", ".join(filter(None, limits)) or None

    def _estimates(self, groups: Sequence[Group], every: Sequence[Figures]) -> list[Estimate]:
        columns, count = [each.column for each in self.common.by], len(self.parts)
        by_name = [
            list(
                zip(
                    *(a.tolist() for a in (each.values, each.errors, each.intervals, each.lost)),
                    strict=True,
                )
            )
            for each in every
        ]
        caps = [
            each.cap.size if each.cap and each.cap.binds and not self.of_formula else None
            for each in every
        ]
        # A range that was found for a total is of the units' sums, and clips no value.
        columns_found = list(
            zip(self.names, by_name, self._ranges(every), self._declared, caps, strict=False)
        )
        return [
            Estimate(
                name=name,
                estimate=value,
                std_error=error,
                interval=tuple(interval),
                worst_case_interval=tuple(interval),
                group=dict(zip(columns, group, strict=True)) or None,
                bounds=bounds if self.within_bounds else declared,
                cap=cap,
                lost=lost,
                **part,
            )
            for place, group in enumerate(groups)
            for name, rows, bounds, declared, cap in columns_found
            for part, (value, error, interval, lost) in zip(
                self.parts, rows[place * count : (place + 1) * count], strict=True
            )
            if not math.isnan(value)
        ]

    def _group_notes(self, found: FoundGroups, estimates: Sequence[Estimate]) -> Iterator[Note]:
        common = self.common
        if found.units_needed is not None:
            remedy = "Declare the keys with --by C=A,B."
            yield chosen_note(common, found.units_needed, bool(found.groups), remedy)
        elif len(estimates) < max(len(found.groups), 1) * len(self.names) * len(self.parts):
            whose = "groups without a usable row"
            if self.of_formula:
                whose = "an empty group, a constant column and a total of 0 to divide by"
            yield warning("empty-groups", f"{whose} have no figure, and are left out.")
        if estimates and all(each.lost for each in estimates):
            flags = " and ".join(["--by"] * bool(common.by) + ["--where"] * bool(common.where))
            check = (
                f" If that is a surprise, check the keys with dpcli inspect and the same {flags}."
            )
            yield swamped(estimates, check * bool(flags))
