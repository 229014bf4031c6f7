"""Two tables that differ in one user: nothing exact that a query shows may tell them apart."""

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.expressions.record import Expression, Type, constant
from dpcli.expressions.relations import field
from dpcli.tables.relational import Rows

USERS = 400


def people(**first):
    """The first user has these cells."""
    rest = {"id": list(map(str, range(USERS))), "x": [1] * USERS}
    return pl.DataFrame({name: [first.get(name, own[0]), *own[1:]] for name, own in rest.items()})


def outcome(query, table, public=None, **options):
    tables = {"t": table} | ({} if public is None else {"p": public})
    options |= {} if public is None else {"public": "p"}
    try:
        return dpcli.sql(query, tables, user_col="id", alpha=4, seed=0, **options).rows
    except dpcli.UsageError:
        return dpcli.UsageError
    except dpcli.FileError:
        return dpcli.FileError


def test_a_chosen_key_of_zero_has_no_sign():
    query = "SELECT (x * 0) * COUNT(*) FROM t GROUP BY x * 0"
    assert {repr(outcome(query, people(x=x), delta=1e-6)[0][0]) for x in (1, -1)} == {"0.0"}


def test_no_expression_fails_only_when_a_row_reaches_it():
    query = """SELECT COUNT(strftime(DATE '2024-01-01' + x, 'polars')) FROM t WHERE x > 1"""
    assert {outcome(query, people(x=x)) for x in (1, 2)} == {dpcli.UsageError}
    broken = Expression("format", (field("d", Type.TIME), constant("polars", Type.TEXT)))
    with pytest.raises(pl.exceptions.PolarsError):
        Rows(pl.DataFrame(schema={"field d": pl.Float64}), None).values(broken)


def test_a_rounded_id_is_refused_whatever_the_conditions_keep():
    tables = (people(id="\N{FULLWIDTH DIGIT ONE}.23E+17", x=x) for x in (1, 2))
    query = "SELECT COUNT(*) FROM t WHERE x > 1"
    assert {outcome(query, each) for each in tables} == {dpcli.FileError}


@pytest.mark.parametrize("test", ["id IS NOT NULL", "id = id"])
def test_one_users_id_does_not_make_numbers_of_the_others(test):
    others = people().with_columns(id="u" + pl.col("id"))
    busy = pl.DataFrame({"id": ["7"] * 5000, "x": 1}, schema=others.schema)
    query = f"SELECT COUNT(*) FROM (SELECT id FROM t GROUP BY id) WHERE {test}"
    for table in (others, pl.concat([busy, others])):
        assert outcome(query, table)[0][0] == pytest.approx(USERS, abs=5)


def test_a_public_table_cannot_be_cut_to_find_the_number_of_rows():
    public = pl.DataFrame({"i": np.arange(60_000)})
    query = "SELECT COUNT(*) FROM t, p WHERE x < 0 AND i < "
    for table in (people(), people()[1:]):
        assert len(outcome(f"{query} {10**7 // USERS + 1}", table, public)) == 1
        assert outcome(f"{query} 60000", table, public) == dpcli.UsageError


def test_a_chain_of_joins_that_each_grow_little_is_refused():
    joins = " ".join(f"JOIN t t{each} USING (id)" for each in range(9))
    assert outcome(f"SELECT COUNT(*) FROM t {joins}", pl.concat([people()] * 9)) == dpcli.UsageError


@pytest.mark.parametrize(
    "query",
    [
        "SELECT COUNT(*) FROM t WHERE EXISTS (SELECT * FROM j WHERE j.id = t.id AND x > 0)",
        "SELECT SUM(b) FROM j AS renamed(a, b)",
    ],
)
def test_one_users_json_key_does_not_change_what_a_name_means(query, save):
    def run(first):
        lines = [first, *(f'{{"id": {each}, "y": 1}}' for each in range(1, USERS))]
        tables = {"t": people(), "j": save("\n".join(lines), "j.jsonl")}
        return dpcli.sql(query, tables, user_col="id", alpha=4, seed=0).rows[0][0]

    assert run('{"id": 0, "y": 1, "other": 1}' if "EXISTS" in query else '{"id": 0}') > USERS / 2
    with pytest.raises(dpcli.FileError, match="only one user has this key"):
        run('{"id": 0, "x": 0}')
