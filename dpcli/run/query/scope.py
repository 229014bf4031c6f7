"""The names that a clause can use, and from its syntax to an expression."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import structs
from sqlglot import exp

from dpcli.core.errors import UsageError, did_you_mean
from dpcli.expressions.record import Expression, check_size
from dpcli.expressions.syntax import from_tree

Named = tuple[str, Expression]


@dataclass
class Scope:
    outer: "Scope | None" = None
    tables: dict[str, list[Named]] = field(default_factory=dict)  # by alias, in lower case
    merged: set[tuple[str, str]] = field(default_factory=set)  # the right sides of USING
    barred: "Scope | None" = None  # an outer one that it may not use

    def add(self, alias: str, columns: Sequence[Named]) -> None:
        if alias.casefold() in self.tables:
            raise UsageError(f"'{alias}' stands twice. Give each an alias.")
        self.tables[alias.casefold()] = list(columns)

    def columns(self, table: str = "") -> list[Named]:
        if table:
            return self.tables.get(table.casefold(), [])
        every = ((alias, *each) for alias, own in self.tables.items() for each in own)
        return [
            (name, value) for at, name, value in every if (at, name.casefold()) not in self.merged
        ]

    def get(self, name: str, table: str = "") -> Expression | None:
        alike = [each for each in self.columns(table) if each[0].casefold() == name.casefold()]
        found = [each for each in alike if each[0] == name] if len(alike) > 1 else alike
        if len(alike) > 1 and len(found) != 1:
            raise UsageError(f"'{name}' is in several tables. Write TABLE.{name}.")
        if found:
            return found[0][1]
        if table and table.casefold() not in self.tables:  # as in Sepal.Length
            return self.get(f"{table}.{name}") or (
                self.outer.get(name, table) if self.outer else None
            )
        return self.outer.get(name, table) if self.outer and not table else None

    def find(self, name: str, table: str = "") -> Expression:
        if found := self.get(name, table):
            return found
        if self.barred and self.barred.get(name, table):
            raise UsageError(
                "a subquery that groups or has a LIMIT cannot use the outer row.\n"
                "Group it by the user too, and join it or write USER IN (SELECT USER ...)."
            )
        hint = did_you_mean(name, [each for each, _ in self.columns()])
        shown = f"{table}.{name}" if table else name
        raise UsageError(f"there is no column '{shown}'.{hint or ' Put text in single quotes.'}")


def translated(tree: Any, resolve: Callable[[Any], Expression | None]) -> Expression:
    """`resolve` takes the columns, and the nodes that no plain row expression has."""
    found: dict[str, Expression] = {}

    def swapped(node: Any) -> Any:
        if (value := resolve(node)) is None:
            return node
        found[name := node.sql("duckdb")] = value
        return exp.column(name, quoted=False)

    def filled(each: Expression) -> Expression:
        if each.operator == "column":
            return found[str(each.value)]
        return structs.replace(each, operands=tuple(map(filled, each.operands)))

    return check_size(filled(check_size(from_tree(tree.transform(swapped)))))


def replaced(expression: Expression, by: dict[Expression, Expression]) -> Expression:
    if expression in by:
        return by[expression]
    operands = tuple(replaced(each, by) for each in expression.operands)
    return structs.replace(expression, operands=operands)
