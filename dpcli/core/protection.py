"""What a budget protects. Budgets add up only where they protect the same thing."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum

from dpcli.core.budget import Budget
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


class Neighbours(StrEnum):
    """The change to a table whose effect α bounds."""

    REPLACE = "replace"  # one unit's cells change, to blanks too
    ADD_REMOVE = "add-remove"  # one unit comes or goes


@dataclass(frozen=True)
class Protection:
    """None is "not known": a ledger's first run settles it, and a party's own file needs no id."""

    unit: Unit | None = None
    user_column: str | None = None
    # Where users are protected at a site, or where each site has a cap of its own.
    site_column: str | None = None
    neighbours: Neighbours | None = None

    def joined(self, spend: "Protection", columns: Collection[str] = ()) -> "Protection":
        """What a ledger protects once it has taken this spend too, on a table of these columns."""
        if self.unit and spend.unit and self.unit != spend.unit:
            by_site = (self.unit, spend.unit) == (Unit.USER, Unit.USER_AT_SITE)
            remedy = "drop --site-col, or keep" if by_site else "keep"
            raise BudgetError(
                f"The ledger protects {self.unit.words}, but this would be charged as protecting "
                f"{spend.unit.words}.\nSuch budgets do not add up: {remedy} a ledger for each."
            )
        if (self.neighbours, spend.neighbours) == (Neighbours.ADD_REMOVE, Neighbours.REPLACE):
            raise BudgetError(
                "The ledger hides who is in the table (add-remove), and this makes a size public "
                "(replace).\nUse --neighbours add-remove with a central model or with --site-col, "
                "or another ledger."
            )
        return Protection(
            self.unit or spend.unit,
            _same_column("users", self.user_column, spend.user_column, columns),
            _same_column("sites", self.site_column, spend.site_column, columns),
            self.neighbours or spend.neighbours,
        )

    def price(self, cost: Budget, neighbours: Neighbours | None) -> Budget:
        """What a cost under those neighbours comes to under these."""
        twice = (self.neighbours, neighbours) == (Neighbours.REPLACE, Neighbours.ADD_REMOVE)
        return cost.for_two_changes() if twice else cost


def _same_column(
    role: str, kept: str | None, asked: str | None, columns: Collection[str]
) -> str | None:
    if kept is None or asked in (None, kept):
        return kept or asked
    # The reader matches a name in any case, unless the table has it in several.
    spellings = {asked, *(name for name in columns if name.casefold() == kept.casefold())}
    if kept.casefold() != str(asked).casefold() or len(spellings) > 1:
        raise BudgetError(
            f"The ledger tells {role} apart by column '{kept}', but this would use '{asked}'.\n"
            "If they hold the same ids, rename the column. If not, keep a ledger for each."
        )
    return kept
