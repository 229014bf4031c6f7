"""Small files are tallied together, since a batch costs much the same however few its rows are."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np
import polars as pl

from dpcli.tables.part import Batch, Part

SMALL_BYTES = 2**20
MOST_FILES = 256  # one file that needs a survey has all of its bundle read again
ENOUGH_CELLS = 2**17


def bundles(parts: Iterable[Part]) -> Iterator[Sequence[Part]]:
    """The parts in order, with those together that are small texts with the same header."""

    def form(part: Part) -> object:
        is_small = part.form == "text" and part.size < SMALL_BYTES
        return (part.names, part.separator) if is_small else part

    for alike in (list(each) for _, each in groupby(parts, form)):
        yield from (alike[start : start + MOST_FILES] for start in range(0, len(alike), MOST_FILES))


def gathered(batches: Iterable[Batch]) -> Generator[Batch, None, None]:
    """Their rows in fewer batches, whose lines no longer tell the file."""
    for _, alike in groupby(batches, lambda batch: [each.dtype for each in batch.columns.values()]):
        held, cells = [], 0
        for batch in alike:
            held.append(batch)
            if (cells := cells + len(batch.lines) * len(batch.columns)) >= ENOUGH_CELLS:
                yield _joined(held)
                held, cells = [], 0
        if held:
            yield _joined(held)


def _joined(batches: Sequence[Batch]) -> Batch:
    starts = np.cumsum([0, *(len(each.lines) for each in batches)])
    columns = {
        at: pl.concat([each.columns[at] for each in batches], rechunk=True)
        for at in batches[0].columns
    }
    totals = [
        start + row for start, each in zip(starts, batches, strict=False) for row in each.totals
    ]
    return Batch(columns, range(starts[-1]), batches[-1].share, totals)
