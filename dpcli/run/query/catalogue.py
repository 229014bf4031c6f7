"""The tables of a query: their names, whose their rows are, and their columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from dpcli.core.errors import UsageError, did_you_mean
from dpcli.core.kinds import Kind
from dpcli.core.options import as_names
from dpcli.expressions.record import READS, Expression, Type, column, label, read
from dpcli.expressions.relations import OWNER, Link, Measure, Scan, Standing
from dpcli.expressions.typed import Typer
from dpcli.run.query.owned import Algebra, Relation
from dpcli.run.query.scope import Named, replaced
from dpcli.statistics.query import QueryOptions
from dpcli.tables import Table

USER = "user"  # the key that all user columns stand for
CASTS = {"number": "to_number", "clock": "to_number", "time": "to_time", "any_time": "to_time"}


def standings_of(
    tables: Mapping[str, Table], options: QueryOptions, by_rows: bool
) -> dict[str, Standing]:
    """Those that have one. `by_rows`: a table with no other is private, with a unit in each row."""
    found = {
        _table(each, tables, "--public"): Standing(is_public=True)
        for each in as_names(options.public)
    }
    for typed in as_names(options.user_col):
        for name, user in _user_columns(typed, tables, found):
            found[name] = Standing(user=user)
    for typed in as_names(options.link):
        (child, own), (parent, key) = (_column(each, tables) for each in _sides(typed))
        standing = found.get(child, Standing())
        if standing.is_public or standing.link:
            raise UsageError(
                f"--link: {child} is public or has a link already, and a row has one owner."
            )
        found[child] = replace(standing, link=Link(own, parent, key))
    for name in found:
        _check_reaches_user(name, found)
    if by_rows:
        return {name: Standing(is_public=found.get(name, Standing()).is_public) for name in tables}
    return found


def _user_columns(
    typed: str, tables: Mapping[str, Table], found: Mapping[str, Standing]
) -> list[tuple[str, str]]:
    holders = [name for name, each in tables.items() if each.has(typed)]
    named = [(name, tables[name].find(typed, "--user-col")) for name in holders]
    if not named and typed.partition(".")[0].casefold() in tables:
        named = [_column(typed, tables, "--user-col")]
    if not named:
        hint = did_you_mean(typed, [each for table in tables.values() for each in table.columns])
        raise UsageError(f"--user-col: no table has a column '{typed}'.{hint}")
    for name in (name for name, _ in named if name in found):
        raise UsageError(
            f"--user-col {typed} makes {name} private, and it is public or has a user already.\n"
            "Name each private table's user as TABLE.COLUMN."
        )
    return named


def _sides(typed: str) -> list[str]:
    if len(sides := typed.split("=")) != 2 or not all("." in each for each in sides):
        raise UsageError("--link takes CHILD.COLUMN=PARENT.COLUMN, such as orders.who=people.id.")
    return sides


def _table(name: str, tables: Mapping[str, Any], flag: str) -> str:
    if (folded := name.strip().casefold()) not in tables:
        start = f"{flag}: " if flag else ""
        raise UsageError(
            f"{start}there is no table '{name}'. The files give {', '.join(tables)}.\n"
            "Name one as NAME=FILE."
        )
    return folded


def _column(typed: str, tables: Mapping[str, Table], flag: str = "--link") -> tuple[str, str]:
    name, _, own = typed.partition(".")
    table = _table(name, tables, flag)
    return table, tables[table].find(own.strip(), flag)


def _check_reaches_user(start: str, found: Mapping[str, Standing]) -> None:
    seen, name = set(), start
    while link := found[name].link:
        seen.add(name)
        if link.parent in seen or found.get(link.parent, Standing(is_public=True)).is_public:
            raise UsageError(
                f"--link: the links from {start} must end at a table with a --user-col. "
                "Write CHILD.COLUMN=PARENT.COLUMN."
            )
        name = link.parent


def owners(standings: Mapping[str, Standing]) -> Iterator[tuple[str, str]]:
    """Each table, and whose its rows are."""
    for name, each in standings.items():
        if each.user or not each.link:
            whose = f"the user in {each.user}" if each.user else "a unit by itself"
            yield name, "public" if each.is_public else whose
        else:
            yield name, f"the user of {each.link.parent}, by {each.link.column} = {each.link.key}"


class Catalogue:
    """Without `typing` no row is read, and expressions stay as they were written."""

    def __init__(
        self,
        tables: Mapping[str, Table],
        standings: Mapping[str, Standing],
        zone: str | None,
        typing: bool,
    ) -> None:
        self._tables, self._standings, self._typing = tables, standings, typing
        self._typer, self.algebra = Typer(self, zone), Algebra(self.typed)
        self.columns: dict[str, tuple[str, str]] = {}  # the table and its own name, by ours
        self.aliases: dict[Expression, str] = {}  # the names that subqueries gave their fields
        self.counts: set[Expression] = set()  # the fields that are such
        self._prefixes: set[str] = set()
        self._grouped_ids: dict[Expression, Expression] = {}  # each read of one, from its field

    def scan(self, typed: str, alias: str) -> tuple[Relation, Sequence[Named]]:
        name = _table(typed, self._tables, "")
        if (standing := self._standings.get(name)) is None:
            raise UsageError(
                f"it is not known whose the rows of {name} are.\n"
                f"Give it a --user-col or a --link or, if they are nobody's, add --public {name}."
            )
        prefix = alias.replace(".", "_")
        while prefix in self._prefixes:
            prefix += "'"
        self._prefixes.add(prefix)
        table = self._tables[name]
        table.header_in_doubt &= not standing.is_public
        ours = {own: f"{prefix}.{own}" for own in table.columns}
        self.columns |= {each: (name, own) for own, each in ours.items()}
        for own, each in ours.items():
            if key := self._key(name, own):
                self.algebra.keys[column(each)] = key, read("id", each)
        owner = read("id", f"{prefix}.{standing.owner}") if standing.owner else None
        names = frozenset([*ours.values(), f"{prefix}.{standing.owner}"])
        rows = Relation(Scan(name, prefix), names, (name,), not standing.is_public, owner)
        return rows, [(own, column(each)) for own, each in ours.items() if own != OWNER]

    def _key(self, table: str, own: str) -> object:
        """What a column's values stand for, if each of them belongs to one user."""
        standing = self._standings[table]
        if own == standing.user:
            return USER
        if standing.link and own == standing.link.column:
            return self._key(standing.link.parent, standing.link.key)
        is_parent = any(
            each.link and each.link[1:] == (table, own) for each in self._standings.values()
        )
        return (table, own) if is_parent else None

    def typed(self, expression: Expression, wanted: Type | None) -> Expression:
        if not self._typing:
            return expression
        return replaced(self._typer.typed(expression, wanted), self._grouped_ids)

    def typed_measure(self, measure: Measure) -> Measure:
        first, *more = measure.operands
        if measure.function == "distinct":
            _, value = self.algebra.keys.get(first) or (None, self.typed(first, None))
            return measure._replace(operands=(value, self.typed(more[0], Type.TRUTH)))
        wanted = {"count": Type.TRUTH, "min": None, "max": None}.get(measure.function, Type.NUMBER)
        return measure._replace(
            operands=tuple(self.typed(each, wanted) for each in measure.operands)
        )

    def as_key(self, written: Expression, field: Expression) -> Expression:
        """What stands for a key after the grouping. An id still tells the owner.

        It stays a column without a type, so that each use says what it is, cell by cell.
        """
        if written not in self.algebra.keys:
            return field
        value = column(name := str(field.value))
        self.columns[name] = self.columns[str(written.value)]
        self._grouped_ids[label(name)] = field
        for how, cast in CASTS.items():
            self._grouped_ids[read(how, name)] = Expression(cast, (field,), type=READS[how])
        self.algebra.keys[value] = self.algebra.keys[written][0], field
        return value

    def is_key(self, id: Expression) -> bool:
        return any(each == id for _, each in self.algebra.keys.values())

    def is_user(self, id: Expression) -> bool:
        return (USER, id) in self.algebra.keys.values()

    def name_of(self, written: Expression) -> str:
        return self.columns[str(written.value)][1] if written.operator == "column" else ""

    def find(self, name: str, flag: str) -> str:
        return name

    def has(self, name: str) -> bool:
        return False

    def kind(self, column: str) -> Kind:
        table, own = self.columns[column]
        return Kind.EMPTY if self._is_grouped_id(column) else self._tables[table].kind(own)

    def proved_kind(self, column: str) -> Kind:
        table, own = self.columns[column]
        if self._is_grouped_id(column):
            return Kind.NUMBER if self._tables[table].holds_numbers(own) else Kind.TEXT
        return self._tables[table].proved_kind(own)

    def _is_grouped_id(self, column: str) -> bool:
        return label(column) in self._grouped_ids

    def shows(self, column: str, pattern: str | None = None) -> bool:
        table, own = self.columns[column]
        return self._tables[table].shows(own, pattern)
