"""Sort or shuffle the rows of a shelf, a part at a time.

Each chunk is put in order and cut into a slice for every part. A part is then read from its slices.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dpcli.core.public_random import words
from dpcli.core.shelf import Shelf
from dpcli.core.threads import in_threads
from dpcli.core.units import Floats, Ints

Change = Callable[[Floats], Floats]
SAMPLED = 64  # rows of each chunk, which leaves a part within about an eighth of a chunk's size
# Rows that are shuffled at once. It must not depend on the width: see `shuffled`.
DECK = 2**17


def unchanged(rows: Floats) -> Floats:
    return rows


def sort_rows(rows: Floats, keys: int) -> Floats:
    """By the first `keys` columns. Rows that tie keep their order."""
    if rows.shape[1] == 1:
        return np.sort(rows, axis=0)
    return rows.take(_order(rows[:, :keys]), axis=0)


def _order(keys: Floats) -> Ints:
    order = _stable_order(keys[:, -1])
    for column in keys.T[-2::-1]:
        order = order[_stable_order(column[order])]
    return order


def _stable_order(keys: Floats) -> Ints:
    """Each place rides in the low bits of a whole number, which sorts several times as fast."""
    bits, places = len(keys).bit_length(), np.arange(len(keys))
    if (
        np.abs(keys).max(initial=0) < 2 ** (62 - bits)
        and ((ranks := keys.astype(np.int64)) == keys).all()
    ):
        packed = ranks << bits | places
    else:
        places = keys.argsort()
        ascending = keys[places]
        packed = np.append(0, np.cumsum(ascending[1:] != ascending[:-1])) << bits | places
    packed.sort()
    return packed & (2**bits - 1)


def in_parts(
    shelf: Shelf, keys: int, prepare: Change, finish: Change, ties_together: bool
) -> Iterator[Floats]:
    """The prepared rows in parts, which ascend in their first `keys` columns, each one finished.

    `prepare` treats each row alone. `finish` is given a part unsorted, but for rows that tie.
    """
    chunks = shelf.chunks()
    if len(chunks) < 2:
        return iter([finish(prepare(shelf[:]))])
    # Ties are divided by the chunk that they come from, or a common value would fill one part.
    turns = [0] * len(chunks) if ties_together else range(len(chunks))
    numbered = list(zip(chunks, turns, strict=True))
    sample = sorted(
        (*row[:keys].tolist(), turn)
        for chunk, turn in numbered
        for row in prepare(_sample(shelf, chunk))
    )
    limits = sorted(set(sample[SAMPLED::SAMPLED]))

    def cut(chunk: tuple[slice, int]) -> tuple[Floats, Sequence[int]]:
        rows = sort_rows(prepare(shelf[chunk[0]]), keys)
        return rows, _cuts(rows[:, :keys], chunk[1], limits)

    return _gathered(in_threads(cut, numbered), lambda rows, _: finish(rows))


def _sample(shelf: Shelf, chunk: slice) -> Floats:
    """By hash, since evenly spaced rows could fall in step with the table's."""
    rows = range(len(shelf))[chunk]
    lots = words(rows.start, np.arange(SAMPLED)) % len(rows)
    return shelf.take(rows.start + np.unique(lots).astype(np.int64))


def _cuts(keys: Floats, turn: int, limits: Sequence[tuple[float, ...]]) -> list[int]:
    """The number of sorted rows before each limit."""
    leading, firsts = keys[:, 0].copy(), [limit[0] for limit in limits]
    lows, highs = (leading.searchsorted(firsts, side).tolist() for side in ("left", "right"))
    return [
        bisect_left(range(len(keys)), limit, low, high, key=lambda at: (*keys[at].tolist(), turn))
        for limit, low, high in zip(limits, lows, highs, strict=True)
    ]


def shuffled(shelf: Shelf, seed: int) -> Shelf:
    """The rows in a random order, which follows from their number and the seed alone.

    So the entries of a report, whose rows differ in width, give one row the same place.
    """
    decks = range(0, len(shelf), DECK)

    def mixed(rows: Floats, *part: int) -> Floats:
        random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=part))
        return rows.take(random.permutation(len(rows)), axis=0)

    def dealt(start: int) -> tuple[Floats, Sequence[int]]:
        rows = mixed(shelf[start : start + DECK], start, 1)
        return rows, [len(rows) * part // len(decks) for part in range(1, len(decks))]

    return Shelf.of(shelf.width, _gathered(in_threads(dealt, decks), mixed))


def _gathered(
    chunks: Iterator[tuple[Floats, Sequence[int]]], finish: Callable[[Floats, int], Floats]
) -> Iterator[Floats]:
    """Each chunk comes with its cuts. A part holds what lies between the same two in all."""
    shelf, edges = None, []
    for rows, cuts in chunks:
        shelf = Shelf(rows.shape[1]) if shelf is None else shelf
        edges.append(len(shelf) + np.array([0, *cuts, len(rows)]))
        shelf.add(rows)
    parts = [ends for ends in pairwise(np.transpose(edges)) if (ends[0] < ends[1]).any()]

    def read(number: int) -> Floats:
        assert shelf is not None
        return finish(shelf.runs(*(ends.tolist() for ends in parts[number])), number)

    return in_threads(read, range(len(parts)))
