"""Ways of writing a query that an analyst expects to work."""

from datetime import date

import polars as pl
import pytest

import dpcli

USERS = 300
TABLES = {
    "t": pl.DataFrame({"id": range(USERS), "day": date(2024, 1, 1)}).with_columns(
        x=pl.col("id") % 3, k=pl.col("id") % 2
    ),
    "p": pl.DataFrame({"code": [0, 1, 5]}),
}
AGAIN = "EXISTS (SELECT 1 FROM t u WHERE u.id = t.id AND x = 0 LIMIT 1)"


def run(query, **options):
    return dpcli.sql(query, TABLES, user_col="id", public="p", **options)


@pytest.mark.parametrize(
    ("key", "rows", "count"),
    [
        ("k", "t JOIN p ON k = code", 3),
        ("k", "t WHERE 0 <= k AND 4 > k", 4),
        ("DAYNAME(day)", "t", 7),
        ("DATE_TRUNC('month', day)", "t WHERE YEAR(day) = 2024", 12),
        ("n", "(SELECT id, COUNT(*) AS n FROM t GROUP BY id) WHERE n < 5", 5),
        (AGAIN, "t", 2),
    ],
)
def test_keys_that_need_no_delta(key, rows, count):
    found = run(f"SELECT {key}, COUNT(*) FROM {rows} GROUP BY {key}", alpha=50, seed=0).rows
    assert len(found) == count
    assert sum(row[1] for row in found) == pytest.approx(USERS, abs=5)


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("SELECT SUM(x / 1e9) FROM t WHERE x / 1e9 > 0 AND x / 1e9 < 1", 3e-7),
        ("SELECT SUM(x) AS x FROM t HAVING x > 5", 300),
        ("SELECT k, COUNT(*) FROM t GROUP BY ALL ORDER BY ALL DESC", 1),
        ("SELECT COUNT(*) FROM (SELECT id FROM t GROUP BY id) a, p WHERE id < code", 6),
    ],
)
def test_exact_answers(query, first):
    assert run(query, model="none").rows[0][0] == pytest.approx(first)


def test_a_repeated_subquery_is_measured_once():
    release = run(f"SELECT COUNT_IF({AGAIN}) FROM t HAVING COUNT_IF({AGAIN}) > 5", alpha=9, seed=0)
    assert len(release.division) == 1
    assert release.rows[0][0] == pytest.approx(100, abs=5)


@pytest.mark.parametrize(
    ("query", "model", "words"),
    [
        ("SELECT COUNT(*) FROM t HAVING LOWER(COUNT(*)) = 'a'", "user-cdp", "HAVING:"),
        ("SELECT CORR(x, k) FROM t", "user-ldp", "SELECT: CORR"),
        (f"SELECT COUNT(*) FROM t WHERE {AGAIN.replace('LIMIT', 'GROUP BY')}", "user-cdp", "outer"),
    ],
)
def test_a_dry_run_refuses_what_a_run_would(query, model, words):
    with pytest.raises(dpcli.UsageError, match=words):
        run(query, alpha=1, model=model, dry_run=True)


def test_errors_hold_through_round_and_abs():
    query = "SELECT COUNT(*), ROUND(COUNT(*)), ABS(COUNT(*) - 300) FROM t"
    plain, rounded, size = run(query, alpha=0.2, seed=1).estimates
    assert rounded.std_error == pytest.approx(plain.std_error, rel=0.2)
    assert plain.interval[0] < 300 < plain.interval[1]
    assert size.interval[0] < plain.std_error / 10


def test_bounds_reach_through_a_cast_and_are_never_dropped_unsaid():
    release = run("SELECT SUM(x::DOUBLE), SUM(SQRT(x)) FROM t", model="none", bounds="x=0:1")
    assert release.rows[0][0] == 200
    assert "No bounds of SUM(SQRT(x))" in " ".join(release.notes)


def test_rows_without_a_noisy_number_are_shown(cli, save):
    query = "SELECT k, COUNT(*) > 5 AS many FROM t GROUP BY k"
    file = save(TABLES["t"].write_csv(), "t.csv")
    shown = cli("sql", [query], file, "--user-col id --by k=0,7 --alpha 9 --seed 0").out
    assert "k  many\n0  true\n7  false\n" in shown


def test_one_table_cannot_be_public_and_private():
    tables = dict.fromkeys("tp", TABLES["t"])
    with pytest.raises(dpcli.UsageError, match="given twice"):
        dpcli.sql("SELECT COUNT(*) FROM t", tables, user_col="t.id", public="p", alpha=1)
