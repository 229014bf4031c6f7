"""Parties that hold any number of units, as counts of the few kinds in a finite population.

A sum or a selection sees its units only through their totals. So these parties answer with the
law of the real ones, at a cost that does not grow with the units. For simulation only: totals
are floats here, since they may pass 64 bits.
"""

from typing import Any

import numpy as np

from dpcli.core.queries import Query, Report
from dpcli.core.spans import listed
from dpcli.core.units import Ints, UnitData
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.mechanism import Mechanism
from dpcli.privacy.steps.step import summarise


class Pooled:
    def __init__(self, kinds: UnitData, counts: Ints, entropy: Entropy) -> None:
        """`counts` is (parties, kinds)."""
        self._kinds = kinds
        self._counts = counts.astype(float)
        self._owners = np.zeros(counts.shape[1], np.int64)
        self._entropy = entropy

    def answer(self, query: Query) -> Report:
        mechanism = query.mechanism
        assert isinstance(mechanism, Mechanism)
        with np.errstate(all="ignore"):
            numbers = summarise(query.summary, self._kinds, self._owners)
        totals: Any = mechanism.pooled_totals(numbers, self._counts[listed(query.parties)])
        return Report(query.parties, mechanism.finish(totals, self._entropy))
