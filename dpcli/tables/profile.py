"""Exact facts about a table, for its holder. Nothing here may reach a release."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.bounds import Bounds, DeclaredBounds
from dpcli.core.errors import FileError
from dpcli.core.selection import Condition, Grouping
from dpcli.core.units import Floats, Ints
from dpcli.tables.filters import Filter
from dpcli.tables.group_sizes import GroupSize, GroupSizes
from dpcli.tables.index import ABSENT, Codes, Labels, grown
from dpcli.tables.kinds import Kind, kind_of
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.numbers import Form, classify
from dpcli.tables.part import Batch, Part
from dpcli.tables.scan import mark_in_keys, read_values
from dpcli.tables.survey import Findings, Style, settle, stacked, survey
from dpcli.tables.table import Table
from dpcli.tables.totals import RunningSums, unit_batches

SURVEY_SHARE = 0.7  # of the time, for the progress bar
Mask = NDArray[np.bool_]


@dataclass
class ColumnFacts:
    kind: Kind
    bounds: Bounds | None
    present: int = 0
    below: int = 0
    above: int = 0
    decimal: str | None = None
    problem: str | None = None  # the refusal that a run on this column would meet

    def count(self, values: Floats) -> None:
        self.present += int(np.count_nonzero(~np.isnan(values)))
        if self.bounds is not None:
            self.below += int(np.count_nonzero(values < self.bounds.lo))
            self.above += int(np.count_nonzero(values > self.bounds.hi))


@dataclass(frozen=True)
class Profile:
    """Of the rows that pass the conditions."""

    rows: int
    all_rows: int  # whether they pass or not
    columns: Mapping[str, ColumnFacts]
    rows_by_user: Ints  # empty without a user column
    groups: list[GroupSize] | None
    sums: list[str]  # the places of rows that equal the sum of those above them


def profile(
    table: Table,
    user_column: str | None,
    declared: DeclaredBounds,
    where: Sequence[Condition] = (),
    by: Sequence[Grouping] = (),
) -> Profile:
    """Read the table twice: to learn how each column is written, and then to count."""
    columns = list(dict.fromkeys(table.parts[0].columns))
    others = [column for column in columns if column != user_column]
    surveyed = [*others, *(each.column for each in where if each.compares)]
    findings = [_survey(table, part, surveyed, user_column) for part in table.parts]
    facts = {column: _first_facts(column, findings, declared) for column in others}
    counts = _Counts(table, user_column, facts, where, by)
    sizes, *later = (counts.add(*each) for each in zip(table.parts, findings, strict=True))
    for each in later:
        sizes.merge(each)
    ids = ColumnFacts(Kind.TEXT, None, present=int(counts.by_user.sum()))
    return Profile(
        counts.rows,
        counts.all_rows,
        {each: facts.get(each, ids) for each in columns},
        counts.by_user[counts.by_user > 0],
        sizes.listed(has_users=user_column is not None) if by else None,
        counts.sums,
    )


class _Counts:
    """The second reading, which fills in the columns' `facts`."""

    def __init__(
        self,
        table: Table,
        user_column: str | None,
        facts: Mapping[str, ColumnFacts],
        where: Sequence[Condition],
        by: Sequence[Grouping],
    ) -> None:
        self._table, self._user_column, self._facts = table, user_column, facts
        self._where, self._by = where, by
        self._users = Labels(table.markers.labels)
        self.rows, self.all_rows, self.by_user = 0, 0, np.zeros(0, np.int64)
        self.sums: list[str] = []

    def add(self, part: Part, found: Mapping[str, Findings]) -> GroupSizes:
        markers, decimal = self._table.markers, self._table.options.decimal
        where = Filter(self._where, part, markers, mark_in_keys(part, decimal))
        sizes = GroupSizes(self._by, markers, mark_in_keys(part, decimal))
        compared = {
            part.position(each.column): _style_to_compare(part, each, found, decimal)
            for each in self._where
            if each.compares
        }
        styles = _styles(part, found, self._facts, decimal)
        texts = self._texts_to_count(part, found, styles)
        grouped = [part.position(each.column) for each in self._by]
        user = 0 if self._user_column is None else part.position(self._user_column)
        wanted = {user, *map(part.position, styles), *texts, *compared, *where.matched, *grouped}
        amounts = [self._facts[column].kind == Kind.NUMBER for column in styles]
        running = RunningSums(sum(amounts))
        for batch in unit_batches(part, wanted, [None if self._user_column is None else user]):
            passed = where.passes(batch, read_values(batch, where.compared, compared, markers))
            values = self._count_values(part, batch, passed, styles)
            lines = batch.line_array[running.matches(values[:, np.array(amounts, bool)])]
            self.sums += (f"{part.name}, {part.place(line)}" for line in lines[:MOST_NAMED])
            self._count_texts(batch, passed, texts)
            users = self._count_rows(batch.columns[user], passed)
            if grouped:
                sizes.add([batch.columns[at] for at in grouped], users, passed)
            self._table.report(part, batch.share, SURVEY_SHARE, 1.0)
        return sizes

    def _texts_to_count(
        self, part: Part, found: Mapping[str, Findings], styles: Mapping[str, Style]
    ) -> dict[int, ColumnFacts]:
        """The columns that hold no values. If all rows pass, the survey has counted them."""
        texts = [column for column in self._facts if column in found and column not in styles]
        if self._where:
            return {part.matches(column)[0]: self._facts[column] for column in texts}
        for column in texts:
            seen = found[column]
            self._facts[column].present += seen.count(*Form) - seen.count(Form.MISSING)
        return {}

    def _count_values(
        self, part: Part, batch: Batch, passed: Mask, styles: Mapping[str, Style]
    ) -> Floats:
        by_position = {part.position(column): style for column, style in styles.items()}
        values = read_values(batch, list(by_position), by_position, self._table.markers)
        for column, column_values in zip(styles, values.T, strict=True):
            self._facts[column].count(column_values[passed])
        return values

    def _count_texts(self, batch: Batch, passed: Mask, texts: Mapping[int, ColumnFacts]) -> None:
        for position, facts in texts.items():
            cells = stacked({position: batch.columns[position].filter(passed)})
            forms = classify(cells, self._table.markers)["form"]
            facts.present += int((forms != Form.MISSING).sum())

    def _count_rows(self, ids: pl.Series, passed: Mask) -> Codes:
        """Returns the user of each row."""
        self.all_rows += len(passed)
        self.rows += int(passed.sum())
        if self._user_column is None:
            return np.full(len(passed), ABSENT)
        users = self._users.add(ids)
        self.by_user = grown(self.by_user, users.max() + 1)
        np.add.at(self.by_user, users[passed & (users != ABSENT)], 1)
        return users


def _style_to_compare(
    part: Part, condition: Condition, found: Mapping[str, Findings], decimal: str | None
) -> Style:
    """Refuses as a run would: if this column cannot be read, no row can be told to pass."""
    position = part.position(condition.column)
    return settle(part, position, found[condition.column], decimal, condition.limit()[1])


def _survey(
    table: Table, part: Part, columns: list[str], user_column: str | None
) -> dict[str, Findings]:
    positions = {column: part.matches(column)[0] for column in columns if part.matches(column)}
    user = None if user_column is None else part.position(user_column)
    found = survey(
        part,
        set(positions.values()),
        user,
        table.markers,
        lambda share: table.report(part, share, 0.0, SURVEY_SHARE),
    )
    return {column: found[position] for column, position in positions.items()}


def _first_facts(
    column: str, findings: list[dict[str, Findings]], declared: DeclaredBounds
) -> ColumnFacts:
    forms: Counter[Form] = Counter()
    for found in findings:
        if column in found:
            forms.update({form: seen.count for form, seen in found[column].forms.items()})
    kind = kind_of(forms)
    suited = (Kind.DATE,) if None in declared.dated else (Kind.NUMBER, Kind.BOOLEAN, Kind.DURATION)
    default = declared.default if kind in suited else None
    return ColumnFacts(kind, declared.by_column.get(column, default))


def _styles(
    part: Part, found: Mapping[str, Findings], facts: Mapping[str, ColumnFacts], decimal: str | None
) -> dict[str, Style]:
    """The styles of the columns that can be read as values."""
    styles = {}
    for column, each in facts.items():
        try:
            position = part.position(column)
            if each.kind != Kind.TEXT or each.bounds is not None:
                dates = each.kind in (Kind.DATE, Kind.DURATION)
                styles[column] = settle(part, position, found[column], decimal, dates)
        except FileError as error:
            each.problem = each.problem or str(error)
        if column in styles and each.kind == Kind.NUMBER:
            each.decimal = each.decimal or styles[column].decimal
    return styles
