"""The tables of a query. Each private row is given its one owner as it is read."""

from collections.abc import Collection, Generator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import polars as pl

from dpcli.core.errors import FileError
from dpcli.core.progress import Progress
from dpcli.expressions.record import Expression, is_known, read
from dpcli.expressions.relations import OWNER, Link, Standing
from dpcli.tables.computed import Computed, Inputs, Styles
from dpcli.tables.ids import spelled
from dpcli.tables.matching import Lookup, Sieve, are_distinct
from dpcli.tables.operators import TYPES
from dpcli.tables.part import Batch, Part, mark_in_keys
from dpcli.tables.scan import read_ahead
from dpcli.tables.table import Table
from dpcli.tables.totals import unit_batches

LINKED = read("id", OWNER)
COPIED = (
    *("form", "name", "size", "path", "separator", "header_line", "has_header", "counted_in"),
    *("first_cell", "skips_totals", "refuses_totals", "times"),
)


class Database:
    def __init__(
        self, tables: Mapping[str, Table], standings: Mapping[str, Standing], zone: str | None
    ) -> None:
        self.standings, self.zone, self.tables = standings, zone, dict(tables)
        self.ids, self.owners = cache(self._ids), cache(self._owners_by_key)
        for name, standing in standings.items():
            table, exact = tables[name], tables[name].is_exact or standing.is_public
            if standing.link and not standing.user:
                parts = [_OwnedPart(part, standing.link, self, table) for part in table.parts]
                table = self.tables[name] = Table(parts, table.options)
                table.header_in_doubt = False
            table.user_column, table.is_exact = standing.owner, exact

    def rows(
        self,
        name: str,
        wanted: Sequence[Expression],
        tests: Sequence[Expression] = (),
        sieve: Sieve | None = None,
    ) -> list[pl.Series]:
        """These values of the rows that pass. A row of a private table needs an owner."""
        table = self.tables[name]
        reading = replace(table.reading([], None), zone=self.zone)
        if user := self.standings[name].user:
            tests = [*tests, is_known(read("id", user))]
        empty = [pl.Series(dtype=TYPES[each.type]) for each in wanted]
        batches = [empty]
        for part in table.parts:
            inputs = Inputs(part, [*(each for each in wanted if each != LINKED), *tests], reading)
            batches += inputs.settled(partial(_passing, inputs, wanted, tests, sieve))
            nodes = (node for each in tests for node in each.walk())
            reading.check_encoding(
                part, (str(node.value) for node in nodes if node.operator == "constant")
            )
        return [pl.concat(each) for each in zip(*batches, strict=True)]

    def _ids(self, name: str, column: str) -> pl.DataFrame:
        """The `key` in this column and the `owner`, of every row whatever the query keeps."""
        owner = self.standings[name].owner or column
        keys, owners = self.rows(name, [read("id", column), read("id", owner)])
        return pl.DataFrame({"key": keys, "owner": owners})

    def _owners_by_key(self, link: Link) -> Lookup:
        pairs = self.ids(link.parent, link.key).drop_nulls()
        if not are_distinct(pairs["key"]):
            pairs = pairs.unique(maintain_order=True)
            if not are_distinct(pairs["key"]):
                raise FileError(
                    f"{self.tables[link.parent].parts[0].name}: two users hold one value of "
                    f"'{link.key}', so its rows have no one owner.\nMend it, or --link another key."
                )
        return Lookup(pairs["key"], pairs["owner"])

    def users(self, site: str | None) -> pl.DataFrame:
        """Each `user` that any table names, and its `site` if sites are wanted."""
        named = {name: each.user for name, each in self.standings.items() if each.user}
        if site is None:
            users = pl.concat(self.ids(name, user)["owner"] for name, user in named.items())
            return users.unique().to_frame("user")
        at_sites = [self.ids(name, site) for name in named if self.tables[name].has(site)]
        found = pl.concat(at_sites).drop_nulls().unique().rename({"key": "site", "owner": "user"})
        if not found["user"].is_unique().all():
            raise FileError(
                f"A user stands at two sites in '{site}', and a query could mix its rows. "
                "Drop --site-col."
            )
        return found


def _passing(
    inputs: Inputs,
    wanted: Sequence[Expression],
    tests: Sequence[Expression],
    sieve: Sieve | None,
    styles: Styles | None,
    progress: Progress,
) -> list[list[pl.Series]]:
    part, used, found = inputs.part, {0, *inputs.positions.values()}, []
    # Without an id, whether a row of blanks stays would hang on the cells of the others.
    numeric = inputs.numeric if styles is None and inputs.user is not None else ()
    ids = part.link if isinstance(part, _OwnedPart) else inputs.user
    for batch in read_ahead(unit_batches(part, used, [ids], numeric)):
        part.check_cells(batch, inputs.positions.values())
        computed = Computed(inputs, batch, styles)
        passed = computed.all_hold(tests)
        if sieve:
            passed &= sieve.may_meet(map(computed.values, sieve.keys))
        kept, known = pl.Series(passed), {}
        if isinstance(part, _OwnedPart):  # only the rows that pass are worth looking up
            owners = part.owners(batch.columns[part.link].filter(kept))
            passed[passed] = owners.is_not_null().to_numpy()
            kept, known = pl.Series(passed), {LINKED: owners.drop_nulls()}
        found.append(
            [
                known[each] if each in known else _own(computed.values(each).filter(kept))
                for each in wanted
            ]
        )
    return found


def _own(values: pl.Series) -> pl.Series:
    """A long text is a view of its whole block, which would stay in memory for its sake."""
    is_long = values.dtype == pl.String and (values.str.len_bytes() > 12).any()
    return values + "" if is_long else values


class _OwnedPart(Part):
    """A part with one more column: the owner of the parent that each row's link names."""

    def __init__(self, part: Part, link: Link, database: Database, table: Table) -> None:
        vars(self).update({name: getattr(part, name) for name in COPIED})
        self._part, self._link, self._database = part, link, database
        self.names = (*part.columns, OWNER)
        self.link, self.spelled = part.position(link.column), (len(part.columns),)
        self._mark = mark_in_keys(part, table.options.decimal)

    def owners(self, links: pl.Series) -> pl.Series:
        return self._database.owners(self._link).values(spelled(links, self._mark))

    def batches(
        self,
        wanted: Collection[int],
        numeric: Collection[int] = (),
        small: bool = False,
        blanks: bool = False,
    ) -> Generator[Batch, None, None]:
        key, last = self.link, len(self.names) - 1
        self._database.owners(self._link)  # its refusal must not hang on whether any row passes
        for batch in self._part.batches({*wanted, key} - {last}, {*numeric} - {key}, small, blanks):
            owners = {last: self.owners(batch.columns[key])} if last in wanted else {}
            self.encoding = self._part.encoding
            yield batch._replace(columns=batch.columns | owners)

    def check_cells(self, batch: Batch, positions: Collection[int]) -> None:
        self._part.check_cells(batch, {*positions, self.link})

    def most_exact(self, position: int) -> int:
        is_own = position < len(self._part.names)
        return self._part.most_exact(position) if is_own else super().most_exact(position)
