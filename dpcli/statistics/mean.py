"""`mean`: of one column or several, on a ball, or for one site."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.bounds import Bounds
from dpcli.core.errors import FileError, UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, Stage, warning
from dpcli.core.numbers import between
from dpcli.core.options import DATA, Names, option
from dpcli.core.public_data import PublicColumn
from dpcli.core.queries import Asking
from dpcli.core.release import Minimax, Release
from dpcli.core.request import AsCells, AsMeans
from dpcli.core.rounds import Rounds
from dpcli.core.selection import MOST_GROUPS, count_groups, is_declared
from dpcli.core.view import EstimateTable, estimates_csv, grouped_csv, grouped_view, with_population
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, counted_between, fit_notes, mean_estimand, rate_beside
from dpcli.statistics.grouped import Grouped, Question, check_of, of_option
from dpcli.statistics.header import Header
from dpcli.statistics.inference import Inference, baseline_option, null_option, population_option
from dpcli.statistics.informed import Informed, public_note
from dpcli.statistics.job import Job, make_request, value_columns
from dpcli.statistics.statistic import check_method, columns_option, method_option
from dpcli.statistics.target import check_target, target_option
from dpcli.statistics.transfer import plan_transfer

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.fit import Fit
    from dpcli.estimators.primitives.groups import FoundGroups

SHARED_RANGE = Note(
    "shared-range",
    "Columns without bounds share one range, so a column of small numbers is as noisy as one of "
    "large numbers. --bounds COLUMN=LO:HI gives each its own.",
)
NO_WINNER = warning(
    "no-winner",
    "no cell clearly won the vote: the values differ, or are too few. Use --method adaptive.",
)
BY_GROUP = grouped_view("column")


@dataclass(frozen=True, kw_only=True)
class Mean(Informed[Release], Grouped):
    """Estimate the mean of one or several columns.

    Example: dpcli mean data.csv --user-col id --alpha 0.5 --bounds 0:100
    """

    name = "mean"
    summary = "Mean of one or several columns."
    view = replace(
        BY_GROUP,
        body=lambda release: (
            BY_GROUP.body(release) if release.by else [EstimateTable(release.estimates)]
        ),
        csv=lambda release: with_population(
            release, *(grouped_csv if release.by else estimates_csv)(release)
        ),
    )

    value_col: Names = columns_option("Repeatable. Default: every other numeric column.")
    of: str | None = of_option(
        "Weigh each row or each user the same. Default: as the model protects."
    )
    ball: str | None = option("l2", DATA, "Rows lie in a ball around 0.", choices=["l2"])
    radius: float | None = option(
        "R", DATA, "The ball's radius.", number=between("1e-100", "1e100", "1")
    )
    method: str = method_option()
    target: str | None = target_option()
    population: bool | None = population_option()
    null: float | None = null_option()
    baseline: str | float | None = baseline_option()

    @property
    def selects(self) -> bool:
        return bool(self.by or self.where or self.of == "rows")

    def relies_on_rows(self, model: Model) -> bool:
        return self.method in ("two-stage", "vote")

    def plan(self, common: Common, header: Header) -> Job:
        check_method(common.model, self.method)
        names = value_columns(common, header, self.value_col)
        check_of(common, self.of)
        inference, public = self._inference(common), self._public(common, names)
        if common.by or (self.of == "rows" and common.by_user):
            return self._plan_groups(common, names, inference, public)
        if self.target is not None:
            return self._plan_transfer(common, names, self.target)
        self._check_ball(common)
        # A row in a ball is one vector, which needs all of its numbers.
        layout = AsMeans(self.radius, own_blanks=len(names) > 1 and self.radius is None)
        request, radius = make_request(common, names, layout), self.radius
        bounds = request.bounds if radius is None else (Bounds(-radius, radius),) * len(names)
        # A local test compares the values within a window, which keeps its power.
        in_window = (
            inference and inference.tests and common.model.is_local and self.method == "auto"
        )
        method = "adaptive" if in_window else self.method
        means = _Means(common, names, bounds, method, radius is not None, public)
        estimate = means.exact if common.model == Model.NONE else means.private
        if inference:
            estimate = partial(inference.of_columns, estimate)
        plans = self.method != "direct" or None in bounds or common.hides_sizes

        def can_search(whole: Allowance) -> bool:
            return means.range_plan(inference.left_of(whole) if inference else whole) != "none"

        def rounds(whole: Allowance) -> Rounds:
            return means.rounds(whole).plus(inference is not None)

        return Job(
            request,
            estimate,
            can_search,
            rounds,
            plans,
            needs_size=None in bounds,
            counts_usable=True,
        )

    def _public(self, common: Common, names: list[str]) -> list[PublicColumn] | None:
        others = {
            "--ball": self.ball,
            "--target": self.target,
            f"--method {self.method}": self.method not in ("auto", "adaptive"),
        }
        for flag in (flag for flag, given in others.items() if given and self.public_data):
            raise UsageError(f"--public-data does not go with {flag}. Drop one of them.")
        return self.public_columns(names)

    def _inference(self, common: Common) -> Inference | None:
        if not self.population and self.null is None and self.baseline is None:
            return None
        inference = Inference(common, self.null, cast("Any", self.baseline))
        if self.target is not None:
            raise UsageError(
                f"--target has sampling in its interval, and no test. Drop {inference.flag}."
            )
        if self.method == "vote":
            raise UsageError(
                f"--method vote takes users to be alike, and {inference.flag} measures how they "
                "differ. Drop one of them."
            )
        return inference

    def _plan_groups(
        self,
        common: Common,
        names: list[str],
        inference: Inference | None,
        public: list[PublicColumn] | None,
    ) -> Job:
        from dpcli.estimators.grouped.means import Column, group_means, group_means_rounds

        unused = {
            "--method": self.method != "auto",
            "--ball": self.ball,
            "--radius": self.radius,
            "--target": self.target,
        }
        for name in (name for name, given in unused.items() if given):
            raise UsageError(f"{name} does not go with --by or --of rows. Drop one of them.")
        request = make_request(common, names, AsCells(own_blanks=len(names) > 1))
        of: Any = self.of or ("users" if common.by_user else "rows")

        def column_at(at: int, cells: tuple[Any, ...], groups: int) -> Column:
            known = public[at] if public else None
            return Column(cells, groups, of, at, request.bounds[at], common.by_user, known)

        def estimator(part: Allowance, found: FoundGroups, at: int) -> Asking[Figures]:
            design = inference.design(found.groups) if inference else None
            return group_means(part, column_at(at, found.cells, len(found.groups)), design)

        def rounds(whole: Allowance) -> Rounds:
            groups = count_groups(common.by) if is_declared(common.by) else MOST_GROUPS
            own = max(
                group_means_rounds(whole, column_at(at, (), groups)) for at in range(len(names))
            )
            return own.plus(inference is not None)

        estimand = "mean of the rows" if of == "rows" else mean_estimand(common)
        return Question(
            common,
            request,
            names,
            estimator,
            rounds,
            "residuals",
            estimand,
            numbers=2,
            sampled=True,
            within_bounds=True,
            # A holder's cap is on distances from a centre, and a local one on rows or groups.
            capped="weight" if common.model.is_local else "pull",
            inference=inference,
            searches=not public,
            public=public,
        ).job(plans_by_size=True)

    def _check_ball(self, common: Common) -> None:
        if self.ball is None and self.radius is not None:
            raise UsageError("--radius is the radius of a ball. Add --ball l2, or drop it.")
        if self.ball and common.has_own_bounds:
            raise UsageError("--ball takes the place of --bounds. Give only one of them.")
        if self.ball and self.radius is None:
            raise UsageError("--ball l2 needs --radius, the longest that a row may be: --radius 1.")

    def _plan_transfer(self, common: Common, names: list[str], target: str) -> Job:
        if self.ball is not None or self.radius is not None:
            raise UsageError("--target takes --bounds. Drop --ball and --radius.")
        check_target(common)
        if self.method not in ("auto", "direct"):
            raise UsageError(
                f"With --target each site sends one direct mean. Drop --method {self.method}."
            )
        return plan_transfer(common, names, target)


@dataclass(frozen=True)
class _Means:
    common: Common
    names: Sequence[str]
    bounds: Sequence[Bounds | None]
    method: str
    on_ball: bool
    public: Sequence[PublicColumn] | None

    def rounds(self, whole: Allowance) -> Rounds:
        from dpcli.estimators.vector.mean import vector_rounds

        width = 1 if self.public else len(self.names)
        own = vector_rounds(whole, width, None not in self.bounds, self.method)
        # One round tries the window, and the others serve if that fails.
        return Rounds(1, own.usual + 1) if self.public else own

    def range_plan(self, whole: Allowance) -> str | None:
        from dpcli.estimators.vector.mean import range_plan

        searches = None in self.bounds and not self.public
        return range_plan(whole, len(self.names)) if searches else None

    def private(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.vector.mean import column_means

        fits = yield from column_means(whole, self.bounds, self.method, self.on_ball, self.public)
        plan = self.range_plan(whole)
        shared = plan == "joint" and self.bounds.count(None) > 1
        notes = [SHARED_RANGE] * shared
        notes += [public_note(self.public)] if self.public else []
        estimates = [fit.as_estimate(name) for fit, name in zip(fits, self.names, strict=True)]
        return Draft(
            method=fits[0].method,
            estimand=mean_estimand(self.common),
            estimates=estimates,
            limits=counted_between(
                {name: fit.limit for name, fit in zip(self.names, fits, strict=True)}
            ),
            minimax=self._rate(whole, [fit.bounds.width / 2 for fit in fits]),
            stages=fits[0].steps,
            notes=[*notes, *self._fit_notes(fits)],
        )

    def exact(self, whole: Allowance) -> Asking[Draft]:
        from dpcli.estimators.primitives.averages import exact_averages
        from dpcli.estimators.primitives.fit import exact_estimate

        found, several = (yield from exact_averages(whole, ())), len(self.names) > 1
        for name in (name for name, each in zip(self.names, found, strict=True) if not each.units):
            raise FileError(f"Column '{name}' has no value. Leave it out with --value-col.")
        # Without bounds, the spread of a row sets the scale of the rate.
        rows = whole.setting.rows_per_unit or 1
        scales = [
            ends.width / 2 if ends else math.sqrt(each.variance * each.units * rows)
            for each, ends in zip(found, self.bounds, strict=True)
        ]
        return Draft(
            method="direct",
            estimand=mean_estimand(self.common),
            estimates=list(map(exact_estimate, self.names, found, self.bounds)),
            minimax=self._rate(whole, scales),
            stages=[Stage(f"The {'means were' if several else 'mean was'} computed exactly")],
            notes=[],
        )

    def _fit_notes(self, fits: Sequence[Fit]) -> list[Note]:
        if self.method != "vote":
            return fit_notes(fits)
        return [] if fits[0].window else [NO_WINNER]

    def _rate(self, whole: Allowance, scales: Sequence[float]) -> Minimax | None:
        scale, shape = math.hypot(*scales) / math.sqrt(len(scales)), "l2" if self.on_ball else "box"
        return rate_beside("mean", self.common, whole.setting, scale, dim=len(scales), ball=shape)
