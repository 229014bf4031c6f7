"""The regression of a table's last column on the others, under any model that has one."""

from dataclasses import replace

from dpcli.core.models import Model
from dpcli.core.queries import Asking
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.column_ranges import ColumnRange, find_ranges, ranges_rounds
from dpcli.estimators.primitives.range_notes import looking_stages, range_stages
from dpcli.estimators.regress.dense import DENSE_ROUNDS, Regression, dense_regression
from dpcli.estimators.regress.exact import exact_regression
from dpcli.estimators.regress.sparse import sparse_regression, sparse_rounds


def regression_rounds(request: Request, sparsity: int | None) -> Rounds:
    return ranges_rounds(request.bounds).plus(_fit_rounds(request, sparsity))


def _fit_rounds(request: Request, sparsity: int | None) -> Rounds:
    return sparse_rounds(len(request.columns) - 1, sparsity) if sparsity else DENSE_ROUNDS


def table_regression(
    whole: Allowance, request: Request, sparsity: int | None, site: int | None
) -> Asking[tuple[Regression, list[ColumnRange]]]:
    """The fit and, in a private run, the columns' ranges."""
    every = range(len(request.columns))
    if whole.model == Model.NONE:
        return (yield from exact_regression(whole, len(every), sparsity, request.by_user)), []
    # A sparse fit has too many features to look at. A dense one gains most from seeing them.
    at_least = every[-1:] if sparsity else every[:-1]
    first = whole.sharing(ranges_rounds(request.bounds), _fit_rounds(request, sparsity))
    ranges, rest = yield from find_ranges(first, request.bounds, every, at_least)
    rest = rest.until(whole)
    if sparsity is None:
        fit = yield from dense_regression(rest, ranges, every[:-1], site)
    else:
        fit = yield from sparse_regression(rest, ranges, sparsity, site)
    found = range_stages(request.columns, request.bounds, ranges)
    return replace(fit, steps=(*looking_stages(whole, rest), *found, *fit.steps)), ranges
