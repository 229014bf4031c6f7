"""`variance` and `sd`: how far a column's rows, or its users' means, spread."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.formula import ONE, Formula
from dpcli.core.options import Names
from dpcli.core.request import AsCells
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import Grouped, check_of, of_option
from dpcli.statistics.header import Header
from dpcli.statistics.job import Job, make_request, value_columns
from dpcli.statistics.of_formula import OfFormula, Parts, formula_view
from dpcli.statistics.statistic import columns_option


def _variance(means: Sequence[Any], size: Any, scales: Sequence[float]) -> Any:
    """Over n − 1, as for a sample."""
    mean, square = means
    return (square - mean**2) * scales[0] ** 2 * (1 + 1 / (size - 1).clip(1))


def _limits(bounds: Bounds | None) -> Bounds:
    """Two rows, one at each end, have the most."""
    return Bounds(0, (bounds.width if bounds else LARGEST_BOUND) ** 2 / 2)


VARIANCE = Formula([(1, ONE), (1, 1), (ONE, ONE)], _variance, _limits, usual=(0, 1), margin=1.5)


@dataclass(frozen=True, kw_only=True)
class Variance(OfFormula, Grouped):
    """Estimate the variance of a column, in all or by group.

    Example: dpcli variance data.csv --user-col id --value-col wait --alpha 1 --bounds 0:100
    """

    name = "variance"
    summary = "Variance of a column."
    view = formula_view("column")
    formula = VARIANCE
    words = "variance"

    value_col: Names = columns_option("Repeatable. Default: every other numeric column.")
    of: str | None = of_option("Of the rows (default), or of the users' means.")

    def plan(self, common: Common, header: Header) -> Job:
        check_of(common, of := self.of or "rows")
        names = value_columns(common, header, self.value_col)
        layout = AsCells(summed=of == "users", own_blanks=len(names) > 1)
        return self.formula_job(common, make_request(common, names, layout), of)

    def parts(self, columns: Sequence[str]) -> Parts:
        return {name: [place] for place, name in enumerate(columns)}

    def estimand(self, columns: Sequence[str]) -> str:
        means = "the users' means of " if self.of == "users" else ""
        return f"{self.words} of {means}{listed(columns, 3)}"


@dataclass(frozen=True, kw_only=True)
class StandardDeviation(Variance):
    """Estimate the standard deviation of a column, in all or by group.

    Example: dpcli sd data.csv --user-col id --value-col wait --alpha 1 --bounds 0:100
    """

    name = "sd"
    summary = "Standard deviation of a column."
    formula = replace(VARIANCE, root=True)
    words = "standard deviation"
