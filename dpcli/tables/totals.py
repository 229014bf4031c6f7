"""Rows of totals. One would count as a unit, and it holds everybody's values."""

import re
from collections import deque
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.errors import FileError
from dpcli.core.units import Floats, Ints
from dpcli.tables.cells import tidy, trim_all
from dpcli.tables.part import Batch, Part

# What spreadsheets write, in the languages that they are most used in.
WORDS = (
    "(sub-?)?total[se]?|sum|average|total (g[eé]n[eé]ral|geral)|totale complessivo|(eind)?totaal|"
    "(ins)?gesamt|(gesamt|teil|zwischen)?(ergebnis|summe)|somme|итого?|[合总総小集][计計]|汇总|합계"
)
IS_TOTAL = rf"(?i)^(grand )?({WORDS})\s*[:：]?$"
ENDS_IN_TOTAL = rf"(?i)(^|\s)({WORDS})\s*[:：]?$"
NEAR_ROWS = 10  # from either end: a total may have notes below it
WINDOW_ROWS = 1000  # at either end, in which an ordinary label shows itself by coming again
ROUNDING = 1e-4  # a total may have been taken before its terms were rounded
Labelled = tuple[Any, Any]  # a row's line and its label


def unit_batches(
    part: Part,
    wanted: Collection[int],
    ids: Collection[int | None],
    numeric: Collection[int] = (),
    small: bool = False,
    blanks: bool = False,
    roster: bool = False,
) -> Generator[Batch, None, None]:
    """The part's batches, with its totals dropped or refused.

    A total's label stands in the first column or in one of the `ids`. With `roster`, who is listed
    will be public, so only a row's ids may take it off the list.
    """
    named = {each for each in ids if each is not None}
    patterns = _patterns(named, part.first_cell)
    watched = patterns if part.refuses_totals and not part.skips_totals else {}
    ends = {at: _Ends(at) for at in watched}
    with closing(part.batches({*wanted, *patterns}, numeric, small, blanks)) as batches:
        for batch in batches:
            for each in ends.values():
                each.add(batch)
            if part.skips_totals:
                batch = _without_totals(batch, named, part.first_cell, roster)
            if len(batch.lines):
                yield batch
    lines = (line for at, each in ends.items() for line in each.totals(patterns[at], at in named))
    if line := min(lines, default=0):
        raise FileError(
            f"{part.name}, {part.place(line)}: the row is labelled as a total or an average.\n"
            "Add --skip-totals to drop all such rows. If it is an ordinary row, change its label."
        )


def _patterns(ids: Collection[int], first: int) -> dict[int, str]:
    """By column. Beside ids, the first may hold a category such as Above average."""
    return {first: IS_TOTAL} | dict.fromkeys(ids or [first], ENDS_IN_TOTAL)


def _without_totals(batch: Batch, ids: Collection[int], first: int, roster: bool) -> Batch:
    """Each row is judged by its own cells alone."""
    labelled = {
        at: trim_all(batch.columns[at].cast(pl.String)).str.contains(pattern)
        for at, pattern in _patterns(ids, first).items()
    }
    emptied = labelled.pop(first) if roster and ids and first not in ids else None
    dropped = np.flatnonzero(np.any(list(labelled.values()), axis=0))
    if emptied is None:
        return batch.without(dropped)
    blank = {at: batch.columns[at].set(emptied, None) for at in batch.columns.keys() - ids}
    totals = np.flatnonzero(np.delete(emptied.fill_null(False).to_numpy(), dropped))
    return batch._replace(columns=batch.columns | blank).without(dropped)._replace(totals=totals)


class _Ends:
    """The first and the last rows' lines, each with its label in one column."""

    def __init__(self, position: int) -> None:
        self._position = position
        self._head: list[Labelled] = []
        self._tail: deque[Labelled] = deque(maxlen=WINDOW_ROWS)

    def add(self, batch: Batch) -> None:
        self._head += self._rows(batch, slice(WINDOW_ROWS - len(self._head)))
        self._tail += self._rows(batch, slice(-WINDOW_ROWS, None))

    def _rows(self, batch: Batch, rows: slice) -> Iterator[Labelled]:
        return zip(batch.lines[rows], batch.columns[self._position][rows].to_list(), strict=True)

    def totals(self, pattern: str, are_ids: bool) -> Iterator[int]:
        """No total follows itself, as a user of that name may, and a category comes again."""
        for end in (self._head, [*reversed(self._tail)]):
            labels = [label for _, label in end]
            for line, label in end[:NEAR_ROWS]:
                if re.search(pattern, tidy(str(label))):
                    twice = (label, label) in pairwise(labels)
                    if not twice and (are_ids or labels.count(label) == 1):
                        yield line


class RunningSums:
    """Finds the rows of one part that equal the sum of those above them, whatever their label."""

    def __init__(self, columns: int) -> None:
        self._sums, self._terms = np.zeros(columns), np.zeros(columns, np.int64)

    def matches(self, values: Floats) -> NDArray[np.bool_]:
        """For the next (rows, columns). Half of a row's numbers will do: some may be averages."""
        present = np.isfinite(values)
        terms = np.where(present, values, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            sums: Floats = np.vstack([self._sums, terms]).cumsum(axis=0)
            equal = np.abs(terms - sums[:-1]) < ROUNDING * np.abs(terms)
        counts: Ints = np.vstack([self._terms, terms != 0]).cumsum(axis=0)
        self._sums, self._terms = sums[-1], counts[-1]
        agreeing = (equal & (counts[:-1] > 1)).sum(axis=1)
        return (agreeing > 0) & (2 * agreeing >= present.sum(axis=1))
