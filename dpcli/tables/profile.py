"""Exact facts about a table, for its holder. Nothing here may reach a release."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.bounds import Bounds, DeclaredBounds
from dpcli.core.errors import FileError
from dpcli.core.kinds import Kind
from dpcli.core.progress import Progress
from dpcli.core.request import Request
from dpcli.core.units import Ints
from dpcli.expressions.formulas import Formulas, formulas_of, typer_of
from dpcli.expressions.record import KIND_OF, Expression, column, label, read
from dpcli.tables.computed import Computed, Inputs, Reading
from dpcli.tables.group_sizes import GroupSize, GroupSizes
from dpcli.tables.ids import Ids
from dpcli.tables.index import ABSENT, Codes
from dpcli.tables.kinds import kind_of
from dpcli.tables.limits import MOST_NAMED
from dpcli.tables.numbers import Form
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.roll import with_counts
from dpcli.tables.survey import Findings, Style, settle, survey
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

    def count(self, values: pl.Series) -> None:
        self.present += values.count()
        if self.bounds is not None and values.dtype != pl.String:
            self.below += int((values.cast(pl.Float64) < self.bounds.lo).sum())
            self.above += int((values.cast(pl.Float64) > self.bounds.hi).sum())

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


def profile(table: Table, request: Request, declared: DeclaredBounds) -> Profile:
    """Read the table twice: to learn how each column is written, and then to count."""
    user = table.user_column = request.user_column
    table.is_exact = True
    own = list(dict.fromkeys(table.parts[0].columns))
    joined = filter(table.is_joined, table.joined.parts[0].columns if table.joined else ())
    typer = typer_of(request.derived, table, request.time_zone)
    formulas, derived = formulas_of(request, table), (each.name for each in request.derived)
    added = {name: typer.typed(column(name)) for name in (*joined, *derived)}
    asked = [*formulas.expressions(), *added.values()]
    reading = table.reading(asked, request.time_zone)
    compared = Inputs(table.parts[0], asked, reading).parsed
    others = [name for name in own if name != user]
    surveying = partial(_survey, [*others, *(str(each.value) for each in compared)], reading)
    findings = list(table.each([surveying] * len(table.parts), end=SURVEY_SHARE))
    facts = {name: _facts(name, _kind(name, findings), declared) for name in others}
    facts |= {name: _facts(name, KIND_OF[each.type], declared) for name, each in added.items()}
    plan = _Asked(facts, added, formulas, reading)
    counts = _Counts(plan, table.parts[0])
    with closing(table.each([partial(plan.count, each) for each in findings], SURVEY_SHARE)) as of:
        for each in of:
            counts.merge(each)
    ids = ColumnFacts(Kind.TEXT, None, present=int(counts.by_user.sum()))
    return Profile(
        counts.rows,
        counts.all_rows,
        {each: counts.facts.get(each, ids) for each in (*own, *added)},
        counts.by_user[counts.by_user > 0],
        counts.sizes.listed(has_users=user is not None) if request.by else None,
        counts.sums,
    )


@dataclass(frozen=True)
class _Asked:
    """All that is needed to count a part, here or on a cluster's worker."""

    facts: Mapping[str, ColumnFacts]  # with nothing counted
    added: Mapping[str, Expression]  # the joined and the derived columns
    formulas: Formulas
    reading: Reading

    def count(
        self, found: Mapping[str, Findings], part: Part, progress: Progress = lambda share: None
    ) -> "_Counts":
        counts = _Counts(self, part)
        counts.read(part, found, progress)
        return counts


class _Counts:
    """The second reading, which fills in the columns' `facts`. Those of several parts merge."""

    def __init__(self, asked: _Asked, part: Part) -> None:
        markers, mark = asked.reading.markers, mark_in_keys(part, asked.reading.decimal)
        self._asked, self._users = asked, Ids(markers, mark)
        self.facts = {name: replace(each) for name, each in asked.facts.items()}
        self.sizes = GroupSizes([each.grouping for each in asked.formulas.by], markers, mark)
        self.rows, self.all_rows, self.by_user = 0, 0, np.zeros(0, np.int64)
        self.sums: list[str] = []

    def merge(self, other: Self) -> None:
        self.rows += other.rows
        self.all_rows += other.all_rows
        self.sums += other.sums
        for name, facts in self.facts.items():
            facts.merge(other.facts[name])
        users, theirs = self._users.add(other._users.texts), np.flatnonzero(other.by_user)
        self.by_user = with_counts(self.by_user, users[theirs], other.by_user[theirs])
        if self._asked.formulas.by:
            self.sizes.merge(other.sizes, users)

    def read(self, part: Part, found: Mapping[str, Findings], progress: Progress) -> None:
        formulas, added, reading = self._asked.formulas, self._asked.added, self._asked.reading
        asked = [*formulas.expressions(), *added.values()]
        # Refuses as a run would: if such a column cannot be read, no row can be told to pass.
        styles = {
            each: settle(part, at, found[str(each.value)], reading.decimal, each.operator)
            for each, at in Inputs(part, asked, reading).parsed.items()
        }
        own = {name: self._read_of(name, part, found, styles) for name in self.facts.keys() - added}
        columns = {name: each for name, each in {**own, **added}.items() if each}
        inputs = Inputs(part, [*asked, *columns.values()], reading)
        amounts = [each for each in own.values() if each and each.operator == "number"]
        running = RunningSums(len(amounts))
        for batch in unit_batches(part, {0, *inputs.positions.values()}, [inputs.user]):
            computed = Computed(inputs, batch, styles)
            passed = computed.passes(formulas)
            for name, each in columns.items():
                self.facts[name].count(computed.values(each).filter(passed))
            self._check_cells(part, batch, [str(each.value) for each in amounts])
            lines = batch.line_array[running.matches(computed.numbers(amounts))]
            self.sums += (f"{part.name}, {part.place(line)}" for line in lines[:MOST_NAMED])
            users = self._count_rows(part, batch, inputs.user, passed)
            if keys := [computed.codes(by, self.sizes.keys[by.grouping]) for by in formulas.by]:
                self.sizes.add(keys, users, passed)
            progress(batch.share)

    def _read_of(
        self, name: str, part: Part, found: Mapping[str, Findings], styles: dict[Expression, Style]
    ) -> Expression | None:
        """As a value, whose style joins `styles`, or else as text."""
        facts = self.facts[name]
        value = read({Kind.DATE: "time", Kind.DURATION: "clock"}.get(facts.kind, "number"), name)
        try:
            position = part.position(name)
            if facts.kind != Kind.TEXT or facts.bounds is not None:
                decimal = self._asked.reading.decimal
                styles[value] = settle(part, position, found[name], decimal, value.operator)
                facts.decimal = styles[value].decimal if facts.kind == Kind.NUMBER else None
                return value
        except FileError as error:
            facts.problem = str(error)
        return label(name) if len(part.matches(name)) == 1 else None

    def _check_cells(self, part: Part, batch: Batch, names: Sequence[str]) -> None:
        for name in names:
            try:
                part.check_cells(batch, [part.position(name)])
            except FileError as error:
                self.facts[name].problem = self.facts[name].problem or str(error)

    def _count_rows(self, part: Part, batch: Batch, user: int | None, passed: Mask) -> Codes:
        """Returns the user of each row."""
        self.all_rows += len(passed)
        self.rows += int(passed.sum())
        if user is None:
            return np.full(len(passed), ABSENT)
        part.check_cells(batch, [user])
        users = self._users.read(part, batch, user)
        self.by_user = with_counts(self.by_user, users[passed & (users != ABSENT)], 1)
        return users


def _survey(
    columns: list[str], reading: Reading, part: Part, progress: Progress = lambda share: None
) -> dict[str, Findings]:
    positions = {name: part.matches(name)[0] for name in columns if part.matches(name)}
    user = None if reading.user_column is None else part.position(reading.user_column)
    found = survey(part, set(positions.values()), user, reading.markers, reading.decimal, progress)
    return {name: found[position] for name, position in positions.items()}


def _kind(name: str, findings: list[dict[str, Findings]]) -> Kind:
    forms: Counter[Form] = Counter()
    for found in (each[name] for each in findings if name in each):
        forms.update({form: seen.count for form, seen in found.forms.items()})
    return kind_of(forms)


def _facts(name: str, kind: Kind, declared: DeclaredBounds) -> ColumnFacts:
    kind = Kind.BOOLEAN if kind == Kind.LETTERS else kind
    suited = (Kind.DATE,) if None in declared.dated else (Kind.NUMBER, Kind.BOOLEAN, Kind.DURATION)
    default = declared.default if kind in suited else None
    return ColumnFacts(kind, declared.by_column.get(name, default))
