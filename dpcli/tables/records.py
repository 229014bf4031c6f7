"""Split text into records, one cell at a time. Slow, and the judge of what a file means."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from dpcli.tables.cells import PADDING
from dpcli.tables.limits import MAX_COLUMNS


class Record(NamedTuple):
    line: int
    cells: list[str]
    last_line: int

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip(PADDING))

    @property
    def blank(self) -> bool:
        return not "".join(self.cells).strip(PADDING)


class OpenQuoteError(Exception):
    """A record's quote is not closed properly. More text may close it, if `rest` is given."""

    def __init__(self, line: int, rest: str | None) -> None:
        self.line, self.rest = line, rest


def split_records(text: str, separator: str, line: int) -> Iterator[Record]:
    """The records of `text`, which starts on `line` and ends with a line end.

    A quote is special only at the start of a cell, so 5" stays a length.
    """
    start = 0
    while start < len(text):
        end = text.index("\n", start)
        plain, last_line = text[start:end], line
        if '"' in plain:
            cells, end = _quoted_cells(text, start, separator, line)
            last_line += text.count("\n", start, end)
        else:
            cells = plain.removesuffix("\r").split(separator, MAX_COLUMNS)
        yield Record(line, cells, last_line)
        start, line = end + 1, last_line + 1


@cache
def _cell_pattern(separator: str) -> re.Pattern[str]:
    padding = re.escape(" \t\ufeff".replace(separator, ""))
    quoted = f'[{padding}]*+"((?:[^"]++|"")*+)("?)'
    return re.compile(f"(?:{quoted})?([^{re.escape(separator)}\n]*)")


def _quoted_cells(text: str, start: int, separator: str, line: int) -> tuple[list[str], int]:
    """The cells of the record at `start`, and the place of its line end."""
    match_cell = _cell_pattern(separator).match
    cells: list[str] = []
    position = start
    while len(cells) <= MAX_COLUMNS and (match := match_cell(text, position)):
        inside, closing, after = match.groups()
        if inside is None:
            cells.append(after.removesuffix("\r"))
        elif not closing:
            raise OpenQuoteError(line, text[start:])
        elif not after.strip(PADDING):
            cells.append(inside.replace('""', '"'))
        elif "\n" in inside:  # the "closing" quote opens a cell of some later row
            raise OpenQuoteError(line, None)
        else:  # as in "Big" Joe
            cells.append(match[0].removesuffix("\r"))
        if text[match.end()] == "\n":
            return cells, match.end()
        position = match.end() + 1
    return cells, text.index("\n", position)
