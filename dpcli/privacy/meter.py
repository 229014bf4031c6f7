"""The meter: no party spends more than the budget, whatever an estimator asks."""

from collections.abc import Sequence

import numpy as np

from dpcli.core.budget import NOTHING, Budget, Concentrated
from dpcli.core.errors import BudgetError
from dpcli.core.spans import PartySet, Spans, listed
from dpcli.core.units import Ints
from dpcli.privacy.calibration import concentrated_budget


class Meter:
    """Each party's exact total. Parties that have spent alike share one entry of `_totals`."""

    def __init__(self, budget: Budget, parties: int) -> None:
        self._budget = budget
        self._totals = [NOTHING]
        self._entry_of_total = {self._totals[0]: 0}
        self._entry_of_party = np.zeros(parties, np.int32)
        self._parts: list[Meter] = []

    def divide(self, parts: Sequence[Budget]) -> list["Meter"]:
        """Hand the whole budget over to a meter for each part, or refuse if they compose to more.

        Under a concentrated part's meter, a query that costs a is a-private, or has Gaussian noise
        of σ = Δ/a. Either is a²/2-zCDP (Bun and Steinke 2016). The meter keeps Σa within the part's
        α, so Σa²/2 stays within its ρ = α²/2, and that limit holds though each query is chosen
        after the last (Feldman and Zrnic 2021). The parts' ρ add up, and their sum is converted
        once, into what the ordinary parts leave of (α, δ). With those it composes by addition.
        """
        pooled = [each for each in parts if isinstance(each, Concentrated)]
        left = self._budget - sum((each for each in parts if type(each) is Budget), NOTHING)
        fits = all(each.covers(NOTHING) for each in (left, *parts))
        if fits and pooled:
            rho = sum(map(concentrated_budget, pooled))
            fits = left.delta > 0 and rho <= concentrated_budget(left)
        if not fits:
            raise BudgetError("The parts of a report would pass its privacy budget.")
        self.charge(np.arange(len(self._entry_of_party)), self._budget)
        self._parts = [Meter(each, len(self._entry_of_party)) for each in parts]
        return self._parts

    def charge(self, asked: PartySet, cost: Budget | None) -> None:
        """Add `cost` to each party's total, or refuse and charge nobody."""
        if cost is None or cost.alpha <= 0 or cost.delta < 0:
            raise BudgetError("A query without a positive privacy cost cannot be answered.")
        if cost.delta and type(cost) is not type(self._budget):
            raise BudgetError("A query's cost is not of the kind that its budget is kept in.")
        parties = self._places(asked)
        before = self._entry_of_party[parties]
        counts = np.bincount(before)
        after = np.zeros(len(counts), np.int32)
        for entry in np.flatnonzero(counts):
            total = self._totals[entry] + cost
            if not self._budget.covers(total):
                raise BudgetError("A query would take a party past the run's privacy budget.")
            after[entry] = self._entry(total)
        self._entry_of_party[parties] = after[before]

    def _places(self, asked: PartySet) -> Ints:
        return _ascending(listed(asked))

    def most_spent(self) -> Budget:
        """The largest α and the largest δ that any party has spent."""
        if self._parts:
            return self._spent_in_parts()
        totals = [self._totals[entry] for entry in np.unique(self._entry_of_party)]
        return Budget(max(each.alpha for each in totals), max(each.delta for each in totals))

    def _spent_in_parts(self) -> Budget:
        """Costs add up unless Gaussian noise was drawn under a concentrated part."""
        spent = sum((each.most_spent() for each in self._parts), NOTHING)
        pooled = (each for each in self._parts if isinstance(each._budget, Concentrated))
        adds_up = not any(each.most_spent().delta for each in pooled)
        return spent if adds_up and self._budget.covers(spent) else self._budget

    def _entry(self, total: Budget) -> int:
        if total not in self._entry_of_total:
            self._entry_of_total[total] = len(self._totals)
            self._totals.append(total)
        return self._entry_of_total[total]


class SpanMeter(Meter):
    """For parties that are asked in runs. Those always asked together count as one."""

    def __init__(self, budget: Budget, parties: int) -> None:
        super().__init__(budget, 1)
        self._edges = np.array([0, parties])

    def _places(self, asked: PartySet) -> Ints:
        if not isinstance(asked, Spans) or _ascending(asked.edges).max(initial=0) > self._edges[-1]:
            raise BudgetError("A query must list known parties, in runs.")
        places = self._edges.searchsorted(asked.edges)
        new = self._edges[places] != asked.edges
        # Both halves of a run that is cut have spent what it had.
        spent = self._entry_of_party[places[new] - 1]
        self._entry_of_party = np.insert(self._entry_of_party, places[new], spent)
        self._edges = np.insert(self._edges, places[new], asked.edges[new])
        return Spans(self._edges.searchsorted(asked.edges)).listed()


def _ascending(parties: Ints) -> Ints:
    # A party that is listed twice would answer twice and pay once.
    if np.any(parties[1:] <= parties[:-1]) or np.any(parties[:1] < 0):
        raise BudgetError("A query must list each party once, in ascending order.")
    return parties
