"""A ledger's cap on each calendar period. Periods are of UTC, so no time zone moves them."""

from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction

from dpcli.core.errors import BudgetError
from dpcli.core.periods import Period, period_of
from dpcli.core.wording import budget_words

UNITS = ("week", "month", "year")
CLOCK_BEHIND = " The clock is behind its last charge, which frees nothing."


def now() -> datetime:
    return datetime.now(UTC)


@dataclass(frozen=True)
class PeriodCap:
    unit: str
    alpha: Fraction

    def current(self, last_charged: Period | None) -> Period:
        """Never earlier than one that was charged, so setting the clock back frees nothing."""
        by_clock = period_of(self.unit, now())
        return max(by_clock, last_charged or by_clock)

    def check(self, period: Period, spent: Fraction, cost: Fraction, needs: str) -> None:
        """For a cost that fits under the lifetime cap, so that a new period would take it."""
        if cost > self.alpha:
            raise BudgetError(
                f"The ledger allows {_words(self.alpha)} a {self.unit}, and {needs}.\n"
                "Waiting will not help. Ask for less."
            )
        if spent + cost > self.alpha:
            behind = CLOCK_BEHIND if period > self.current(None) else ""
            raise BudgetError(
                f"The ledger has {_words(self.alpha - spent)} left for {period}, and {needs}."
                f"{behind}\nMore is free on {period.end.date()} (UTC). Wait, or ask for less."
            )


def _words(alpha: Fraction) -> str:
    return budget_words(float(alpha), 0)
