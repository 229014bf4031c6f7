"""The audits of the choice of keys. Each party has a key of its own, so one run is many trials."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.protection import Neighbours
from dpcli.core.queries import Query
from dpcli.core.units import Cells, Ints
from dpcli.evidence.case import Case, Heard
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.select_keys import GRID, ROUND_SHARES, SelectKeys
from dpcli.privacy.parties import Parties

PARTIES = 20_000
# Gaussian noise shows its loss only in rare events, so δ is large and the trials are many.
DELTA, SHARE = Fraction(1, 1000), 8
# The other units keep the key this many standard errors below the threshold. A larger crowd than
# the most is too slow.
BELOW, MOST_OTHERS = 1.3, 40


class _HalfNoise(SelectKeys):
    def scale(self, share: Fraction) -> int:
        return super().scale(share) // 2

    def threshold(self, scale: int) -> int:
        return super().threshold(2 * scale)


def key_cases(budget: Budget) -> Iterator[Case]:
    if budget.delta:
        mechanism = SelectKeys(Budget(budget.alpha, DELTA), Neighbours.ADD_REMOVE)
        others = mechanism.units_needed - BELOW * mechanism.scale(ROUND_SHARES[-1]) / GRID
        yield _case("key selection, large δ", mechanism, min(round(others), MOST_OTHERS), SHARE)
        yield _case("key selection, one holder", SelectKeys(budget, Neighbours.ADD_REMOVE), 0, 1)


def _case(name: str, mechanism: SelectKeys, others: int, share: float) -> Case:
    names = [(str(party),) for party in range(PARTIES)]

    def play(coins: Ints, seed: int | None, halved: bool) -> Heard:
        sizes = others + coins.astype(np.int64)
        keys = np.repeat(np.arange(PARTIES), sizes)
        ones, shape = np.ones(len(keys), np.int64), (len(keys), PARTIES)
        cells = Cells(
            np.arange(len(keys)), keys, ones, np.zeros((len(keys), 0)), shape, names=names
        )
        parties = Parties(
            cells, sizes, mechanism.budget, Entropy(seed), neighbours=mechanism.neighbours
        )
        asked = _HalfNoise(mechanism.budget, mechanism.neighbours) if halved else mechanism
        named = parties.answer(Query(np.arange(PARTIES), (), asked)).values.astype(np.int64)
        return Heard({"the keys": np.bincount(named.ravel(), minlength=PARTIES).astype(float)})

    return Case(name, mechanism.budget, PARTIES, share, play)
