"""Refuse a table in which one unit alone would decide what a column is.

Names and types are public, and a column with no value at all is one of numbers. So a column is
anything else only if two units show it: without either the other remains, and the table is then
refused. A column that is taken for numbers is refused for any other cell when it is read.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.tables.cells import Markers
from dpcli.tables.ids import Ids, spelled
from dpcli.tables.index import ABSENT, Codes
from dpcli.tables.numbers import WORD_FORMS, classify
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.survey import stacked, with_forms
from dpcli.tables.totals import unit_batches

Shows = Callable[[pl.DataFrame], pl.DataFrame]  # keeps the rows whose `text` is evidence

LONE_TEXT = (
    "only one {unit} has text or dates here, and must not decide what the column is.\n"
    "Clear those cells, name the columns to use and their --bounds, or CAST this one."
)
LONE_FORM = (
    "only one {unit} writes its cells so, and must not decide how the others' are matched.\n"
    "Write all of them alike."
)
LONE_KEY = (
    "only one {unit} has this key, and must not decide what the columns are.\n"
    "Name the columns to use, or write the key on every line."
)


class Witnesses(NamedTuple):
    parts: Sequence[Part]
    user_column: str | None
    markers: Markers
    decimal: str | None
    of_one_unit: bool = False  # then the table has nobody else to decide for

    def with_words(self, columns: Collection[str], dates: bool = True) -> set[str]:
        """The columns that hold anything but numbers or, if not `dates`, but numbers and dates."""
        return _shown(self, columns, partial(_words, self.markers, dates), LONE_TEXT)

    def shows(self, column: str, pattern: str) -> bool:
        matches = pl.col("text").str.contains(pattern)
        return bool(_shown(self, [column], lambda cells: cells.filter(matches), LONE_FORM))

    def check_keys(self, columns: Collection[str]) -> None:
        """Where rows bring the columns' names, two units must bring each."""
        if not self.parts[0].has_header:
            _shown(self._replace(parts=self.parts[:1]), columns, pl.DataFrame.drop_nulls, LONE_KEY)


def _words(markers: Markers, dates: bool, cells: pl.DataFrame) -> pl.DataFrame:
    # Plain numbers are told far sooner than they are classified.
    odd = cells.filter(pl.col("text").cast(pl.Float64, strict=False).is_null()).drop_nulls()
    forms = (classify if dates else with_forms)(odd, markers)
    return forms.filter(pl.col("form").is_in([each.value for each in WORD_FORMS]))


def _shown(among: Witnesses, columns: Collection[str], shows: Shows, complaint: str) -> set[str]:
    """Reads only as far as it takes to find two units for each column."""
    parts, user_column, markers, decimal, of_one_unit = among
    if not columns:
        return set()
    users, proved = Ids(markers), set[str]()
    first: dict[str, tuple[int, FileError]] = {}  # each column's first witness
    complaint, rows = complaint.format(unit="user" if user_column else "row"), 0
    for part in parts:
        wanted = {at: each for each in {*columns} - proved for at in part.matches(each)[:1]}
        if not wanted:
            continue
        user = None if user_column is None else part.position(user_column)
        with closing(unit_batches(part, set(wanted), [user], small=True)) as batches:
            for batch in batches:
                rows += len(batch.lines)
                owners = ABSENT - 1 - np.arange(rows - len(batch.lines), rows)  # a row by itself
                if user is not None:
                    known = users.add(spelled(batch.columns[user], mark_in_keys(part, decimal)))
                    owners = np.where(known == ABSENT, owners, known)
                for at, line, low, high in _evidence(batch, wanted, owners, shows):
                    refusal = part.fault(line, at, complaint)
                    witness, _ = first.setdefault(wanted[at], (low, refusal))
                    if of_one_unit or not witness == low == high:
                        proved.add(wanted.pop(at))
                if not wanted:
                    break
    for column in (each for each in columns if each in first and each not in proved):
        raise first[column][1]
    return proved


def _evidence(
    batch: Batch, positions: Collection[int], owners: Codes, shows: Shows
) -> list[tuple[int, ...]]:
    """For each column that has any: its position, the first line, the least and greatest owner."""
    cells = stacked({at: batch.columns[at] for at in positions}).with_columns(
        line=np.tile(batch.line_array, len(positions)), owner=np.tile(owners, len(positions))
    )
    extremes = pl.min("line"), pl.min("owner").alias("low"), pl.max("owner")
    return shows(cells).group_by("position").agg(extremes).rows()
