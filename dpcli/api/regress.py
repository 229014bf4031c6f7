"""`dpcli.regress`: linear regression across sites, dense or sparse, pooled or for a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack

from dpcli.api.describe import make_release, rate_beside
from dpcli.api.job import Command, Header, Job, choose_columns, make_request
from dpcli.api.options import Common, Names, Options, as_names, check_sole_method, whole_number
from dpcli.api.run import run
from dpcli.api.transfer_mean_sites import (
    check_target,
    find_target,
    looking_steps,
    range_notes,
    range_steps,
    with_sources,
)
from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.queries import Asking, Setting
from dpcli.core.release import WARNING, Estimate, Minimax, Release
from dpcli.core.request import AsRows
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.regress.dense import Regression, dense_regression
from dpcli.estimators.regress.exact import exact_regression
from dpcli.estimators.regress.spans import Span, can_search, find_spans
from dpcli.estimators.regress.sparse import sparse_regression

if TYPE_CHECKING:
    from dpcli.tables import Source

MODELS = (Model.FEDERATED, Model.NONE, Model.ITEM_CDP, Model.USER_CDP)
INTERCEPT = "(intercept)"
# A dense fit sends the square of this many numbers from each site.
MOST_FITTED = 300

SINGULAR = (
    f"{WARNING}the fit is singular: a feature is constant or follows from the others, or there are "
    "too few rows. This is one of many equally good fits; drop features with --feature-col."
)
UNRESOLVED = (
    f"{WARNING}the fit is singular or noise dominates it: some feature, or some mix of them, "
    "varies too little to be seen. Fewer features, tighter --bounds or a larger --alpha would help."
)
SWAMPED = (
    f"{WARNING}noise dominates this fit. Fewer features, larger sites, tighter --bounds or a "
    "larger --alpha would help."
)
TRIMMED = (
    "Rare extreme rows may count with less weight, or none, and the interval is for that fit. If "
    "they matter, quote the worst case."
)
SELECTED = "Features not listed were left out. The intervals are for the fit on those listed."


@dataclass(frozen=True)
class _Problem:
    common: Common
    columns: list[str]  # the features, then the response
    declared: Sequence[Bounds | None]
    sparsity: int | None
    target: str | None


def regress(
    source: "Source",
    *,
    value_col: Names = None,
    feature_col: Names = None,
    sparsity: int | None = None,
    target: str | None = None,
    method: str | None = None,
    **options: Unpack[Options],
) -> Release:
    """Fit a linear regression. The keywords are the flags of `dpcli regress`."""
    own = {"feature_col": feature_col, "sparsity": sparsity, "target": target}
    return run(COMMAND, source, options, value_col=value_col, method=method, **own)


def plan(
    common: Common,
    header: Header,
    *,
    value_col: Names = None,
    feature_col: Names = None,
    sparsity: int | None = None,
    target: str | None = None,
    method: str | None = None,
) -> Job[Release]:
    check_sole_method("regress", method)
    if len(as_names(value_col)) != 1:
        raise UsageError("regress needs one response. Name it with --value-col.")
    if target is not None:
        check_target(common)
    response = choose_columns(header, value_col, "--value-col", common.roles)
    features = choose_columns(header, feature_col, "--feature-col", [*common.roles, *response])
    sparsity = whole_number("--sparsity", sparsity, most=min(len(features), MOST_FITTED // 3))
    if sparsity is None and len(features) > MOST_FITTED:
        raise UsageError(
            f"A dense fit takes at most {MOST_FITTED} features, not {len(features):,}.\n"
            "Add --sparsity, or choose some with --feature-col."
        )
    request = make_request(common, [*features, *response], AsRows())
    problem = _Problem(common, [*features, *response], request.bounds, sparsity, target)
    return Job(
        request,
        partial(_estimate, problem),
        lambda setting: not can_search(Allowance.whole(setting), request.bounds),
    )


COMMAND = Command("regress", MODELS, plan)


def _estimate(problem: _Problem, setting: Setting) -> Asking[Release]:
    common, sparsity, allowance = problem.common, problem.sparsity, Allowance.whole(setting)
    site = None if problem.target is None else find_target(setting, problem.target)
    bounds: Sequence[Bounds | None] = problem.declared
    spans: list[Span] = []
    if common.model == Model.NONE:
        fit = yield from exact_regression(allowance, len(bounds), sparsity, common.by_user)
    else:
        fit, spans = yield from _private(problem, allowance, site)
        bounds = [span.bounds for span in spans]
    fitted = "sparse regression" if sparsity else "regression"
    weights = ", each user with equal weight" if common.by_user else ""
    release = make_release(
        common,
        setting,
        command="regress",
        method="sparse" if sparsity else "dense",
        estimand=f"{fitted} of {problem.columns[-1]}{weights if site is None else ''}",
        estimates=_estimates(problem.columns, fit),
        minimax=_rate(problem, setting, bounds),
        steps=fit.steps,
        notes=[
            *range_notes(allowance, problem.columns, problem.declared, spans),
            *_notes(problem, fit),
        ],
    )
    return release if site is None else with_sources(release, setting, site, fit.sources)


def _private(
    problem: _Problem, whole: Allowance, site: int | None
) -> Asking[tuple[Regression, list[Span]]]:
    every = range(len(problem.columns))
    # A sparse fit has too many features to look at. A dense one gains most from seeing them.
    at_least = every[-1:] if problem.sparsity else every[:-1]
    spans, rest = yield from find_spans(whole, problem.declared, every, at_least)
    if problem.sparsity is None:
        fit = yield from dense_regression(rest, spans, every[:-1], site)
    else:
        fit = yield from sparse_regression(rest, spans, problem.sparsity, site)
    found = range_steps(problem.columns, problem.declared, spans)
    return replace(fit, steps=(*looking_steps(whole, rest), *found, *fit.steps)), spans


def _estimates(columns: list[str], fit: Regression) -> list[Estimate]:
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


def _rate(problem: _Problem, setting: Setting, bounds: Sequence[Bounds | None]) -> Minimax | None:
    """Its root is in the units of a slope, for a feature of typical width."""
    widths = [each.width for each in bounds if each is not None]
    scale = None
    if len(widths) == len(bounds):
        scale = widths[-1] / math.exp(sum(map(math.log, widths[:-1])) / len(widths[:-1]))
    name = "sparse-regress" if problem.sparsity else "regress"
    sizes = {"dim": len(bounds) - 1, "sparsity": problem.sparsity}
    return rate_beside(name, problem.common, setting, scale, **sizes)


def _notes(problem: _Problem, fit: Regression) -> list[str]:
    notes = [SWAMPED] if fit.swamped else []
    if not fit.resolved:
        notes = [SINGULAR if problem.common.model == Model.NONE else UNRESOLVED]
    if len(fit.features) < len(problem.columns) - 1:
        notes.append(SELECTED)
    return [*notes, TRIMMED] if fit.trimmed else notes
