"""A statistic as a job: what to read, and the estimator that turns answers into a release."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

from dpcli.core.bounds import Bounds
from dpcli.core.errors import FileError, UsageError
from dpcli.core.models import Model
from dpcli.core.options import Names, as_names
from dpcli.core.queries import Asking
from dpcli.core.request import Layout, Request
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance


class Header(Protocol):
    """What is public about a table's columns."""

    def find(self, name: str, flag: str) -> str: ...

    def numeric_columns(self, excluding: Collection[str]) -> list[str]: ...

    def holds_dates(self, column: str) -> bool | None: ...


@dataclass(frozen=True)
class Job:
    request: Request
    # Refusals that depend on the setting are raised before the first query, and so cost nothing.
    estimate: Callable[["Allowance"], Asking[Draft]]
    # Whether there is enough to search for the range of the columns without bounds.
    can_search: Callable[["Allowance"], bool]
    plans_by_size: bool = (
        True  # whether the estimator's choices depend on how many units are usable
    )

    def assumes_range(self, allowance: "Allowance") -> bool:
        """Whether some column is taken to lie in [-1, 1]."""
        return None in self.request.bounds and not self.can_search(allowance)


def with_real_names(common: Common, header: Header) -> Common:
    """`common` with each column named as the table spells it."""
    user = None if common.user_col is None else header.find(common.user_col, "--user-col")
    site = None if common.site_col is None else header.find(common.site_col, "--site-col")
    if user is not None and user == site:
        raise UsageError("--user-col and --site-col name one column. Give only --site-col.")
    real = {name: header.find(name, "--bounds") for name in common.bounds.by_column}
    if len(set(real.values())) < len(real):
        raise UsageError("--bounds stands twice for one column. Keep one.")
    bounds = replace(
        common.bounds,
        by_column={real[name]: each for name, each in common.bounds.by_column.items()},
        dated=frozenset(None if name is None else real[name] for name in common.bounds.dated),
    )
    return replace(common, user_col=user, site_col=site, bounds=bounds)


def choose_columns(header: Header, typed: Names, flag: str, taken: Sequence[str]) -> list[str]:
    """The columns named with `flag`; by default every numeric one that is not `taken`."""
    if typed is not None and not typed:
        raise UsageError(
            f"{flag} is an empty list. Name a column, or leave it out for the default."
        )
    names = [header.find(name, flag) for name in as_names(typed)]
    seen = set(taken)
    for name in names:
        if name in seen:
            raise UsageError(f"Column '{name}' is named twice, or has another role. Change {flag}.")
        seen.add(name)
    names = names or header.numeric_columns(taken)
    if not names:
        raise FileError(f"The table has no numeric column to use. Name one with {flag}.")
    return names


def make_request(
    common: Common, columns: Sequence[str], layout: Layout, time_column: str | None = None
) -> Request:
    """The request for these columns, each with its declared bounds."""
    return Request(
        columns=tuple(columns),
        bounds=_bounds_of(common, columns, time_column),
        layout=layout,
        user_column=common.user_col,
        site_column=common.user_col if common.users_are_sites else common.site_col,
        by_user=common.by_user,
        canonical_order=common.seed is not None or common.model == Model.NONE,
        keep_blanks=common.model.is_trusted,
        may_be_empty=common.hides_sizes,
    )


def _bounds_of(
    common: Common, columns: Sequence[str], time_column: str | None
) -> tuple[Bounds | None, ...]:
    declared = common.bounds
    for name in sorted(declared.by_column.keys() - set(columns)):
        raise UsageError(f"--bounds names '{name}', which this run does not use. Drop it.")
    for name in columns:
        source = name if name in declared.by_column else None
        if source in declared.dated and name != time_column:
            raise UsageError(f"--bounds gives dates for '{name}'. Give numbers, such as 0:100.")
    return tuple(declared.by_column.get(name, declared.default) for name in columns)
