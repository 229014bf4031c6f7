"""`regress`: linear or logistic regression, at one site or across many."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.notes import Note, warning
from dpcli.core.numbers import whole
from dpcli.core.options import DATA, METHOD, Names, as_names, option
from dpcli.core.queries import Asking
from dpcli.core.release import Estimate, Release
from dpcli.core.request import AsRows, Request
from dpcli.core.view import (
    EstimateTable,
    Lines,
    View,
    estimates_csv,
    named_estimates,
    with_population,
)
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft, rate_beside
from dpcli.statistics.features import Features, choose_features, parse_features
from dpcli.statistics.header import Header
from dpcli.statistics.inference import Inference, population_option
from dpcli.statistics.job import Job, choose_columns, make_request
from dpcli.statistics.pull import fit_limits
from dpcli.statistics.statistic import TRUSTED_MODELS, Statistic, columns_option
from dpcli.statistics.target import check_target, find_target, target_option, with_sources

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.regress.design import Regression, Wanted

INTERCEPT = "(intercept)"
# A dense fit sends the square of this many numbers from each site.
MOST_FITTED = 300
FAMILIES = ("linear", "logistic")
ODDS_COLUMNS = ("odds_ratio", "odds_ratio_lo", "odds_ratio_hi")
LARGEST_LOG_ODDS = math.floor(math.log(sys.float_info.max))

SINGULAR = warning(
    "singular",
    "the fit is singular: a feature is constant or follows from the others, or there are "
    "too few rows. This is one of many equally good fits; drop features with --feature-col.",
)
UNRESOLVED = warning(
    "singular",
    "the fit is singular or noise dominates it: some feature, or some mix of them, "
    "varies too little to be seen among the rows that have no blank. Fewer features, tighter "
    "--bounds or a larger --alpha would help.",
)
NOISY_FIT = warning(
    "noise-dominates",
    "noise dominates this fit. Fewer features, larger sites, tighter --bounds or a "
    "larger --alpha would help.",
)
UNSETTLED = warning(
    "unsettled",
    "the fit has not settled, and its intervals are wide for that. If the features separate the "
    "response's ones from its zeros, in all rows or in some group, no finite fit exists. Otherwise "
    "fewer features, tighter --bounds, a larger --alpha or more --rounds would help.",
)
SELECTED = Note(
    "selection", "Features not listed were left out. The intervals are for the fit on those listed."
)


def _csv(release: Release) -> tuple[Sequence[str], Lines]:
    header, lines = with_population(release, *estimates_csv(release))
    if not (odds := list(_odds(release))):
        return header, lines
    return [*header, *ODDS_COLUMNS], (
        (*line, *figures) for line, (_, *figures) in zip(lines, odds, strict=True)
    )


def _odds(release: Release) -> Iterator[tuple[Any, ...]]:
    for each in release.estimates:
        if each.odds_ratio_interval:
            yield each.name, each.odds_ratio, *each.odds_ratio_interval


@dataclass(frozen=True, kw_only=True)
class Regress(Statistic[Release]):
    """Fit a linear or a logistic regression. It has no local model.

    Example: dpcli regress data.csv --site-col site --value-col y --alpha 1 --bounds -1:1
    """

    name = "regress"
    summary = "Linear or logistic regression, at one site or many."
    models = TRUSTED_MODELS
    view = View(lambda release: [EstimateTable(release.estimates, "term")], named_estimates, _csv)

    value_col: Names = columns_option("The response.")
    feature_col: Names = option(
        "C[=KEYS]",
        DATA,
        "Repeatable. Default: every other numeric column. With KEYS, an indicator for each key "
        "after the first.",
        repeatable=True,
        all_at_once=True,
        check=parse_features,
        read_lists=parse_features,
    )
    family: str = option(
        "F", METHOD, "linear, or logistic for a response of 0 or 1.", "linear", choices=FAMILIES
    )
    sparsity: int | None = option(
        "S", METHOD, "Keep the S features that matter most.", number=whole(4)
    )
    target: str | None = target_option()
    population: bool | None = population_option()

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.regress.table import regression_rounds

        if len(as_names(self.value_col)) != 1:
            raise UsageError("regress needs one response. Name it with --value-col.")
        wanted, inference = self._wanted(common), self._inference(common)
        if self.target is not None:
            check_target(common)
        response = choose_columns(header, self.value_col, "--value-col", common.roles)
        chosen = choose_features(common, header, cast("Any", self.feature_col), response[0])
        features = chosen.names
        whole(1, most=min(len(features), MOST_FITTED // 3)).check("--sparsity", self.sparsity or 1)
        if self.sparsity is None and len(features) > MOST_FITTED:
            raise UsageError(
                f"A dense fit takes at most {MOST_FITTED} features, not {len(features):,}.\n"
                "Add --sparsity, or choose some with --feature-col."
            )
        request = make_request(common, [*chosen.numeric, *response], AsRows())
        if wanted.logistic:
            ends = _response_bounds(common, response[0])
            request = replace(request, bounds=(*request.bounds[:-1], ends))
        # The reader makes the indicators, and to the estimator they are columns like any other.
        bounds = (*[Bounds(0.0, 1.0)] * (len(features) - len(chosen.numeric)), *request.bounds)
        fitted = replace(request, columns=(*features, *response), bounds=bounds)
        return Job(
            replace(request, by=chosen.categories),
            partial(self._estimate, common, fitted, chosen, inference),
            partial(_can_search, chosen, bounds),
            lambda _: regression_rounds(fitted, wanted),
            has_rate=not wanted.logistic,
        )

    def _wanted(self, common: Common) -> Wanted:
        from dpcli.estimators.regress.design import Wanted

        logistic = self.family == "logistic"
        for flag, given in (("--sparsity", self.sparsity), ("--target", self.target)):
            if given is not None and (logistic or self.population):
                other = "--family logistic" if logistic else "--population"
                raise UsageError(f"{other} does not go with {flag}. Drop one of them.")
        return Wanted(logistic, self.sparsity, bool(self.population), common.users_are_sites)

    def _inference(self, common: Common) -> Inference | None:
        # The test against 0 is added last, so that a refusal names the flag that was typed.
        return replace(Inference(common, None, None), null=0.0) if self.population else None

    def _estimate(
        self,
        common: Common,
        request: Request,
        features: Features,
        inference: Inference | None,
        whole: Allowance,
    ) -> Asking[Draft]:
        from dpcli.estimators.primitives.sampling import Sampling
        from dpcli.estimators.regress.table import table_regression

        setting, columns, sparsity = whole.setting, request.columns, self.sparsity
        features.check_usable(setting)
        site = None if self.target is None else find_target(common, setting, self.target)
        wanted = self._wanted(common)
        fit, scales = yield from table_regression(whole, request, wanted, site)
        scale = _slope_scale([each.bounds for each in scales] or request.bounds)
        sizes = {"dim": len(columns) - 1, "sparsity": sparsity}
        weights = ", each user with equal weight" if common.by_user and site is None else ""
        kind = "logistic " if wanted.logistic else "sparse " if sparsity else ""
        problem, estimates = "sparse-regress" if sparsity else "regress", _estimates(columns, fit)
        draft = Draft(
            method="sparse" if sparsity else "dense",
            estimand=f"{kind}regression of {columns[-1]}{weights}",
            limits=fit_limits(common, fit.capped, "a ridge" if fit.has_ridge else None),
            estimates=list(map(_with_odds, estimates)) if wanted.logistic else estimates,
            minimax=None
            if wanted.logistic
            else rate_beside(problem, common, setting, scale, **sizes),
            stages=fit.steps,
            notes=[*features.notes(), *_notes(common, columns, fit)],
        )
        if inference:
            unbounded = dict.fromkeys(each.name for each in estimates)
            draft = inference.extended(draft, list(map(Sampling, fit.sampling)), unbounded)
        draft = replace(draft, estimates=features.as_typed(draft.estimates))
        return draft if site is None else with_sources(draft, common, setting, site, fit.sources)


def _response_bounds(common: Common, name: str) -> Bounds:
    """A private run may not refuse a value, and clips it. Without privacy a stray one must show."""
    ends = Bounds(0.0, 1.0)
    if common.bounds.by_column.get(name, ends) != ends and not common.shares_bounds:
        raise UsageError(f"A logistic response is 0 or 1. Drop the --bounds of '{name}'.")
    return ends if common.budget else Bounds(-1.0, 2.0)


def _with_odds(found: Estimate) -> Estimate:
    """A ratio that no float holds is left out, and such an end of an interval is cut short."""
    lo, hi = (math.exp(min(end, LARGEST_LOG_ODDS)) for end in found.interval)
    ratio = math.exp(found.estimate) if found.estimate <= LARGEST_LOG_ODDS else None
    return replace(found, odds_ratio=ratio, odds_ratio_interval=(lo, hi))


def _can_search(features: Features, bounds: Sequence[Bounds | None], whole: Allowance) -> bool:
    from dpcli.estimators.primitives.scales import can_find_ranges

    # Bounds would not help where the rows are lost to blanks.
    features.check_usable(whole.setting)
    return can_find_ranges(whole, bounds)


def _estimates(columns: Sequence[str], fit: Regression) -> list[Estimate]:
    names = [INTERCEPT, *(columns[index] for index in fit.features)]
    numbers = (fit.coefficients, fit.errors, fit.intervals, fit.worst_cases)
    return [
        Estimate(
            name=name,
            estimate=value,
            std_error=error,
            interval=tuple(interval),
            worst_case_interval=tuple(worst_case),
        )
        for name, value, error, interval, worst_case in zip(
            names, *(each.tolist() for each in numbers), strict=True
        )
    ]


def _slope_scale(bounds: Sequence[Bounds | None]) -> float | None:
    """The unit of a slope, for a feature of typical width."""
    widths = [each.width for each in bounds if each is not None]
    if len(widths) < len(bounds):
        return None
    return widths[-1] / math.exp(sum(map(math.log, widths[:-1])) / len(widths[:-1]))


def _notes(common: Common, columns: Sequence[str], fit: Regression) -> list[Note]:
    notes = [NOISY_FIT] if fit.swamped else []
    if not fit.resolved:
        notes = [SINGULAR if common.model == Model.NONE else UNRESOLVED]
    if not fit.settled:
        notes.append(UNSETTLED)
    if len(fit.features) < len(columns) - 1:
        notes.append(SELECTED)
    return notes
