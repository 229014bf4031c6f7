"""Match the ids of two tables. Hashes only save time: no result depends on them."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.expressions.record import Expression
from dpcli.tables.index import Codes, by_runs

SLOTS_PER_KEY = 16  # at least; one in so many rows passes a sieve by chance


class Sieve:
    """Drops most rows that a join would, as they are read. Every cell is checked all the same."""

    def __init__(self, keys: Sequence[Expression], others: Sequence[pl.Series]) -> None:
        """`others` are the values of the `keys` on the join's other side."""
        self.keys, self._bits = keys, (SLOTS_PER_KEY * len(others[0]) + 1).bit_length()
        self._met = np.zeros(2**self._bits, bool)
        self._met[self._slots(others)] = True

    def may_meet(self, values: Iterable[pl.Series]) -> NDArray[np.bool_]:
        return self._met.take(self._slots(values))

    def _slots(self, values: Iterable[pl.Series]) -> Codes:
        hashes = reduce(np.add, (each.hash(at).to_numpy() for at, each in enumerate(values)))
        return (hashes >> 64 - self._bits).view(np.int64)


class Lookup:
    """The value that stands beside each of some distinct texts."""

    def __init__(self, keys: pl.Series, values: pl.Series) -> None:
        self._keys, self._values = (
            keys.rechunk(),
            pl.concat([values, values.clear(1)], rechunk=True),
        )
        for seed in count():
            hashes = self._keys.hash(seed).to_numpy()
            self._seed, self._order = seed, hashes.argsort()
            if _all_differ(hashes := hashes.take(self._order)):
                break
        # Hashes are even, so their leading bits tell nearly where each one stands.
        bits = (len(keys) + 1).bit_length()
        self._hashes, self._shift = np.append(hashes, ~np.uint64(0)), 64 - bits
        sizes = np.bincount((hashes >> self._shift).view(np.int64), minlength=2**bits)
        self._starts = np.append(np.uint32(0), sizes.cumsum(dtype=np.uint32))

    def values(self, texts: pl.Series) -> pl.Series:
        """Blank for any other text."""
        return self._values.gather(by_runs(self._rows, texts))

    def _rows(self, texts: pl.Series) -> Codes:
        if not len(self._keys):
            return np.full(len(texts), -1)
        hashes = texts.hash(self._seed).to_numpy()
        places = self._starts.take((hashes >> self._shift).view(np.int64)).astype(np.int64)
        short = np.flatnonzero(self._hashes.take(places) < hashes)
        while len(short):
            places[short] += 1
            short = short[self._hashes.take(places[short]) < hashes[short]]
        rows = self._order.take(places, mode="clip")
        return np.where((self._keys.gather(rows) == texts).to_numpy(), rows, -1)


def are_distinct(texts: pl.Series) -> bool:
    return _all_differ(np.sort(texts.hash().to_numpy())) or texts.n_unique() == len(texts)


def _all_differ(rising: NDArray[np.uint64]) -> bool:
    return bool((rising[1:] != rising[:-1]).all())
