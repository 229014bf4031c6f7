"""What a query, its options and the public tables tell of its keys and its values."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import MAXYEAR, datetime
from itertools import compress, product
from operator import add, mul, neg, sub, truediv
from typing import Any

from dpcli.core.bounds import DAY, LARGEST_BOUND, Bounds, DeclaredBounds
from dpcli.core.errors import UsageError
from dpcli.core.numbers import from_text
from dpcli.core.periods import parse_period, seconds
from dpcli.core.selection import MOST_GROUPS, Grouping
from dpcli.core.wording import quoted
from dpcli.expressions.record import READS, Expression, Type
from dpcli.expressions.relations import field, names_in
from dpcli.run.query.catalogue import Catalogue
from dpcli.run.query.scope import replaced
from dpcli.run.query.selected import Selected
from dpcli.tables.database import Database
from dpcli.tables.query_rows import Key, computed, values_of
from dpcli.tables.relational import leaves

PARTS = {"quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 31), "doy": (1, 366)}
PARTS |= {"dow": (0, 6), "isodow": (1, 7), "hour": (0, 23), "minute": (0, 59), "second": (0, 59)}
WHOLE = ("floor", "ceil", "trunc", "//", "length", "whole", "part", "difference", "position")
OF_DAYS = ("year", "quarter", "month", "week", "day", "doy", "dow", "isodow")
FRACTION, CLOCK = r"[.,][0-9]*[1-9]|[eE]-", r":[0-9]*[1-9]|[1-9][0-9]?:"
MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Dates fall on the same days of the week again after 28 years.
EVERY_CALENDAR = (0.0, 28 * 366.0 * DAY)
# A range that is longer is no list of keys.
MOST_LISTED = 20_000
Ends = tuple[float, float]
ANYWHERE: Ends = (-math.inf, math.inf)


@dataclass(frozen=True)
class Known:
    found: Selected
    catalogue: Catalogue
    database: Database
    bounds: DeclaredBounds
    by: Sequence[Grouping]

    def groups(self) -> list[Key] | None:
        """In order, or None if they must be chosen privately."""
        sets, unlisted = self._listings()
        if unlisted:
            return None
        sets = [(own, self._allowed(own, list(dict.fromkeys(values)))) for own, values in sets]
        if math.prod(len(values) for _, values in sets) > MOST_GROUPS:
            raise UsageError(f"GROUP BY: it makes over {MOST_GROUPS:,} groups. Use fewer keys.")
        places = [at for own, _ in sets for at in own]
        order = sorted(range(len(places)), key=places.__getitem__)
        combined = (sum(each, ()) for each in product(*(values for _, values in sets)))
        groups = self._allowed(sorted(places), [tuple(row[at] for at in order) for row in combined])
        return groups if self.by else sorted(groups, key=in_order)

    def unlisted(self) -> list[str]:
        """The names of the keys that nothing lists."""
        return [self.found.names[[*self.found.keys][at]] or "ALIAS" for at in self._listings()[1]]

    def _listings(self) -> tuple[list[tuple[list[int], list[Key]]], list[int]]:
        """Some keys' places with their values, again and again. Then the places of all others."""
        keys, declared = list(self.found.keys.values()), self._declared()
        sets = [([at], [(each,) for each in values]) for at, values in declared.items()]
        waiting = [at for at in range(len(keys)) if at not in declared]
        keys = [self._as_public(key) if at in waiting else key for at, key in enumerate(keys)]
        for rows, may_lack in self.found.rows.public_parts:
            if own := [at for at in waiting if set() < names_in(keys[at]) <= rows.names]:
                wanted, waiting = [keys[at] for at in own], [at for at in waiting if at not in own]
                blank = self._computed(wanted, {each: [None] for each in leaves(wanted)})
                sets.append((own, values_of(rows.node, wanted, self.database) + blank * may_lack))
        own_values = {at: self._values(keys[at]) for at in waiting}
        sets += [([at], [(each,) for each in values or ()]) for at, values in own_values.items()]
        return sets, [at for at, values in own_values.items() if values is None]

    def _as_public(self, key: Expression) -> Expression:
        """The public value that a join has made it equal to, unless the query lists its own."""
        public = [rows.names for rows, _ in self.found.rows.public_parts]

        def is_public(value: Expression) -> bool:
            return any(set() < names_in(value) <= names for names in public)

        tests = (_starting_with(key, each) for each in self.found.rows.facts)
        equal = (each.operands for each in tests if each.operator == "=")
        twin = next((other for own, other in equal if own == key and is_public(other)), None)
        return twin if twin and not is_public(key) and self._values(key) is None else key

    def among_declared(self, rows: Sequence[Key]) -> list[Key]:
        """Those whose keys `--by` lists. Each row starts with its keys."""
        declared = self._declared().items()
        return [row for row in rows if all(row[at] in values for at, values in declared)]

    def check_bounds_used(self) -> None:
        operands = [each for measure in self.found.measures.values() for each in measure.operands]
        names = self.numbers_in(operands)
        names |= {
            each.casefold()
            for each in (*self.catalogue.aliases.values(), *dict(self.found.outputs))
        }
        for name in (name for name in self.bounds.by_column if name.casefold() not in names):
            raise UsageError(f"--bounds names '{name}', which no aggregate uses. Drop it.")

    def numbers_in(self, values: Sequence[Expression]) -> set[str]:
        """Every name of the columns that they read as numbers."""
        reads = filter(None, map(_number_read, leaves(values)))
        return {name for each in reads for name in self._column_names(each)}

    def _allowed(self, places: Sequence[int], values: list[Key]) -> list[Key]:
        """Those that pass the conditions which are about these keys alone."""
        keys = [[*self.found.keys.items()][at] for at in places]
        fields = {key: at for at, key in keys if names_in(key)}
        tests = [replaced(each, fields) for each in self.found.rows.facts]
        tests = [each for each in tests if set() < names_in(each) <= names_in(*fields.values())]
        if not tests:
            return values
        given = {at: [row[place] for row in values] for place, (at, _) in enumerate(keys)}
        passed = map(all, self._computed(tests, given))
        return list(compress(values, passed))

    def _declared(self) -> dict[int, list[Any]]:
        found = {}
        for each in self.by:
            places = [
                at
                for at, key in enumerate(self.found.keys)
                if each.column.casefold() in self._names(key)
            ]
            if not places or each.keys is None or each.period:
                raise UsageError(
                    f"--by {each.column}: name a key of GROUP BY, and list its values: --by C=A,B."
                )
            kind = [*self.found.keys][places[0]].type
            found[places[0]] = [_as_value(key, kind) for key in each.keys]
        return found

    def _names(self, key: Expression) -> set[str]:
        value = self.found.keys[key]
        bare = value.operands[0] if value.operator == "label" else value
        own = self._column_names(bare) if bare.operator in READS else ()
        return {self.found.names[key].casefold(), *own}

    def _column_names(self, read: Expression) -> list[str]:
        table, own = self.catalogue.columns[str(read.value)]
        return [each.casefold() for each in (str(read.value), f"{table}.{own}", own)]

    def _values(self, key: Expression) -> list[Any] | None:
        """All that it can be, but for a blank that the query does not spell out."""
        if (listed := self._listed(key)) is not None:
            return listed
        if key.type == Type.TRUTH:
            return [False, True]
        if key.operator == "constant":
            return [key.value]
        if key.operator in ("case", "coalesce"):
            results = (
                [*key.operands[1::2], key.operands[-1]] if key.operator == "case" else key.operands
            )
            known = [self._values(each) for each in results]
            return None if None in known else [value for each in known for value in each or ()]
        return self._over_days(key) or self._whole_numbers(key) or self._of_operands(key)

    def _listed(self, key: Expression) -> list[Any] | None:
        lists = [
            each for test in self.found.rows.facts if (each := _list_in(test, key)) is not None
        ]
        return (
            [value for value in lists[0] if all(value in each for each in lists)] if lists else None
        )

    def _over_days(self, key: Expression) -> list[Any] | None:
        """Of a date, or of its periods, where the conditions give the first and the last."""
        is_period = key.operator in ("part", "truncate") and key.value in OF_DAYS
        is_period |= key.operator == "format" and not any(
            each in str(key.operands[1].value) for each in "HIMSp"
        )
        time = key.operands[0] if is_period else key
        lo, hi = self._span(time)
        if key.operator == "format" and is_period and not hi - lo < MOST_LISTED * DAY:
            lo, hi = ANYWHERE if {*"YyG"} & {*str(key.operands[1].value)} else EVERY_CALENDAR
        if time.operator != "time" or not hi - lo < MOST_LISTED * DAY:
            return None
        if not is_period and self.catalogue.shows(str(time.value), CLOCK):
            return None
        first = math.floor(lo / DAY) if is_period else math.ceil(lo / DAY)
        days = [float(day * DAY) for day in range(first, math.floor(hi / DAY) + 1)]
        return [each for (each,) in self._computed([key], {time: days})]

    def _span(self, time: Expression) -> Ends:
        """By the conditions on it, and on its year."""
        lo, hi = self._by_conditions(time)
        first, last = self._by_conditions(Expression("part", (time,), "year", Type.NUMBER))
        if 1 <= first < MAXYEAR:
            lo = max(lo, seconds(datetime(math.ceil(first), 1, 1)))
        if 1 <= last < MAXYEAR:
            hi = min(hi, seconds(datetime(math.floor(last) + 1, 1, 1)) - 1e-3)
        return lo, hi

    def _whole_numbers(self, key: Expression) -> list[Any] | None:
        lo, hi = self._ends(key, clipped=False) if key.type == Type.NUMBER else ANYWHERE
        if not hi - lo < MOST_LISTED:
            return None
        is_whole = key.operator in WHOLE or key in self.catalogue.counts
        is_whole |= key.operator == "number" and not self.catalogue.shows(str(key.value), FRACTION)
        return (
            [float(each) for each in range(math.ceil(lo), math.floor(hi) + 1)] if is_whole else None
        )

    def _of_operands(self, key: Expression) -> list[Any] | None:
        """As FLOOR(age / 10) * 10 follows from the values of FLOOR(age / 10)."""
        varying = [each for each in key.operands if names_in(each)]
        if (
            key.operator == "label"
            or len(varying) != 1
            or (values := self._values(varying[0])) is None
        ):
            return None
        stand_in = field("#key", varying[0].type)
        found = self._computed([replaced(key, {varying[0]: stand_in})], {stand_in: values})
        return [each for (each,) in found]

    def _computed(self, wanted: Sequence[Expression], given: dict[Expression, Any]) -> list[Key]:
        return list(zip(*computed(wanted, given, self.database.zone), strict=True))

    def bounds_of(self, value: Expression, names: Sequence[str] = ()) -> Bounds | None:
        """`names` are those under which `--bounds` may give its own."""
        own = [
            each
            for name, each in self.bounds.by_column.items()
            if name.casefold() in map(str.casefold, names)
        ]
        lo, hi = own[0] if own else self._ends(value, clipped=True)
        if not max(-lo, hi) <= LARGEST_BOUND:
            return self.bounds.default if value.operator == "field" else None
        return Bounds(lo, hi) if hi - lo > 1e-9 * max(-lo, hi) else Bounds(min(lo, 0), max(hi, 1))

    def declared(self, value: Expression) -> Bounds | None:
        """Those that `--bounds` gives a column."""
        named = {name.casefold(): each for name, each in self.bounds.by_column.items()}
        if read := _number_read(value):
            return next(
                (named[each] for each in self._column_names(read) if each in named),
                self.bounds.default,
            )
        return named.get(self.catalogue.aliases.get(value, "").casefold())

    def _ends(self, value: Expression, clipped: bool) -> Ends:
        lo, hi = self._by_conditions(value, of_key=not clipped)
        own = (self.declared(value) if clipped else None) or self._by_operator(value, clipped)
        return max(lo, own[0]), min(hi, own[1])

    def _by_conditions(self, value: Expression, of_key: bool = True) -> Ends:
        lo, hi = ANYWHERE
        for operator, limit in _limits(self.found.rows.facts, value):
            # A time has no finer steps, and a whole number none so fine.
            if of_key and "=" not in operator:
                limit += max(1e-6, abs(limit) * 1e-15) * (1 if operator == ">" else -1)
            lo, hi = (
                lo if "<" in operator else max(lo, limit),
                hi if ">" in operator else min(hi, limit),
            )
        return lo, hi

    def _by_operator(self, value: Expression, clipped: bool) -> Ends:
        operator, operands = value.operator, value.operands
        if operator == "constant":
            return (
                (value.value, value.value)
                if isinstance(value.value, float)
                else (math.inf, -math.inf)
            )
        if value in self.catalogue.counts:
            return 0, math.inf
        if operator == "part":
            return PARTS.get(str(value.value), ANYWHERE)
        if operator == "to_number" and operands[0].type == Type.TRUTH:
            return 0, 1
        results = [*operands[1::2], operands[-1]] if operator == "case" else operands
        if operator not in (*EITHER, *ARITHMETIC):
            return ANYWHERE
        ends = [self._ends(each, clipped) for each in results]
        if operator in EITHER:
            return min(lo for lo, _ in ends), max(hi for _, hi in ends)
        if not all(-math.inf < lo <= hi < math.inf for lo, hi in ends) or (
            operator in ("/", "//") and ends[1][0] <= 0 <= ends[1][1]
        ):
            return ANYWHERE
        at_corners = [ARITHMETIC[operator](*each) for each in product(*ends)]
        least = 0 if operator == "abs" and ends[0][0] < 0 < ends[0][1] else min(at_corners)
        return least, max(at_corners)


EITHER = ("case", "coalesce", "greatest", "least")
ARITHMETIC: dict[str, Any] = {
    **{"+": add, "-": sub, "*": mul, "/": truediv, "negate": neg, "abs": abs},
    **{"floor": math.floor, "ceil": math.ceil, "trunc": math.trunc},
    "//": lambda top, bottom: math.trunc(top / bottom),
}


def in_order(key: Key) -> list[tuple[bool, Any]]:
    return [(each is None, 0 if each is None else each) for each in key]


def _number_read(value: Expression) -> Expression | None:
    """The read of its column, if it is one of numbers or a CAST of one."""
    if value.operator == "to_number" and value.operands[0].operator == "label":
        return value.operands[0].operands[0]
    return value if value.operator == "number" else None


def _list_in(test: Expression, key: Expression) -> list[Any] | None:
    """The constants that a condition leaves a key."""
    test = _starting_with(key, test)
    if test.operator in ("=", "in") and test.operands[0] == key:
        constants = [_constant(each) for each in test.operands[1:]]
        return None if None in constants else constants
    lists = (
        [_list_in(each, key) for each in test.operands] if test.operator in ("and", "or") else []
    )
    if test.operator == "and":
        return next((each for each in lists if each is not None), None)
    return (
        [value for each in lists for value in each or ()] if lists and None not in lists else None
    )


def _limits(tests: Sequence[Expression], value: Expression) -> Iterator[tuple[str, float]]:
    for test in tests:
        if test.operator == "and":
            yield from _limits(test.operands, value)
        test = _starting_with(value, test)
        is_limit = test.operator in MIRRORED and test.operands[0] == value
        if is_limit and isinstance(limit := _constant(test.operands[1]), float):
            yield test.operator, limit


def _starting_with(value: Expression, test: Expression) -> Expression:
    if test.operator not in MIRRORED or test.operands[1] != value:
        return test
    return Expression(MIRRORED[test.operator], test.operands[::-1], type=test.type)


def _constant(value: Expression) -> Any:
    return (
        None if names_in(value) else computed([value], {field("#", Type.TRUTH): [True]}, None)[0][0]
    )


def _as_value(key: str, kind: Type | None) -> Any:
    if kind == Type.TEXT:
        return key
    if kind == Type.TIME and (period := parse_period(key)):
        return seconds(period.start)
    number = from_text({"true": "1", "false": "0"}.get(key.lower(), key))
    if kind == Type.TIME or not isinstance(number, int | float):
        raise UsageError(f"--by: {quoted(key)} is not {kind}, as that key is.")
    return bool(number) if kind == Type.TRUTH else float(number)
