"""A query's rows as the one table that its statistics read, and its results as plain values."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from dpcli.expressions.record import Expression
from dpcli.expressions.relations import Measure, Node
from dpcli.tables.database import Database
from dpcli.tables.operators import TYPES
from dpcli.tables.relational import Rows, chunks_of, name_of, rows_of

USER, SITE, GROUP = "user", "site", "group"
Key = tuple[Any, ...]


def values_of(node: Node, wanted: Sequence[Expression], database: Database) -> list[Key]:
    """The distinct combinations of these values. For public rows, or a run without privacy."""
    frame, names = rows_of(node, wanted, database).beside(wanted, "value")
    return frame.select(names).unique(maintain_order=True).rows()


def computed(
    wanted: Sequence[Expression], given: Mapping[Expression, Any], zone: str | None
) -> list[list[Any]]:
    """From a column of values for each of their leaves."""
    columns = {
        name_of(leaf): pl.Series(values, dtype=TYPES[leaf.type]) for leaf, values in given.items()
    }
    return [each.to_list() for each in Rows(pl.DataFrame(columns), zone).values(*wanted)]


class QueryRows:
    """A column for each operand of each named measure, and the rows' owners and keys."""

    def __init__(
        self,
        node: Node,
        owner: Expression | None,
        keys: Sequence[Expression],
        measures: Mapping[str, Measure],
        database: Database,
    ) -> None:
        self._keys = [f"key {place}" for place in range(len(keys))]
        wanted = dict(zip(self._keys, keys, strict=True)) | ({USER: owner} if owner else {})
        for name, measure in measures.items():
            wanted |= dict(zip(operand_names(name, measure), measure.operands, strict=True))
        self.frame = rows_of(node, wanted.values(), database).table(wanted)
        # -0.0 and 0.0 are one group, whose sign would be that of one user's row.
        floats = (each for each in self._keys if self.frame[each].dtype == pl.Float64)
        self.frame = self.frame.with_columns(pl.col(each).replace(-0.0, 0.0) for each in floats)
        for name, measure in measures.items():
            if measure.function == "distinct":  # each value is counted on its first row in a group
                value, test = map(pl.col, operand_names(name, measure))
                first = pl.struct(*self._keys, USER, value, test).is_first_distinct()
                self.frame = self.frame.with_columns(
                    (first & test & value.is_not_null()).alias(name)
                )

    def with_roster(self, users: pl.DataFrame) -> None:
        """Every user gets a row in no group, so that who is listed does not hang on the query."""
        self.frame = self.frame.with_columns(kept=True).join(
            users, USER, "right", maintain_order="right_left"
        )

    def met_groups(self) -> pl.DataFrame:
        """In the order of their keys, so that no other group changes which of two comes first."""
        return self._met[0]

    @cached_property
    def _met(self) -> tuple[pl.DataFrame, pl.Series]:
        """With each row's place among them."""
        rows = self.frame.lazy()
        kept = rows.filter("kept") if "kept" in self.frame.columns else rows
        met = kept.select(self._keys).unique().sort(self._keys, nulls_last=True).collect()
        return met, _places(self.frame, met)

    def table(self, groups: Sequence[Key] | pl.DataFrame) -> pl.DataFrame:
        """With each row's place among the groups, which is blank if it is in none."""
        frame, place = self.frame, pl.repeat(0, self.frame.height)
        if self._keys:
            met, places = self._met
            if isinstance(groups, Sequence):
                groups = pl.DataFrame(groups, met.schema, orient="row")
            place = pl.lit(_places(met, groups).gather(places))
        if "kept" in frame.columns:
            place = pl.when(frame["kept"]).then(place)
        places = _cut_like(frame, pl.select(place.alias(GROUP)).to_series())
        return frame.with_columns(places).drop(*self._keys, "kept", strict=False)


def _cut_like(frame: pl.DataFrame, column: pl.Series) -> pl.Series:
    """Beside a column in other chunks, polars would copy the whole frame."""
    whole = column.rechunk()
    return pl.concat([whole[rows] for rows in chunks_of(frame)])


def _places(rows: pl.DataFrame, groups: pl.DataFrame) -> pl.Series:
    numbered, keys = groups.lazy().with_row_index(GROUP), groups.columns
    found = rows.lazy().join(numbered, keys, "left", nulls_equal=True, maintain_order="left")
    return found.select(GROUP).collect()[GROUP]


def operand_names(name: str, measure: Measure) -> list[str]:
    return [name, f"{name}, second"][: len(measure.operands)]
