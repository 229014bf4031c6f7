"""Refuse a join that would make far more rows than its inputs hold.

The sizes come from the keys of whole private tables, and from public rows. Those of the rows that a
query keeps would let a condition turn one person's value into an exit status. A query can give a
public side any size, so that is judged apart and in powers of two: or trying sizes would find a
private table's exact number of rows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import polars as pl

from dpcli.core.errors import UsageError
from dpcli.expressions.record import READS, Expression
from dpcli.expressions.relations import Filter, Grouped, Join, Node, Numbered, Scan, names_in
from dpcli.tables.database import Database
from dpcli.tables.matching import are_distinct
from dpcli.tables.relational import rows_of, unprefixed

# A join is refused if it may pass both: so many rows, and so many times those of its tables.
MOST_ROWS, MOST_GROWTH = 10**7, 10


class JoinSizes:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_user, self._matches = cache(self._rows_by_user), cache(self._usual_matches)

    def check(self, node: Node) -> None:
        for each in _sources(node):
            self.check(each)
        if not isinstance(node, Join) or self._adds_no_rows(node):
            return
        if self._is_too_large(node):
            tables = " and ".join(dict.fromkeys(each.table for each in _scans(node)))
            raise UsageError(
                f"The join of {tables} could make over {MOST_ROWS:,} rows, and over {MOST_GROWTH} "
                "times as many as it reads.\nJoin on a key, or first aggregate one side by user."
            )

    def _is_too_large(self, node: Join) -> bool:
        is_public = self._is_public(node)
        scans = (each for each in _scans(node) if self._is_public(each) == is_public)
        made, *held = (float(self._by_user(each)["rows"].sum()) for each in (node, *scans))
        if made > MOST_ROWS and made > MOST_GROWTH * sum(held):
            return True
        copies = self._copies(node)
        return copies > MOST_GROWTH and 2 ** math.floor(math.log2(copies)) * max(held) > MOST_ROWS

    def _copies(self, node: Node) -> float:
        """How many rows the public tables make of a private one."""
        if self._is_public(node):
            return 1
        copies = math.prod(map(self._copies, _sources(node)))
        if isinstance(node, Join) and (found := self._public_side(node)):
            return copies * found[1]
        return copies

    def _public_side(self, node: Join) -> tuple[int, float] | None:
        """Its place, and how many of its rows a row of the other side meets."""
        for at in (at for at in (1, 0) if self._is_public(_sources(node)[at])):
            matches = self._matches(_sources(node)[at], tuple(pair[at] for pair in node.pairs))
            return at, max(matches, 1)
        return None

    def _is_public(self, node: Node) -> bool:
        return all(self._database.standings[each.table].is_public for each in _scans(node))

    def _adds_no_rows(self, node: Join) -> bool:
        """Whether each row of one side meets at most one of the other. Small ones go first."""
        sides = sorted((0, 1), key=lambda at: self._bytes(_sources(node)[at]))
        return any(self._is_single(node, at) for at in sides)

    def _bytes(self, node: Node) -> int:
        return sum(
            part.size for each in _scans(node) for part in self._database.tables[each.table].parts
        )

    def _is_single(self, node: Join, side: int) -> bool:
        return self._is_unique(_sources(node)[side], tuple(pair[side] for pair in node.pairs))

    def _is_unique(self, node: Node, keys: tuple[Expression, ...]) -> bool:
        """Whether no two of its rows can have the same keys."""
        match node:
            case Grouped():
                return node.keys.keys() <= {*keys}
            case _ if self._is_public(node):
                return self._matches(node, keys) <= 1
            case Scan(table):
                named = (str(unprefixed(each).value) for each in keys if each.operator == "id")
                return any(are_distinct(self._database.ids(table, name)["key"]) for name in named)
            case Numbered(source, number):
                return number in keys or self._is_unique(source, keys)
            case Filter(source):
                return self._is_unique(source, keys)
        assert isinstance(node, Join)
        right = tuple(each for each in keys if names_in(each) <= node.right_names)
        left = tuple(each for each in keys if not names_in(each) & node.right_names)
        return any(
            own and self._is_unique(_sources(node)[at], own) and self._is_single(node, 1 - at)
            for at, own in (
                (1, right),
                (0, left),
            )  # a child follows its parent, with a finer key
        )

    def _usual_matches(self, node: Node, keys: tuple[Expression, ...]) -> float:
        """How many rows share the keys of a usual one."""
        frame, names = rows_of(node, keys, self._database).beside(keys, "key")
        sizes = frame.drop_nulls(names).group_by(names).len()["len"].to_numpy().astype(float)
        return float((sizes**2).sum() / max(sizes.sum(), 1))

    def _rows_by_user(self, node: Node) -> pl.DataFrame:
        """About the most `rows` of each `owner`, before `_copies`. Public rows have one owner."""
        if isinstance(node, Join):
            return self._of_join(node)
        owner = self._database.standings[node.table].owner if isinstance(node, Scan) else None
        if isinstance(node, Scan) and owner:
            return (
                self._database.ids(node.table, owner)
                .group_by("owner")
                .agg(rows=pl.len().cast(pl.Float64))
            )
        if self._is_public(node):
            return pl.DataFrame(
                {"owner": "", "rows": float(rows_of(node, [], self._database).frame.height)}
            )
        return self._by_user(_sources(node)[0])

    def _of_join(self, node: Join) -> pl.DataFrame:
        sides, rows = _sources(node), pl.col("rows")
        if found := self._public_side(node):
            at, matches = found
            other = self._by_user(sides[1 - at])
            return other.with_columns(rows * matches) if self._is_public(node) else other
        if self._is_single(node, 1):
            return self._by_user(node.left)
        both = self._by_user(node.left).join(self._by_user(node.right), "owner", "left")
        if self._adds_no_rows(node):
            return both.select("owner", rows=pl.max_horizontal(rows, "rows_right"))
        # A row meets no more rows than share one id in the other table.
        most = pl.col("rows_right")
        keys = (key for _, key in node.pairs if key.operator == "id")
        for place, key in enumerate(keys if isinstance(node.right, Scan) else ()):
            assert isinstance(node.right, Scan)
            ids = self._database.ids(node.right.table, str(unprefixed(key).value))
            sizes = ids.group_by("owner", "key").len().group_by("owner").agg(pl.max("len"))
            both = both.join(sizes.rename({"len": str(place)}), "owner", "left")
            most = pl.min_horizontal(most, str(place))
        columns = tuple(key for _, key in node.pairs if _is_column(key))
        if isinstance(node.right, Scan) and any(key.operator != "id" for key in columns):
            most = pl.min_horizontal(most, self._matches(replace(node.right, tests=()), columns))
        return both.select("owner", rows=rows * most.fill_null(1))


def _is_column(key: Expression) -> bool:
    """As it is read. An expression could single out one person's value."""
    if key.operator in ("label", "to_number"):
        return _is_column(key.operands[0])
    return key.operator in READS


def _sources(node: Node) -> Sequence[Node]:
    if isinstance(node, Join):
        return node.left, node.right
    return () if isinstance(node, Scan) else (node.source,)


def _scans(node: Node) -> Iterator[Scan]:
    if isinstance(node, Scan):
        yield node
    for each in _sources(node):
        yield from _scans(each)
