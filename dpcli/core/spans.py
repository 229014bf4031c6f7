"""Sets of parties. Shuffled ones are kept as runs, in memory that does not grow with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dpcli.core.public_random import words
from dpcli.core.units import Ints


@dataclass(frozen=True, eq=False)
class Spans:
    """The positions from `edges[0]` up to `edges[1]`, from `edges[2]` up to `edges[3]`, ..."""

    edges: Ints  # ascending

    @classmethod
    def up_to(cls, count: int) -> "Spans":
        return cls(np.array([0, count]))

    def __len__(self) -> int:
        return int(self._sizes.sum())

    @property
    def _sizes(self) -> Ints:
        return self.edges[1::2] - self.edges[::2]

    def __getitem__(self, part: slice) -> "Spans":
        start, stop, _ = part.indices(len(self))
        sizes = self._sizes
        before = (np.cumsum(sizes) - sizes)[:, None]
        ends = self.edges[::2, None] + np.clip([start, stop] - before, 0, sizes[:, None])
        return Spans(ends[ends[:, 0] < ends[:, 1]].ravel())

    def __xor__(self, other: "Spans") -> "Spans":
        """Those that are in just one of the two."""
        edges, times = np.unique(np.append(self.edges, other.edges), return_counts=True)
        return Spans(edges[times % 2 == 1])

    def listed(self) -> Ints:
        return run_through(self.edges[::2], self._sizes)


# Positions in the list of parties, strictly ascending.
PartySet = Ints | Spans


def listed(parties: PartySet) -> Ints:
    return parties.listed() if isinstance(parties, Spans) else parties


def in_just_one(some: PartySet, others: PartySet) -> PartySet:
    """Both together if they are disjoint, and the rest if one is part of the other."""
    if isinstance(some, Spans) and isinstance(others, Spans):
        return some ^ others
    return np.setxor1d(listed(some), listed(others), assume_unique=True)


def deal(parties: PartySet, cuts: Sequence[int], seed: int) -> list[PartySet]:
    """The parties in a public random order, divided at these ascending places."""
    count = len(parties)
    if isinstance(parties, Spans):
        # They are shuffled already, so it is enough to start anywhere and go round.
        first = seed % max(count, 1)
        return [
            parties[start:stop] ^ parties[max(start - count, 0) : max(stop - count, 0)]
            for start, stop in pairwise(first + each for each in (0, *cuts, count))
        ]
    lots = words(seed, parties)
    if len(cuts) == 1 and cuts[0] < count:  # the same as below, without its sort
        early = lots < np.partition(lots, cuts[0])[cuts[0]]
        return [parties[early], parties[~early]]
    return [np.sort(group) for group in np.split(parties[np.argsort(lots)], cuts)]


def even_cuts(count: int, parts: int) -> list[int]:
    """Where to cut so many into equal parts. The first take what is left over."""
    each, left = divmod(count, parts)
    return [part * each + min(part, left) for part in range(1, parts)]


def run_through(firsts: Ints, counts: Ints) -> Ints:
    """firsts[0], firsts[0] + 1, ... for counts[0] numbers; then the same from firsts[1]; ..."""
    if len(firsts) == 1:
        return np.arange(firsts[0], firsts[0] + counts[0])
    ends = np.cumsum(counts)
    return np.repeat(firsts - (ends - counts), counts) + np.arange(ends[-1] if len(ends) else 0)
