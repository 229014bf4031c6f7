"""`ratio`: one total over another, or over the number of users."""

from collections.abc import Sequence
from dataclasses import dataclass

from dpcli.core.bounds import LARGEST_BOUND, Bounds
from dpcli.core.errors import UsageError
from dpcli.core.formula import ONE, PER_USER, Formula
from dpcli.core.options import DATA, Names, option, switch
from dpcli.core.request import AsCells
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import Grouped, check_of
from dpcli.statistics.header import Header
from dpcli.statistics.inference import population_option
from dpcli.statistics.job import Job, choose_columns, make_request, one_column, value_columns
from dpcli.statistics.of_formula import OfFormula, Parts, formula_view
from dpcli.statistics.statistic import columns_option

ANY_RATIO = Bounds(-LARGEST_BOUND, LARGEST_BOUND)


@dataclass(frozen=True, kw_only=True)
class Ratio(OfFormula, Grouped):
    """Estimate one total over another, or over the number of users. A blank adds 0.

    Example: dpcli ratio data.csv --user-col id --value-col price --per-user --alpha 1
    """

    name = "ratio"
    summary = "One total over another, or per user."
    view = formula_view("ratio")

    value_col: Names = columns_option("The total above. Default: the one other numeric column.")
    per: str | None = option("C", DATA, "The total below.")
    per_user: bool | None = switch(DATA, "Divide by the number of users.")
    population: bool | None = population_option()

    @property
    def formula(self) -> Formula:
        below = PER_USER if self.per_user else 2
        return Formula([(1, ONE), (below, ONE)], lambda means, *_: means[0], lambda _: ANY_RATIO)

    def plan(self, common: Common, header: Header) -> Job:
        if bool(self.per_user) == (self.per is not None):
            raise UsageError("ratio needs exactly one of --per C and --per-user.")
        if self.per_user:
            check_of(common, "users", "--per-user")
        below = [] if self.per is None else choose_columns(header, self.per, "--per", common.roles)
        above = one_column(self.name, value_columns(common, header, self.value_col, taken=below))
        request = make_request(common, [above, *below], AsCells(own_blanks=True, every_row=True))
        return self.formula_job(common, request, "rows", bool(self.population))

    def parts(self, columns: Sequence[str]) -> Parts:
        return {" per ".join([*columns, "user"][:2]): range(len(columns))}

    def estimand(self, columns: Sequence[str]) -> str:
        below = "per user" if self.per_user else f"over the total of {columns[1]}"
        return f"total of {columns[0]} {below}"
