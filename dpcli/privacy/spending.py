"""What the charges in a ledger add up to, over its life or in one period.

A run on a whole table costs every party; an answer in a study costs only the party that gave it.
But a party that answered with a whole file may hold the rows of any that was named by a column.
So a party has spent the first kind, its own answers, and the most that any party of the other sort
has. Whole files count as one from study to study. No such total may pass the cap.
"""

import sqlite3
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from pathlib import Path

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.periods import Period
from dpcli.privacy import ledger_file


class Spending:
    def __init__(
        self, database: sqlite3.Connection, path: Path, period: Period | None = None
    ) -> None:
        self._database, self._path = database, path
        self._counted = "TRUE" if period is None else f"in_period = '{period}'"

    def spent(self) -> Budget:
        """The most that any party has spent."""
        return self.spent_by_all() + self.most_spent(True) + self.most_spent(False)

    def most_spent(self, whole_file: bool) -> Budget:
        """On answers, by any party of this sort."""
        if whole_file:
            return self.spent_on_whole_files()
        return _most(self.spent_by_party(whole_file=False).values())

    def spent_on_whole_files(self, besides: str | None = None) -> Budget:
        """Studies add up whatever ids they use, since a collector can give one file a new id."""
        rows = self._database.execute("SELECT DISTINCT study FROM runs WHERE study IS NOT NULL")
        studies = {study for (study,) in rows} - {besides}
        return sum((_most(self.spent_by_party(each, True).values()) for each in studies), NOTHING)

    def spent_by_all(self) -> Budget:
        """What runs on the whole table have cost."""
        rows = self._database.execute(
            f"SELECT alpha, delta FROM runs WHERE question IS NULL AND {self._counted}"
        )
        return sum((self._budget(*row) for row in rows), NOTHING)

    def spent_by_party(
        self, study: str | None = None, whole_file: bool | None = None
    ) -> dict[str, Budget]:
        """What each party's answers have cost it, in one study or all, and of one sort or both."""
        rows = self._database.execute("SELECT id, alpha, delta, study FROM runs")
        costs = {
            str(run): self._budget(alpha, delta) if study in (None, of_study) else NOTHING
            for run, alpha, delta, of_study in rows
        }

        # Thousands of parties have answered the same few questions.
        @cache
        def total(runs: str) -> Budget:
            if not costs.keys() >= set(runs.split(",")):
                raise ledger_file.damaged(self._path)
            return sum((costs[run] for run in runs.split(",")), NOTHING)

        answered = (
            "SELECT party, group_concat(run) FROM answers"
            f" WHERE whole_file IS NOT ? AND {self._counted} GROUP BY party"
        )
        other_sort = None if whole_file is None else not whole_file
        return {
            party: total(runs) for party, runs in self._database.execute(answered, (other_sort,))
        }

    def _budget(self, alpha: str, delta: str) -> Budget:
        try:
            budget = Budget(Fraction(alpha), Fraction(delta))
        except (ValueError, TypeError, ZeroDivisionError):
            raise ledger_file.damaged(self._path) from None
        if not budget.covers(NOTHING):
            raise ledger_file.damaged(self._path)
        return budget


def _most(budgets: Iterable[Budget]) -> Budget:
    own = {NOTHING, *budgets}
    return Budget(max(each.alpha for each in own), max(each.delta for each in own))
