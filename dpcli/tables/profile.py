"""Exact facts about a table, for its holder. Nothing here may reach a release."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds, DeclaredBounds
from dpcli.core.errors import FileError
from dpcli.core.units import Floats, Ints
from dpcli.tables.index import ABSENT, Labels, grown
from dpcli.tables.kinds import Kind, kind_of
from dpcli.tables.numbers import Form
from dpcli.tables.part import Part
from dpcli.tables.scan import read_values
from dpcli.tables.survey import Findings, Style, settle, survey
from dpcli.tables.table import Table

SURVEY_SHARE = 0.7  # of the time, for the progress bar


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
    rows: int
    columns: Mapping[str, ColumnFacts]
    rows_by_user: Ints  # empty without a user column


def profile(table: Table, user_column: str | None, declared: DeclaredBounds) -> Profile:
    """Read the table twice: to learn how each column is written, and then to count."""
    columns = list(dict.fromkeys(table.parts[0].columns))
    others = [column for column in columns if column != user_column]
    findings = [_survey(table, part, others, user_column) for part in table.parts]
    facts = {column: _first_facts(column, findings, declared) for column in others}
    users = Labels(table.markers.labels)
    rows, counts = 0, np.zeros(0, np.int64)
    for part, found in zip(table.parts, findings, strict=True):
        styles = _styles(part, found, facts, table.options.decimal)
        by_position = {part.position(column): style for column, style in styles.items()}
        user = 0 if user_column is None else part.position(user_column)
        for batch in part.batches({user, *by_position}):
            rows += len(batch.lines)
            values = read_values(batch, list(by_position), by_position, table.markers)
            for column, column_values in zip(styles, values.T, strict=True):
                facts[column].count(column_values)
            if user_column is not None:
                codes = users.add(batch.columns[user])
                counts = grown(counts, codes.max() + 1)
                np.add.at(counts, codes[codes != ABSENT], 1)
            table.report(part, batch.share, SURVEY_SHARE, 1.0)
    ids = ColumnFacts(Kind.TEXT, None, present=int(counts.sum()))
    return Profile(rows, {each: facts.get(each, ids) for each in columns}, counts[counts > 0])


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
    suited = (Kind.DATE,) if None in declared.dated else (Kind.NUMBER, Kind.BOOLEAN)
    default = declared.default if kind in suited else None
    return ColumnFacts(kind, declared.by_column.get(column, default))


def _styles(
    part: Part, found: Mapping[str, Findings], facts: Mapping[str, ColumnFacts], decimal: str | None
) -> dict[str, Style]:
    """The styles of the columns that can be read as values. The others are counted here."""
    styles = {}
    for column, each in facts.items():
        try:
            position = part.position(column)
            if each.kind != Kind.TEXT or each.bounds is not None:
                dates = each.kind == Kind.DATE
                styles[column] = settle(part, position, found[column], decimal, dates)
        except FileError as error:
            each.problem = each.problem or str(error)
        if column in styles and each.kind == Kind.NUMBER:
            each.decimal = each.decimal or styles[column].decimal
        if column in found and column not in styles:
            each.present += found[column].count(*Form) - found[column].count(Form.MISSING)
    return styles
