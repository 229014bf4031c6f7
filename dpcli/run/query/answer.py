"""One query: plan it, read its rows, have each aggregate estimated as a statistic, and finish."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.errors import UsageError
from dpcli.core.notes import Note, warning
from dpcli.core.queries import Asking
from dpcli.core.release import Caution, Estimate, Release
from dpcli.core.view import keys_of, plain_estimate
from dpcli.expressions.record import Expression, Type
from dpcli.expressions.relations import OWNER, Grouped
from dpcli.privacy.meter import Meter
from dpcli.run import engine
from dpcli.run.query.catalogue import Catalogue, owners, standings_of
from dpcli.run.query.clauses import clause, columns_in_reach, parsed
from dpcli.run.query.known import Known, in_order
from dpcli.run.query.measures import Measured, check_model, measured, shares_of, wanted_of
from dpcli.run.query.planner import Planner
from dpcli.run.query.results import Results
from dpcli.run.query.scope import replaced
from dpcli.run.query.sources import check_apart, for_ledger, named_sources
from dpcli.statistics.common import Common
from dpcli.statistics.grouped import swamped
from dpcli.statistics.promise import SEEDED, promise_notes
from dpcli.statistics.query import QueryOptions, QueryRelease
from dpcli.tables import open_table
from dpcli.tables.database import Database
from dpcli.tables.join_sizes import JoinSizes
from dpcli.tables.query_rows import Key, QueryRows, values_of

if TYPE_CHECKING:
    from dpcli.privacy.account import Account


def run_query(
    query: str, source: Any, options: QueryOptions, unstored: Callable[[str], None]
) -> QueryRelease:
    common, account = engine.open_account(*for_ledger(options, source), query=query)
    with prepared(query, source, options, common, account) as ready:
        if options.dry_run:
            return ready.release(None)
        ready.read()
    meter = Meter(common.budget, ready.parties) if common.budget else None
    (release,) = engine.run_together([ready.course(meter)], meter, account)
    if account is not None:
        account.keep(release.to_dict(), unstored)
    return release


@contextmanager
def prepared(
    query: str, source: Any, options: QueryOptions, common: Common, account: "Account | None"
) -> Iterator["Query"]:
    with _checked(query, source, options, common) as (tree, database):
        users = (each.user for each in database.standings.values() if each.user)
        common = replace(common, user_col=next(users, common.user_col))
        if account is not None:
            names = {name for each in database.tables.values() for name in each.every_name}
            account.check(common.protection, names)
        for name, standing in database.standings.items():
            table, ids = database.tables[name], filter(None, (standing.user, common.site_col))
            table.check_keys({*columns_in_reach(tree, table.parts[0].columns), *ids} - {OWNER})
        catalogue = Catalogue(database.tables, database.standings, database.zone, typing=True)
        found = Planner(catalogue).query(tree)
        common = replace(common, filtered=bool(found.rows.facts or found.rows.tables[1:]))
        yield Query(
            query, common, Known(found, catalogue, database, common.bounds, options.declared_keys)
        )


def check_query(query: str, source: Any, options: QueryOptions, common: Common) -> None:
    with _checked(query, source, options, common):
        return


@contextmanager
def _checked(
    query: str, source: Any, options: QueryOptions, common: Common
) -> Iterator[tuple[Any, Database]]:
    """A query that cannot be made private is refused from the tables' headers alone."""
    if common.users_are_sites:
        raise UsageError("A query under --model federated needs real sites. Add --site-col.")
    if common.site_col and not common.by_user:
        raise UsageError("A query with --site-col protects users. Add --user-col.")
    tree, zone, site = parsed(query), options.time_zone, common.site_col
    with ExitStack() as cleanup:
        sources = named_sources(source).items()
        tables = {name: cleanup.enter_context(open_table(each, options)) for name, each in sources}
        for table in tables.values():
            table.is_exact = common.budget is None
        standings = standings_of(tables, options, by_rows=not common.by_user)
        check_apart(source, {name for name, each in standings.items() if each.is_public})
        if site and not any(each.user and tables[at].has(site) for at, each in standings.items()):
            raise UsageError(f"--site-col: no table with a --user-col has a column '{site}'.")
        Planner(Catalogue(tables, standings, zone, typing=False)).query(tree)
        yield tree, Database(tables, standings, zone)


class Query:
    def __init__(self, text: str, common: Common, known: Known) -> None:
        self._text, self._common, self._known = text, common, known
        self._found, self._database = known.found, known.database
        self._wanted, self._values = wanted_of(known)
        self.parties = 1
        self._check_types()
        check_model(common.model, self._wanted)
        if not common.shares_bounds:
            known.check_bounds_used()
        self._groups = known.groups() if common.budget else None
        if common.budget and self._groups is None and not common.budget.delta:
            raise UsageError(_list_the_keys(known.unlisted(), common))
        self._shares = shares_of(common, self._wanted, chooses_keys=self._groups is None)

    def _check_types(self) -> None:
        """Of what acts on the noisy figures, before they are paid for."""
        found = self._found
        for name, values, wanted in (
            ("SELECT", [value for _, value in found.outputs], None),
            ("HAVING", found.having, Type.TRUTH),
            ("ORDER BY", [each.value for each in found.order], None),
        ):
            with clause(name):
                for value in values:
                    self._typed(value, wanted)

    def _typed(self, value: Expression, wanted: Type | None) -> Expression:
        return self._known.catalogue.typed(replaced(value, self._values), wanted)

    def read(self) -> None:
        """All that can be refused for the files' sake is, before anything is charged."""
        found, common = self._found, self._common
        JoinSizes(self._database).check(found.rows.node)
        if common.budget is None:
            return
        measures = {each.name: each.measure for each in self._wanted}
        self.rows = QueryRows(
            found.rows.node, found.rows.owner, [*found.keys.values()], measures, self._database
        )
        if not common.model.is_central:
            self.rows.with_roster(users := self._database.users(common.site_col))
            self.parties = users["site"].n_unique() if common.site_col else len(users)

    def course(self, meter: Meter | None) -> Asking[QueryRelease]:
        if meter is None:
            return self.release(self._exact())
        found = yield from measured(
            self.rows, self._groups, self._wanted, self._shares, self._common, meter
        )
        estimates = {
            each.field: _by_place(found.releases[each.name], len(found.groups))
            for each in self._wanted
            if found.groups
        }
        values = {
            each.field: [one.estimate for one in estimates.get(each.field, ())]
            for each in self._wanted
        }
        return self.release(self._results(found.groups, values, estimates), found)

    def _exact(self) -> Results:
        keys = self._found.keys
        measures = {each.field: each.clipped() for each in self._wanted}
        rows = values_of(
            Grouped(self._found.rows.node, keys, measures), [*keys, *measures], self._database
        )
        rows.sort(key=lambda row: in_order(row[: len(keys)]))
        rows = self._known.among_declared(rows)
        values = {each: [row[at] for row in rows] for at, each in enumerate(measures, len(keys))}
        return self._results([row[: len(keys)] for row in rows], values, {})

    def _results(self, groups: Sequence[Key], values: Any, estimates: Any) -> Results:
        return Results(self._found, self._typed, self._database.zone, groups, values, estimates)

    def _shown(self, name: str) -> str:
        """A measure goes by its alias, if it has one."""
        (field,) = (each.field for each in self._wanted if each.name == name)
        return next((alias for alias, value in self._found.outputs if value == field), name)

    def _unused_bounds(self) -> Iterator[Note]:
        declared = {name.casefold() for name in self._common.bounds.by_column}
        for each in self._wanted:
            pairs = zip(each.measure.operands, each.bounds, strict=True)
            unbounded = [value for value, bounds in pairs if bounds is None]
            is_count = each.measure.function in ("count", "distinct")
            if not is_count and declared & self._known.numbers_in(unbounded):
                yield Note(
                    "bounds-unused",
                    f"No bounds of {each.name} follow from its columns', so those clip nothing. "
                    "Give it an alias, and --bounds ALIAS=LO:HI.",
                )

    def release(self, results: Results | None, found: Measured | None = None) -> QueryRelease:
        """Without results it is that of a dry run."""
        common, budget = self._common, self._common.budget
        parts = [*found.releases.values()] if found else []
        noisy, rows, estimates = results.table() if results else ([], [], [])
        columns, whose = (
            [name for name, _ in self._found.outputs],
            dict(owners(self._database.standings)),
        )
        notes = [
            *([SEEDED] if common.seed is not None else []),
            *promise_notes(common, None, False),
            *(found.notes if found else ()),
            *self._unused_bounds(),
        ]
        said = {"noise-dominates", *(each.code for each in notes)}
        for name, part in found.releases.items() if found else ():
            own = (each for each in part.warnings if each.code not in said)
            notes += [warning(each.code, f"for {self._shown(name)}, {each.text}") for each in own]
        if estimates and all(each.lost for each in estimates):
            notes.append(swamped(estimates))
        division: list[dict[str, Any]] = [
            {
                "name": name,
                "share": float(each.fraction),
                "alpha": each.budget and float(each.budget.alpha),
            }
            for name, each in self._shares.items()
        ]
        limits = [
            f"{self._shown(name)} {each.limits}"
            for name, each in (found.releases.items() if found else ())
            if each.limits
        ]
        steps = [f"A row of {name}: {each}" for name, each in whose.items()]
        steps += [f"{each['name']}: {_cost(common, each)}" for each in division if budget]
        return QueryRelease(
            command="sql",
            model=common.model.value,
            method="plan",
            alpha=float(budget.alpha) if budget else None,
            delta=float(budget.delta) if budget and budget.delta else 0,
            private=budget is not None and common.seed is None,
            protects=common.protects,
            neighbours=common.neighbours.value if budget else None,
            public=list(
                dict.fromkeys(["columns", *(fact for each in parts for fact in each.public)])
            ),
            estimand="result of the query" if results else "plan of the query",
            limits="; ".join(limits) or None,
            users=parts[0].users if parts and common.model.is_local else None,
            rows_per_user=None,
            sites=parts[0].sites if parts else None,
            unit="user" if common.by_user else "row",
            by=[name for name, is_noisy in zip(columns, noisy, strict=False) if not is_noisy],
            estimates=estimates,
            error_from=["privacy"] if budget and results else [],
            minimax=None,
            steps=steps,
            notes=list(map(str, notes)),
            warnings=[Caution(each.code, each.text) for each in notes if each.is_warning],
            query=self._text,
            columns=columns,
            noisy=noisy,
            counts=self._found.counts,
            rows=rows,
            owners=whose,
            division=division,
            dry_run=results is None,
        )


def _by_place(release: Release, groups: int) -> list[Estimate]:
    """A statistic numbers the groups, and may leave out one that has no figure."""
    found = {int(keys_of(each)[0]): each for each in release.estimates}
    nothing = plain_estimate("", 0, LARGEST_BOUND, (-LARGEST_BOUND, LARGEST_BOUND))
    return [found.get(place, replace(nothing, lost=True)) for place in range(groups)]


def _list_the_keys(names: Sequence[str], common: Common) -> str:
    flags = " ".join(f"--by {name if name.isidentifier() else 'ALIAS'}=A,B" for name in names)
    choose = ", or add --delta 1e-6 to have them chosen privately" * (not common.model.is_local)
    return (
        f"GROUP BY: the values of {' and '.join(names)} would tell who is in the table.\n"
        f"List them with IN or {flags}, take them from a public table{choose}."
    )


def _cost(common: Common, part: Mapping[str, Any]) -> str:
    share = f"{100 * part['share']:.3g}%"
    return (
        f"{share} of the users"
        if common.model.is_local
        else f"{share} of the budget, α = {part['alpha']:.3g}"
    )
