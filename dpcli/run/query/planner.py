"""From a SELECT to the rows that it is about, and the aggregates that it takes of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from dpcli.core.errors import UsageError
from dpcli.core.wording import quoted
from dpcli.expressions.record import Expression, Type, call, constant, too_large
from dpcli.expressions.relations import Measure, names_in
from dpcli.run.query.aggregates import has_aggregate, is_aggregate, measure_of
from dpcli.run.query.catalogue import Catalogue
from dpcli.run.query.clauses import ClauseError, bare_select, check_join, clause, count_in
from dpcli.run.query.owned import Relation, check_plain, conjuncts
from dpcli.run.query.scope import Named, Scope, replaced, translated
from dpcli.run.query.selected import Order, Selected, check_private, renamed

MOST_TABLES = 64
ACROSS_USERS = (
    "it aggregates over users, and the result would decide which rows count.\n"
    "Group it by the user or a linked key, or run it first and write its figure into the query."
)
Lookup = Callable[[Relation], Relation]


@dataclass
class _Clauses:
    """What one SELECT has gathered so far."""

    scope: Scope
    shared: Mapping[str, Any]  # its WITH, and those around it
    lookups: list[Lookup] = field(default_factory=list)
    measures: dict[Measure, Expression] = field(default_factory=dict)
    names: dict[Expression, str] = field(default_factory=dict)
    keys: Sequence[Expression] | None = None  # as written, once it is known to aggregate
    # By their text and the tables in sight, so that one which is repeated has one value.
    subqueries: dict[tuple[str, int], Expression] = field(default_factory=dict)


class Planner:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._algebra, self._read = catalogue, catalogue.algebra, 0

    def query(self, tree: Any) -> Selected:
        try:
            found = self._select(tree, {})
        except RecursionError:
            raise UsageError(f"The query: {too_large()}") from None
        check_private(found, self._catalogue.is_key)
        return found

    def _select(self, tree: Any, shared: Mapping[str, Any], outer: Scope | None = None) -> Selected:
        tree, shared = bare_select(tree, shared)
        own = _Clauses(Scope(barred=outer), shared)
        sources = self._sources(tree, own)
        if any(each.is_across_users for _, each in sources):
            return self._of_results(tree, own, sources)
        rows, _ = self._rows(tree, own, sources)
        return self._selected(tree, own, rows)

    def _sources(self, tree: Any, own: _Clauses) -> list[tuple[str, Selected]]:
        with clause("FROM"):
            if not tree.args.get("from_"):
                raise UsageError("name a table: that of a file is its name up to the first dot.")
            trees = [each.this for each in (tree.args["from_"], *(tree.args.get("joins") or ()))]
            return [self._source(each, own.shared) for each in trees]

    def _source(self, tree: Any, shared: Mapping[str, Any]) -> tuple[str, Selected]:
        extras = {name for name, value in tree.args.items() if value} - {"this", "alias"}
        is_table = isinstance(tree, exp.Table) and isinstance(tree.this, exp.Identifier)
        if extras or not (is_table or isinstance(tree, exp.Subquery)):
            raise UsageError(
                f"{quoted(tree.sql('duckdb'))} is neither a table's name nor a subquery."
            )
        if (count := self._read + 1) > MOST_TABLES:
            raise UsageError(f"it reads over {MOST_TABLES} tables and subqueries. Simplify it.")
        self._read, alias = count, tree.alias_or_name or f"({count})"
        if not is_table:
            found = self._select(tree.this, shared)
        elif tree.name.casefold() in shared:
            definition, earlier = shared[tree.name.casefold()]
            found = renamed(self._select(definition.this, earlier), definition)
        else:
            found = Selected(*self._catalogue.scan(tree.name, alias))
        found = renamed(found, tree)
        self._catalogue.aliases |= {
            value: name
            for name, value in found.outputs
            if value.operator in ("field", "column") and str(value.value).startswith("#")
        }
        return alias, found

    def _relation(self, found: Selected) -> Relation:
        if found.window != slice(None):
            raise UsageError(
                "LIMIT in a subquery would let one user's rows push out another's. "
                "Move it to the end."
            )
        if found.is_across_users:
            raise UsageError(ACROSS_USERS)
        if not found.aggregates:
            return found.rows
        if any(each.function == "correlation" for each in found.measures.values()):
            raise UsageError("CORR cannot stand in a subquery. Move it to the outer SELECT.")
        grouped = self._algebra.grouped(found.rows, found.keys, found.measures)
        return self._algebra.filtered(grouped, found.having)

    def _rows(
        self, tree: Any, own: _Clauses, sources: Sequence[tuple[str, Selected]]
    ) -> tuple[Relation, list[Expression]]:
        """After FROM and WHERE, with the conditions that need an outer query's row."""
        items, tests = list[Relation](), list[Expression]()
        joins = [None, *(tree.args.get("joins") or ())]
        for (alias, found), join in zip(sources, joins, strict=True):
            with clause(f"JOIN {alias}" if join else "FROM"):
                rows, side = self._relation(found), join.side if join else ""
                check_join(join)
                if side == "RIGHT":
                    items = [
                        self._optional(
                            self._algebra.all_joined(items, tests), own.scope, [*own.scope.tables]
                        )
                    ]
                own.scope.add(alias, found.outputs)
                rows = self._optional(rows, own.scope, [alias]) if side == "LEFT" else rows
                on = self._on(join, alias, own) if join else []
                if not side:
                    items, tests = [*items, rows], [*tests, *on]
                    continue
                kept, other = self._algebra.all_joined(items, tests), rows
                kept, other = (other, kept) if side == "RIGHT" else (kept, other)
                check_plain(on, kept, other)
                alone = [each for each in on if names_in(each) <= other.names]
                other, on = (
                    self._algebra.filtered(other, alone),
                    [each for each in on if each not in alone],
                )
                items = [self._algebra.joined(kept, other, on, outer=True)]
        with clause("WHERE"):
            if where := tree.args.get("where"):
                tests += conjuncts(self._value(where.this, own))
        with clause("JOIN" if len(items) > 1 else "WHERE"):
            rows = self._algebra.all_joined(items, tests)
        with clause("WHERE"):
            rows = _looked_up(rows, own)
            inner = [each for each in tests if names_in(each) <= rows.names]
            return self._algebra.filtered(rows, inner), [
                each for each in tests if each not in inner
            ]

    def _optional(self, rows: Relation, scope: Scope, aliases: Sequence[str]) -> Relation:
        """The side of an outer join that may lack a match. All its columns are then blank."""
        marked, number = self._algebra.numbered(rows)
        is_there, is_needed = call("not", call("is_null", number)), False
        for columns in (scope.tables[each.casefold()] for each in aliases):
            for place, (name, value) in enumerate(columns):
                if value.operator not in ("column", "field") and value not in self._algebra.keys:
                    columns[place], is_needed = (
                        (name, call("case", is_there, value, constant(None))),
                        True,
                    )
        return marked if is_needed else rows

    def _on(self, join: Any, alias: str, own: _Clauses) -> list[Expression]:
        tests, scope = [], own.scope
        for name in (each.name for each in join.args.get("using") or ()):
            right = scope.find(name, alias)
            scope.merged.add((alias.casefold(), name.casefold()))
            tests.append(call("=", scope.find(name), right))
        return conjuncts(self._value(join.args["on"], own)) if join.args.get("on") else tests

    def _value(
        self, tree: Any, own: _Clauses, aliases: Sequence[Named] | None = None
    ) -> Expression:
        """Aggregates may stand only where the `aliases` of the outputs may."""

        def resolve(node: Any) -> Expression | None:
            if isinstance(node, exp.Window):
                raise UsageError(
                    "a window looks at other users' rows.\n"
                    "Aggregate by the user in a subquery, and join that. For shares of a total, "
                    "use dpcli count --percent."
                )
            if isinstance(node, exp.Column) and not node.is_star:
                return _column(node, own, aliases or ())
            if is_aggregate(node):
                if aliases is None:
                    raise UsageError(
                        "an aggregate cannot stand here. Move the condition to HAVING."
                    )
                return self._measure(node, own)
            if isinstance(node, exp.Exists | exp.Subquery) or (
                isinstance(node, exp.In) and node.args.get("query")
            ):
                if (text := (node.sql("duckdb"), len(own.scope.tables))) not in own.subqueries:
                    own.subqueries[text] = self._subquery(node, own)
                return own.subqueries[text]
            return None

        return translated(tree, resolve)

    def _measure(self, node: Any, own: _Clauses) -> Expression:
        written, is_root = measure_of(node, lambda tree: self._value(tree, own))
        measure = self._catalogue.typed_measure(written)
        keeps_type = measure.function in ("min", "max")
        made = self._algebra.field(measure.operands[0].type if keeps_type else Type.NUMBER)
        found = own.measures.setdefault(measure, made)
        own.names.setdefault(found, node.sql("duckdb"))
        if measure.function in ("count", "distinct"):
            self._catalogue.counts.add(found)
        return call("sqrt", found) if is_root else found

    def _outputs(self, tree: Any, own: _Clauses) -> list[Named]:
        outputs: list[Named] = []
        with clause("SELECT"):
            for each in tree.expressions:
                if not each.is_star:
                    name = (
                        each.alias_or_name
                        if isinstance(each, exp.Alias | exp.Column)
                        else each.sql("duckdb")
                    )
                    outputs.append((name, self._value(each.unalias(), own, outputs)))
                elif any((each.this if isinstance(each, exp.Column) else each).args.values()):
                    raise UsageError("* cannot be changed. List the columns.")
                else:
                    outputs += own.scope.columns(each.text("table"))
        return outputs

    def _selected(self, tree: Any, own: _Clauses, rows: Relation) -> Selected:
        outputs, group = self._outputs(tree, own), tree.args.get("group")
        with clause("GROUP BY"):
            written = self._keys(group, own, outputs) if group else []
        own.keys = written if written or own.measures else None
        with clause("HAVING"):
            having = [
                self._value(each.this, own, outputs) for each in [tree.args.get("having")] if each
            ]
        found = self._ordered(tree, own, Selected(rows, outputs, having=having))
        with clause("SELECT"):
            rows = _looked_up(rows, own)
            if tree.args.get("distinct") and not (group or own.measures):
                written = [value for _, value in outputs]
            elif tree.args.get("distinct"):
                raise UsageError("DISTINCT cannot stand beside GROUP BY or an aggregate. Drop it.")
            if not (written or own.measures or having):
                return replace(found, rows=rows)
            return self._aggregated(replace(found, rows=rows), own, list(dict.fromkeys(written)))

    def _keys(self, group: Any, own: _Clauses, outputs: Sequence[Named]) -> list[Expression]:
        measured = names_in(*own.measures.values())
        if group.args.get("all"):
            return [value for _, value in outputs if not names_in(value) & measured]
        has_more = any(value for name, value in group.args.items() if name != "expressions")
        if has_more or group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
            raise UsageError(
                "only a list of keys is supported. For margins, use dpcli count --margins."
            )
        keys = [
            _at_place(each, outputs) or self._value(each, own, outputs)
            for each in group.expressions
        ]
        if names_in(*keys) & names_in(*own.measures.values()):
            raise UsageError("an aggregate cannot be a key. Compute it in a subquery.")
        return keys

    def _ordered(self, tree: Any, own: _Clauses, found: Selected) -> Selected:
        order, outputs = list[Order](), Scope(tables={"": list(found.outputs)})
        with clause("ORDER BY"):
            for each in tree.args["order"].expressions if tree.args.get("order") else ():
                way = bool(each.args.get("desc")), bool(each.args.get("nulls_first"))
                if isinstance(each.this, exp.Var) and each.this.name == "ALL":
                    order += (Order(value, *way) for _, value in found.outputs)
                    continue
                is_name = isinstance(each.this, exp.Column) and not each.this.table
                value = _at_place(each.this, found.outputs) or (
                    outputs.get(each.this.name) if is_name else None
                )
                order.append(Order(value or self._value(each.this, own, found.outputs), *way))
        with clause("LIMIT"):
            most, skipped = (count_in(tree.args.get(name)) for name in ("limit", "offset"))
        window = slice(skipped, None if most is None else most + (skipped or 0))
        return replace(found, order=order or found.order, window=window)

    def _aggregated(
        self, found: Selected, own: _Clauses, written: Sequence[Expression]
    ) -> Selected:
        keys, stand_ins, algebra = {}, {}, self._algebra
        is_by_owner = any(each in algebra.keys for each in written)
        for each in written:
            value = algebra.keys[each][1] if each in algebra.keys else algebra.typed(each, None)
            keys[key := algebra.field(value.type)] = value
            stand_ins[each] = self._catalogue.as_key(each, key)
            own.names[key] = next(
                (name for name, shown in found.outputs if shown == each),
                self._catalogue.name_of(each),
            )
        known = names_in(*keys, *own.measures.values())

        def of_groups(value: Expression) -> Expression:
            for name in sorted(names_in(value := replaced(value, stand_ins)) - known):
                if name.startswith("#") and name not in names_in(*self._catalogue.aliases):
                    raise UsageError("a subquery cannot stand beside an aggregate. Move it inside.")
                aliases = {each.value: alias for each, alias in self._catalogue.aliases.items()}
                shown = quoted(aliases.get(name) or name.partition(".")[2])
                raise UsageError(
                    f"{shown} stands outside an aggregate, and is no key. Add it to GROUP BY."
                )
            return value

        return replace(
            found,
            outputs=[(name, of_groups(value)) for name, value in found.outputs],
            aggregates=True,
            keys=keys,
            measures={at: each for each, at in own.measures.items()},
            names=own.names,
            is_by_owner=is_by_owner,
            having=list(map(of_groups, found.having)),
            order=[each._replace(value=of_groups(each.value)) for each in found.order],
        )

    def _of_results(
        self, tree: Any, own: _Clauses, sources: Sequence[tuple[str, Selected]]
    ) -> Selected:
        """A plain SELECT from aggregates over users acts on their noisy values."""
        (alias, inner), *others = sources
        if (
            others
            or any(tree.args.get(name) for name in ("group", "having", "distinct"))
            or any(map(has_aggregate, tree.expressions))
        ):
            raise ClauseError(f"FROM: {ACROSS_USERS}")
        if inner.window != slice(None):
            raise ClauseError("LIMIT: it cannot stand in a subquery. Move it to the end.")
        own.scope.add(alias, inner.outputs)
        with clause("WHERE"):
            tests = [self._value(each.this, own) for each in [tree.args.get("where")] if each]
        found = replace(inner, outputs=self._outputs(tree, own), having=[*inner.having, *tests])
        found = self._ordered(tree, own, found)
        if own.lookups or own.measures:
            raise ClauseError(f"FROM: {ACROSS_USERS}")
        return found

    def _subquery(self, node: Any, own: _Clauses) -> Expression:
        """EXISTS, IN or one value. Its fields are made once the outer rows are known."""
        is_in = isinstance(node, exp.In)
        tree, shared = bare_select(node.args["query"] if is_in else node.this, own.shared)
        inner = _Clauses(Scope(own.scope), shared)
        is_value = isinstance(node, exp.Subquery)
        is_cut = tree.args.get("limit") and not (
            isinstance(node, exp.Exists) and count_in(tree.args["limit"])
        )
        if not is_value and (
            is_cut
            or any(tree.args.get(name) for name in ("group", "having", "offset"))
            or any(map(has_aggregate, tree.expressions))
        ):
            found = self._select(tree, own.shared, own.scope)
            rows, tests, outputs = self._relation(found), list[Expression](), found.outputs
        else:
            rows, tests = self._rows(tree, inner, self._sources(tree, inner))
            outputs = self._outputs(tree, inner)
            rows = _looked_up(rows, inner)
        if not isinstance(node, exp.Exists) and len(outputs) != 1:
            raise UsageError("a subquery here must have one column.")
        if is_value:
            return self._one_value(tree, outputs[0][1], inner, own, rows, tests)
        if not is_in:
            return self._any(own, rows, tests)
        value, listed = self._value(node.this, own), outputs[0][1]
        unknown = call("is_null", value)
        if not (rows.is_private and not tests):  # the blanks of other users must have no say
            unknown = self._any(own, rows, [*tests, call("or", unknown, call("is_null", listed))])
        found_in = self._any(own, rows, [*tests, call("=", value, listed)])
        return call("case", found_in, constant(True), unknown, constant(None), constant(False))

    def _one_value(
        self,
        tree: Any,
        value: Expression,
        inner: _Clauses,
        own: _Clauses,
        rows: Relation,
        tests: Sequence[Expression],
    ) -> Expression:
        measures = {at: each for each, at in inner.measures.items()}
        is_grouped = any(tree.args.get(name) for name in ("group", "having", "limit", "offset"))
        if is_grouped or not measures or not names_in(value) <= names_in(*measures):
            raise UsageError(
                "a subquery that gives one value must be an aggregate, without GROUP BY. "
                "Or join it in FROM."
            )
        own.lookups.append(lambda outer: self._algebra.with_measures(outer, rows, tests, measures))
        counts = (at for at, each in measures.items() if each.function in ("count", "distinct"))
        return replaced(value, {at: call("coalesce", at, constant(0)) for at in counts})

    def _any(self, own: _Clauses, rows: Relation, tests: Sequence[Expression]) -> Expression:
        measures = {
            (count := self._algebra.field(Type.NUMBER)): Measure("count", (constant(True),))
        }
        own.lookups.append(lambda outer: self._algebra.with_measures(outer, rows, tests, measures))
        return call("not", call("is_null", count))


def _column(node: Any, own: _Clauses, aliases: Sequence[Named]) -> Expression:
    """A table's column goes before an alias, unless the grouping has done away with it."""
    found = None if node.table else own.scope.get(node.name)
    is_gone = found is None or (own.keys is not None and found not in own.keys)
    alias = Scope(tables={"": list(aliases)}).get(node.name) if is_gone and not node.table else None
    if alias and (found is None or names_in(alias) & names_in(*own.measures.values())):
        return alias
    return own.scope.find(node.name, node.table)


def _looked_up(rows: Relation, own: _Clauses) -> Relation:
    while own.lookups:
        rows = own.lookups.pop(0)(rows)
    return rows


def _at_place(tree: Any, outputs: Sequence[Named]) -> Expression | None:
    if not tree.is_int:
        return None
    if not 1 <= (place := tree.to_py()) <= len(outputs):
        raise UsageError(f"there is no column {place}. The SELECT has {len(outputs)}.")
    return outputs[place - 1][1]
