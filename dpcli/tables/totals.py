"""Rows of totals. One would count as a unit, and it holds everybody's values."""

from collections.abc import Collection, Generator
from contextlib import closing

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.core.errors import FileError
from dpcli.core.units import Floats, Ints
from dpcli.tables.cells import trim_all
from dpcli.tables.part import Batch, Part

# What spreadsheets write, in the languages that they are most used in.
WORDS = (
    "(sub-?)?total[se]?|sum|average|total (g[eé]n[eé]ral|geral)|totale complessivo|(eind)?totaal|"
    "(ins)?gesamt|(gesamt|teil|zwischen)?(ergebnis|summe)|somme|итого?|[合总総小集][计計]|汇总|합계"
)
TOTAL = rf"(?i)(^|\s)({WORDS})\s*[:：]?$"
NEAR_ROWS = 10  # from either end: a total may have notes below it
WINDOW_ROWS = 1000  # at either end, in which an ordinary label shows itself by coming again
ROUNDING = 1e-4  # a total may have been taken before its terms were rounded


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
    ids = {each for each in ids if each is not None}
    labels = sorted({0, *ids})
    ends = _Ends(labels)
    with closing(part.batches({*wanted, *labels}, numeric, small, blanks)) as batches:
        for batch in batches:
            if part.skips_totals:
                batch = _without_totals(batch, ids, roster)
            else:
                ends.add(batch)
            if len(batch.lines):
                yield batch
    if part.refuses_totals and (line := ends.total_line(ids)):
        raise FileError(
            f"{part.name}, {part.place(line)}: the row is labelled as a total or an average.\n"
            "Add --skip-totals to drop all such rows. If it is an ordinary row, change its label."
        )


def _is_total(cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return pl.repeat(False, len(cells), eager=True)
    return trim_all(cells).str.contains(TOTAL)


def _without_totals(batch: Batch, ids: Collection[int], roster: bool) -> Batch:
    """Each row is judged by its own cells alone."""
    labelled = {at: _is_total(batch.columns[at]) for at in {0, *ids}}
    if roster and ids and 0 not in ids:
        emptied = labelled.pop(0)
        others = {
            at: each.set(emptied, None) for at, each in batch.columns.items() if at not in ids
        }
        batch = batch._replace(columns=batch.columns | others)
    return batch.without(np.flatnonzero(np.any(list(labelled.values()), axis=0)))


class _Ends:
    """The labels of the first and the last rows."""

    def __init__(self, labels: Collection[int]) -> None:
        self._labels = labels
        schema = {"line": pl.Int64(), **{str(at): pl.String() for at in labels}}
        self._head = self._tail = pl.DataFrame(schema=schema)

    def add(self, batch: Batch) -> None:
        if lacking := WINDOW_ROWS - len(self._head):
            self._head = pl.concat([self._head, self._rows(batch, slice(lacking))])
        last = self._rows(batch, slice(-WINDOW_ROWS, None))
        self._tail = pl.concat([self._tail, last]).tail(WINDOW_ROWS)

    def _rows(self, batch: Batch, rows: slice) -> pl.DataFrame:
        labels = {str(at): batch.columns[at][rows].cast(pl.String) for at in self._labels}
        return pl.DataFrame({"line": np.array(batch.lines[rows], np.int64), **labels})

    def total_line(self, ids: Collection[int]) -> int:
        """The first line near an end that is labelled as a total, or 0."""
        lines: list[int] = []
        for end in (self._head, self._tail.reverse()):
            for at in self._labels:
                suspects = _suspects(end[str(at)], at in ids)
                lines += end["line"].head(NEAR_ROWS).filter(suspects).to_list()
        return min(lines, default=0)


def _suspects(labels: pl.Series, are_ids: bool) -> pl.Series:
    """Which of the first labels are a total's.

    No total follows itself, as a user of that name may. And a first column may hold a category,
    such as Above average, which comes again.
    """
    near = labels.head(NEAR_ROWS)
    ordinary = labels.filter(labels == labels.shift() if are_ids else labels.is_duplicated())
    return _is_total(near) & ~near.is_in(ordinary.implode())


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
