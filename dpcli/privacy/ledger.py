"""The ledger: a cap on what any one protected unit loses, over all runs and studies.

A run on a whole table costs every party; an answer in a study costs only the party that gave it.
But a party that answered with a whole file may hold the rows of any that was named by a column.
So a party has spent the first kind, its own answers, and the most that any party of the other sort
has. Whole files count as one from study to study. No such total may pass the cap.
"""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from datetime import UTC, datetime
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.errors import BudgetError
from dpcli.core.protection import Neighbours, Protection, Unit
from dpcli.privacy import ledger_file

FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Spend:
    command: str
    options: Mapping[str, Any]
    cost: Budget
    protection: Protection
    columns: Collection[str] = ()  # of the table, once it is open


def create_ledger(path: FilePath, cap: Budget, protection: Protection) -> None:
    amounts = {"alpha": str(cap.alpha), "delta": str(cap.delta)}
    ledger_file.create(Path(path), amounts | asdict(protection))


@contextmanager
def open_ledger(path: FilePath, write: bool = False) -> Iterator["Ledger"]:
    """The ledger for one transaction: all that the block records is kept, or none of it."""
    with ledger_file.transaction(Path(path), write) as database:
        yield Ledger(database, Path(path))


class Ledger:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._database = database
        self._path = path
        caps = database.execute(
            "SELECT alpha, delta, unit, user_column, site_column, neighbours FROM cap"
        )
        match caps.fetchall():
            case [(alpha, delta, unit, str() | None as user, str() | None as site, kind)] if (
                unit in (None, *Unit) and kind in (None, *Neighbours)
            ):
                self.cap = self._budget(alpha, delta)
                self.protection = Protection(
                    unit and Unit(unit), user, site, kind and Neighbours(kind)
                )
            case _:
                raise ledger_file.damaged(path)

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

    def price(self, cost: Budget, protection: Protection) -> Budget:
        return self.protection.price(cost, protection.neighbours)

    def spent_by_all(self) -> Budget:
        """What runs on the whole table have cost."""
        rows = self._database.execute("SELECT alpha, delta FROM runs WHERE question IS NULL")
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
            "SELECT party, group_concat(run) FROM answers WHERE whole_file IS NOT ? GROUP BY party"
        )
        other_sort = None if whole_file is None else not whole_file
        return {
            party: total(runs) for party, runs in self._database.execute(answered, (other_sort,))
        }

    def check(self, spend: Spend) -> None:
        """Refuse a run on the whole table that `charge` would refuse."""
        self.protection.joined(spend.protection, spend.columns)
        left, cost = self.cap - self.spent(), self.price(spend.cost, spend.protection)
        if not left.covers(cost):
            why = ", as add-remove costs a replace ledger twice" * (cost != spend.cost)
            raise BudgetError(
                f"The ledger has {amounts(left, cost)} left, and this run needs "
                f"{amounts(cost)}{why}.\nAsk for less, or read a past release with "
                "dpcli ledger show --run N."
            )

    def charge(self, spend: Spend) -> int:
        """Record a run on the whole table, and return its number."""
        self.check(spend)
        return self._insert(spend, None, None)

    def lower(self, run: int, spend: Spend) -> None:
        update = "UPDATE runs SET alpha = ?, delta = ? WHERE id = ?"
        self._database.execute(update, (*self._exact_price(spend), run))

    def _exact_price(self, spend: Spend) -> tuple[str, str]:
        cost = self.price(spend.cost, spend.protection)
        return str(cost.alpha), str(cost.delta)

    def keep_release(self, run: int, release: Mapping[str, Any]) -> None:
        text = json.dumps(release, allow_nan=False)
        self._database.execute("UPDATE runs SET release = ? WHERE id = ?", (text, run))

    def recall(self, question: str, parties: Iterable[str]) -> dict[str, Any]:
        """The answers that any of `parties` have given to this question."""
        stored = dict(
            self._database.execute(
                "SELECT party, answer FROM answers JOIN runs ON run = id WHERE question = ?",
                (question,),
            )
        )
        return {party: self._json(stored[party]) for party in parties if party in stored}

    def keep_answers(
        self, spend: Spend, study: str, question: str, answers: Mapping[str, Any], whole_file: bool
    ) -> None:
        """Record answers, which is what charges their parties. The caller has checked the cap."""
        known = self._database.execute("SELECT id FROM runs WHERE question = ?", (question,))
        (run,) = known.fetchone() or (self._insert(spend, study, question),)
        self.protect(spend.protection, spend.columns)
        rows = ((run, party, json.dumps(answer), whole_file) for party, answer in answers.items())
        self._database.executemany("INSERT INTO answers VALUES (?, ?, ?, ?)", rows)

    def to_dict(self) -> dict[str, Any]:
        """The object that `ledger show --format json` prints."""
        spent = self.spent()
        return {
            "format": ledger_file.FORMAT,
            **_floats("", self.cap),
            **_floats("spent_", spent),
            **_floats("left_", self.cap - spent),
            "protects": self.protection.unit and self.protection.unit.words,
            "neighbours": self.protection.neighbours,
            "user_col": self.protection.user_column,
            "site_col": self.protection.site_column,
            "parties": len(self.spent_by_party()),
            "runs": list(self._runs()),
        }

    def _runs(self) -> Iterator[dict[str, Any]]:
        parties = dict(self._database.execute("SELECT run, count(*) FROM answers GROUP BY run"))
        rows = self._database.execute(
            "SELECT id, time, command, options, alpha, delta, release, study FROM runs ORDER BY id"
        )
        for run, time, command, options, alpha, delta, release, study in rows:
            given = self._json(options)
            yield {
                "run": run,
                "time": str(time),
                "command": str(command),
                "label": given.get("label") if isinstance(given, dict) else None,
                **_floats("", self._budget(alpha, delta)),
                "exact": {"alpha": alpha, "delta": delta},
                "options": given,
                "study": study,
                "parties": parties.get(run),
                "release": None if release is None else self._json(release),
            }

    def _insert(self, spend: Spend, study: str | None, question: str | None) -> int:
        self.protect(spend.protection, spend.columns)
        time = datetime.now(UTC).isoformat(timespec="seconds")
        cost = self._exact_price(spend)
        inserted = self._database.execute(
            "INSERT INTO runs (time, command, options, alpha, delta, study, question)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (time, spend.command, json.dumps(spend.options, default=str), *cost, study, question),
        )
        return inserted.lastrowid or 0

    def protect(self, protection: Protection, columns: Collection[str] = ()) -> None:
        """Settle what the ledger protects, or refuse what differs from that."""
        self.protection = self.protection.joined(protection, columns)
        self._database.execute(
            "UPDATE cap SET unit = ?, user_column = ?, site_column = ?, neighbours = ?",
            astuple(self.protection),
        )

    def _budget(self, alpha: str, delta: str) -> Budget:
        try:
            budget = Budget(Fraction(alpha), Fraction(delta))
        except (ValueError, TypeError, ZeroDivisionError):
            raise ledger_file.damaged(self._path) from None
        if not budget.covers(NOTHING):
            raise ledger_file.damaged(self._path)
        return budget

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            raise ledger_file.damaged(self._path) from None


def _most(budgets: Iterable[Budget]) -> Budget:
    own = {NOTHING, *budgets}
    return Budget(max(each.alpha for each in own), max(each.delta for each in own))


def amounts(budget: Budget, beside: Budget = NOTHING) -> str:
    """A budget in words; δ is named if this one or the one `beside` it has any."""
    delta = f", δ = {float(budget.delta):.12g}" if budget.delta or beside.delta else ""
    return f"α = {float(budget.alpha):.12g}{delta}"


def _floats(prefix: str, budget: Budget) -> dict[str, float]:
    return {f"{prefix}alpha": float(budget.alpha), f"{prefix}delta": float(budget.delta)}
