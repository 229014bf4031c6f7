"""Tally one part: at once if its numbers are plain, and otherwise after a survey."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.progress import Progress
from dpcli.core.request import AsKeys, AsRows, Request
from dpcli.core.selection import Grouping
from dpcli.core.units import Floats
from dpcli.tables.cells import Markers, tidy_all, trim_all
from dpcli.tables.dates import to_seconds
from dpcli.tables.durations import to_durations
from dpcli.tables.filters import Filter
from dpcli.tables.index import Codes, Labels
from dpcli.tables.kinds import Kind, check_kind, check_still_text
from dpcli.tables.numbers import NotPlainError, to_numbers
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.roll import Listed
from dpcli.tables.survey import Style, settle, survey
from dpcli.tables.tally import Parsed, Tallies, Tally
from dpcli.tables.totals import unit_batches

Item = TypeVar("Item")


@dataclass(frozen=True)
class Scan:
    """All that is needed to tally a part, here or on a cluster's worker."""

    requests: tuple[Request, ...]  # all different, with the same id columns
    markers: Markers
    decimal: str | None
    passed_over: tuple[str, ...]  # the text columns that were left out of the default columns
    kinds: Mapping[str, Kind]  # those that the requests were planned by

    def run(self, part: Part, progress: Progress = lambda share: None) -> Tallies:
        # Between semicolons even 1.234 is in doubt.
        plain = self.decimal == "." or (self.decimal is None and part.separator != ";")
        if plain and Kind.DATE not in self._kinds_read(part).values():
            try:
                return self._tally(part, None, progress)
            except NotPlainError:
                pass
        styles = self._styles(part, lambda share: progress(share / 2))
        try:
            return self._tally(part, styles, lambda share: progress((1 + share) / 2))
        except NotPlainError:
            raise FileError(f"{part.name} changed while it was read. Try again.") from None

    def _styles(self, part: Part, progress: Progress) -> dict[int, Style]:
        readers = [_Reader(request, part, self) for request in self.requests]
        positions = list(dict.fromkeys(at for reader in readers for at in reader.numbers))
        undated = {at for reader in readers for at in reader.numbers if at not in reader.dated}
        user = _position(part, self.requests[0].user_column)
        findings = survey(part, positions, user, self.markers, self.decimal, progress)
        styles, kinds = {}, self._kinds_read(part)
        for at, found in findings.items():
            styles[at] = settle(part, at, found, self.decimal, may_be_dates=at not in undated)
            check_kind(part, at, found, styles[at], kinds.get(at))
        return styles

    def _kinds_read(self, part: Part) -> dict[int, Kind]:
        read = [name for request in self.requests for name in request.columns]
        read += (test.column for each in self.requests for test in each.where if test.compares)
        return {part.position(name): self.kinds[name] for name in read if name in self.kinds}

    def _tally(self, part: Part, styles: Mapping[int, Style] | None, progress: Progress) -> Tallies:
        tallies = Tallies(self.requests, self.markers, mark_in_keys(part, self.decimal))
        batches = _read_ahead(self._parsed(part, styles, tallies))
        with closing(batches), ThreadPoolExecutor(os.cpu_count()) as threads:
            for share, parsed in batches:
                list(threads.map(Tally.add, tallies.of.values(), parsed))
                progress(share)
        return tallies

    def _parsed(
        self, part: Part, styles: Mapping[int, Style] | None, tallies: Tallies
    ) -> Generator[tuple[float, list[Parsed]], None, None]:
        """Each batch for each request. Ids, keys and numbers are read once for all of them."""
        readers, first = [_Reader(each, part, self) for each in self.requests], self.requests[0]
        ids = [_position(part, column) for column in (first.user_column, first.site_column)]
        texts = {at for reader in readers for at in (*reader.texts, *ids) if at is not None}
        values = list(dict.fromkeys(at for reader in readers for at in reader.numbers))
        watched = {each for column in self.passed_over for each in part.matches(column)}
        watched.difference_update(values, texts)
        wanted = {*values, *watched, *texts}
        blanks = any(map(_lists_blank_rows, self.requests))
        # Blank rows stay in a block whose numbers are all plain, which any one cell can decide. So
        # where no id or number rules them out for a request, every block is read as text.
        takes_any_row = ids == [None, None] and not all(reader.numbers for reader in readers)
        numeric = set(values) - texts if styles is None and (blanks or not takes_any_row) else set()
        roster = any(map(_shows_who_is_listed, self.requests))
        rows = unit_batches(part, wanted, ids, numeric, blanks=blanks, roster=roster)
        with closing(_read_ahead(rows)) as batches:
            for batch in batches:
                check_still_text(part, batch, watched)
                part.check_cells(batch, {*values, *texts})
                listed = tallies.roll.add(part, batch, *ids)
                keys = {
                    by: each.codes(batch.columns[part.position(by.column)])
                    for by, each in tallies.keys.items()
                }
                numbers = read_values(batch, values, styles, self.markers)
                parsed = [each.parsed(batch, values, numbers, listed, keys) for each in readers]
                yield batch.share, parsed


class _Reader:
    """The columns that one request takes from one part."""

    def __init__(self, request: Request, part: Part, scan: Scan) -> None:
        self._request, layout = request, request.layout
        self._where = Filter(request.where, part, scan.markers, mark_in_keys(part, scan.decimal))
        self._key = _position(part, layout.column if isinstance(layout, AsKeys) else None)
        time_column = layout.time_column if isinstance(layout, AsRows) else None
        grouped = [part.position(each.column) for each in request.by]
        self.texts = [self._key, *grouped, *self._where.matched]
        self.numbers = [*map(part.position, request.columns), *self._where.compared]
        self.dated = {_position(part, time_column), *self._where.dated}
        self._labels, self._places = _numbered(layout.keys if isinstance(layout, AsKeys) else ())

    def parsed(
        self,
        batch: Batch,
        positions: list[int],
        numbers: Floats,
        listed: Listed,
        keys: Mapping[Grouping, Codes],
    ) -> Parsed:
        """`numbers` holds the columns at `positions`."""
        if positions != self.numbers:
            places = {position: place for place, position in enumerate(positions)}
            numbers = numbers.T[[places[position] for position in self.numbers]].T
        width, key = len(self._request.columns), self._key
        passed = self._where.passes(batch, numbers[:, width:])
        passed[list(batch.totals)] = False
        return Parsed(
            numbers[:, :width],
            listed,
            None if key is None else self._places[self._labels.find(batch.columns[key])],
            passed,
            [keys[grouping] for grouping in self._request.by],
        )


def _numbered(keys: Sequence[str]) -> tuple[Labels, Codes]:
    """The listed keys, and the place in the list of each one's code."""
    labels, places = Labels(), np.full(len(keys) + 1, -1)  # the last answers for an absent key
    if keys:
        places[labels.add(tidy_all(pl.Series(keys, dtype=pl.String)))] = np.arange(len(keys))
    return labels, places


def _shows_who_is_listed(request: Request) -> bool:
    """Sites are public even where their sizes are hidden."""
    return request.keep_blanks and (not request.may_be_empty or request.site_column is not None)


def _lists_blank_rows(request: Request) -> bool:
    """Where no id lists the units, a row that lost its cells must still be on a public roster."""
    unlisted = not request.by_user and request.site_column is None
    return unlisted and request.keep_blanks and not request.may_be_empty


def _position(part: Part, column: str | None) -> int | None:
    return None if column is None else part.position(column)


def read_values(
    batch: Batch, positions: Sequence[int], styles: Mapping[int, Style] | None, markers: Markers
) -> Floats:
    """These columns as (rows, columns), with NaN where missing. Plain ones need no `styles`."""
    values = np.empty((len(positions), len(batch.lines)))
    alike: dict[Style | None, list[int]] = {}
    for index, position in enumerate(positions):
        if batch.columns[position].dtype == pl.Float64:
            values[index] = batch.columns[position].to_numpy()
        else:
            alike.setdefault(styles[position] if styles else None, []).append(index)
    for style, indices in alike.items():
        texts = pl.concat([batch.columns[positions[index]] for index in indices], rechunk=True)
        if style and markers.declared:  # such as -99,9 or 1900-01-01, which would parse
            texts = texts.set(trim_all(texts).is_in(markers.declared), None)
        if style and style.dates:
            numbers = to_seconds(texts, style.day_first)
        elif style and style.durations:
            numbers = to_durations(texts)
        else:
            numbers = to_numbers(texts, style.decimal if style else None, markers)
        values[indices] = numbers.reshape(len(indices), -1)
    if markers.numbers:
        values[np.isin(values, markers.numbers)] = np.nan
    return values.T


def _read_ahead(batches: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Make the next batch on another thread while the caller works on this one."""
    stream: Iterator[Item | None] = batches
    with closing(batches), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, stream, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, stream, None)
            yield batch
