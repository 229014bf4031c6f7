"""What the statistics that are a `Formula` share: from one to its job."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from dpcli.core.formula import Formula
from dpcli.core.queries import Asking
from dpcli.core.release import Release
from dpcli.core.request import Request
from dpcli.core.rounds import Rounds
from dpcli.core.selection import MOST_GROUPS, count_groups, is_declared
from dpcli.core.view import grouped_csv, grouped_view, with_population
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import Question
from dpcli.statistics.inference import Inference
from dpcli.statistics.job import Job
from dpcli.statistics.statistic import Statistic

if TYPE_CHECKING:
    from dpcli.estimators.formula import Subject
    from dpcli.estimators.primitives.allowance import Allowance
    from dpcli.estimators.primitives.figures import Figures
    from dpcli.estimators.primitives.groups import FoundGroups

# Each figure's name, and the places of its columns.
Parts = Mapping[str, Sequence[int]]


def formula_view(label: str) -> Any:
    return replace(
        grouped_view(label), csv=lambda release: with_population(release, *grouped_csv(release))
    )


@dataclass(frozen=True, kw_only=True)
class OfFormula(Statistic[Release]):
    @property
    @abstractmethod
    def formula(self) -> Formula: ...

    @abstractmethod
    def parts(self, columns: Sequence[str]) -> Parts: ...

    @abstractmethod
    def estimand(self, columns: Sequence[str]) -> str: ...

    def _is_clipped(self, request: Request) -> bool:
        """True and false have bounds that clip nothing."""
        derived = {each.name for each in request.derived}
        pairs = zip(request.columns, request.bounds, strict=True)
        return any(ends and (ends != (0, 1) or name not in derived) for name, ends in pairs)

    def formula_job(
        self, common: Common, request: Request, of: Any, population: bool = False
    ) -> Job:
        from dpcli.estimators.formula import Subject, formula_figures, formula_rounds

        parts, formula = self.parts(request.columns), self.formula
        inference = Inference(common, None, None) if population else None
        design = inference.design() if inference else None
        # Without centring, a blank can add 0.
        own_blanks = len(request.columns) > 1 and formula.usual is not None

        def subject(at: int, cells: Any, groups: int) -> Subject:
            columns = list(parts.values())[at]
            bounds = [request.bounds[each] for each in columns]
            return Subject(formula, cells, groups, of, columns, bounds, common.by_user, own_blanks)

        def estimator(part: Allowance, found: FoundGroups, at: int) -> Asking[Figures]:
            return formula_figures(part, subject(at, found.cells, len(found.groups)), design)

        def rounds(whole: Allowance) -> Rounds:
            groups = count_groups(common.by) if is_declared(common.by) else MOST_GROUPS
            every = [
                formula_rounds(whole, subject(at, (), groups), design) for at in range(len(parts))
            ]
            return Rounds(*map(max, zip(*every, strict=True)))

        question = Question(
            common,
            request,
            list(parts),
            estimator,
            rounds,
            "residuals",
            self.estimand(request.columns) + ", clipped to the bounds" * self._is_clipped(request),
            numbers=len(formula.terms),
            sampled=True,
            inference=inference,
            searches=2,
            of_formula=True,
        )
        return question.job(plans_by_size=True)
