"""The meter: no party spends more than the budget, whatever an estimator asks."""

from fractions import Fraction

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.core.units import Ints


class Meter:
    """Each party's exact total. Parties that have spent alike share one entry of `_totals`."""

    def __init__(self, budget: Budget, parties: int) -> None:
        self._budget = budget
        self._totals = [Budget(Fraction(0))]
        self._entry_of_total = {self._totals[0]: 0}
        self._entry_of_party = np.zeros(parties, np.int32)

    def charge(self, parties: Ints, cost: Budget | None) -> None:
        """Add `cost` to each party's total, or refuse and charge nobody."""
        if cost is None or cost.alpha <= 0 or cost.delta < 0:
            raise BudgetError("A query without a positive privacy cost cannot be answered.")
        # A party that is listed twice would answer twice and pay once.
        if np.any(parties[1:] <= parties[:-1]) or np.any(parties[:1] < 0):
            raise BudgetError("A query must list each party once, in ascending order.")
        before = self._entry_of_party[parties]
        counts = np.bincount(before)
        after = np.zeros(len(counts), np.int32)
        for entry in np.flatnonzero(counts):
            total = self._totals[entry] + cost
            if not self._budget.covers(total):
                raise BudgetError("A query would take a party past the run's privacy budget.")
            after[entry] = self._entry(total)
        self._entry_of_party[parties] = after[before]

    def most_spent(self) -> Budget:
        """The largest α and the largest δ that any party has spent."""
        totals = [self._totals[entry] for entry in np.unique(self._entry_of_party)]
        return Budget(max(each.alpha for each in totals), max(each.delta for each in totals))

    def _entry(self, total: Budget) -> int:
        if total not in self._entry_of_total:
            self._entry_of_total[total] = len(self._totals)
            self._totals.append(total)
        return self._entry_of_total[total]
