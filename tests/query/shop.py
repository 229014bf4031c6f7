"""A small random database with blanks, and random queries of it."""

from datetime import date, timedelta
from random import Random

import polars as pl

STANDING = {
    "user_col": "uid",
    "link": ["orders.buyer=people.uid", "items.oid=orders.oid"],
    "public": ["towns", "goods"],
}
# Each table's numbers, and its texts.
COLUMNS = {
    "people": (["age", "town"], ["plan"]),
    "visits": (["secs"], ["page"]),
    "orders": (["total", "YEAR(day)"], ["state"]),
    "items": (["qty", "good"], []),
    "towns": (["size"], ["region"]),
    "goods": (["price"], ["kind"]),
}
KEYS = {
    ("people", "visits"): ("uid", "uid"),
    ("people", "orders"): ("uid", "buyer"),
    ("visits", "orders"): ("uid", "buyer"),
    ("visits", "visits"): ("uid", "uid"),
    ("orders", "orders"): ("buyer", "buyer"),
    ("orders", "items"): ("oid", "oid"),
    ("items", "items"): ("oid", "oid"),
    ("people", "towns"): ("town", "town"),
    ("items", "goods"): ("good", "good"),
}
KEYS |= {(b, a): (right, left) for (a, b), (left, right) in KEYS.items()}
OWNED_BY = {"people": "uid", "visits": "uid", "orders": "buyer", "items": "oid"}
TEXTS = ["a", "b", "c"]


def database(seed, users=12):
    random = Random(seed)

    def some(values, count):
        """The first is never blank, so that every column has its type."""
        return [random.choice([*values, *[None] * bool(row)]) for row in range(count)]

    def table(count, **columns):
        return pl.DataFrame({name: some(values, count) for name, values in columns.items()})

    def owners(count, among):
        return pl.Series([random.randint(1, among) for _ in range(count)])

    orders, days = 2 * users, [date(2022, 12, 1) + timedelta(97 * each) for each in range(6)]
    return {
        "people": table(users, age=range(5), town=range(1, 6), plan=TEXTS).with_columns(
            uid=pl.int_range(1, users + 1)
        ),
        "visits": table(3 * users, secs=[0.5, 1.0, 2.25, 7.0], page=TEXTS).with_columns(
            uid=owners(3 * users, users)
        ),
        "orders": table(orders, total=[-1.5, 0.0, 2.0, 10.0], day=days, state=TEXTS).with_columns(
            oid=pl.int_range(1, orders + 1), buyer=owners(orders, users)
        ),
        "items": table(2 * orders, qty=range(4), good=range(1, 6)).with_columns(
            oid=owners(2 * orders, orders)
        ),
        "towns": table(4, size=range(4), region=TEXTS).with_columns(town=pl.int_range(1, 5)),
        "goods": table(6, good=range(1, 5), price=[1.0, 2.5, 4.0], kind=TEXTS),
    }


def without(tables, user):
    theirs = tables["orders"].filter(buyer=user)["oid"].to_list()
    gone = {"people": [user], "visits": [user], "orders": [user], "items": theirs}
    return tables | {
        name: tables[name].filter(~pl.col(OWNED_BY[name]).is_in(ids)) for name, ids in gone.items()
    }


class Queries:
    """With `careless`, tables are also joined and grouped on columns that are no keys."""

    def __init__(self, seed, careless=False):
        self.random, self.careless, self.count = Random(seed), careless, 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def alias(self):
        self.count += 1
        return f"t{self.count}"

    def column(self, sources, kind=0):
        listed = [(alias, each) for alias, _, own in sources for each in own[kind]]
        alias, name = self.random.choice(listed or [("", ["1", "'a'"][kind])])
        return f"YEAR({alias}.day)" if "(" in name else f"{alias}.{name}" if alias else name

    def number(self, sources):
        a, b = self.column(sources), self.column(sources)
        case = f"CASE WHEN {self.column(sources, 1)} = 'a' THEN {a} ELSE 2 END"
        return self.pick(a, a, a, f"{a} * 2 - {b}", f"COALESCE({a}, {b}, 0)", f"ABS({a})", case)

    def test(self, sources, depth=0):
        number, text = self.number(sources), self.column(sources, 1)
        kind = self.random.randrange(9 if depth < 2 else 5)
        if kind < 5:
            plain = [f"{number} > 1", f"{number} <= {self.column(sources)}", f"{text} <> 'b'"]
            return [*plain, f"{text} IN ('a', 'c')", f"{self.column(sources)} IS NOT NULL"][kind]
        if kind == 5:
            return f"({self.test(sources, depth + 1)} OR NOT {self.test(sources, depth + 1)})"
        (inner, table, own), outer, key = self.neighbour(sources)
        source, maybe = [(inner, table, own)], self.pick("", "NOT ")
        where = self.test(self.pick(source, [*source, self.random.choice(sources)]), depth + 1)
        tied = f"FROM {table} {inner} WHERE {inner}.{key} = {outer} AND {where}"
        if kind == 6:
            return f"{maybe}EXISTS (SELECT 1 {tied})"
        if kind == 7:
            own_test = self.test(source, depth + 1)
            return f"{outer} {maybe}IN (SELECT {inner}.{key} FROM {table} {inner} WHERE {own_test})"
        aggregate = f"{self.pick('SUM', 'COUNT', 'MAX', 'AVG')}({self.column(source)})"
        return f"{number} < (SELECT {aggregate} {tied})"

    def neighbour(self, sources):
        """A new source, and the two sides of the equality that ties it to one of these."""
        alias, table, _ = self.random.choice([each for each in sources if each[1]])
        other = self.random.choice([b for a, b in KEYS if a == table])
        left, right = KEYS[table, other]
        if self.careless and self.random.random() < 0.3:
            left, right = (
                self.pick(key, COLUMNS[at][0][0]) for key, at in [(left, table), (right, other)]
            )
        return (self.alias(), other, COLUMNS[other]), f"{alias}.{left}", right

    def derived(self, source, key):
        """The same table as it is, filtered, or aggregated by its key."""
        alias, table, _ = source
        kind, inner = self.random.randrange(4), [source]
        if kind < 2:
            return table, source
        rows = f"FROM {table} {alias} WHERE {self.test(inner, 1)}"
        if kind == 2:
            shown = f"{alias}.{key}, {self.number(inner)} AS x, 1 AS y"
        else:
            function = self.pick("SUM", "MIN", "AVG", "MEDIAN")
            shown = f"{alias}.{key}, {function}({self.number(inner)}) AS x, COUNT(*) AS y"
            rows += f" GROUP BY 1{self.pick('', ' HAVING COUNT(*) > 1')}"
        return f"(SELECT {shown} {rows})", (alias, "", (["x", "y"], []))

    def rows(self):
        first = self.pick(*(COLUMNS if self.careless else OWNED_BY))
        sources, tests = [(alias := self.alias(), first, COLUMNS[first])], []
        text, has_commas = f"{first} {alias}", self.random.random() < 0.25
        for _ in range(self.random.randrange(4)):
            source, outer, key = self.neighbour(sources)
            table, source = self.derived(source, key)
            on, kind = f"{outer} = {source[0]}.{key}", self.pick("", "", "LEFT", "LEFT", "RIGHT")
            sources.append(source)
            if has_commas:
                text, tests = f"{text}, {table} {source[0]}", [*tests, on]
            else:
                more = self.pick("", f" AND {self.test(sources[-2:], 2)}")
                text += f" {kind} JOIN {table} {source[0]} ON {on}{more}"
        tests += [self.test(sources) for _ in range(self.random.randrange(3))]
        return text + " WHERE " * bool(tests) + " AND ".join(tests), sources

    def aggregate(self, sources):
        a, b = self.number(sources), self.number(sources)
        plain = [f"{name}({a})" for name in ("SUM", "AVG", "COUNT", "VARIANCE", "STDDEV", "MEDIAN")]
        more = ["COUNT(*)", f"QUANTILE_CONT({a}, 0.25)", f"100 * SUM({a}) / (COUNT({b}) + 1)"]
        more.append(f"SUM({a}) FILTER (WHERE {self.test(sources, 2)})")
        users = [f"COUNT(DISTINCT {at}.{OWNED_BY[of]})" for at, of, _ in sources if of in OWNED_BY]
        return self.pick(*plain, *more, *users[:1])

    def query(self):
        rows, sources = self.rows()
        kinds = [self.column(sources, 1), self.column(sources), f"{self.number(sources)} > 1"]
        keys = [each for each in self.random.sample(kinds, self.random.randrange(3)) if "." in each]
        shown = [*keys, *(self.aggregate(sources) for _ in range(self.random.randint(1, 3)))]
        listed = ", ".join(f"{each} AS c{place}" for place, each in enumerate(shown))
        text = f"SELECT {listed} FROM {rows}"
        if keys:
            places = ", ".join(self.pick(key, f"c{at}", str(at + 1)) for at, key in enumerate(keys))
            order = ", ".join(f"{at + 1} {self.pick('', 'DESC')}" for at in range(len(keys)))
            text += f" GROUP BY {places}{self.pick('', '', ' HAVING COUNT(*) > 1')}"
            text += f" ORDER BY {order}{self.pick('', '', ' LIMIT 3')}"
        return self.pick(
            text, text, f"WITH whole AS ({text}) SELECT * FROM whole" if not keys else text
        )
