"""What the options of every statistic come to, once they are checked together."""

from dataclasses import dataclass
from typing import cast

from dpcli.core.bounds import DeclaredBounds
from dpcli.core.budget import Budget
from dpcli.core.errors import UsageError
from dpcli.core.models import Model
from dpcli.core.protection import Neighbours, Protection, Unit
from dpcli.core.selection import Condition, Derived, Grouping


@dataclass(frozen=True)
class Common:
    command: str
    model: Model
    budget: Budget | None  # None under the model `none`
    user_col: str | None
    site_col: str | None
    bounds: DeclaredBounds
    rows_per_user: float | None
    seed: int | None
    neighbours: Neighbours = Neighbours.REPLACE
    hides_sizes: bool = False  # no exact size steers the run or is printed by it
    relies_on_rows: bool = False  # T shapes the method, and not only the rate beside it
    one_site_each: bool = False  # a user at two sites is refused, so whole users are protected
    where: tuple[Condition | str, ...] = ()  # text, until the table's columns are known
    by: tuple[Grouping, ...] = ()
    derived: tuple[Derived, ...] = ()
    truths: tuple[str, ...] = ()  # the derived columns that are true or false
    time_zone: str | None = None
    rounds: int | None = None  # the most that the parties may be asked
    filtered: bool = False  # a query has kept only some rows, before `where` could
    shares_bounds: bool = False  # they are a whole report's, and may name the others' columns

    def __post_init__(self) -> None:
        model = self.model
        if self.site_col is not None and model not in (Model.FEDERATED, Model.NONE):
            raise UsageError(
                f"--model {model} has no sites. Drop --site-col, or use --model federated."
            )
        if model in (Model.USER_LDP, Model.USER_CDP) and self.user_col is None:
            by_row = model.replace("user", "item")
            raise UsageError(
                f"--model {model} needs --user-col, the column that says whose a row is.\n"
                f"If each person has one row, use --model {by_row}."
            )
        if model == Model.FEDERATED and not self.roles:
            raise UsageError(
                "--model federated needs --site-col, or --user-col if users are the sites."
            )
        if self.rows_per_user is not None and self.user_col is None:
            raise UsageError("--rows-per-user describes users. Add --user-col, or drop it.")

    @property
    def conditions(self) -> tuple[Condition, ...]:
        assert not any(isinstance(each, str) for each in self.where)
        return cast("tuple[Condition, ...]", self.where)

    @property
    def users_are_sites(self) -> bool:
        return self.model == Model.FEDERATED and self.site_col is None

    @property
    def by_user(self) -> bool:
        """Whether the protected unit is a user, not a row."""
        by_row = self.model in (Model.ITEM_LDP, Model.ITEM_CDP) or self.users_are_sites
        return self.user_col is not None and not by_row

    @property
    def has_own_bounds(self) -> bool:
        """Whether some were declared for this statistic, which must then have a use for them."""
        return not self.shares_bounds and bool(self.bounds.default or self.bounds.by_column)

    @property
    def roles(self) -> list[str]:
        """The columns that are ids, and so never values."""
        return [name for name in (self.user_col, self.site_col) if name is not None]

    @property
    def protects(self) -> str:
        unit = Unit.USER if self.one_site_each else self.protection.unit
        return unit.words if self.budget and unit else "nothing"

    @property
    def protection(self) -> Protection:
        if not self.by_user:
            return Protection(Unit.ROW, neighbours=self.neighbours)
        unit = Unit.USER_AT_SITE if self.site_col else Unit.USER
        return Protection(unit, self.user_col, self.site_col, self.neighbours)
