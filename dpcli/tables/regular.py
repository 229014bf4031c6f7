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
    quotes, separators, ends, returns = (_where(data, each) for each in (QUOTE, separator, LF, CR))
    inside = _inside(quotes, len(data))
    edges = quotes | separators | ends  # a quote beside a quote is an escaped one
    opens_late = quotes & inside & ~(edges << 1 | 1)
    closes_early = quotes & ~inside & ~((edges | returns) >> 1)
    if opens_late or closes_early or ends & inside:
        return None
    return (separators & ~inside).bit_count()


def has_even_rows(data: bytes, separator: int, fields: int) -> bool:
    """Whether every line has `fields` cells, given that the lines have as many on average."""
    letters = np.frombuffer(data, np.uint8)
    dividers = (letters == separator) | (letters == LF)
    if b'"' in data:
        inside = _inside(_where(data, QUOTE), len(data)).to_bytes(len(data) // 8 + 1, "little")
        bits = np.unpackbits(np.frombuffer(inside, np.uint8), count=len(data), bitorder="little")
        dividers &= bits == 0
    return bool((letters[np.flatnonzero(dividers)[fields - 1 :: fields]] == LF).all())


def _where(data: bytes, byte: int) -> int:
    """An integer with one bit for each byte of `data`, set where that is `byte`."""
    found = np.frombuffer(data, np.uint8) == byte
    return int.from_bytes(np.packbits(found, bitorder="little").tobytes(), "little")


def _inside(quotes: int, length: int) -> int:
    """The bits from each opening quote up to its closing one: a running parity, by doubling."""
    every, reach = (1 << length) - 1, 1
    while reach < length:
        quotes ^= (quotes << reach) & every
        reach *= 2
    return quotes
