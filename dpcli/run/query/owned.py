"""Relations whose every row has one owner, and depends on that owner's rows and public ones alone.

That holds by construction: two private sides are always joined on their owners too, and a private
grouping always has the owner among its keys. The refusals here are for queries whose meaning that
would change.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from dpcli.core.errors import UsageError
from dpcli.expressions.record import Expression, Type, call, constant
from dpcli.expressions.relations import (
    Filter,
    Grouped,
    Join,
    Measure,
    Node,
    Numbered,
    Pair,
    Scan,
    field,
    names_in,
)

Typed = Callable[[Expression, Type | None], Expression]
ALWAYS: Pair = (constant(1), constant(1))


@dataclass(frozen=True)
class Relation:
    node: Node
    names: frozenset[str]  # of its columns and fields
    tables: tuple[str, ...]
    is_private: bool
    owner: Expression | None  # None too where each row is a unit of its own
    facts: tuple[Expression, ...] = ()  # typed conditions that all of its rows meet
    # The public relations in it, each with whether a row may lack a match there.
    public: tuple[tuple["Relation", bool], ...] = ()

    @property
    def public_parts(self) -> tuple[tuple["Relation", bool], ...]:
        return self.public if self.is_private else ((self, False),)


class Algebra:
    """Takes expressions as they were written, and types them on their way into a node."""

    def __init__(self, typed: Typed) -> None:
        self.typed, self._numbers = typed, count(1)
        # The columns whose value tells the owner: the key that each stands for, and its id.
        self.keys: dict[Expression, tuple[object, Expression]] = {}

    def field(self, type: Type | None) -> Expression:
        return field(f"#{next(self._numbers)}", type)

    def filtered(self, rows: Relation, tests: Sequence[Expression]) -> Relation:
        if not tests:
            return rows
        typed, node = self._tests(tests), rows.node
        node = (
            replace(node, tests=[*node.tests, *typed])
            if isinstance(node, Scan)
            else Filter(node, typed)
        )
        return replace(rows, node=node, facts=(*rows.facts, *typed))

    def numbered(self, rows: Relation) -> tuple[Relation, Expression]:
        number = self.field(Type.NUMBER)
        node, names = Numbered(rows.node, number), rows.names | names_in(number)
        return replace(rows, node=node, names=names), number

    def joined(
        self, left: Relation, right: Relation, tests: Sequence[Expression], outer: bool = False
    ) -> Relation:
        equal, others = self.split(left, right, tests)
        pairs = self.pairs(left, right, equal)
        found = self.joined_on(left, right, pairs, others, outer)
        met = () if outer else (Expression("=", each, type=Type.TRUTH) for each in pairs)
        return replace(found, facts=(*found.facts, *met))

    def joined_on(
        self,
        left: Relation,
        right: Relation,
        pairs: Sequence[Pair],
        tests: Sequence[Expression],
        outer: bool,
    ) -> Relation:
        if right.is_private and left.is_private:
            assert left.owner
            assert right.owner
            pairs = list(dict.fromkeys([*pairs, (left.owner, right.owner)]))
        elif right.is_private and outer:
            raise UsageError(
                f"it would keep rows of {_named(left)} for the lack of a match in {_named(right)}, "
                "which depends on every user.\nUse an inner join: keys from a public table get a "
                "row anyway."
            )
        typed, private = (
            self._tests(tests),
            right if right.is_private and not left.is_private else left,
        )
        public = [(each, outer or may_lack) for each, may_lack in right.public_parts]
        return Relation(
            Join(left.node, right.node, pairs or [ALWAYS], typed, outer, right.names),
            left.names | right.names,
            (*left.tables, *right.tables),
            private.is_private,
            private.owner,
            left.facts if outer else (*left.facts, *right.facts, *typed),
            (*left.public_parts, *public),
        )

    def split(
        self, left: Relation, right: Relation, tests: Sequence[Expression]
    ) -> tuple[list[Pair], list[Expression]]:
        """The equalities between the two sides, and the other tests."""
        equal, others = [], []
        for test in tests:
            sides = [test.operands, test.operands[::-1]] if test.operator == "=" else []
            fitting = [(a, b) for a, b in sides if _is_within(a, left) and _is_within(b, right)]
            equal += fitting[:1]
            others += [] if fitting else [test]
        return equal, others

    def shares_owner(self, equal: Sequence[Pair]) -> bool:
        return any(
            a in self.keys and b in self.keys and self.keys[a][0] == self.keys[b][0]
            for a, b in equal
        )

    def pairs(self, left: Relation, right: Relation, equal: Sequence[Pair]) -> list[Pair]:
        """Typed. Two keys are equal as ids are."""
        for each in (left, right):
            if each.is_private and each.owner is None:
                raise UsageError(
                    "a join can use one row many times, and this protects single rows.\n"
                    "Add --user-col, and use --model user-cdp."
                )
        if left.is_private and right.is_private and not self.shares_owner(equal):
            raise UsageError(
                f"it pairs rows of {_named(left)} with other users' rows of {_named(right)}.\n"
                "Join them on the user or along a --link too, or declare one --public."
            )
        found = []
        for a, b in equal:
            if self.shares_owner([(a, b)]):
                found.append((self.keys[a][1], self.keys[b][1]))
            else:
                one, other = self.typed(call("=", a, b), Type.TRUTH).operands
                found.append((one, other))
        return found

    def grouped(
        self,
        rows: Relation,
        keys: Mapping[Expression, Expression],
        measures: Mapping[Expression, Measure],
    ) -> Relation:
        """Of typed keys and measures."""
        owner = next((at for at, each in keys.items() if each == rows.owner), None)
        if rows.is_private and owner is None:
            assert rows.owner
            keys = {**keys, (owner := self.field(Type.TEXT)): rows.owner}
        names = frozenset(names_in(*keys, *measures))
        return Relation(
            Grouped(rows.node, keys, measures), names, rows.tables, rows.is_private, owner
        )

    def with_measures(
        self,
        outer: Relation,
        inner: Relation,
        tests: Sequence[Expression],
        measures: Mapping[Expression, Measure],
    ) -> Relation:
        """Each outer row with the measures of the inner rows that meet it, or with blanks."""
        check_plain(
            [*tests, *(each for one in measures.values() for each in one.operands)], outer, inner
        )
        equal, others = self.split(outer, inner, tests)
        if inner.is_private and not self.shares_owner(equal):
            raise UsageError(
                "the subquery looks at other users' rows, which would decide which rows count.\n"
                "Tie it to the outer row by the user or a --link, or write in its figure."
            )
        pairs: Sequence[Pair] = self.pairs(outer, inner, equal)
        if others or not all(names_in(*each.operands) <= inner.names for each in measures.values()):
            outer, number = self.numbered(outer)
            inner, pairs = self.joined_on(outer, inner, pairs, others, False), [(number, number)]
        fields = [self.field(each.type) for _, each in pairs]
        keys = {key: each for key, (_, each) in zip(fields, pairs, strict=True)}
        pairs = [(each, key) for key, (each, _) in zip(fields, pairs, strict=True)]
        found = self.joined_on(outer, self.grouped(inner, keys, measures), pairs, [], True)
        return replace(found, public=outer.public)

    def all_joined(self, items: Sequence[Relation], tests: list[Expression]) -> Relation:
        """By inner joins, in an order that follows the equalities. Used tests are taken away."""
        items = [self.filtered(each, _taken(tests, each.names)) for each in items]
        public = list(self._components([each for each in items if not each.is_private], tests))
        waiting = [*(each for each in items if each.is_private), *public]
        whole = waiting.pop(0)
        while waiting:
            place = max(range(len(waiting)), key=lambda at: self._fit(whole, waiting[at], tests))
            item = waiting.pop(place)
            whole = self.joined(whole, item, _taken(tests, whole.names | item.names))
        return whole

    def _components(self, items: list[Relation], tests: list[Expression]) -> Iterator[Relation]:
        """Public tables are joined with each other first, which leaves fewer keys to list."""
        while items:
            whole = items.pop(0)
            while linked := [each for each in items if self.split(whole, each, tests)[0]]:
                items.remove(item := linked[0])
                whole = self.joined(whole, item, _taken(tests, whole.names | item.names))
            yield whole

    def _fit(self, whole: Relation, item: Relation, tests: Sequence[Expression]) -> int:
        equal, _ = self.split(whole, item, tests)
        if item.is_private:
            return 3 if self.shares_owner(equal) else 0
        return 2 if equal else 1

    def _tests(self, tests: Sequence[Expression]) -> list[Expression]:
        return [self.typed(each, Type.TRUTH) for each in tests]


def conjuncts(test: Expression) -> list[Expression]:
    """What must all hold, with whatever all the branches of an OR have in common."""
    if test.operator == "and":
        return [part for each in test.operands for part in conjuncts(each)]
    if test.operator != "or":
        return [test]
    first, *others = map(conjuncts, test.operands)
    return [*(each for each in first if all(each in branch for branch in others)), test]


def check_plain(tests: Sequence[Expression], *sides: Relation) -> None:
    if not names_in(*tests) <= sides[0].names | sides[1].names:
        raise UsageError(
            "its condition may use only the two sides themselves. Move the rest to WHERE."
        )


def _taken(tests: list[Expression], names: frozenset[str]) -> list[Expression]:
    own = [each for each in tests if names_in(each) <= names]
    tests[:] = [each for each in tests if each not in own]
    return own


def _is_within(expression: Expression, rows: Relation) -> bool:
    return bool(names := names_in(expression)) and names <= rows.names


def _named(rows: Relation) -> str:
    return " and ".join(dict.fromkeys(rows.tables))
