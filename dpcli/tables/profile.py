"""Exact facts about a table, for its holder. Nothing here may reach a release."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from dpcli.core.bounds import Bounds, DeclaredBounds
from dpcli.core.errors import FileError
from dpcli.core.progress import Progress
from dpcli.core.selection import Condition, Grouping
from dpcli.core.units import Floats, Ints
from dpcli.tables.cells import Markers
from dpcli.tables.filters import Filter
from dpcli.tables.group_sizes import GroupSize, GroupSizes
from dpcli.tables.ids import Ids
from dpcli.tables.index import ABSENT, Codes
from dpcli.tables.kinds import Kind, kind_of
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.numbers import Form, classify
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.roll import with_counts
from dpcli.tables.scan import read_values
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

    def merge(self, other: Self) -> None:
        self.present += other.present
        self.below += other.below
        self.above += other.above
        self.decimal, self.problem = self.decimal or other.decimal, self.problem or other.problem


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
    surveying = partial(_survey, surveyed, user_column, table.markers, table.options.decimal)
    findings = list(table.each([surveying] * len(table.parts), end=SURVEY_SHARE))
    facts = {column: _first_facts(column, findings, declared) for column in others}
    asked = _Asked(user_column, facts, where, by, table.markers, table.options.decimal)
    counts = _Counts(asked, table.parts[0])
    with closing(table.each([partial(asked.count, each) for each in findings], SURVEY_SHARE)) as of:
        for each in of:
            counts.merge(each)
    ids = ColumnFacts(Kind.TEXT, None, present=int(counts.by_user.sum()))
    return Profile(
        counts.rows,
        counts.all_rows,
        {each: counts.facts.get(each, ids) for each in columns},
        counts.by_user[counts.by_user > 0],
        counts.sizes.listed(has_users=user_column is not None) if by else None,
        counts.sums,
    )


@dataclass(frozen=True)
class _Asked:
    """All that is needed to count a part, here or on a cluster's worker."""

    user_column: str | None
    facts: Mapping[str, ColumnFacts]  # with nothing counted
    where: Sequence[Condition]
    by: Sequence[Grouping]
    markers: Markers
    decimal: str | None

    def count(
        self, found: Mapping[str, Findings], part: Part, progress: Progress = lambda share: None
    ) -> "_Counts":
        counts = _Counts(self, part)
        counts.read(part, found, progress)
        return counts


class _Counts:
    """The second reading, which fills in the columns' `facts`. Those of several parts merge."""

    def __init__(self, asked: _Asked, part: Part) -> None:
        mark = mark_in_keys(part, asked.decimal)
        self._asked, self._users = asked, Ids(asked.markers, mark)
        self.facts = {column: replace(each) for column, each in asked.facts.items()}
        self.sizes = GroupSizes(asked.by, asked.markers, mark)
        self.rows, self.all_rows, self.by_user = 0, 0, np.zeros(0, np.int64)
        self.sums: list[str] = []

    def merge(self, other: Self) -> None:
        self.rows += other.rows
        self.all_rows += other.all_rows
        self.sums += other.sums
        for column, facts in self.facts.items():
            facts.merge(other.facts[column])
        users, theirs = self._users.add(other._users.texts), np.flatnonzero(other.by_user)
        self.by_user = with_counts(self.by_user, users[theirs], other.by_user[theirs])
        if self._asked.by:
            self.sizes.merge(other.sizes, users)

    def read(self, part: Part, found: Mapping[str, Findings], progress: Progress) -> None:
        asked, markers, decimal = self._asked, self._asked.markers, self._asked.decimal
        where = Filter(asked.where, part, markers, mark_in_keys(part, decimal))
        compared = {
            part.position(each.column): _style_to_compare(part, each, found, decimal)
            for each in asked.where
            if each.compares
        }
        styles = _styles(part, found, self.facts, decimal)
        texts = self._texts_to_count(part, found, styles)
        grouped = [part.position(each.column) for each in asked.by]
        user = 0 if asked.user_column is None else part.position(asked.user_column)
        wanted = {user, *map(part.position, styles), *texts, *compared, *where.matched, *grouped}
        amounts = [self.facts[column].kind == Kind.NUMBER for column in styles]
        running = RunningSums(sum(amounts))
        for batch in unit_batches(part, wanted, [None if asked.user_column is None else user]):
            passed = where.passes(batch, read_values(batch, where.compared, compared, markers))
            values = self._count_values(part, batch, passed, styles)
            lines = batch.line_array[running.matches(values[:, np.array(amounts, bool)])]
            self.sums += (f"{part.name}, {part.place(line)}" for line in lines[:MOST_NAMED])
            self._count_texts(batch, passed, texts)
            users = self._count_rows(part, batch, user, passed)
            if grouped:
                self.sizes.add([batch.columns[at] for at in grouped], users, passed)
            progress(batch.share)

    def _texts_to_count(
        self, part: Part, found: Mapping[str, Findings], styles: Mapping[str, Style]
    ) -> dict[int, ColumnFacts]:
        """The columns that hold no values. If all rows pass, the survey has counted them."""
        texts = [column for column in self.facts if column in found and column not in styles]
        if self._asked.where:
            return {part.matches(column)[0]: self.facts[column] for column in texts}
        for column in texts:
            seen = found[column]
            self.facts[column].present += seen.count(*Form) - seen.count(Form.MISSING)
        return {}

    def _count_values(
        self, part: Part, batch: Batch, passed: Mask, styles: Mapping[str, Style]
    ) -> Floats:
        by_position = {part.position(column): style for column, style in styles.items()}
        values = read_values(batch, list(by_position), by_position, self._asked.markers)
        for column, column_values in zip(styles, values.T, strict=True):
            facts = self.facts[column]
            facts.count(column_values[passed])
            try:
                part.check_cells(batch, [part.position(column)])
            except FileError as error:
                facts.problem = facts.problem or str(error)
        return values

    def _count_texts(self, batch: Batch, passed: Mask, texts: Mapping[int, ColumnFacts]) -> None:
        for position, facts in texts.items():
            cells = stacked({position: batch.columns[position].filter(passed)})
            forms = classify(cells, self._asked.markers)["form"]
            facts.present += int((forms != Form.MISSING).sum())

    def _count_rows(self, part: Part, batch: Batch, user: int, passed: Mask) -> Codes:
        """Returns the user of each row."""
        self.all_rows += len(passed)
        self.rows += int(passed.sum())
        if self._asked.user_column is None:
            return np.full(len(passed), ABSENT)
        part.check_cells(batch, [user])
        users = self._users.read(part, batch, user)
        self.by_user = with_counts(self.by_user, users[passed & (users != ABSENT)], 1)
        return users


def _style_to_compare(
    part: Part, condition: Condition, found: Mapping[str, Findings], decimal: str | None
) -> Style:
    """Refuses as a run would: if this column cannot be read, no row can be told to pass."""
    position = part.position(condition.column)
    return settle(part, position, found[condition.column], decimal, condition.limit()[1])


def _survey(
    columns: list[str],
    user_column: str | None,
    markers: Markers,
    decimal: str | None,
    part: Part,
    progress: Progress = lambda share: None,
) -> dict[str, Findings]:
    positions = {column: part.matches(column)[0] for column in columns if part.matches(column)}
    user = None if user_column is None else part.position(user_column)
    found = survey(part, set(positions.values()), user, markers, decimal, progress)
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
