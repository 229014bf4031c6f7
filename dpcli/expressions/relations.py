"""How the rows of a query come about, as plain records. Their expressions are typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dpcli.expressions.record import READS, Expression, Type

# The column in which a table that has no user of its own gets that of its parent.
OWNER = "(user)"
Pair = tuple[Expression, Expression]


def field(name: str, type: Type | None) -> Expression:
    """A column that a step of the query has made."""
    return Expression("field", value=name, type=type)


def names_in(*expressions: Expression) -> set[str]:
    nodes = (node for each in expressions for node in each.walk())
    return {str(node.value) for node in nodes if node.operator in ("column", "field", *READS)}


class Measure(NamedTuple):
    """An aggregate. `count` takes a condition, and `distinct` a value and a condition."""

    function: str
    operands: tuple[Expression, ...]
    share: float | None = None  # of a quantile


@dataclass(frozen=True, eq=False)
class Scan:
    """The rows of a table that have an owner, or all of a public one, that pass the tests."""

    table: str
    prefix: str  # with a dot, it starts the name of each of its columns
    tests: Sequence[Expression] = ()


@dataclass(frozen=True, eq=False)
class Filter:
    source: "Node"
    tests: Sequence[Expression]


@dataclass(frozen=True, eq=False)
class Numbered:
    source: "Node"
    number: Expression


@dataclass(frozen=True, eq=False)
class Join:
    """Rows that are equal in each pair and pass the tests. An `outer` one keeps all on the left."""

    left: "Node"
    right: "Node"
    pairs: Sequence[Pair]
    tests: Sequence[Expression]
    outer: bool
    right_names: frozenset[str]


@dataclass(frozen=True, eq=False)
class Grouped:
    source: "Node"
    keys: Mapping[Expression, Expression]  # by the field that each becomes
    measures: Mapping[Expression, Measure]


Node = Scan | Filter | Numbered | Join | Grouped


class Link(NamedTuple):
    column: str
    parent: str
    key: str


@dataclass(frozen=True)
class Standing:
    """Whose a table's rows are. A private one with neither user nor link has a unit in each row."""

    is_public: bool = False
    user: str | None = None
    link: Link | None = None

    @property
    def owner(self) -> str | None:
        return self.user or (OWNER if self.link else None)
