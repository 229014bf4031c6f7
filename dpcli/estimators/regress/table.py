"""The regression of a table's last column on the others, under any model that has one."""

from dataclasses import replace

import numpy as np

from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.scales import Scale, find_scales, scales_rounds, scales_stages
from dpcli.estimators.regress.dense import DENSE_ROUNDS, Problem, dense_regression
from dpcli.estimators.regress.design import Regression
from dpcli.estimators.regress.exact import exact_regression
from dpcli.estimators.regress.sparse import are_many, sparse_regression, sparse_rounds


def regression_rounds(request: Request, sparsity: int | None) -> Rounds:
    return scales_rounds(request.bounds).plus(_fit_rounds(request, sparsity))


def _fit_rounds(request: Request, sparsity: int | None) -> Rounds:
    return sparse_rounds(len(request.columns) - 1, sparsity) if sparsity else DENSE_ROUNDS


def table_regression(
    whole: Allowance, request: Request, sparsity: int | None, site: int | None
) -> Asking[tuple[Regression, list[Scale]]]:
    """The fit and, in a private run, the columns' scales."""
    every, bounds = list(range(len(request.columns))), request.bounds
    if whole.model == Model.NONE:
        return (yield from exact_regression(whole, len(every), sparsity, request.by_user)), []
    screens = sparsity is not None and are_many(len(every) - 1, sparsity)
    first = whole.sharing(scales_rounds(bounds), _fit_rounds(request, sparsity))
    scales, rest = yield from find_scales(first, bounds, every[-1:] if screens else every)
    # The cap limits what a far value can do, so a range that was only found need not cut it.
    scales = [replace(each, clips=bool(ends)) for each, ends in zip(scales, bounds, strict=True)]
    rest = rest.until(whole)
    if sparsity and screens:
        fit = yield from sparse_regression(rest, scales, sparsity, site)
    else:
        problem = Problem.of(scales, every[:-1], np.zeros(len(every)), site)
        fit = yield from dense_regression(rest, problem, sparsity or len(every))
    return replace(fit, steps=(*scales_stages(whole, rest), *fit.steps)), scales
