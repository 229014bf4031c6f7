"""The ledger: a cap on what any one protected unit loses, over all runs and studies."""

import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from dpcli.core.budget import NOTHING, Budget
from dpcli.core.errors import BudgetError
from dpcli.core.periods import Period, parse_period
from dpcli.core.protection import Neighbours, Protection, Unit
from dpcli.privacy import ledger_file, period_cap
from dpcli.privacy.period_cap import PeriodCap
from dpcli.privacy.spending import Spending

FilePath = str | os.PathLike[str]

PERIOD_FIELDS = (
    "period",
    "period_alpha",
    "period_spent_alpha",
    "period_left_alpha",
    "in_period",
    "next_period_starts",
)


@dataclass(frozen=True)
class Spend:
    command: str
    options: Mapping[str, Any]
    cost: Budget
    protection: Protection
    columns: Collection[str] = ()  # of the table, once it is open


def create_ledger(
    path: FilePath, cap: Budget, protection: Protection, each_period: PeriodCap | None = None
) -> None:
    amounts = {"alpha": str(cap.alpha), "delta": str(cap.delta)}
    period = (each_period.unit, str(each_period.alpha)) if each_period else None
    ledger_file.create(Path(path), amounts | asdict(protection), period)


@contextmanager
def open_ledger(path: FilePath, write: bool = False) -> Iterator["Ledger"]:
    """The ledger for one transaction: all that the block records is kept, or none of it."""
    with ledger_file.transaction(Path(path), write) as database:
        yield (ledger := Ledger(database, Path(path)))
        ledger.check_answers()


class Ledger(Spending):
    _period_cap: PeriodCap | None
    _period: Period | None  # the one that is charged now

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        super().__init__(database, path)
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
        self._format = ledger_file.format_of(database)
        self._period_cap, self._period = self._read_period()
        self._answered: dict[str, Fraction] = {}  # the α of each party, in this transaction

    def _read_period(self) -> tuple[PeriodCap, Period] | tuple[None, None]:
        """The clock is read once, with the file locked, so a check and its charge agree."""
        if self._format < ledger_file.WITH_PERIODS:
            return None, None
        match self._database.execute(ledger_file.PERIOD).fetchall():
            case [(unit, alpha, str() | None as charged)] if unit in period_cap.UNITS:
                cap = PeriodCap(unit, self._budget(alpha, "0").alpha)
                last = None if charged is None else parse_period(charged)
                if charged is None or (last and last.unit == unit):
                    return cap, cap.current(last)
        raise ledger_file.damaged(self._path)

    def _spent_in_period(self) -> Fraction:
        return Spending(self._database, self._path, self._period).spent().alpha

    def price(self, cost: Budget, protection: Protection) -> Budget:
        return self.protection.price(cost, protection.neighbours)

    def check(self, spend: Spend) -> None:
        """Refuse a run on the whole table that `charge` would refuse."""
        self.protection.joined(spend.protection, spend.columns)
        left, cost = self.cap - self.spent(), self.price(spend.cost, spend.protection)
        why = ", as add-remove costs a replace ledger twice" if cost != spend.cost else ""
        if not left.covers(cost):
            for_good = "Waiting will not help. " if self._period else ""
            raise BudgetError(
                f"The ledger has {amounts(left, cost)} left, and this run needs "
                f"{amounts(cost)}{why}.\n{for_good}Ask for less, or read a past release with "
                "dpcli ledger show --run N."
            )
        self._check_period(cost.alpha, f"this run needs {amounts(Budget(cost.alpha))}{why}")

    def check_answers(self) -> None:
        """Refuse the answers of this transaction if they take any party past the period's cap."""
        if cost := max(self._answered.values(), default=NOTHING.alpha):
            self._check_period(cost, f"this round needs {amounts(Budget(cost))}", recorded=True)

    def _check_period(self, cost: Fraction, needs: str, recorded: bool = False) -> None:
        if self._period_cap and self._period:
            spent = self._spent_in_period() - (cost if recorded else 0)
            self._period_cap.check(self._period, spent, cost, needs)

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
        """Record answers, which is what charges their parties. The caller has checked `cap`."""
        known = self._database.execute("SELECT id FROM runs WHERE question = ?", (question,))
        (run,) = known.fetchone() or (self._insert(spend, study, question),)
        self.protect(spend.protection, spend.columns)
        rows = ((run, party, json.dumps(answer), whole_file) for party, answer in answers.items())
        insert = "INSERT INTO answers (run, party, answer, whole_file) VALUES (?, ?, ?, ?)"
        self._database.executemany(insert, rows)
        if self._period:
            # Each answer has its own, since parties answer one question on different days.
            self._database.execute(
                "UPDATE answers SET in_period = ? WHERE run = ? AND in_period IS NULL",
                (str(self._period), run),
            )
            cost = self.price(spend.cost, spend.protection).alpha
            self._answered |= {party: self._answered.get(party, 0) + cost for party in answers}

    def to_dict(self) -> dict[str, Any]:
        """The object that `ledger show --format json` prints."""
        spent = self.spent()
        return {
            "format": self._format,
            **_floats("", self.cap),
            **_floats("spent_", spent),
            **_floats("left_", self.cap - spent),
            "protects": self.protection.unit and self.protection.unit.words,
            "neighbours": self.protection.neighbours,
            "user_col": self.protection.user_column,
            "site_col": self.protection.site_column,
            "parties": len(self.spent_by_party()),
            **self._period_fields(self.cap - spent),
            "runs": list(self._runs()),
        }

    def _period_fields(self, left: Budget) -> dict[str, Any]:
        if not (self._period_cap and self._period):
            return dict.fromkeys(PERIOD_FIELDS)
        cap, spent = self._period_cap, self._spent_in_period()
        alphas = map(float, (cap.alpha, spent, min(cap.alpha - spent, left.alpha)))
        values = cap.unit, *alphas, str(self._period), str(self._period.end.date())
        return dict(zip(PERIOD_FIELDS, values, strict=True))

    def _runs(self) -> Iterator[dict[str, Any]]:
        parties = dict(self._database.execute("SELECT run, count(*) FROM answers GROUP BY run"))
        periods = dict(
            self._database.execute("SELECT id, in_period FROM runs") if self._period else ()
        )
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
                "in_period": periods.get(run),
            }

    def _insert(self, spend: Spend, study: str | None, question: str | None) -> int:
        self.protect(spend.protection, spend.columns)
        time = period_cap.now().isoformat(timespec="seconds")
        cost = self._exact_price(spend)
        inserted = self._database.execute(
            "INSERT INTO runs (time, command, options, alpha, delta, study, question)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (time, spend.command, json.dumps(spend.options, default=str), *cost, study, question),
        )
        if self._period:
            update = "UPDATE runs SET in_period = ? WHERE id = ?"
            self._database.execute(update, (str(self._period), inserted.lastrowid))
        return inserted.lastrowid or 0

    def protect(self, protection: Protection, columns: Collection[str] = ()) -> None:
        """Settle what the ledger protects, or refuse what differs from that."""
        self.protection = self.protection.joined(protection, columns)
        self._database.execute(
            "UPDATE cap SET unit = ?, user_column = ?, site_column = ?, neighbours = ?",
            astuple(self.protection),
        )

    def _json(self, text: str) -> Any:
        try:
            return json.loads(text)
        except (ValueError, TypeError):
            raise ledger_file.damaged(self._path) from None


def amounts(budget: Budget, beside: Budget = NOTHING) -> str:
    """A budget in words; δ is named if this one or the one `beside` it has any."""
    delta = f", δ = {float(budget.delta):.12g}" if budget.delta or beside.delta else ""
    return f"α = {float(budget.alpha):.12g}{delta}"


def _floats(prefix: str, budget: Budget) -> dict[str, float]:
    return {f"{prefix}alpha": float(budget.alpha), f"{prefix}delta": float(budget.delta)}
