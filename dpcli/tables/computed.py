"""Compute what formulas ask of a part's rows: values, conditions and keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from operator import and_
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.errors import FileError
from dpcli.core.kinds import Kind
from dpcli.core.progress import Progress
from dpcli.core.selection import Grouping
from dpcli.core.units import Floats
from dpcli.core.wording import quoted
from dpcli.expressions.formulas import Formulas, Keyed
from dpcli.expressions.record import READS, Expression, Type
from dpcli.expressions.relations import names_in
from dpcli.tables.cells import Markers, tidy_all, trim_all
from dpcli.tables.dates import plain_seconds, to_seconds
from dpcli.tables.durations import to_durations
from dpcli.tables.ids import Ids, id_texts
from dpcli.tables.index import Codes
from dpcli.tables.keys import Keys
from dpcli.tables.kinds import check_kind
from dpcli.tables.numbers import NotPlainError, cast_numbers, to_numbers
from dpcli.tables.operators import TYPES, applied
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.survey import Style, settle, survey

Styles = Mapping[Expression, Style]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Reading:
    """How a table's cells are read, here or on a cluster's worker."""

    markers: Markers
    decimal: str | None
    guesses_encoding: bool
    user_column: str | None
    zone: str | None
    kinds: Mapping[str, Kind]  # those that the run was planned by
    # Of `--join`: its users in order, and what is read of each. A last row is all blank.
    joined_users: pl.Series | None = None
    joined: Mapping[Expression, pl.Series] = field(default_factory=dict)

    def check_encoding(self, part: Part, typed: Iterable[str]) -> None:
        """Once the part is read. A guess that cannot spell a key would leave it without a row."""
        if self.guesses_encoding and (encoding := part.encoding) == "windows-1252":
            lost = (key for key in typed if key.encode(encoding, "ignore").decode(encoding) != key)
            for text in lost:
                raise FileError(
                    f"{part.name} was read as {encoding}, which cannot hold {quoted(text)}.\n"
                    "Name its encoding with --encoding, such as cp1250, cp1251 or gbk."
                )


def reads_of(expressions: Iterable[Expression]) -> list[Expression]:
    nodes = (node for each in expressions for node in each.walk())
    return list(dict.fromkeys(node for node in nodes if node.operator in READS))


class Inputs:
    """The columns that some expressions take from one part."""

    def __init__(self, part: Part, expressions: Iterable[Expression], reading: Reading) -> None:
        self.part, self.reading, self.mark = part, reading, mark_in_keys(part, reading.decimal)
        own = (each for each in reads_of(expressions) if each not in reading.joined)
        self.positions = {each: part.position(str(each.value)) for each in own}
        self.user = None if reading.user_column is None else part.position(reading.user_column)
        self.parsed = {each: at for each, at in self.positions.items() if each.type != Type.TEXT}
        as_text = {
            at
            for each, at in self.positions.items()
            if each.operator != "number" and not (each.type == Type.TIME and at in part.times)
        }
        self.numeric = set(self.parsed.values()) - as_text - {self.user}
        self.constants: dict[Expression, pl.Series] = {}  # what no cell has a part in
        self.filters: dict[Grouping, Keys] = {}
        self._users, self._joined_rows = Ids(reading.markers, self.mark), np.zeros(0, np.int64)

    @property
    def may_be_plain(self) -> bool:
        """Between semicolons even 1.234 is in doubt."""
        return self.mark == "." or all(each.type == Type.TIME for each in self.parsed)

    def settled(
        self,
        work: Callable[[Styles | None, Progress], Result],
        progress: Progress = lambda share: None,
    ) -> Result:
        """At once if its numbers and dates are plain, and otherwise after a survey."""
        if self.may_be_plain:
            with suppress(NotPlainError):
                return work(None, progress)
        styles = self.styles(lambda share: progress(share / 2))
        try:
            return work(styles, lambda share: progress((1 + share) / 2))
        except NotPlainError:
            raise FileError(f"{self.part.name} changed while it was read. Try again.") from None

    def styles(self, progress: Progress = lambda share: None) -> Styles:
        """From a survey of the whole part."""
        part, reading = self.part, self.reading
        positions = set(self.parsed.values())
        found = survey(part, positions, self.user, reading.markers, reading.decimal, progress)
        styles = {}
        for each, at in self.parsed.items():
            styles[each] = settle(part, at, found[at], reading.decimal, each.operator)
            if each.operator != "any_time":
                check_kind(part, at, found[at], styles[each], reading.kinds.get(str(each.value)))
        return styles

    def joined_rows(self, batch: Batch) -> Codes:
        """Each user is looked up once, as the run itself spells its id."""
        listed = self.reading.joined_users
        assert listed is not None
        assert self.user is not None
        users = self._users.add(batch.columns[self.user])
        new = self._users.texts[len(self._joined_rows) :]
        places = listed.search_sorted(new)
        found = listed.extend_constant(None, 1).gather(places).eq_missing(new)
        rows = np.where(found, places, len(listed)).astype(np.int64)
        self._joined_rows = np.append(self._joined_rows, rows)
        return np.append(self._joined_rows, len(listed)).take(users)


class Computed:
    """One batch. Without `styles` its cells must be plain. Whatever is asked twice is kept."""

    def __init__(self, inputs: Inputs, batch: Batch, styles: Styles | None) -> None:
        self._inputs, self._batch, self._reading = inputs, batch, inputs.reading
        self._places = {each: place for place, each in enumerate(inputs.parsed)}
        self._numbers = read_values(batch, inputs.parsed, styles, inputs.reading)
        self._known: dict[Expression, pl.Series] = {}
        self._codes: dict[Keyed, Codes] = {}
        if joined := inputs.reading.joined:
            rows = inputs.joined_rows(batch)
            self._known = {each: values.gather(rows) for each, values in joined.items()}

    def values(self, expression: Expression) -> pl.Series:
        found, rows = self._computed(expression), len(self._batch.lines)
        return found if len(found) == rows else found.new_from_index(0, rows)

    def numbers(self, expressions: Sequence[Expression]) -> Floats:
        """As (rows, expressions), with NaN where missing."""
        places = [self._places.get(each) for each in expressions]
        if places == list(range(len(places))):
            return self._numbers[: len(places)].T
        pairs = zip(expressions, places, strict=True)
        read = [self.values(of).to_numpy() if at is None else self._numbers[at] for of, at in pairs]
        return np.array(read).T

    def all_hold(self, tests: Iterable[Expression]) -> NDArray[np.bool_]:
        if not (each := [*map(self.values, tests)]):
            return np.ones(len(self._batch.lines), bool)
        passed = reduce(and_, each)
        return (passed.fill_null(False) if passed.has_nulls() else passed).to_numpy(writable=True)

    def passes(self, formulas: Formulas) -> NDArray[np.bool_]:
        passed, inputs = self.all_hold(formulas.tests), self._inputs
        for keyed, wanted in formulas.matches:
            if keyed.grouping not in inputs.filters:
                keys = Keys(keyed.grouping, self._reading.markers, inputs.mark)
                inputs.filters[keyed.grouping] = keys
            codes = self.codes(keyed, inputs.filters[keyed.grouping])
            passed &= codes >= 0 if wanted else codes == Keys.OTHER
        return passed

    def codes(self, keyed: Keyed, keys: Keys) -> Codes:
        if keyed not in self._codes:
            texts = self.values(keyed.text) if keyed.text else None
            times = self.numbers([keyed.time])[:, 0] if keyed.time else None
            self._codes[keyed] = keys.of_rows(texts, times, keyed.has_codes)
        return self._codes[keyed]

    def _computed(self, node: Expression) -> pl.Series:
        known = self._known if names_in(node) else self._inputs.constants
        if node not in known:
            known[node] = self._compute(node)
        return known[node]

    def _compute(self, node: Expression) -> pl.Series:
        if node in self._places:
            return pl.Series(self._numbers[self._places[node]], nan_to_null=True)
        if node.operator == "cell":
            return self._batch.columns[self._inputs.positions[node]]
        operands, markers = [*map(self._computed, node.operands)], self._reading.markers
        if node.operator == "id":
            position, inputs = self._inputs.positions[node], self._inputs
            return id_texts(inputs.part, self._batch, position, markers, inputs.mark)
        if node.operator == "label":
            texts = tidy_all(operands[0])
            return (
                texts.set(missing, None) if (missing := texts.is_in(markers.texts)).any() else texts
            )
        if node.operator == "to_number" and operands[0].dtype == pl.String:
            return cast_numbers(operands[0], self._inputs.mark, bool(self._reading.decimal))
        return operated(node, operands, self._reading.zone)


def operated(node: Expression, operands: list[pl.Series], zone: str | None) -> pl.Series:
    """Any node that needs nothing of a file."""
    if node.operator == "constant":
        return pl.Series([node.value], dtype=TYPES[node.type])
    if node.operator == "to_time":
        return pl.Series(to_seconds(operands[0], zone, day_first=None), nan_to_null=True)
    if node.operator == "to_number" and operands[0].dtype == pl.String:
        return cast_numbers(operands[0], ".", False)
    return applied(node, operands)


def read_values(
    batch: Batch, positions: Mapping[Expression, int], styles: Styles | None, reading: Reading
) -> Floats:
    """These reads as (columns, rows), with NaN where missing. Plain ones need no `styles`."""
    values, markers = np.empty((len(positions), len(batch.lines))), reading.markers
    alike: dict[tuple[str, Style | None], dict[int, pl.Series]] = {}
    for index, (read, position) in enumerate(positions.items()):
        if (cells := batch.columns[position]).dtype == pl.Float64:
            values[index] = cells.to_numpy()
        else:
            alike.setdefault((read.operator, styles[read] if styles else None), {})[index] = cells
    for (how, style), columns in alike.items():
        texts, dated = pl.concat(columns.values(), rechunk=True), how.endswith("time")
        if (style or dated) and markers.declared:  # such as -99,9 or 1900-01-01, which would parse
            texts = texts.set(trim_all(texts).is_in(markers.declared), None)
        if dated and style:
            numbers = to_seconds(texts, reading.zone, style.day_first)
        elif dated:
            numbers = plain_seconds(texts, reading.zone, markers if how == "time" else None)
        elif style and style.durations:
            numbers = to_durations(texts)
        else:
            numbers = to_numbers(texts, style.decimal if style else None, markers)
        values[list(columns)] = numbers.reshape(len(columns), -1)
    if markers.numbers:
        values[np.isin(values, markers.numbers)] = np.nan
    return values
