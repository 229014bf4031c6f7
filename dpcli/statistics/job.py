"""A statistic as a job: what to read, and the estimator that turns answers into a release."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dpcli.core.bounds import ASK_FOR_BOUNDS, Bounds, DeclaredBounds
from dpcli.core.errors import FileError, UsageError
from dpcli.core.models import Model
from dpcli.core.options import Names, as_names
from dpcli.core.queries import Asking
from dpcli.core.request import AsCells, Layout, Request
from dpcli.core.rounds import Rounds
from dpcli.expressions.formulas import columns_in
from dpcli.statistics.common import Common
from dpcli.statistics.draft import Draft
from dpcli.statistics.header import Header

if TYPE_CHECKING:
    from dpcli.estimators.primitives.allowance import Allowance


@dataclass(frozen=True)
class Job:
    request: Request
    # Refusals that depend on the setting are raised before the first query, and so cost nothing.
    estimate: Callable[["Allowance"], Asking[Draft]]
    # Whether there is enough to search for the range of the columns without bounds.
    can_search: Callable[["Allowance"], bool]
    # From public facts that hold before anybody is asked, so not from the sites' sizes.
    rounds: Callable[["Allowance"], Rounds]
    plans_by_size: bool = True  # whether its choices depend on how many units are usable
    needs_size: bool = True  # or else it does without that count where rounds are short
    counts_usable: bool = False  # local users then need not be asked first if they have a value
    has_rate: bool = True  # whether a minimax rate is printed, which needs T

    def check_searchable(self, allowance: "Allowance", counted: bool = False) -> None:
        """From public numbers and noisy counts alone: no value is looked at."""
        if None in self.request.bounds and not self.can_search(allowance):
            name = self.request.columns[self.request.bounds.index(None)]
            paid = " The noisy count that showed this was charged." if counted else ""
            raise UsageError(
                f"There is too little data at this α to find the range of '{name}' privately."
                f"{paid}\n"
                f"{ASK_FOR_BOUNDS}"
            )


def value_columns(
    common: Common,
    header: Header,
    typed: Names,
    flag: str = "--value-col",
    taken: Sequence[str] = (),
) -> list[str]:
    """By default, a column that groups is no value, nor one that filters if there is another."""
    grouped = [each.column for each in common.by if typed is None]
    names = choose_columns(header, typed, flag, [*common.roles, *grouped, *taken])
    if typed is not None:
        return names
    filtered = filtered_columns(common, header)
    return [name for name in names if name not in filtered] or names


def filtered_columns(common: Common, header: Header) -> set[str]:
    return {header.find(name, "--where") for each in common.conditions for name in columns_in(each)}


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
    # Without noise, and at a local party, a unit in no group still has its part in a total.
    empty_units = isinstance(layout, AsCells) and not common.model.is_trusted
    return Request(
        columns=tuple(columns),
        bounds=_bounds_of(common, columns, time_column),
        layout=layout,
        user_column=common.user_col,
        site_column=common.user_col if common.users_are_sites else common.site_col,
        by_user=common.by_user,
        one_site_each=common.one_site_each,
        canonical_order=common.seed is not None or common.model == Model.NONE,
        shuffled=common.model == Model.ITEM_LDP,
        keep_blanks=common.budget is not None or empty_units,
        may_be_empty=common.hides_sizes,
        where=common.conditions,
        by=common.by,
        empty_units=empty_units,
        derived=common.derived,
        time_zone=common.time_zone,
    )


def _bounds_of(
    common: Common, columns: Sequence[str], time_column: str | None
) -> tuple[Bounds | None, ...]:
    declared = common.bounds
    if not common.shares_bounds:
        check_bounds_used(declared, columns)
    for name in columns:
        source = name if name in declared.by_column else None
        if source in declared.dated and name != time_column and name not in common.truths:
            raise UsageError(f"--bounds gives dates for '{name}'. Give numbers.")
    usual = dict.fromkeys(common.truths, Bounds(0.0, 1.0)) | declared.by_column
    return tuple(usual.get(name, declared.default) for name in columns)


def check_bounds_used(declared: DeclaredBounds, columns: Collection[str]) -> None:
    for name in sorted(declared.by_column.keys() - set(columns)):
        raise UsageError(f"--bounds names '{name}', which this run does not use. Drop it.")


def one_column(command: str, names: Sequence[str]) -> str:
    if len(names) > 1:
        raise UsageError(
            f"{command} takes one column, not {len(names)}. Name one, as in --value-col {names[0]}."
        )
    return names[0]
