"""The regression of a table's last column on the others, under any model that has one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.queries import Asking, together
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.scales import Scale, find_scales, scales_rounds, scales_stages
from dpcli.estimators.regress.dense import DENSE_ROUNDS, LOGISTIC_ROUNDS, Problem, dense_regression
from dpcli.estimators.regress.design import Regression, Wanted
from dpcli.estimators.regress.exact import exact_regression
from dpcli.estimators.regress.logistic import ZERO_OR_ONE, starting_odds, starting_share
from dpcli.estimators.regress.sparse import are_many, sparse_regression, sparse_rounds


def regression_rounds(request: Request, wanted: Wanted) -> Rounds:
    return scales_rounds(request.bounds).plus(_fit_rounds(request, wanted))


def _fit_rounds(request: Request, wanted: Wanted) -> Rounds:
    if wanted.sparsity:
        return sparse_rounds(len(request.columns) - 1, wanted.sparsity)
    return (LOGISTIC_ROUNDS if wanted.logistic else DENSE_ROUNDS).plus(wanted.population)


def table_regression(
    whole: Allowance, request: Request, wanted: Wanted, site: int | None
) -> Asking[tuple[Regression, list[Scale]]]:
    """The fit and, in a private run, the columns' scales."""
    every, bounds, sparsity = list(range(len(request.columns))), request.bounds, wanted.sparsity
    if whole.model == Model.NONE:
        return (yield from exact_regression(whole, len(every), wanted, request.by_user)), []
    screens = sparsity is not None and are_many(len(every) - 1, sparsity)
    first = whole.sharing(scales_rounds(bounds), _fit_rounds(request, wanted))
    if wanted.logistic:
        scales, log_odds, rest = yield from _scales_and_odds(first, bounds)
    else:
        scales, rest = yield from find_scales(first, bounds, every[-1:] if screens else every)
    # The cap limits what a far value can do, so a range that was only found need not cut it.
    scales = [replace(each, clips=bool(ends)) for each, ends in zip(scales, bounds, strict=True)]
    rest = rest.until(whole)
    if sparsity and screens:
        fit = yield from sparse_regression(rest, scales, sparsity, site)
    elif wanted.logistic:
        fit = yield from dense_regression(
            rest, Problem.at_odds(scales, log_odds), len(every), wanted
        )
    else:
        problem = Problem.of(scales, every[:-1], np.zeros(len(every)), site)
        fit = yield from dense_regression(rest, problem, sparsity or len(every), wanted)
    return replace(fit, steps=(*scales_stages(whole, rest), *fit.steps)), scales


def _scales_and_odds(
    allowance: Allowance, bounds: Sequence[Bounds | None]
) -> Asking[tuple[list[Scale], float, Allowance]]:
    """A response of 0 or 1 needs no scale. Its odds are counted beside the features' scales."""
    response, counting = len(bounds) - 1, list[Asking[Any]]()
    if allowance.rounds >= 1:
        spent, allowance = allowance.take(starting_share(allowance))
        counting.append(starting_odds(spent, response))
    looking = find_scales(allowance, bounds[:-1], range(response))
    (scales, rest), *log_odds = yield from together([looking, *counting])
    return [*scales, ZERO_OR_ONE], sum(log_odds), rest
