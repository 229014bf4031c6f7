"""Tally one part: at once if its numbers are plain, and otherwise after a survey."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.progress import Progress
from dpcli.core.request import AsKeys, AsRows, Request
from dpcli.core.units import Floats
from dpcli.tables.cells import Markers, tidy_all, trim_all
from dpcli.tables.dates import to_seconds
from dpcli.tables.filters import Filter
from dpcli.tables.index import Codes, Labels
from dpcli.tables.kinds import check_still_text
from dpcli.tables.numbers import NotPlainError, to_numbers
from dpcli.tables.part import Batch, Part
from dpcli.tables.survey import Style, settle, survey
from dpcli.tables.tally import Parsed, Tally


@dataclass(frozen=True)
class Scan:
    """All that is needed to tally a part, here or on a cluster's worker."""

    request: Request
    markers: Markers
    decimal: str | None
    passed_over: tuple[str, ...]  # the text columns that were left out of the default columns

    def run(self, part: Part, progress: Progress = lambda share: None) -> Tally:
        # Between semicolons even 1.234 is in doubt.
        if self.decimal == "." or (self.decimal is None and part.separator != ";"):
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
        request, layout, where = self.request, self.request.layout, self._filter(part)
        time_column = layout.time_column if isinstance(layout, AsRows) else None
        dated, user = (
            {_position(part, time_column), *where.dated},
            _position(part, request.user_column),
        )
        positions = list(dict.fromkeys([*map(part.position, request.columns), *where.compared]))
        findings = survey(part, positions, user, self.markers, progress)
        return {
            position: settle(part, position, found, self.decimal, may_be_dates=position in dated)
            for position, found in findings.items()
        }

    def _filter(self, part: Part) -> Filter:
        return Filter(self.request.where, part, self.markers, mark_in_keys(part, self.decimal))

    def _tally(self, part: Part, styles: Mapping[int, Style] | None, progress: Progress) -> Tally:
        request, layout, where = self.request, self.request.layout, self._filter(part)
        key_column = layout.column if isinstance(layout, AsKeys) else None
        labels = [
            _position(part, each) for each in (request.user_column, request.site_column, key_column)
        ]
        grouped = [part.position(each.column) for each in request.by]
        texts = {*grouped, *where.matched, *(each for each in labels if each is not None)}
        values, width = (
            [*map(part.position, request.columns), *where.compared],
            len(request.columns),
        )
        watched = {each for column in self.passed_over for each in part.matches(column)}
        watched.difference_update(values, texts)
        wanted = {*values, *watched, *texts} or {0}  # rows may be counted and nothing more
        numeric = set(values) - texts if styles is None else set()
        # Where no id lists the units, a row that lost its cells must still be on a public roster.
        unlisted = not request.by_user and request.site_column is None
        blanks = unlisted and request.keep_blanks and not request.may_be_empty
        tally = Tally(request, self.markers, mark_in_keys(part, self.decimal))
        with closing(_read_ahead(part.batches(wanted, numeric, blanks=blanks))) as batches:
            for batch in batches:
                check_still_text(part, batch, watched)
                users, sites, keys = (None if at is None else batch.columns[at] for at in labels)
                numbers = read_values(batch, values, styles, self.markers)
                passed, by = (
                    where.passes(batch, numbers[:, width:]),
                    [batch.columns[at] for at in grouped],
                )
                tally.add(
                    Parsed(numbers[:, :width], users, sites, self._key_codes(keys), passed, by)
                )
                progress(batch.share)
        return tally

    @cached_property
    def _keys(self) -> tuple[Labels, Codes]:
        """The listed keys, and the place in the list of each one's code."""
        layout = self.request.layout
        listed = layout.keys if isinstance(layout, AsKeys) else ()
        labels = Labels()
        codes = labels.add(tidy_all(pl.Series(listed, dtype=pl.String)))
        places = np.full(len(listed) + 1, -1)  # the last one answers for a key that is absent
        places[codes] = np.arange(len(listed))
        return labels, places

    def _key_codes(self, keys: pl.Series | None) -> Codes | None:
        if keys is None:
            return None
        labels, places = self._keys
        return places[labels.find(keys)]


def mark_in_keys(part: Part, decimal: str | None) -> str:
    """The decimal mark of a key such as 4,0. No cell may decide it for the others."""
    return decimal or ("," if part.separator == ";" else ".")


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
        else:
            numbers = to_numbers(texts, style.decimal if style else None, markers)
        values[indices] = numbers.reshape(len(indices), -1)
    if markers.numbers:
        values[np.isin(values, markers.numbers)] = np.nan
    return values.T


def _read_ahead(batches: Generator[Batch, None, None]) -> Generator[Batch, None, None]:
    """Parse the next batch on another thread while the caller sums this one."""
    stream: Iterator[Batch | None] = batches
    with closing(batches), ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, stream, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, stream, None)
            yield batch
