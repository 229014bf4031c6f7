"""What a budget protects. Budgets add up only where they protect the same thing."""

from dataclasses import dataclass
from enum import StrEnum

from dpcli.core.errors import BudgetError


class Unit(StrEnum):
    ROW = "row"
    USER = "user"
    USER_AT_SITE = "user-at-site"

    @property
    def words(self) -> str:
        return UNIT_WORDS[self]


UNIT_WORDS = {
    Unit.ROW: "one row",
    Unit.USER: "all rows of one user",
    Unit.USER_AT_SITE: "one user's rows at one site",
}


@dataclass(frozen=True)
class Protection:
    """None is "not known": a ledger's first run settles it, and a party's own file needs no id."""

    unit: Unit | None = None
    user_column: str | None = None
    # Where users are protected at a site, or where each site has a cap of its own.
    site_column: str | None = None

    def joined(self, spend: "Protection") -> "Protection":
        """What a ledger protects once it has taken this spend too."""
        if self.unit and spend.unit and self.unit != spend.unit:
            raise BudgetError(
                f"The ledger protects {self.unit.words}, but this would protect "
                f"{spend.unit.words}.\nSuch budgets do not add up: keep a ledger for each."
            )
        return Protection(
            self.unit or spend.unit,
            _same_column("users", self.user_column, spend.user_column),
            _same_column("sites", self.site_column, spend.site_column),
        )


def _same_column(role: str, kept: str | None, asked: str | None) -> str | None:
    # The reader matches names in any case, so the ledger must too.
    if kept is not None and asked is not None and kept.casefold() != asked.casefold():
        raise BudgetError(
            f"The ledger tells {role} apart by column '{kept}', but this would use '{asked}'.\n"
            "If they hold the same ids, rename the column. If not, keep a ledger for each."
        )
    return asked if kept is None else kept
