"""Reading a party's own file. What is read goes to `privacy`, and nowhere else."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from dpcli.core.errors import DpcliError, FileError, UsageError
from dpcli.core.kinds import Kind
from dpcli.core.records import Records, Units, as_records
from dpcli.core.request import AsCells, AsKeys, AsMeans, AsRows, Layout, Request
from dpcli.core.selection import Condition, count_groups
from dpcli.core.units import Cells, Entries, Floats, Ints, Rows, UnitData, no_cells
from dpcli.core.wording import quoted
from dpcli.expressions.formulas import columns_in
from dpcli.expressions.syntax import parse_sql
from dpcli.study.messages import Part, Reading, Study
from dpcli.tables import Table

READABLE = (Kind.NUMBER, Kind.BOOLEAN, Kind.LETTERS)


@dataclass(frozen=True)
class FileOwner:
    """What the owner of the file says of it. None of this comes from the folder."""

    party: str | None
    party_column: str | None
    allowed_columns: Sequence[str] = ()  # empty: any


@dataclass(frozen=True)
class PartyData:
    """A party without a usable unit answers all the same, since silence would give that away."""

    parties: Sequence[str]  # ascending, as their units stand in `data`
    rosters: Ints  # the units that each lists
    sizes: Ints  # those that are usable
    data: UnitData | Records
    warnings: Sequence[str] = ()

    @classmethod
    def blank_user(cls, party: str, reading: Reading, why: DpcliError) -> "PartyData":
        warning, one = (
            f"{why}\nTo keep that private, the answer is noise alone.",
            np.ones(1, np.int64),
        )
        if isinstance(reading.layout, AsCells) and not reading.row_counts:
            cells = count_groups(reading.by) * (len(reading.layout.edges) + 1)
            width = len(reading.columns) * (1 + reading.layout.own_blanks)
            return cls([party], one, one, no_cells((1, cells), width), [warning])
        return cls([party], one, 0 * one, np.zeros((0, 0)), [warning])


def check_readable(table: Table, owner: FileOwner, study: Study, parts: Sequence[Part]) -> None:
    """A report is agreed to or refused as a whole, also by a user who answers for one statistic."""
    for part in parts:
        try:
            _request(table, owner, study, part.reading)
        except DpcliError as error:
            error.args = (f"Statistic {quoted(part.name)}: " * bool(part.name) + str(error),)
            raise


def read_party_data(
    table: Table, owner: FileOwner, study: Study, readings: Sequence[Reading]
) -> dict[Reading, PartyData]:
    requests = {each: _request(table, owner, study, each) for each in readings}
    local, party = study.model == "user-ldp", owner.party
    table.lenient, table.of_one_unit = True, local and not owner.party_column
    if table.joined and not (study.user_column is not None or (owner.party_column and local)):
        raise UsageError("--join needs a study that protects users, and their ids in this file.")
    if owner.party_column is not None:
        column = table.find(owner.party_column, "--party-col")
        ids: Any = {"user_column": column, "by_user": True} if local else {"site_column": column}
        read = _at_once(table, {key: replace(each, **ids) for key, each in requests.items()})
        return {key: (_users if local else _sites)(units, key) for key, units in read.items()}
    assert party is not None
    if local:
        held = {key: _one_user(table, each, party, key) for key, each in requests.items()}
    else:
        held = {key: _one_site(each, party, key) for key, each in _at_once(table, requests).items()}
    shared = _shared(table, party, study)
    return {key: replace(each, warnings=[*each.warnings, *shared]) for key, each in held.items()}


def _at_once(table: Table, requests: dict[Reading, Request]) -> dict[Reading, Units]:
    summarised = table.read(list(requests.values()))
    return {reading: summarised(each) for reading, each in requests.items()}


def _sites(units: Units, reading: Reading) -> PartyData:
    assert units.site_sizes is not None
    assert units.roster is not None
    return PartyData(units.site_names, units.roster.sizes, units.site_sizes, _data(units, reading))


def _users(units: Units, reading: Reading) -> PartyData:
    assert units.roster is not None
    sizes = units.roster.usable.astype(np.int64)
    return PartyData(list(units.roster.user_ids), np.ones_like(sizes), sizes, _data(units, reading))


def offered_columns(table: Table, owner: FileOwner, study: Study) -> list[str]:
    """The columns that a study without named ones may use."""
    taken = [table.find(owner.party_column, "--party-col")] if owner.party_column else []
    if study.model == "user-ldp" and owner.party_column is None:
        # Which of one user's columns hold numbers depends on its values, so none is looked at.
        # A first line that may be a row is not sent as names.
        names = [] if table.header_in_doubt else list(table.columns)
    else:
        names = [name for name in table.data_columns() if name not in taken]
        unit = study.user_column if study.model == "federated" else owner.party_column
        names = table.proved_numeric_columns(
            [name for name in names if _allowed(table, owner, name)],
            unit and table.find(unit, "The study's columns"),
        )
    return [name for name in names if name and name.isprintable() and _allowed(table, owner, name)]


def ids_in(table: Table, column: str) -> list[str]:
    """Every id in a column, whatever the rest of its rows holds."""
    request = Request((), (), AsCells(), column, by_user=True, keep_blanks=True, empty_units=True)
    return list(table.summarise(request).user_ids)


def _request(table: Table, owner: FileOwner, study: Study, reading: Reading) -> Request:
    derived: dict[str, str] = {}

    def own(name: str) -> str:
        if not _allowed(table, owner, name):
            raise UsageError(f"The study asks for column {quoted(name)}. Add --allow-col to agree.")
        return table.find(name, "The study's columns")

    def find(name: str) -> str:
        return derived.get(name.casefold()) or own(name)

    def checked(condition: Condition) -> Condition:
        names = list(map(find, columns_in(condition)))
        return structs.replace(condition, column=condition.column and names[0])

    for each in reading.derived:
        if table.has(each.name):
            raise UsageError(
                f"The study derives {quoted(each.name)}, which is a column here. Rename it."
            )
        list(map(find, parse_sql(each.sql).columns))
        derived[each.name.casefold()] = each.name
    layout = reading.layout
    if isinstance(layout, AsKeys):
        layout = structs.replace(layout, column=find(layout.column))
    elif isinstance(layout, AsRows) and layout.time_column is not None:
        layout = structs.replace(layout, time_column=find(layout.time_column))
    user = None if study.user_column is None else own(study.user_column)
    columns = tuple(map(find, reading.columns))
    return Request(
        columns,
        reading.bounds,
        layout,
        user,
        by_user=user is not None,
        keep_blanks=True,
        may_be_empty=study.hides_sizes,
        where=tuple(map(checked, reading.where)),
        by=tuple(structs.replace(each, column=find(each.column)) for each in reading.by),
        empty_units=isinstance(layout, AsCells) and study.model == "user-ldp",
        derived=reading.derived,
        time_zone=reading.time_zone,
    )


def _allowed(table: Table, owner: FileOwner, name: str) -> bool:
    """In any letter case, unless that makes it another of the table's columns."""
    alike = [each for each in owner.allowed_columns if each.casefold() == name.casefold()]
    if name not in alike and table.has(name):
        alike = [each for each in alike if table.find(each, "") == table.find(name, "")]
    return bool(alike) or not owner.allowed_columns


def _one_site(units: Units, party: str, reading: Reading) -> PartyData:
    assert units.roster is not None
    return PartyData(
        [party], units.roster.sizes, np.array([len(units.row_counts)]), _data(units, reading)
    )


def _one_user(table: Table, request: Request, party: str, reading: Reading) -> PartyData:
    request, one = replace(request, keep_blanks=False, empty_units=False), np.ones(1, np.int64)
    try:
        rows = table.summarise(request)
    except (FileError, UsageError) as error:
        # A file that is broken whichever columns are asked for is refused as usual. This names
        # none: a flaw in one that was not asked for would show only when no row passes a filter.
        table.summarise(Request((), (), AsCells(), may_be_empty=True))
        # The collector chose the columns, and would learn from a refusal what they hold.
        if not reading.row_counts and (means := _readable_means(table, request)) is not None:
            stand_in = "blank" if _has_own_blanks(request) else "the middle"
            warning = f"{error}\nTo keep that private, columns without numbers count as {stand_in}."
            return PartyData([party], one, one, means, [warning])
        return PartyData.blank_user(party, reading, error)
    user = Units(
        _as_one_unit(as_records(rows.data).whole(), request.layout),
        np.array([len(rows.row_counts)]),
    )
    return PartyData([party], one, one, _data(user, reading))


def _has_own_blanks(request: Request) -> bool:
    return isinstance(request.layout, AsMeans) and request.layout.own_blanks


def _readable_means(table: Table, request: Request) -> Floats | None:
    """One user's means, with a blank or else the middle of its bounds where it has no numbers."""
    if not isinstance(request.layout, AsMeans):
        return None
    bounds = dict(zip(request.columns, request.bounds, strict=True))
    with suppress(FileError, UsageError):
        kinds = table.kinds([name for name in bounds if table.has(name)])
        if names := [name for name in bounds if kinds.get(name, Kind.NUMBER) in READABLE]:
            part = replace(request, columns=tuple(names), bounds=tuple(map(bounds.get, names)))
            rows = as_records(table.summarise(part).data).whole()
            means = dict(zip(names, _means_of(np.asarray(rows))[0], strict=True))
            if _has_own_blanks(request):
                return np.array([[means.get(name, np.nan) for name in bounds]])
            middles = {name: ends.centre if ends else 0.0 for name, ends in bounds.items()}
            return np.array([[(middles | means)[name] for name in bounds]])
    return None


def _means_of(rows: Floats) -> Floats:
    """As one row: each column's mean over the rows that have it, or NaN."""
    with np.errstate(invalid="ignore"):
        return np.nansum(rows, axis=0, keepdims=True) / (~np.isnan(rows)).sum(axis=0)


def _data(units: Units, reading: Reading) -> UnitData | Records:
    return np.log2(units.row_counts, dtype=float)[:, None] if reading.row_counts else units.data


def _as_one_unit(rows: UnitData, layout: Layout) -> UnitData:
    if isinstance(rows, Cells):
        return _cells_of_one(rows, isinstance(layout, AsCells) and layout.summed)
    if isinstance(rows, Rows):
        return Rows(rows.values, np.array([len(rows.values)]))
    if not isinstance(rows, Entries):
        return _means_of(rows)
    keys, places = np.unique(rows.key, return_inverse=True)
    means = np.bincount(places, rows.value, len(keys)) / rows.shape[0]
    return Entries(np.zeros(len(keys), np.int64), keys, means, (1, rows.shape[1]))


def _cells_of_one(rows: Cells, summed: bool) -> Cells:
    cells = replace(rows, unit=0 * rows.unit, shape=(1, rows.shape[1]))
    if not summed:
        return cells
    keys, places, counts = np.unique(rows.key, return_inverse=True, return_counts=True)
    sums = np.zeros((len(keys), rows.columns))
    np.add.at(sums, places, rows.sums)
    return replace(cells, unit=0 * keys, key=keys, rows=counts).with_sums(sums)


def _shared(table: Table, party: str, study: Study) -> list[str]:
    """Only a warning: the collector names this column, so it must not decide anything."""
    with suppress(FileError, UsageError):
        if study.party_column in table.columns:
            ids = ids_in(table, study.party_column or "")
            if party in ids and len(ids) > 1:
                return [
                    f"Column '{study.party_column}' names other parties too, but --party takes all "
                    "rows as its own. Add --party-col to use only those with its id."
                ]
    return []
