"""Work out the rows of a query. Each step keeps only the columns that later ones need.

Rows keep their order and sums are taken in order of size, so that what one user's rows come to
does not hang on anybody else's, even in the last bit.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any

import polars as pl
from msgspec import structs

from dpcli.expressions.record import READS, Expression, Type
from dpcli.expressions.relations import (
    Filter,
    Grouped,
    Join,
    Measure,
    Node,
    Numbered,
    Scan,
    names_in,
)
from dpcli.tables.computed import operated
from dpcli.tables.database import LINKED, Database
from dpcli.tables.matching import Sieve
from dpcli.tables.operators import TYPES

ROW = "(row)"
# Each takes a group's values as a sorted list without blanks, and a quantile's share.
OF_LISTS: dict[str, Callable[[Any, Any], pl.Expr]] = {
    "sum": lambda values, _: pl.when(values.list.len() > 0).then(values.list.sum()),
    "mean": lambda values, _: (values.list.sum() / values.list.len()).fill_nan(None),
    "variance": lambda values, _: values.list.var(),
    "min": lambda values, _: values.list.first(),
    "max": lambda values, _: values.list.last(),
    "distinct": lambda values, _: values.list.n_unique(),
    "quantile": lambda values, share: values.list.agg(pl.element().quantile(share, "linear")),
}


class Rows:
    """A frame of the values that were read or made, from which any expression follows."""

    def __init__(self, frame: pl.DataFrame, zone: str | None) -> None:
        self.frame, self._zone = frame, zone

    def values(self, *expressions: Expression) -> list[pl.Series]:
        # Blanks stand in for no rows, or a failure would tell that some row has come this far.
        frame = self.frame.clear(2) if self.frame.is_empty() else self.frame
        known: dict[Expression, pl.Series] = {}

        def computed(node: Expression) -> pl.Series:
            if _is_leaf(node):
                return frame[name_of(node)]
            if node not in known:
                known[node] = operated(node, [*map(computed, node.operands)], self._zone)
            return known[node]

        found, height = [*map(computed, expressions)], self.frame.height
        return [each if len(each) == height else each.new_from_index(0, height) for each in found]

    def table(self, wanted: Mapping[str, Expression]) -> pl.DataFrame:
        """A chunk at a time, so that no step on the way is kept for all rows."""
        parts = (self.but(self.frame[rows]) for rows in chunks_of(self.frame))
        found = (zip(wanted, each.values(*wanted.values()), strict=True) for each in parts)
        return pl.concat(pl.DataFrame(dict(each)) for each in found)

    def passing(self, tests: Sequence[Expression]) -> "Rows":
        return self.but(self.frame.filter(*self.values(*tests))) if tests else self

    def but(self, frame: pl.DataFrame) -> "Rows":
        return Rows(frame, self._zone)

    def beside(
        self, expressions: Sequence[Expression], label: str
    ) -> tuple[pl.DataFrame, list[str]]:
        """The frame with these values too, and their names there."""
        names = [f"({label} {place})" for place in range(len(expressions))]
        return self.frame.with_columns(
            map(pl.Series.alias, self.values(*expressions), names)
        ), names


def chunks_of(frame: pl.DataFrame) -> list[slice]:
    ends = accumulate(frame.to_series().chunk_lengths(), initial=0)
    return [slice(*each) for each in pairwise(ends)]


def name_of(leaf: Expression) -> str:
    inner = name_of(leaf.operands[0]) if leaf.operands else leaf.value
    return f"{leaf.operator} {inner}"


def _is_leaf(node: Expression) -> bool:
    """Text becomes a number as it is read, by its own file's decimal mark."""
    is_cast = node.operator == "to_number" and node.operands[0].operator == "label"
    return is_cast or node.operator in ("field", "label", *READS)


def leaves(expressions: Iterable[Expression]) -> Iterator[Expression]:
    for each in expressions:
        yield from [each] if _is_leaf(each) else leaves(each.operands)


def rows_of(
    node: Node, wanted: Iterable[Expression], database: Database, sieve: Sieve | None = None
) -> Rows:
    """With the leaves of `wanted`. One more column keeps the number of rows where there is none."""
    needed = list(dict.fromkeys(leaves(wanted)))
    match node:
        case Scan():
            frame = _scanned(node, needed, database, sieve)
        case Filter(source, tests):
            frame = rows_of(source, [*needed, *tests], database).passing(tests).frame
        case Numbered(source, number):
            frame = rows_of(source, {*needed} - {number}, database).frame
            frame = frame.with_columns(
                pl.int_range(pl.len()).cast(pl.Float64).alias(name_of(number))
            )
        case Join():
            frame = _joined(node, needed, database)
        case Grouped():
            frame = _grouped(node, database)
    kept = frame.select(*map(name_of, needed), pl.repeat(True, pl.len()).alias(ROW))
    return Rows(kept, database.zone)


def unprefixed(expression: Expression) -> Expression:
    if expression.operator in READS:
        return structs.replace(expression, value=str(expression.value).partition(".")[2])
    return structs.replace(expression, operands=tuple(map(unprefixed, expression.operands)))


def _scanned(
    node: Scan, needed: Sequence[Expression], database: Database, sieve: Sieve | None
) -> pl.DataFrame:
    wanted = [*map(unprefixed, needed), Expression("constant", value=True, type=Type.TRUTH)]
    found = database.rows(node.table, wanted, [*map(unprefixed, node.tests)], sieve)
    return pl.DataFrame(dict(zip([*map(name_of, needed), ROW], found, strict=True)))


def _joined(node: Join, needed: Sequence[Expression], database: Database) -> pl.DataFrame:
    every = [*needed, *leaves(node.tests)]
    on_right = [each for each in every if names_in(each) <= node.right_names]
    on_left = [each for each in every if each not in on_right]
    left_keys, right_keys = zip(*node.pairs, strict=True)
    # The side that is read first sieves the other, so a whole table goes last.
    if isinstance(node.left, Scan) and not (node.left.tests or node.outer):
        right, names = _side(node.right, on_right, right_keys, database)
        left, _ = _side(node.left, on_left, left_keys, database, right[names])
    else:
        left, names = _side(node.left, on_left, left_keys, database)
        right, _ = _side(node.right, on_right, right_keys, database, left[names])
    if not (node.outer and node.tests):
        both = left.join(
            right, names, "left" if node.outer else "inner", maintain_order="left_right"
        )
        return Rows(both, database.zone).passing(node.tests).frame
    left = left.with_row_index(ROW)
    met = (
        Rows(left.join(right, names, maintain_order="left_right"), database.zone)
        .passing(node.tests)
        .frame
    )
    return left.join(
        met.select(ROW, *dict.fromkeys(map(name_of, on_right))),
        ROW,
        "left",
        maintain_order="left_right",
    )


def _side(
    node: Node,
    own: Sequence[Expression],
    keys: Sequence[Expression],
    database: Database,
    others: pl.DataFrame | None = None,
) -> tuple[pl.DataFrame, list[str]]:
    """With its keys, and their names. `others` has those of the other side."""
    ids = [at for at, key in enumerate(keys) if key.operator == "id" and unprefixed(key) != LINKED]
    sieve = None
    if others is not None and ids and isinstance(node, Scan):
        sieve = Sieve([unprefixed(keys[at]) for at in ids], others[:, ids].get_columns())
    frame, names = rows_of(node, [*own, *keys], database, sieve).beside(keys, "key")
    return frame.select(*dict.fromkeys(map(name_of, own)), *names), names


def _grouped(node: Grouped, database: Database) -> pl.DataFrame:
    operands = [each for measure in node.measures.values() for each in measure.operands]
    wanted = [*node.keys.values(), *operands]
    frame, names = rows_of(node.source, wanted, database).beside(wanted, "value")
    column = dict(zip(wanted, map(pl.col, names), strict=True))
    keys = [column[value].alias(name_of(key)) for key, value in node.keys.items()]
    gathered = [
        _gathered(each, *map(column.__getitem__, each.operands)).alias(name_of(at))
        for at, each in node.measures.items()
    ]
    frame = (
        frame.group_by(keys, maintain_order=True).agg(gathered) if keys else frame.select(gathered)
    )
    return frame.with_columns(_finished(each, at) for at, each in node.measures.items())


def _gathered(measure: Measure, first: pl.Expr, *more: pl.Expr) -> pl.Expr:
    if measure.function == "count":
        return first.sum()
    if measure.function == "correlation":
        return pl.corr(first, *more)
    return (first.filter(*more) if more else first).implode()


def _finished(measure: Measure, field: Expression) -> pl.Expr:
    found = pl.col(name := name_of(field))
    if finish := OF_LISTS.get(measure.function):
        found = finish(found.list.drop_nulls().list.sort(), measure.share)
    found = found.cast(TYPES[field.type])
    return (pl.when(found.is_finite()).then(found) if field.type == Type.NUMBER else found).alias(
        name
    )
