"""What is public about a table's columns, and the options' names as it spells them."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Protocol

from msgspec import structs

from dpcli.core.errors import UsageError
from dpcli.core.kinds import NUMERIC_KINDS, Kind
from dpcli.core.periods import UNITS
from dpcli.core.selection import Condition, Derived, Grouping
from dpcli.expressions.conditions import read_condition
from dpcli.expressions.formulas import typer_of
from dpcli.expressions.record import KIND_OF
from dpcli.expressions.typed import Columns
from dpcli.statistics.common import Common


class Header(Columns, Protocol):
    def numeric_columns(self, excluding: Collection[str]) -> list[str]: ...

    def data_columns(self) -> list[str]:
        """All that are known, whatever they hold, but for row numbers."""
        return []

    def is_joined(self, name: str) -> bool:
        return False


class WithDerived(Header):
    """A table's columns, and after them those of `--derive`."""

    def __init__(self, header: Header, derived: Sequence[Derived], zone: str | None) -> None:
        self._header, self._derived, self._zone = header, derived, zone
        self._names = {each.name.casefold(): each.name for each in derived}

    @cached_property
    def kinds(self) -> dict[str, Kind]:
        """Of the derived ones. Which are booleans follows from their expressions alone."""
        typed = typer_of(self._derived, self._header, self._zone).derived
        return {self._names[name]: KIND_OF[each.type] for name, each in typed.items()}

    def find(self, name: str, flag: str) -> str:
        return self._names.get(name.casefold()) or self._header.find(name, flag)

    def has(self, name: str) -> bool:
        return name.casefold() in self._names or self._header.has(name)

    def kind(self, column: str) -> Kind:
        return self.kinds.get(column) or self._header.kind(column)

    def numeric_columns(self, excluding: Collection[str]) -> list[str]:
        own = (name for name, kind in self.kinds.items() if kind in NUMERIC_KINDS)
        derived = [name for name in own if name not in excluding]
        return [*self._header.numeric_columns(excluding), *derived]

    def data_columns(self) -> list[str]:
        return [*self._header.data_columns(), *self.kinds]


def with_real_names(common: Common, table: Header) -> Common:
    """`common` with each column named as the table spells it."""
    user = _id_column(table, common.derived, common.user_col, "--user-col")
    site = _id_column(table, common.derived, common.site_col, "--site-col")
    if user is not None and user == site:
        raise UsageError("--user-col and --site-col name one column. Give only --site-col.")
    header = WithDerived(table, common.derived, common.time_zone)
    real = {name: header.find(name, "--bounds") for name in common.bounds.by_column}
    if len(set(real.values())) < len(real):
        raise UsageError("--bounds stands twice for one column. Keep one.")
    bounds = replace(
        common.bounds,
        by_column={real[name]: each for name, each in common.bounds.by_column.items()},
        dated=frozenset(None if name is None else real[name] for name in common.bounds.dated),
    )
    common = with_real_selection(
        replace(common, user_col=user, site_col=site, bounds=bounds), table
    )
    # A derived key may be anything in its row.
    ids = {user, *(each.name for each in common.derived)} if common.users_are_sites else ()
    for name in (each.column for each in common.by if each.column in ids and each.keys is None):
        raise UsageError(
            f"--by {name} could print users' ids, and this protects only rows.\n"
            "Declare its keys, group by another column, or give real sites with --site-col."
        )
    return common


def _id_column(
    table: Header, derived: Sequence[Derived], name: str | None, flag: str
) -> str | None:
    """An expression could cut one person into many units, or make a public name of any cell."""
    if name is None:
        return None
    if table.is_joined(name) or name.casefold() in (each.name.casefold() for each in derived):
        raise UsageError(f"{flag} takes a column of the file itself, not a derived or joined one.")
    return table.find(name, flag)


def with_real_selection(common: Common, table: Header) -> Common:
    header = WithDerived(table, common.derived, common.time_zone)
    where = [
        read_condition(each, header.has) if isinstance(each, str) else each for each in common.where
    ]
    by, more = _real_groupings(common.by, header)
    real = tuple(_real_condition(each, header) for each in where)
    return replace(common, where=real, by=by, derived=(*common.derived, *more))


def _real_condition(condition: Condition, header: Header) -> Condition:
    if condition.operator == "sql":
        return condition
    name, _, unit = condition.column.rpartition(":")
    if unit in UNITS and header.has(name) and not header.has(condition.column):
        raise UsageError(
            f"--where takes no :{unit}. Use SQL, as in month(at) = 1 or dayname(at) = 'Sunday'."
        )
    return structs.replace(condition, column=header.find(condition.column, "--where"))


def _real_groupings(
    by: Sequence[Grouping], header: Header
) -> tuple[tuple[Grouping, ...], list[Derived]]:
    """A column that stands with two units gets a name for each, as at:weekday and at:hour."""
    by, more = [_real_grouping(each, header) for each in by], []
    names = [each.column for each in by]
    for place, each in enumerate(by):
        if each.period and names.count(each.column) > 1:
            name, quoted = f"{each.column}:{each.period}", each.column.replace('"', '""')
            by[place] = structs.replace(each, column=name)
            # The function says that it holds dates, to a collector too.
            more.append(Derived(name, f"date_trunc('second', \"{quoted}\")"))
    if len({each.column for each in by}) < len(by):
        raise UsageError("--by names one column twice. List all of its keys in one.")
    return tuple(by), more


def _real_grouping(grouping: Grouping, header: Header) -> Grouping:
    if grouping.period and header.has(whole := f"{grouping.column}:{grouping.period}"):
        grouping = structs.replace(grouping, column=whole, period=None)
    return structs.replace(grouping, column=header.find(grouping.column, "--by"))
