"""Read JSON Lines: one object a line, whose keys name the columns.

Cells are kept as they are written. A reader that infers types would let one row's 1.5 turn
another's long id into a float.
"""

import json
import re
from collections.abc import Collection, Generator, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.request import ReadOptions
from dpcli.tables.containers import Stored
from dpcli.tables.limits import MAX_COLUMNS
from dpcli.tables.part import Batch, Part
from dpcli.tables.text import Block, read_blocks

BLOCK_BYTES = 2**19  # Python's objects take many times the room of their text
# A comment is no JSON, but is better refused by this reader than as a CSV file's fault.
JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?(?:(?:#|//|```).*\n)*\s*\{\s*"[^"\n]*"\s*:')
DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


class JsonPart(Part):
    form, has_header = "JSON Lines", False
    first_cell = -1  # no column: one row's key could change which of those comes first

    def __init__(self, stored: Stored, options: ReadOptions) -> None:
        self._stored, self.path = stored, stored.path
        self.name, self.size, self.container = stored.name, stored.size, stored.container
        self.encoding = options.encoding or "utf-8"  # the format knows no other
        keys: dict[str, Any] = {}
        for block in self._blocks():  # any row may bring a new key
            for _, row in self._rows(block):
                keys |= row
            if len(keys) > MAX_COLUMNS:
                raise FileError(f"{self.name} has over {MAX_COLUMNS:,} keys. Keep fewer.")
        self.names = tuple(sorted(keys))  # or the first row would choose their order for everybody

    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        for block in self._blocks():
            if rows := dict(self._rows(block)):
                columns = {at: self._cells(at, rows.values()) for at in wanted}
                yield Batch(columns, np.array(list(rows)), block.share)

    def _cells(self, position: int, rows: Iterable[dict[str, Any]]) -> pl.Series:
        """Null only where a row lacks the key."""
        if position == self.first_cell:
            return pl.Series(
                [_text(next(iter(row.values()), None)) for row in rows], dtype=pl.String
            )
        key = self.names[position]
        return pl.Series([_text(row[key]) if key in row else None for row in rows], dtype=pl.String)

    def _blocks(self) -> Iterator[Block]:
        return read_blocks(self._stored, self.encoding, BLOCK_BYTES)

    def _rows(self, block: Block) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(block.data.decode().split("\n"), block.first_line):
            try:
                if text.strip():
                    yield line, {**DECODER.decode(text)}
            except (ValueError, TypeError, RecursionError):
                raise FileError(
                    f"{self.name}, line {line}: the line is not one JSON object. "
                    "Write one object a line, or export the table as CSV."
                ) from None


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.encode(errors="backslashreplace").decode()  # JSON can spell half of a letter
    return "" if cell is None else json.dumps(cell, sort_keys=True)
