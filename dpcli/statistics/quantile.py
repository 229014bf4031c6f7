"""`quantile`: the median and other quantiles of a column, in all or by group."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, cast

from dpcli.core.errors import UsageError
from dpcli.core.numbers import Number
from dpcli.core.options import OUTPUT, Names, option
from dpcli.core.queries import Asking
from dpcli.core.release import Release
from dpcli.core.request import AsCells
from dpcli.core.rounds import Rounds
from dpcli.core.selection import MOST_GROUPS, count_groups, is_declared
from dpcli.core.view import grouped_view
from dpcli.core.wording import listed
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import Grouped, Question, check_of, of_option
from dpcli.statistics.header import Header
from dpcli.statistics.informed import Informed
from dpcli.statistics.job import Job, make_request, value_columns
from dpcli.statistics.statistic import columns_option

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups

SHARE = Number("between 0 and 1", lambda share: 0 < share < 1, "0.5 for the median")
# Groups times quantiles times columns. Beyond this the grid of each would be too coarse to use.
MOST_FIGURES = 10_000
# A quantile needs a large group, which a small part of the budget is enough to find.
KEYS_SHARE = 0.25


@dataclass(frozen=True, kw_only=True)
class Quantile(Informed[Release], Grouped):
    """Estimate the median or other quantiles, in all or by group.

    Example: dpcli quantile data.csv --user-col id --value-col wait --alpha 1 --quantile 0.9
    """

    name = "quantile"
    summary = "Median and other quantiles of a column."
    searches_rows = True
    view = grouped_view("column", ["q"])

    value_col: Names = columns_option("Repeatable. Default: every other numeric column.")
    quantile: float | Sequence[float] | None = option(
        "Q", OUTPUT, "Repeatable. Default: 0.5, the median.", number=SHARE, repeatable=True
    )
    of: str | None = of_option("Whether each row (default) or each user weighs the same.")

    def plan(self, common: Common, header: Header) -> Job:
        from dpcli.estimators.quantile.estimate import group_quantiles, quantile_stages
        from dpcli.estimators.quantile.search import Column

        check_of(common, of := self.of or "rows")
        names, shares = value_columns(common, header, self.value_col), self._shares()
        request = make_request(common, names, AsCells(summed=False, own_blanks=len(names) > 1))
        public = self.public_columns(names)
        _check_figures(count_groups(common.by) * len(shares) * len(names))

        def column_at(at: int, cells: tuple[Any, ...], groups: int) -> Column:
            figures, bounds = groups * len(shares) * len(names), request.bounds[at]
            known = public[at] if public else None
            return Column(
                cells, groups, cast("Any", of), at, bounds, common.by_user, figures, known
            )

        def rounds(whole: Allowance) -> Rounds:
            groups = count_groups(common.by) if is_declared(common.by) else MOST_GROUPS
            columns = (column_at(at, (), groups) for at in range(len(names)))
            return max(
                reduce(Rounds.plus, quantile_stages(whole, each, shares)) for each in columns
            )

        def estimator(part: Allowance, found: FoundGroups, at: int) -> Asking[Figures]:
            column = column_at(at, found.cells, len(found.groups))
            _check_figures(column.figures)
            return group_quantiles(part, column, shares)

        what = "median" if set(shares) == {0.5} else "quantile" + "s" * (len(set(shares)) > 1)
        estimand = f"{what} of {listed(names, 3)}, each {of[:-1]} weighing the same"
        estimand += ", clipped to the bounds" * any(request.bounds)
        method = "selection" if common.model.is_central else "bisection"
        parts = [{"q": share} for share in shares]
        question = Question(common, request, names, estimator, rounds, method, estimand, parts)
        question = replace(
            question,
            keys_share=KEYS_SHARE,
            within_bounds=True,
            searches=not public,
            needs_size=True,
            public=public,
        )
        return question.job(plans_by_size=True)

    def _shares(self) -> tuple[float, ...]:
        from dpcli.estimators.quantile.estimate import MOST_QUANTILES

        given = 0.5 if self.quantile is None else self.quantile
        shares = tuple(map(float, given if isinstance(given, Sequence) else [given]))
        if not 1 <= len(shares) <= MOST_QUANTILES:
            raise UsageError(f"--quantile takes 1 to {MOST_QUANTILES} values, such as 0.5.")
        return shares


def _check_figures(figures: int) -> None:
    if figures > MOST_FIGURES:
        raise UsageError(
            f"This asks for {figures:,} quantiles, and the limit is {MOST_FIGURES:,}. "
            "Ask for fewer groups, columns or quantiles."
        )
