"""Prove that a block is a plain grid, which polars cannot read wrongly.

Unchecked, polars pads short rows, drops extra cells and lets stray quotes swallow rows.
"""

import numpy as np

from dpcli.tables.text import CR, LF, count_byte

QUOTE = ord('"')


def count_separators(data: bytes, separator: int) -> int | None:
    """The separators outside quotes; None unless each quoted cell is whole and on one line."""
    if b'"' not in data:
        return count_byte(data, separator)
    letters = np.frombuffer(data, np.uint8)
    quotes, separators, ends = letters == QUOTE, letters == separator, letters == LF
    inside = np.logical_xor.accumulate(quotes)  # true at an opening quote, false at a closing one
    edges = quotes | separators | ends  # a quote beside a quote is an escaped one
    opens_late = (quotes & inside)[1:] & ~edges[:-1]
    closes_early = (quotes & ~inside)[:-1] & ~(edges | (letters == CR))[1:]
    if opens_late.any() or closes_early.any() or (ends & inside).any():
        return None
    return int(np.count_nonzero(separators & ~inside))


def has_even_rows(data: bytes, separator: int, fields: int) -> bool:
    """Whether every line has `fields` cells, given that the lines have as many on average."""
    letters = np.frombuffer(data, np.uint8)
    dividers = (letters == separator) | (letters == LF)
    if b'"' in data:
        dividers &= ~np.logical_xor.accumulate(letters == QUOTE)
    return bool((letters[np.flatnonzero(dividers)[fields - 1 :: fields]] == LF).all())
