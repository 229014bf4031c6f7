"""`correlation`: Pearson's, for each pair of columns over the rows that have both."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from dpcli.core.bounds import Bounds
from dpcli.core.errors import UsageError
from dpcli.core.formula import ONE, Formula
from dpcli.core.options import Names
from dpcli.core.request import AsCells
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import Grouped, check_of, of_option
from dpcli.statistics.header import Header
from dpcli.statistics.inference import population_option
from dpcli.statistics.job import Job, make_request, value_columns
from dpcli.statistics.of_formula import OfFormula, Parts, formula_view
from dpcli.statistics.statistic import TRUSTED_MODELS, columns_option

MOST_COLUMNS = 20
# Rough means are noisy, and are believed only so far.
LEAST_VARIANCE, MOST_EXPLAINED = 0.5, 0.9


def _first_variance(means: Sequence[Any]) -> Any:
    return means[2] - means[0] ** 2


def _second_variance(means: Sequence[Any]) -> Any:
    return means[3] - means[1] ** 2


def _correlation(means: Sequence[Any], *_: Any) -> Any:
    spreads = _first_variance(means) ** 0.5 * _second_variance(means) ** 0.5
    return (means[4] - means[0] * means[1]) / spreads


def _balance(means: Sequence[float]) -> list[list[float]]:
    """The terms of x and of what x leaves of y. The nearer r is to ±1, the less noise moves it."""
    x, y = (
        max(each(means), LEAST_VARIANCE) ** -0.5 for each in (_first_variance, _second_variance)
    )
    r = min(max((means[4] - means[0] * means[1]) * x * y, -MOST_EXPLAINED), MOST_EXPLAINED)
    a, b = -r * x / (1 - r**2) ** 0.5, y / (1 - r**2) ** 0.5  # what is left is a·x + b·y
    return [
        [x / 2, 0, 0, 0, 0],
        [a / 2, b / 2, 0, 0, 0],
        [0, 0, x * x / 2, 0, 0],
        [0, 0, a * a / 2, b * b / 2, a * b],
        [0, 0, a * x, 0, b * x],
    ]


CORRELATION = Formula(
    [(1, ONE), (2, ONE), (1, 1), (2, 2), (1, 2), (ONE, ONE)],
    _correlation,
    lambda _: Bounds(-1, 1),
    usual=(0, 0, 1, 1, 0),
    divisors=(_first_variance, _second_variance),
    balance=_balance,
    keeps_any_row=False,
)


@dataclass(frozen=True, kw_only=True)
class Correlation(OfFormula, Grouped):
    """Estimate Pearson's correlation of each pair of columns. It has no local model.

    Example: dpcli correlation data.csv --user-col id --value-col x --value-col y --alpha 1
    """

    name = "correlation"
    summary = "Correlation of each pair of columns."
    models = TRUSTED_MODELS
    view = formula_view("columns")
    formula = CORRELATION

    value_col: Names = columns_option("Two or more. Default: every other numeric column.")
    of: str | None = of_option("Of the rows (default), or of the users' means.")
    population: bool | None = population_option()

    def plan(self, common: Common, header: Header) -> Job:
        check_of(common, of := self.of or "rows")
        names = value_columns(common, header, self.value_col)
        if not 2 <= len(names) <= MOST_COLUMNS:
            raise UsageError(
                f"correlation takes 2 to {MOST_COLUMNS} columns, not {len(names):,}. "
                "Name each with --value-col."
            )
        request = make_request(common, names, AsCells(summed=of == "users", own_blanks=True))
        return self.formula_job(common, request, of, bool(self.population))

    def parts(self, columns: Sequence[str]) -> Parts:
        pairs = combinations(range(len(columns)), 2)
        return {f"{columns[one]} with {columns[other]}": (one, other) for one, other in pairs}

    def estimand(self, columns: Sequence[str]) -> str:
        return "correlation of the " + ("users' means" if self.of == "users" else "rows")
