"""An open table: its columns, and its summaries per unit."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from dpcli.core.errors import FileError, UsageError, did_you_mean
from dpcli.core.request import AsBins, AsKeys, AsMeans, AsRows, ReadOptions, Request
from dpcli.core.units import Entries, Rows, UnitData, Units

FilePath = str | os.PathLike[str]
Source = FilePath | pl.DataFrame | pl.LazyFrame | Sequence[FilePath]
MISSING = ["", "NA", "N/A", "NaN", "nan", "null", "NULL", "None"]
WIDEST = 1e100


class Table:
    def __init__(self, frame: pl.DataFrame) -> None:
        self._frame = frame
        self.columns = tuple(frame.columns)

    def find(self, name: str, flag: str) -> str:
        """The column's real name."""
        alike = [column for column in self.columns if column.casefold() == name.casefold()]
        if name in alike or len(alike) == 1:
            return name if name in alike else alike[0]
        raise UsageError(f"{flag}: there is no column '{name}'.{did_you_mean(name, self.columns)}")

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        """The default value columns."""
        return [
            name
            for name in self.columns
            if name not in excluding and self._text(name).cast(pl.Float64, strict=False).count()
        ]

    def holds_dates(self, column: str) -> bool:
        return bool(self._text(column).str.contains(r"^\d{4}-\d\d-\d\d").any())

    def _text(self, name: str) -> pl.Series:
        text = self._frame.get_column(name).cast(pl.String).str.strip_chars()
        return text.set(text.is_in(MISSING).fill_null(False), None)

    def _numbers(self, name: str) -> pl.Series:
        text = self._text(name)
        if self.holds_dates(name):
            return text.str.to_datetime(time_unit="us").dt.epoch("us") / 1e6
        numbers = text.cast(pl.Float64, strict=False)
        if numbers.null_count() > text.null_count():
            raise FileError(f"Column '{name}' holds a value that is not a number.")
        return numbers

    def summarise(self, request: Request) -> Units:
        layout = request.layout
        names = [f"v{index}" for index in range(len(request.columns))]
        cells = dict(zip(names, map(self._numbers, request.columns), strict=True))
        for role, column in (("site", request.site_column), ("user", request.user_column)):
            if column is not None:
                cells[role] = self._text(column)
        needed = list(cells)
        if isinstance(layout, AsKeys):
            places = range(len(layout.keys))
            cells["key"] = self._text(layout.column).replace_strict(layout.keys, places, default=-1)
        frame = pl.DataFrame(cells).drop_nulls(needed)
        if not frame.height:
            raise FileError("The table has no rows to use.")
        sites = ["site"] if request.site_column is not None else []
        labels = sites + (["user"] if request.by_user else [])
        order = labels + (names if request.canonical_order else [])
        frame = frame.sort(order, maintain_order=True) if order else frame
        unit = np.arange(frame.height)
        if request.by_user:
            unit = frame.select(pl.struct(labels).rle_id()).to_series().to_numpy().astype(np.int64)
        counts = np.bincount(unit)
        starts = np.cumsum(counts) - counts
        values = frame.select(names).to_numpy(writable=True) if names else np.ones((len(unit), 1))
        beyond = []
        for index, bounds in enumerate(request.bounds if names else ()):
            beyond.append(bounds is None and bool((abs(values[:, index]) > 1).any()))
            values[:, index] = values[:, index].clip(*(bounds or (-WIDEST, WIDEST)))
        data: UnitData
        if isinstance(layout, AsRows):
            data = Rows(values, counts)
        elif isinstance(layout, AsMeans):
            if layout.radius is not None:
                norms = np.linalg.norm(values, axis=1, keepdims=True)
                values *= layout.radius / np.maximum(norms, layout.radius)
            data = np.add.reduceat(values, starts) / counts[:, None]
        else:
            if isinstance(layout, AsBins):
                span, width = request.bounds[0], layout.count
                assert span is not None
                key = ((values[:, 0] - span.lo) / span.width * width).astype(int).clip(0, width - 1)
                values = np.ones((len(unit), 1))
            else:
                key, width = frame["key"].fill_null(-1).to_numpy(), len(layout.keys)
            place, inverse = np.unique((unit * width + key)[key >= 0], return_inverse=True)
            shares = np.bincount(inverse, values[key >= 0, 0]) / counts[place // width]
            data = Entries(place // width, place % width, shares, (len(counts), width))
        first = frame[starts]
        runs = first["site"].rle().struct.unnest() if sites else None
        return Units(
            data,
            counts,
            () if runs is None else runs["value"].to_list(),
            None if runs is None else runs["len"].to_numpy().astype(np.int64),
            first["user"].to_list() if request.by_user else (),
            tuple(beyond),
        )


@contextmanager
def open_table(source: Source, options: ReadOptions) -> Iterator[Table]:
    """Open files or a frame as one table."""
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        yield Table(source.lazy().collect())
        return
    paths = [source] if isinstance(source, str | os.PathLike) else source
    try:
        frames = [
            pl.read_csv(
                sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(),
                infer_schema=False,
                separator=options.separator or ",",
            )
            for path in paths
        ]
    except (OSError, pl.exceptions.PolarsError):
        raise FileError("The file cannot be read as CSV.") from None
    yield Table(pl.concat(frames, how="diagonal"))


def read_lines(path: FilePath, flag: str) -> list[str]:
    """The items of a file that holds one a line."""
    try:
        lines = Path(path).read_text("utf-8-sig").splitlines()
    except OSError:
        raise FileError(f"{flag}: {path} cannot be read.") from None
    return [line.strip() for line in lines if line.strip()]
