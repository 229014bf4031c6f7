"""What the statistics that take `--by` share: their options, their groups and their release."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, Stage, warning
from dpcli.core.options import DATA, option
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
)
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, fit_notes
from dpcli.statistics.inference import Inference
from dpcli.statistics.informed import steering_notes
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.caps import Cap
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups

By = str | Sequence[str] | Mapping[str, Any] | None
# Takes a part of the allowance, the groups and the number of a column.
Estimator = Callable[["Allowance", "FoundGroups", int], Asking["Figures"]]

SWAMPED_FIGURES = (
    "noise hides every figure. More users, fewer groups or a larger --alpha would help."
)
OPEN_CAP = warning(
    "cap-unbounded",
    "the largest contributions are too few to measure at this α, so the cap on them may cut off "
    "more than the interval allows for. A larger --alpha would help.",
)


@dataclass(frozen=True, kw_only=True)
class Grouped(Statistic[Release]):
    by: By = option(
        "C[=KEYS]",
        DATA,
        "One result a group. KEYS: A,B or 1..12 or @FILE. Repeatable.",
        repeatable=True,
        all_at_once=True,
        check=parse_groupings,
        read_lists=parse_groupings,
    )

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return cast("Any", self.by or ())

    @property
    def selects(self) -> bool:
        return True

    def check_figure(self) -> None:
        if not self.by:
            raise UsageError("--plot draws groups. Add --by, or drop it.")


def of_option(help: str) -> Any:
    return option("rows|users", DATA, help, choices=["rows", "users"])


def check_of(common: Common, of: str | None) -> None:
    if of == "users" and common.user_col is None:
        raise UsageError("--of users needs --user-col, the column that says whose a row is.")
    if of == "users" and not common.by_user:
        raise UsageError(
            "--of users needs users to be protected, and this protects rows.\n"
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
    keys_share: float = 0.4  # of the budget, for choosing the groups
    inference: Inference | None = None
    public: Sequence[PublicColumn] | None = None  # for each name
    # Notes from the number of units, each column's figures and the estimates.
    advice: Callable[[int, Sequence[Figures], Sequence[Estimate]], list[Note]] | None = None

    def job(self) -> Job:
        """Refuses what cannot be asked."""
        common = self.common
        if count_groups(common.by) * len(self.parts) > MOST_GROUPS:
            raise UsageError(f"This asks for over {MOST_GROUPS:,} figures. Ask for fewer.")
        has_delta = bool(common.budget and common.budget.delta)
        if common.budget and not has_delta and not is_declared(common.by):
            column = next(each.column for each in common.by if each.keys is None)
            choose = (
                ""
                if common.model.is_local
                else ", or add --delta 1e-6 to have them chosen privately"
            )
            raise UsageError(
                f"The keys of '{column}' would tell who is in the table.\n"
                f"Declare them, as in --by {column}=A,B or --by {column}=@keys.txt{choose}."
            )
        # The only use for the number of units is to tell whether δ is too large for it.
        return Job(
            self.request,
            self._estimate,
            lambda _: True,
            self._rounds,
            plans_by_size=has_delta,
            has_rate=False,
        )

    def _rounds(self, whole: Allowance) -> Rounds:
        return self.rounds(whole).plus(not is_declared(self.common.by))

    def _estimate(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.primitives.groups import find_groups
        from dpcli.estimators.primitives.totals import check_width

        found, every = (yield from find_groups(whole, self.common.by, self.keys_share)), []
        if found.groups:
            check_width(whole, len(found.groups) * len(self.parts) * self.numbers)
            count = len(self.names)
            parts = [found.rest] * count if whole.model == Model.NONE else found.rest.divide(count)
            every = yield from together(
                [
                    self.estimator(part, found.with_value(at) if count > 1 else found, at)
                    for at, part in enumerate(parts)
                ]
            )
        estimates = self._estimates(found.groups, every)
        stages = [stage for figures in every[:1] for stage in figures.stages]
        if len(every) > 1 and self.common.budget:
            stages.insert(
                0, Stage(f"Each of {len(every)} columns got an equal part. For the first:")
            )
        fits = [fit for figures in every for fit in figures.fits]
        draft = Draft(
            method="direct" if whole.model == Model.NONE else self.method,
            estimand=self.estimand,
            estimates=estimates,
            minimax=None,
            stages=[*found.stages, *stages],
            notes=[
                *self._group_notes(found, estimates),
                *(steering_notes(self.public, self.names, estimates) if self.public else ()),
                *self._cap_notes([each.cap for each in every if each.cap]),
                *(note for note in fit_notes(self.common, fits) if note.is_warning),
                *(self.advice(whole.units, every, estimates) if self.advice else ()),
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
        bounds = dict(zip(self.names, self.request.bounds, strict=True))
        return self.inference.extended(draft, samplings, bounds)

    def _estimates(self, groups: Sequence[Group], every: Sequence[Figures]) -> list[Estimate]:
        columns = [each.column for each in self.common.by]
        bounds = dict(zip(self.names, self.request.bounds, strict=False))
        by_name = [
            list(
                zip(
                    *(
                        array.tolist()
                        for array in (
                            each.values,
                            each.errors,
                            each.intervals,
                            each.worst_cases,
                            each.lost,
                        )
                    ),
                    strict=True,
                )
            )
            for each in every
        ]
        return [
            Estimate(
                name=name,
                estimate=value,
                std_error=error,
                interval=tuple(interval),
                worst_case_interval=tuple(worst_case),
                group=dict(zip(columns, group, strict=True)) or None,
                bounds=bounds[name] if self.within_bounds else None,
                lost=lost,
                **part,
            )
            for place, group in enumerate(groups)
            for name, rows in zip(self.names, by_name, strict=True)
            for part, (value, error, interval, worst_case, lost) in zip(
                self.parts,
                rows[place * len(self.parts) : (place + 1) * len(self.parts)],
                strict=True,
            )
            if not math.isnan(value)
        ]

    def _group_notes(self, found: FoundGroups, estimates: Sequence[Estimate]) -> Iterator[Note]:
        common, units = self.common, "users" if self.common.by_user else "rows"
        if found.units_needed is not None:
            site = " at one site" * (common.model == Model.FEDERATED)
            text = (
                f"are groups are left out. A group needs about {math.ceil(found.units_needed):,} "
                f"{units}{site}" + ", and more if they are in many groups" * common.by_user
            )
            yield (
                Note("rare-groups", f"R{text}.")
                if found.groups
                else warning(
                    "no-groups",
                    f"no group was chosen, as r{text}. Declare the keys with --by C=A,B.",
                )
            )
        elif len(estimates) < max(len(found.groups), 1) * len(self.names) * len(self.parts):
            yield warning(
                "empty-groups", "groups without a usable row have no figure, and are left out."
            )
        if estimates and all(each.lost for each in estimates):
            flags = " and ".join(["--by"] * bool(common.by) + ["--where"] * bool(common.where))
            check = (
                f" If that is a surprise, check the keys with dpcli inspect and the same {flags}."
            )
            yield warning("noise-dominates", SWAMPED_FIGURES + check * bool(flags))

    def _cap_notes(self, caps: Sequence[Cap]) -> Iterator[Note]:
        if not all(cap.bounded for cap in caps):
            yield OPEN_CAP
        elif unseen := max((cap.unseen for cap in caps), default=0):
            units = "users" if self.common.by_user else "rows"
            yield Note(
                "cap",
                f"What one {units[:-1]} may add was capped. The interval allows for that, and so "
                f"may be lopsided, unless a few {units} lie far beyond all others. "
                f"Up to about {float(f'{max(unseen, 1):.1g}'):,.0f} could do so unseen.",
            )
