"""Random queries: their exact answers beside DuckDB's, and whose rows each user's depend on."""

import duckdb
import pytest

import dpcli
from dpcli.run.query.answer import prepared
from dpcli.statistics.query import QueryOptions
from tests.query.shop import STANDING, Queries, database, without


def by_duckdb(query, tables, folder):
    connection = duckdb.connect()
    for name, frame in tables.items():
        frame.write_parquet(path := folder / f"{name}.parquet")
        connection.execute(f"CREATE VIEW {name} AS FROM '{path}'")
    return connection.execute(query).fetchall()


def agrees(seed, folder):
    """None if the query is refused."""
    tables, query = database(seed), Queries(seed).query()
    try:
        release = dpcli.sql(query, tables, model="none", **STANDING)
    except dpcli.UsageError:
        return None
    rows = [row[: len(release.columns)] for row in release.rows]
    expected = [
        [
            cell if isinstance(cell, str | bool | None) else pytest.approx(float(cell), abs=1e-9)
            for cell in row
        ]
        for row in by_duckdb(query, tables, folder)
    ]
    assert rows == expected, query
    return True


def contributions(query, tables):
    """The rows that the statistics would read, or None if the query is refused."""
    options = QueryOptions(alpha=1, delta=1e-6, **STANDING)
    try:
        with prepared(query, tables, options, options.common(), None) as ready:
            ready.read()
    except dpcli.UsageError:
        return None
    return ready.rows.frame


def keeps_users_apart(seed):
    tables, query, user = database(seed), Queries(seed, careless=True).query(), seed % 12 + 1
    if (before := contributions(query, tables)) is None:
        return None
    after = contributions(query, without(tables, user))
    assert not before["user"].has_nulls(), query
    assert after.rows() == before.remove(user=str(user)).rows(), query
    return True


@pytest.mark.parametrize("start", [0, 25])
def test_exact_answers_are_those_of_duckdb(start, tmp_path):
    assert sum(bool(agrees(seed, tmp_path)) for seed in range(start, start + 25)) >= 15


@pytest.mark.parametrize("start", [0, 25])
def test_removing_a_user_changes_no_other_users_rows(start):
    assert sum(filter(None, map(keeps_users_apart, range(start, start + 25)))) >= 10
