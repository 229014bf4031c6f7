"""Open each file with the reader of its format."""

import os
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress

import polars as pl

from dpcli.core.errors import FileError, UsageError
from dpcli.core.options import flag
from dpcli.core.request import ReadOptions
from dpcli.tables.containers import TYPED_FORMATS, Stored, head_of, store, unpack_typed
from dpcli.tables.frame_part import FramePart
from dpcli.tables.frames import PandasFrame, from_pandas
from dpcli.tables.json_part import JSON_START, JsonPart
from dpcli.tables.part import Part
from dpcli.tables.sheet_part import SheetPart, is_workbook
from dpcli.tables.statistical_part import StatisticalPart
from dpcli.tables.text_part import TextPart

FilePath = str | os.PathLike[str]
Source = FilePath | pl.DataFrame | pl.LazyFrame | PandasFrame | Sequence[FilePath]

NEEDED_READERS = {
    "no_header": TextPart,
    "skip_after_header": TextPart,
    "skip_footer": TextPart,
    "sheet": SheetPart,
}


def open_parts(
    source: Source, options: ReadOptions, block_bytes: int, cleanup: ExitStack
) -> list[Part]:
    if isinstance(source, PandasFrame):
        source = from_pandas(source)
    if isinstance(source, pl.DataFrame | pl.LazyFrame):
        parts: list[Part] = [FramePart(source, options)]
    else:
        parts = [_part(each, options, block_bytes, cleanup) for each in _store_all(source, cleanup)]
    for part in (each for each in parts if not each.names):
        raise FileError(f"{part.name} has no column of numbers, dates or text.")
    for name, reader in NEEDED_READERS.items():
        if getattr(options, name) and not any(isinstance(part, reader) for part in parts):
            raise UsageError(f"{flag(name)} does not apply to {parts[0].name}. Drop it.")
    if options.cluster is not None and not all(part.path for part in parts):
        raise UsageError(
            "--cluster reads files that its workers can open, not pipes, frames or workbooks. "
            "Only text may be packed."
        )
    return parts


def _part(stored: Stored, options: ReadOptions, block_bytes: int, cleanup: ExitStack) -> Part:
    if stored.container == "zip" and is_workbook(stored):
        return SheetPart(stored, options, cleanup)
    stored = unpack_typed(stored, cleanup)
    if stored.container in TYPED_FORMATS:
        return (FramePart if stored.container == "Parquet" else StatisticalPart)(stored, options)
    if JSON_START.match(head_of(stored)):
        return JsonPart(stored, options)
    return TextPart(stored, options, block_bytes)


def _store_all(source: FilePath | Sequence[FilePath], cleanup: ExitStack) -> list[Stored]:
    paths = source if isinstance(source, Sequence) and not isinstance(source, str) else [source]
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("The table must be a path, a list of paths, or a polars or pandas frame.")
    seen = set()
    for path in paths:
        # Rows that count twice would be protected only half as well.
        if (identity := _identity(path)) in seen:
            raise UsageError(
                f"{os.fspath(path)} is given twice, perhaps through a link. Name each file once."
            )
        seen.add(identity)
    return [store(path, cleanup) for path in paths]


def _identity(path: FilePath) -> Hashable:
    """What all names of one file share."""
    with suppress(OSError, ValueError):  # reported when it is opened
        facts = os.stat(0 if path == "-" else path)
        # Some network drives number no files.
        return (facts.st_dev, facts.st_ino or os.path.realpath(path))
    return os.fspath(path)
