"""Go through a part's columns once to learn how they are written, or why they cannot be read.

Some cells have two readings: 1,234 and 01/02/2024. One user must not be able to choose the reading
for the others. So each such cell has at most one usual reading, and any other is taken only if two
users' cells prove it and no cell contradicts it. Whatever one user writes, the other witness
remains: the table is then read as before, or refused.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from dpcli.core.progress import Progress
from dpcli.tables.cells import Markers
from dpcli.tables.dates import with_date_forms
from dpcli.tables.durations import with_duration_forms
from dpcli.tables.ids import Ids
from dpcli.tables.index import ABSENT
from dpcli.tables.numbers import NUMBER_FORMS, WORD_FORMS, Form, classify
from dpcli.tables.part import Part, mark_in_keys
from dpcli.tables.totals import unit_batches

DATE_FORMS = (Form.DATE, Form.DAY_FIRST, Form.MONTH_FIRST, Form.EITHER_FIRST)
DURATION_FORMS = (Form.DURATION, Form.SHORT_DURATION)
FOOTER_LINES = 5  # a stray this near the end may be a note
MANY_COLUMNS = 32  # past this, the work on a whole batch takes too much memory
MEND = "Mend it, or name its text with --missing."
NAME_THE_MARK = "Say which with --decimal . or --decimal ,"
WRITE_ISO = "Save the dates as 2024-01-31."


@dataclass
class Seen:
    """The cells of one form in one column."""

    count: int = 0
    line: int = 0  # of the first
    witnesses: set[int] = field(default_factory=set)  # a few of their users

    def note(self, count: int, line: int, *users: int | None) -> None:
        self.line = min(self.line or line, line)
        self.count += count
        if len(self.witnesses) < 2:
            self.witnesses.update(user for user in users if user is not None)


@dataclass
class Findings:
    """What one column holds."""

    forms: dict[Form, Seen] = field(default_factory=dict)
    signs: dict[str, Seen] = field(default_factory=dict)  # of its numbers; "" for none
    last_line: int = 0

    def count(self, *forms: Form) -> int:
        return sum(self.forms[form].count for form in forms if form in self.forms)

    def line(self, *forms: Form) -> int:
        """The first line with any of these forms, or 0."""
        return min((self.forms[form].line for form in forms if form in self.forms), default=0)

    def witnesses(self, form: Form) -> int:
        return len(self.forms[form].witnesses) if form in self.forms else 0


class Style(NamedTuple):
    """How to read a column: as numbers with this decimal mark, as dates or as durations."""

    decimal: str = "."
    dates: bool = False
    day_first: bool = False
    durations: bool = False


def stacked(columns: Mapping[int, pl.Series]) -> pl.DataFrame:
    """The columns end to end, as `text` beside `position`, so that a wide table is one job."""
    positions = np.repeat(list(columns), [len(column) for column in columns.values()])
    return pl.DataFrame({"position": positions, "text": pl.concat(columns.values(), rechunk=True)})


def with_forms(cells: pl.DataFrame, markers: Markers) -> pl.DataFrame:
    """`cells` in some order, with the `form` and the `sign` of each one's `text`."""
    return with_duration_forms(with_date_forms(classify(cells, markers)))


def survey(
    part: Part,
    positions: Collection[int],
    user: int | None,
    markers: Markers,
    decimal: str | None,
    progress: Progress,
) -> dict[int, Findings]:
    """What these columns hold. Without a `user` column, each row is a witness of its own."""
    findings = {position: Findings() for position in positions}
    if not positions:
        return findings
    users = Ids(markers, mark_in_keys(part, decimal))
    for batch in unit_batches(part, positions, [user], small=len(positions) > MANY_COLUMNS):
        lines = batch.line_array
        owners = lines if user is None else users.add(batch.columns[user])
        cells = stacked({position: batch.columns[position] for position in positions})
        cells = cells.with_columns(
            line=np.tile(lines, len(positions)), owner=np.tile(owners, len(positions))
        )
        owner = pl.when(pl.col("owner") != ABSENT).then("owner")
        groups = (
            with_forms(cells, markers)
            .with_columns(owner)
            .group_by("position", "form", "sign")
            .agg(pl.len(), pl.min("line"), low=pl.min("owner"), high=pl.max("owner"))
        )
        for position, form, sign, *facts in groups.iter_rows():
            findings[position].forms.setdefault(Form(form), Seen()).note(*facts)
            findings[position].last_line = int(lines[-1])
            if form in NUMBER_FORMS:
                findings[position].signs.setdefault(sign, Seen()).note(*facts)
        progress(batch.share)
    return findings


def settle(part: Part, position: int, found: Findings, decimal: str | None, how: str) -> Style:
    """The one way to read the column as one of the `READS`; else an error that names a line."""
    readable = found.count(*DATE_FORMS, *NUMBER_FORMS, *DURATION_FORMS)
    if how == "clock" and not readable and Form.WORD in found.forms:
        complaint = f"the cell is neither a number nor a date with a full year. {WRITE_ISO}"
        raise part.fault(found.line(Form.WORD), position, complaint)
    if how.endswith("time"):
        flaws = _date_flaws(part, found)[how == "any_time" :]
        style = Style(dates=True, day_first=Form.DAY_FIRST in found.forms)
    elif found.count(*DURATION_FORMS) > found.count(*NUMBER_FORMS, *DATE_FORMS):
        flaws, style = _duration_flaws(part, found, is_time=how == "clock"), Style(durations=True)
    else:
        flaws = _number_flaws(part, found, decimal)
        style = Style(decimal or ("," if Form.COMMA in found.forms else "."))
    for line, complaint in flaws:
        if line:
            raise part.fault(line, position, complaint)
    return style


def _stray(part: Part, found: Findings, forms: Sequence[Form], wanted: str) -> tuple[int, str]:
    """The first cell of these forms, with the flag that suits its place."""
    line, remedy = found.line(*forms), MEND
    if part.header_line is not None and line == found.line(*Form):
        remedy += "\nIf rows of labels follow the header, drop them with --skip-after-header N."
    elif part.header_line is not None and found.last_line - line < FOOTER_LINES:
        remedy += "\nIf lines of notes end the file, drop them with --skip-footer N."
    return line, f"the cell is not {wanted}. {remedy}"


def _duration_flaws(part: Part, found: Findings, is_time: bool) -> Sequence[tuple[int, str]]:
    strays = (*WORD_FORMS, Form.BOOLEAN, *NUMBER_FORMS, *DATE_FORMS)
    unclear = (
        "a cell such as 1:30 may be in hours or in minutes. "
        "Save all three parts, as 1:30:00 or 0:01:30."
    )
    short = 0 if is_time else found.line(Form.SHORT_DURATION)
    return [_stray(part, found, strays, "a duration or a time of day"), (short, unclear)]


def _number_flaws(part: Part, found: Findings, decimal: str | None) -> Sequence[tuple[int, str]]:
    """Each possible flaw's line, which is 0 if the column is free of it."""
    strays = [Form.WORD, *DATE_FORMS, *DURATION_FORMS]
    if found.count(*NUMBER_FORMS) > found.count(Form.BIT):
        strays += [Form.BOOLEAN, Form.T, Form.F]  # among amounts, "no" need not mean 0
    flaws = [_stray(part, found, strays, "a number")]
    if len(found.signs) > 1:
        rarest = min(found.signs.values(), key=lambda seen: (seen.count, -seen.line))
        complaint = (
            "the cell differs from others in its currency or percent sign. Use one, or none."
        )
        flaws.append((rarest.line, complaint))
    if decimal is not None:
        line = found.line(Form.COMMA if decimal == "." else Form.POINT)
        return [*flaws, (line, f"the cell is not a number under --decimal {decimal}\n{MEND}")]
    earlier, later = sorted([found.line(Form.POINT), found.line(Form.COMMA)])
    mixed = f"its decimal mark differs from that of {part.place(earlier)}. Use one mark throughout."
    unclear = f"the mark in this number may be for decimals or for thousands.\n{NAME_THE_MARK}"
    return [*flaws, (earlier and later, mixed), (_unproved_line(found, part.separator), unclear)]


def _unproved_line(found: Findings, separator: str | None) -> int:
    """The first line with a number of two readings, if too few users prove the decimal mark."""
    mark = Form.COMMA if Form.COMMA in found.forms else Form.POINT
    needed = {
        Form.LONE_POINT: 2 if mark == Form.COMMA else int(separator == ";"),
        Form.LONE_COMMA: 1 if (mark == Form.POINT) == (separator == ",") else 2,
    }
    return found.line(*(form for form, least in needed.items() if found.witnesses(mark) < least))


def _date_flaws(part: Part, found: Findings) -> Sequence[tuple[int, str]]:
    earlier, later = sorted([found.line(Form.DAY_FIRST), found.line(Form.MONTH_FIRST)])
    proved = max(found.witnesses(Form.DAY_FIRST), found.witnesses(Form.MONTH_FIRST)) >= 2
    mixed = f"day and month stand in another order than on {part.place(earlier)}. {WRITE_ISO}"
    unclear = f"the table does not show whether the day or the month comes first. {WRITE_ISO}"
    return [
        _stray(part, found, (*WORD_FORMS, Form.BOOLEAN, *NUMBER_FORMS, *DURATION_FORMS), "a date"),
        (earlier and later, mixed),
        (0 if proved else found.line(Form.EITHER_FIRST), unclear),
    ]
