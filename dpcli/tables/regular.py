"""Prove that a block is a plain grid, which polars cannot read wrongly.

Unchecked, polars pads short rows, drops extra cells and lets stray quotes swallow rows.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from dpcli.tables.text import CR, LF, STEP

QUOTE = ord('"')
Bits = NDArray[np.uint64]  # one for each byte of a block, the lowest first


class Grid:
    """Where a block's lines and cells end."""

    def __init__(self, data: bytes, separator: int) -> None:
        self._data, self._separators = data, _where(data, separator)
        self._has_whole_cells = b'"' not in data or self._leave_out_quoted()

    @cached_property
    def _ends(self) -> Bits:
        return _where(self._data, LF)

    def _leave_out_quoted(self) -> bool:
        """False unless each quoted cell is whole and on one line."""
        inside = _inside(quotes := _where(self._data, QUOTE))
        before = quotes | self._separators | self._ends  # a quote beside a quote is an escaped one
        after = before | _where(self._data, CR) if b"\r" in self._data else before
        may_open = before << 1 | np.append(np.uint64(1), before[:-1] >> 63)
        may_close = after >> 1 | np.append(after[1:] << 63, np.uint64(0))
        astray = quotes & ~(inside & may_open | ~inside & may_close)
        self._separators &= ~inside
        return not (astray | self._ends & inside).any()

    def has_separators(self, count: int) -> bool:
        """So many outside quotes, and no stray quote."""
        return self._has_whole_cells and int(np.bitwise_count(self._separators).sum()) == count

    def has_even_rows(self, fields: int) -> bool:
        """Whether every line has so many cells. Each turn takes the next line end of every word."""
        separators, ends, each = self._separators, self._ends, np.int32(fields - 1)
        surplus = np.bitwise_count(separators) - each * np.bitwise_count(ends)
        owed = surplus - surplus.cumsum(dtype=np.int32)  # by the line on which a word starts
        while len(words := np.flatnonzero(ends != 0)):
            separators, ends, owed = (
                separators.take(words),
                ends.take(words),
                owed.take(words) + each,
            )
            if (np.bitwise_count(separators & (ends ^ ends - 1)) != owed).any():
                return False
            ends &= ends - 1
        return True


def _where(data: bytes, byte: int) -> Bits:
    letters, bits = np.frombuffer(data, np.uint8), np.zeros(len(data) // 64 + 1, "<u8")
    for start in range(0, len(data), STEP):
        found = np.packbits(letters[start : start + STEP] == byte, bitorder="little")
        bits.view(np.uint8)[start // 8 :][: len(found)] = found
    return bits


def _inside(quotes: Bits) -> Bits:
    """From each opening quote up to its closing one: a running parity, in words and across them."""
    inside = quotes.copy()
    for reach in (1, 2, 4, 8, 16, 32):
        inside ^= inside << reach
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> 63)
    return inside
