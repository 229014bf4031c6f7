"""What one SELECT comes to."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from dpcli.core.errors import UsageError
from dpcli.core.wording import quoted
from dpcli.expressions.record import Expression
from dpcli.expressions.relations import Measure
from dpcli.run.query.owned import Relation
from dpcli.run.query.scope import Named


class Order(NamedTuple):
    value: Expression
    descending: bool
    blanks_first: bool


@dataclass(frozen=True)
class Selected:
    """Where it aggregates, its outputs, `having` and `order` are of keys and measures alone."""

    rows: Relation
    outputs: Sequence[Named]
    aggregates: bool = False
    keys: Mapping[Expression, Expression] = field(default_factory=dict)  # typed, by their fields
    measures: Mapping[Expression, Measure] = field(default_factory=dict)  # likewise
    names: Mapping[Expression, str] = field(default_factory=dict)  # of the fields, as written
    is_by_owner: bool = False  # no group holds two users' rows
    having: Sequence[Expression] = ()
    order: Sequence[Order] = ()
    window: slice = field(default_factory=lambda: slice(None))

    @property
    def counts(self) -> list[str]:
        """The outputs that are a COUNT and no more."""
        fields = [at for at, m in self.measures.items() if m.function in ("count", "distinct")]
        return [name for name, value in self.outputs if value in fields]

    @property
    def is_across_users(self) -> bool:
        return self.aggregates and self.rows.is_private and not self.is_by_owner


def renamed(found: Selected, tree: Any) -> Selected:
    names = tree.alias_column_names
    if len(names) > len(found.outputs):
        raise UsageError(f"'{tree.alias}' is given more names than it has columns.")
    given = [(name, value) for name, (_, value) in zip(names, found.outputs, strict=False)]
    return replace(found, outputs=[*given, *found.outputs[len(names) :]])


def check_private(found: Selected, is_key: Callable[[Expression], bool]) -> None:
    """Refuse an outermost SELECT whose result no statistic can give."""
    if not found.rows.is_private:
        raise UsageError(
            "FROM: it reads only public tables, which need no privacy. Use any SQL engine."
        )
    if not found.is_across_users or not found.measures:
        what = (
            "GROUP BY: each group would be one user's"
            if found.is_by_owner
            else "SELECT: rows without an aggregate are people's data"
        )
        raise UsageError(f"{what}.\nAggregate over users, as in SELECT COUNT(*) FROM (...).")
    for at, each in found.measures.items():
        shown = f"SELECT: {quoted(found.names[at])}"
        if each.function in ("min", "max"):
            raise UsageError(
                f"{shown} is one person's value.\n"
                f"Use QUANTILE_CONT with 0.01 or 0.99, or take it for each user in a subquery."
            )
        if each.function == "distinct" and not is_key(each.operands[0]):
            raise UsageError(
                f"{shown} counts values that users share.\n"
                "Count distinct users or linked keys, or group by that column."
            )
