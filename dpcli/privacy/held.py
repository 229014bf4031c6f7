"""The units that some parties hold, put through a query's steps a block at a time.

A step treats each unit alone, and totals are whole numbers that add up over any split. So where
the blocks end, which follows the units' sizes, does not show: see `arithmetic.py`.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from dpcli.core.records import Records, as_records
from dpcli.core.spans import run_through
from dpcli.core.threads import in_threads
from dpcli.core.units import Ints, UnitData
from dpcli.privacy.steps.step import Summary, summarise

Result = TypeVar("Result")

# A block has about this many records, or else numbers before or after any step. It then stays in
# the processor's cache. One unit is never divided.
MOST_RECORDS, MOST_NUMBERS = 2**16, 2**19


class Block(NamedTuple):
    numbers: UnitData  # what the steps made of some usable units
    parties: Ints  # that hold them, as ascending places among those who are asked
    sizes: Ints  # how many of these units each holds, at least 1


class Held:
    def __init__(
        self,
        data: UnitData | Records,
        sizes: Ints,
        firsts: Ints | None = None,
        owners: Ints | None = None,
        summary: Summary = (),
    ) -> None:
        """Each party has `sizes` units from its place in `firsts` on, by default one after another.

        `owners` has the parties' positions, for their public randomness.
        """
        self.sizes, self._records, self._summary = sizes, as_records(data), summary
        self._holders = np.flatnonzero(sizes)
        self._sizes = sizes[self._holders]
        # The units of all these parties are numbered in turn, and blocks are cut from that.
        self._ends = np.cumsum(self._sizes)
        self._starts = self._ends - self._sizes
        self._firsts = self._starts if firsts is None else firsts[self._holders]
        self._owners = self._holders if owners is None else owners[self._holders]

    def each(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        """The work's result for each block in turn."""

        def results(ends: tuple[int, int]) -> list[Result]:
            # A warning about an overflow or a NaN would tell something exact about the data.
            with np.errstate(all="ignore"):
                return [work(block) for block in self._block(*ends)]

        for some in in_threads(results, list(pairwise(self._cuts()))):
            yield from some

    def _cuts(self) -> list[int]:
        units, (records, width) = int(self._sizes.sum()), self._records.shape
        at_once = min(max(MOST_NUMBERS // max(width, 1), 1), MOST_RECORDS)
        spread = max((step.spread for step in self._summary), default=1)
        most_units = min(max(MOST_NUMBERS // max(spread, 1), 1), at_once)
        if (units <= most_units and records <= at_once) or (starts := self._records.starts) is None:
            return [*range(0, units, most_units), units]
        counts = np.diff(starts)[run_through(self._firsts, self._sizes)]
        weights = np.maximum(counts, at_once // most_units)
        blocks = (np.cumsum(weights) - weights) // at_once
        return [*np.flatnonzero(np.diff(blocks, prepend=-1)).tolist(), units]

    def _block(self, start: int, stop: int) -> Iterator[Block]:
        """Nothing if all of these units are blank."""
        some = slice(self._ends.searchsorted(start, "right"), self._starts.searchsorted(stop))
        parties, owners = self._holders[some], self._owners[some]
        firsts, sizes = self._firsts[some].copy(), self._sizes[some].copy()
        firsts[0] += start - self._starts[some][0]
        sizes[0] -= start - self._starts[some][0]
        sizes[-1] -= self._ends[some][-1] - stop
        lone = len(sizes) == stop - start
        data, usable = self._records.take(firsts if lone else run_through(firsts, sizes))
        if usable is not None:
            assert lone
            parties, owners, sizes = parties[usable], owners[usable], sizes[usable]
        if not lone:
            owners = owners.repeat(sizes)
        for steps in self._stretches:
            if not len(parties):
                return
            data = summarise(steps, data, owners)
            if steps and steps[-1].drops_blanks:
                assert isinstance(data, np.ndarray)
                kept = ~np.isnan(data).any(axis=1)
                sizes = np.add.reduceat(kept, np.cumsum(sizes) - sizes, dtype=np.int64)
                data, owners, parties, sizes = (
                    data[kept],
                    owners[kept],
                    parties[sizes > 0],
                    sizes[sizes > 0],
                )
        if len(parties):
            yield Block(data, parties, sizes)

    @property
    def _stretches(self) -> list[Summary]:
        """The steps, cut after each that leaves units out."""
        cuts = [at + 1 for at, step in enumerate(self._summary) if step.drops_blanks]
        return [self._summary[start:stop] for start, stop in pairwise([0, *cuts, None])]
