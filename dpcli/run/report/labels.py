"""A plan's `[labels.COLUMN]` tables, which give keys their names in the page."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dpcli.core.errors import UsageError, did_you_mean
from dpcli.core.selection import ALL, Grouping
from dpcli.core.wording import quoted
from dpcli.statistics.statistic import RunOptions

HOW = 'Write [labels.COLUMN] on a line, and below it lines such as 1 = "January".'
# By a column's name in lower case, and then by key.
Tables = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Labels:
    """Those of one statistic."""

    tables: Tables
    key_column: str  # whose keys name the estimates, as in a sparse mean; or else empty

    def of_key(self, column: str, key: str) -> str:
        default = "Total" if key == ALL else key or "(blank)"
        return self._table(column).get(key, default)

    def of_name(self, name: str) -> str:
        """A regression names an indicator COLUMN=KEY."""
        column, _, key = name.partition("=")
        if label := self._table(column).get(key):
            return f"{column}: {label}"
        return self._table(self.key_column).get(name, name)

    def _table(self, column: str) -> Mapping[str, str]:
        return self.tables.get(column.casefold(), {})


def read_labels(given: Any, statistics: Sequence[RunOptions], queries: Sequence[str]) -> Tables:
    """A query's columns are not known yet, so any word of it may be one."""
    if not isinstance(given, Mapping) or not all(isinstance(t, Mapping) for t in given.values()):
        raise UsageError(f"labels takes a table for each column. {HOW}")
    known = {column.casefold() for each in statistics for column in _keyed_columns(each)}
    for column in map(str, given):
        word = re.compile(rf"(?i)(?<!\w){re.escape(column)}(?!\w)")
        if column.casefold() not in known and not any(map(word.search, queries)):
            hint = did_you_mean(column, known) or " Name a column of by, or drop the table."
            raise UsageError(f"labels: no statistic has keys of the column {quoted(column)}.{hint}")
    tables: dict[str, dict[str, str]] = {}
    for column, table in given.items():
        for key, label in table.items():
            if not isinstance(label, str) or not label.strip():
                raise UsageError(
                    f"labels.{column}: the name of the key {quoted(str(key))} must be text.\n"
                    'Put it in quotes, and a key that has a dot too: "1.5" = "Low".'
                )
            tables.setdefault(str(column).casefold(), {})[str(key)] = label
    return tables


def labels_for(statistic: RunOptions, tables: Tables) -> Labels:
    return Labels(tables, _key_column(statistic))


def _keyed_columns(statistic: RunOptions) -> Iterator[str]:
    for each in statistic.groupings:
        yield each.column
        if each.period:
            yield f"{each.column}:{each.period}"
    for each in getattr(statistic, "feature_col", None) or ():
        yield each.column if isinstance(each, Grouping) else each.partition("=")[0].strip()
    if column := _key_column(statistic):
        yield column


def _key_column(statistic: RunOptions) -> str:
    return getattr(statistic, "key_col", None) or ""
