"""Number the distinct ids of a table, a batch at a time.

The numbers follow a random hash and the order of the rows, so nothing that is returned may depend
on them. They let numpy do the grouping, in memory that follows the users and not the rows.
"""

import os
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpcli.tables.cells import filled, tidy_all

Codes = NDArray[np.int64]
ABSENT = -1
SLAB = 2**16  # items at a time: more leave the cache, and fewer wait longer for Python's lock
RUN_SAMPLE = 256
SLOTS_PER_KEY = 4  # at least; keeps most look-ups to one probe
SPREAD = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


def grown(array: NDArray[Any], length: int) -> NDArray[Any]:
    """`array`, or a longer copy that ends in zeros, with room for `length` items."""
    if len(array) >= length:
        return array
    longer = np.zeros((max(length, 2 * len(array)), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


class Index:
    """A hash table with linear probing, from 64-bit keys to 0, 1, 2 and so on."""

    def __init__(self) -> None:
        self.count = 0
        self._keys = np.zeros(1, np.uint64)
        self._slots = np.full(2, ABSENT, np.int32)

    @property
    def keys(self) -> NDArray[np.uint64]:
        return self._keys[: self.count]

    def find(self, keys: NDArray[np.uint64]) -> Codes:
        codes = np.empty(len(keys), np.int64)
        for start in range(0, len(keys), SLAB):
            codes[start : start + SLAB] = self._probe(keys[start : start + SLAB])
        return codes

    def _probe(self, keys: NDArray[np.uint64]) -> Codes:
        slots = self._first_slots(keys)
        codes = self._slots.take(slots).astype(np.int64)
        pending = np.flatnonzero(self._keys.take(codes) != keys)
        while len(pending := pending[codes[pending] != ABSENT]):
            slots[pending] = following = (slots[pending] + 1) & (len(self._slots) - 1)
            codes[pending] = found = self._slots.take(following)
            pending = pending[self._keys.take(found) != keys[pending]]
        return codes

    def add(self, keys: NDArray[np.uint64]) -> tuple[Codes, Codes]:
        """Each key's code, and the rows that brought the new codes, in their order."""
        codes = self.find(keys)
        unknown = np.flatnonzero(codes == ABSENT)
        if not len(unknown):
            return codes, unknown
        firsts = unknown[self._firsts(keys[unknown])]
        start, self.count = self.count, self.count + len(firsts)
        self._keys = grown(self._keys, self.count)
        self._keys[start : self.count] = keys[firsts]
        self._enter(start)
        codes[unknown] = self.find(keys[unknown])
        return codes, firsts

    def _firsts(self, keys: NDArray[np.uint64]) -> NDArray[Any]:
        """The place of one of each of these new keys."""
        return pl.Series(keys).arg_unique().to_numpy()

    def _enter(self, start: int) -> None:
        """Make the keys from this code on findable."""
        if len(self._slots) < SLOTS_PER_KEY * self.count:
            size = 1 << (2 * SLOTS_PER_KEY * self.count).bit_length()
            self._slots, start = np.full(size, ABSENT, np.int32), 0
        self._place(np.arange(start, self.count))

    def _first_slots(self, keys: NDArray[np.uint64]) -> Codes:
        slots = keys * SPREAD
        slots >>= np.uint64(65 - len(self._slots).bit_length())
        return slots.view(np.int64)

    def _place(self, codes: Codes) -> None:
        slots = self._first_slots(self._keys[codes])
        while len(codes):
            free = self._slots[slots] == ABSENT
            self._slots[slots[free]] = codes[free]
            beaten = self._slots[slots] != codes
            codes, slots = codes[beaten], (slots[beaten] + 1) & (len(self._slots) - 1)


class DenseIndex(Index):
    """For keys that leave few gaps. Each has a slot of its own, which holds its code plus 1."""

    def __init__(self) -> None:
        super().__init__()
        self._slots = np.zeros(0, np.int32)

    def _probe(self, keys: NDArray[np.uint64]) -> Codes:
        self._slots = grown(self._slots, int(keys.max()) + 1)
        return np.subtract(self._slots.take(keys.view(np.int64)), 1, dtype=np.int64)

    def _firsts(self, keys: NDArray[np.uint64]) -> NDArray[Any]:
        slots, places = keys.view(np.int64), np.arange(len(keys), dtype=np.int32)
        self._slots[slots] = places  # one of each key's wins, until `_enter` gives it its code
        return np.flatnonzero(self._slots.take(slots) == places)

    def _enter(self, start: int) -> None:
        self._slots[self._keys[start : self.count]] = np.arange(start, self.count) + 1


def by_runs(look_up: Callable[[pl.Series], Codes], texts: pl.Series) -> Codes:
    """Many tables keep a user's rows together. Then only the first of each run is looked up."""
    texts = filled(texts).rechunk()
    head = texts[:RUN_SAMPLE]
    if len(head) < RUN_SAMPLE or (head[1:] == head[:-1]).sum() < RUN_SAMPLE / 2:
        return look_up(texts)
    starts = np.flatnonzero(np.append(True, (texts[1:] != texts[:-1]).to_numpy()))
    return look_up(texts.gather(starts)).repeat(np.diff(starts, append=len(texts)))


class Labels:
    """Codes for texts. Texts that are the same once tidied share one; missing ones get ABSENT."""

    def __init__(self, missing: Collection[str] = ()) -> None:
        self.texts = pl.Series(dtype=pl.String)  # by code; an untidy text's own code goes unused
        self._missing = list(missing)
        self._index = Index()
        self._seed = int.from_bytes(os.urandom(4))
        self._meaning = np.zeros(0, np.int64)  # by code: its tidy text's code, or ABSENT
        self._all_tidy = True

    def add(self, texts: pl.Series) -> Codes:
        return by_runs(self._add, texts)

    def _add(self, texts: pl.Series) -> Codes:
        start = len(self.texts)
        codes = self._codes(texts, adding=True)
        if len(self.texts) > start:
            self._give_meaning(start)
        return codes if self._all_tidy else self._meaning.take(codes)

    def find(self, texts: pl.Series) -> Codes:
        """The codes of texts that were added tidy, and ABSENT for all others."""
        return by_runs(self._find, texts)

    def _find(self, texts: pl.Series) -> Codes:
        codes = self._codes(texts, adding=False)
        if len(unknown := np.flatnonzero(codes == ABSENT)):
            codes[unknown] = self._codes(self._tidy(texts.gather(unknown)), adding=False)
        return codes

    def _tidy(self, texts: pl.Series) -> pl.Series:
        return tidy_all(texts)

    def _give_meaning(self, start: int) -> None:
        new = self.texts[start:]
        tidied = self._tidy(new)
        untidy = (tidied != new).arg_true().to_numpy()
        tidy_codes = self._codes(tidied.gather(untidy), adding=True)
        meaning = np.arange(start, len(self.texts))
        meaning[untidy] = tidy_codes
        missing = tidied.is_in(self._missing).arg_true().to_numpy()
        meaning[missing] = ABSENT
        # A tidy form that was just added is missing exactly when its untidy twin is.
        meaning[len(new) :][self.texts[start + len(new) :].is_in(self._missing).to_numpy()] = ABSENT
        self._all_tidy &= not (len(untidy) or len(missing))
        self._meaning = grown(self._meaning, len(self.texts))
        self._meaning[start : len(self.texts)] = meaning

    def _codes(self, texts: pl.Series, adding: bool, attempt: int = 0) -> Codes:
        hashes = self._hashes(texts, attempt)
        if adding:
            codes, firsts = self._index.add(hashes)
            if len(firsts):
                # Joining copies the texts, which would otherwise keep their whole block in memory.
                self.texts = pl.concat([self.texts, texts.gather(firsts) + ""], rechunk=True)
        else:
            codes = self._index.find(hashes)
        # Hashes may collide, so the texts are compared. The loser tries the next hash function.
        same = self.texts.gather(codes) == texts
        if not same.all():
            rows = (~same).arg_true().to_numpy()
            if len(rows := rows[codes[rows] != ABSENT]):
                codes[rows] = self._codes(texts.gather(rows), adding, attempt + 1)
        return codes

    def _hashes(self, texts: pl.Series, attempt: int) -> NDArray[np.uint64]:
        return texts.hash(self._seed + attempt).to_numpy()
