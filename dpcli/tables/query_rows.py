"""A query's rows as the one table that its statistics read, and its results as plain values."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from dpcli.expressions.record import Expression
from dpcli.expressions.relations import Measure, Node
from dpcli.tables.database import Database
from dpcli.tables.operators import TYPES
from dpcli.tables.relational import Rows, name_of, rows_of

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
        found = rows_of(node, wanted.values(), database).values(*wanted.values())
        self.frame = pl.DataFrame(dict(zip(wanted, found, strict=True)))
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
        return self._kept().select(self._keys).unique().sort(self._keys, nulls_last=True)

    def table(self, groups: Sequence[Key] | pl.DataFrame) -> pl.DataFrame:
        """With each row's place among the groups, which is blank if it is in none."""
        frame, place = self.frame, pl.lit(0)
        if self._keys:
            schema = frame.select(self._keys).schema
            listed = (
                pl.DataFrame(groups, schema, orient="row")
                if isinstance(groups, Sequence)
                else groups
            )
            numbered = listed.with_row_index(GROUP)
            frame = frame.join(
                numbered, self._keys, "left", nulls_equal=True, maintain_order="left"
            )
            place = pl.col(GROUP)
        if "kept" in frame.columns:
            place = pl.when("kept").then(place)
        return frame.with_columns(place.alias(GROUP)).drop(*self._keys, "kept", strict=False)

    def _kept(self) -> pl.DataFrame:
        return self.frame.filter("kept") if "kept" in self.frame.columns else self.frame


def operand_names(name: str, measure: Measure) -> list[str]:
    return [name, f"{name}, second"][: len(measure.operands)]
