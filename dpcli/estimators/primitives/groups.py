"""The groups that a release is about: those declared, or those that enough units hold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from dpcli.core.models import Model
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking
from dpcli.core.selection import Group, Grouping, declared_groups, in_order, is_declared
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.privacy.mechanisms.exact import ExactKeys
from dpcli.privacy.mechanisms.select_keys import SelectKeys
from dpcli.privacy.steps.groups import Keep, WithValue
from dpcli.privacy.steps.step import Summary


@dataclass(frozen=True)
class FoundGroups:
    """The groups in the order of the release, and what is left to spend on them."""

    groups: Sequence[Group]
    rest: Allowance
    cells: Summary = ()  # gives each unit's cells, numbered in that order
    stages: tuple[Stage, ...] = ()
    units_needed: float | None = None  # by a group, where they were chosen with noise

    def with_value(self, column: int) -> "FoundGroups":
        """For one of several columns, each of which has its own blanks."""
        return replace(self, cells=(*self.cells, WithValue(column)))


def find_groups(whole: Allowance, by: Sequence[Grouping], share: float) -> Asking[FoundGroups]:
    """`share` of the budget goes on choosing them, if they are not declared."""
    if is_declared(by):
        return FoundGroups(declared_groups(by), whole)
    if whole.model == Model.NONE:
        (report,) = yield [whole.query((), ExactKeys())]
        groups = in_order(list(map(tuple, report.values)), by)
        return FoundGroups(groups, whole, (Keep(tuple(groups)),))
    spent, rest = whole.take(share)
    groups, needed = yield from choose_groups(spent, by)
    stage = spent.stage(f"chose {len(groups):,} group{'s' * (len(groups) != 1)}")
    return FoundGroups(groups, rest, (Keep(tuple(groups)),), (stage,), needed)


def choose_groups(
    allowance: Allowance, by: Sequence[Grouping]
) -> Asking[tuple[list[Group], float]]:
    """With all of the allowance. Also the units that a group needs."""
    mechanism = SelectKeys(allowance.budget, allowance.setting.neighbours)
    (report,) = yield [allowance.query((), mechanism)]
    return in_order(set(map(tuple, report.values)), by), mechanism.units_needed
