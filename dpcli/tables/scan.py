"""Tally one part for some requests."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import TypeVar

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.progress import Progress
from dpcli.core.request import AsKeys, Request
from dpcli.expressions.formulas import Formulas
from dpcli.tables.bundles import gathered
from dpcli.tables.cells import tidy_all
from dpcli.tables.computed import Computed, Inputs, Reading, Styles
from dpcli.tables.index import Codes, Labels
from dpcli.tables.kinds import check_still_text
from dpcli.tables.numbers import NotPlainError
from dpcli.tables.part import Batch, Part
from dpcli.tables.tally import Parsed, Tallies, Tally
from dpcli.tables.totals import unit_batches

Item = TypeVar("Item")


@dataclass(frozen=True)
class Scan:
    """All that is needed to tally a part, here or on a cluster's worker."""

    requests: Mapping[Request, Formulas]  # with the same id columns
    reading: Reading
    passed_over: tuple[str, ...]  # the text columns that were left out of the default columns

    def run(self, part: Part, progress: Progress = lambda share: None) -> Tallies:
        inputs = self._inputs(part)
        return inputs.settled(partial(self._tally, inputs, [part]), progress)

    def run_together(self, parts: Sequence[Part]) -> Tallies | None:
        """For a bundle. None if any file needs a survey or an error, which `run` gives it alone."""
        with suppress(NotPlainError, FileError):
            if (inputs := self._inputs(parts[0])).may_be_plain:
                return self._tally(inputs, parts, None, lambda share: None)
        return None

    def _inputs(self, part: Part) -> Inputs:
        asked = (each for formulas in self.requests.values() for each in formulas.expressions())
        return Inputs(part, asked, self.reading)

    def _tally(
        self, inputs: Inputs, parts: Sequence[Part], styles: Styles | None, progress: Progress
    ) -> Tallies:
        tallies = Tallies(list(self.requests), self.reading.markers, inputs.mark)
        batches = read_ahead(self._parsed(inputs, parts, styles, tallies))
        with closing(batches), ThreadPoolExecutor(os.cpu_count()) as threads:
            for share, parsed in batches:
                list(threads.map(Tally.add, tallies.of.values(), parsed))
                progress(share)
        for part, formulas in product(parts, self.requests.values()):
            self.reading.check_encoding(part, formulas.texts())
        return tallies

    def _parsed(
        self, inputs: Inputs, parts: Sequence[Part], styles: Styles | None, tallies: Tallies
    ) -> Generator[tuple[float, list[Parsed]], None, None]:
        """Each batch for each request. Ids, keys and numbers are read once for all of them."""
        part, site = inputs.part, next(iter(self.requests)).site_column
        ids = [inputs.user, None if site is None else part.position(site)]
        used = {*inputs.positions.values(), *(at for at in ids if at is not None)}
        watched = {each for column in self.passed_over for each in part.matches(column)} - used
        blanks = any(map(_lists_blank_rows, self.requests))
        # Blank rows stay in a block whose numbers are all plain, which any one cell can decide. So
        # where no id or number rules them out for a request, every block is read as text.
        takes_any_row = ids == [None, None] and not all(
            map(_needs_number, *zip(*self.requests.items(), strict=True))
        )
        as_text = styles is not None or (takes_any_row and not blanks)
        numeric = set() if as_text else inputs.numeric - set(ids)
        roster, numbered = any(map(_shows_who_is_listed, self.requests)), cache(_Numbered)

        def checked() -> Generator[Batch, None, None]:
            for each in parts:
                rows = unit_batches(
                    each, used | watched, ids, numeric, blanks=blanks, roster=roster
                )
                with closing(rows):
                    for batch in rows:
                        check_still_text(each, batch, watched)
                        yield batch

        with closing(read_ahead(gathered(checked()) if parts[1:] else checked())) as batches:
            for batch in batches:
                part.check_cells(batch, used)
                listed, parsed = tallies.roll.add(part, batch, *ids), []
                computed = Computed(inputs, batch, styles)
                for request, formulas in self.requests.items():
                    passed, keys = computed.passes(formulas), None
                    passed[list(batch.totals)] = False
                    if formulas.key and isinstance(request.layout, AsKeys):
                        keys = numbered(request.layout.keys).find(computed.values(formulas.key))
                    by = [computed.codes(each, tallies.keys[each.grouping]) for each in formulas.by]
                    parsed.append(
                        Parsed(computed.numbers(formulas.values), listed, keys, passed, by)
                    )
                yield batch.share, parsed


class _Numbered:
    """The place of each cell's key in a list, or -1."""

    def __init__(self, keys: Sequence[str]) -> None:
        self._labels, self._places = Labels(), np.full(len(keys) + 1, -1)
        codes = self._labels.add(tidy_all(pl.Series(keys, dtype=pl.String)))
        self._places[codes] = np.arange(len(keys))

    def find(self, cells: pl.Series) -> Codes:
        return self._places[self._labels.find(cells)]


def _needs_number(request: Request, formulas: Formulas) -> bool:
    """Whether a row of blank cells is of no use to the request."""
    if getattr(request.layout, "every_row", False):
        return False
    return bool(formulas.values) and all(each.operator == "number" for each in formulas.values)


def _shows_who_is_listed(request: Request) -> bool:
    """Sites are public even where their sizes are hidden."""
    return request.keep_blanks and (not request.may_be_empty or request.site_column is not None)


def _lists_blank_rows(request: Request) -> bool:
    """Where no id lists the units, a row that lost its cells must still be on a public roster."""
    unlisted = not request.by_user and request.site_column is None
    return unlisted and request.keep_blanks and not request.may_be_empty


def read_ahead(batches: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Make the next batch on another thread while the caller works on this one."""
    stream: Iterator[Item | None] = batches
    with closing(batches), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, stream, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, stream, None)
            yield batch
