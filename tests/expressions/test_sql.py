"""Row expressions, against DuckDB on the same table."""

import math
import random
from datetime import date, datetime

import duckdb
import pytest

import dpcli

ROWS = """id,x,y,n,s,at,day,paid
1,1.5,2,3,Lyon,2024-03-31 23:59:59,2024-01-31,true
2,-2.5,0,-7,nice day,2023-01-01 00:00:00,2024-02-29,false
3,,4,0,,,2020-12-31,
4,0.1,-3,12,Łódź_9%,2020-02-29 06:30:15,,true
5,250,,1,12.5,1969-12-31 12:00:00,1999-07-04,false
6,3,10,,NA,2024-12-30 08:00:00,2024-12-30,true
7,0,0.5,2,a@b.org,2021-01-03 17:45:00,2021-01-03,false
"""
ALIKE = """
x + y * n - 1; -x; x % y; n % 5; n // 2; y / 10; y ^ 2; power(n, 3); abs(x); sign(x); pi() * y
floor(x); ceil(x); trunc(x); round(x); round(x / 7, 2); round(x, -1); exp(y); sqrt(abs(x))
ln(abs(x) + 1); log(y * y + 1); log2(y * y + 1); log(3, y * y + 1); greatest(x, y, 1); least(x, n)
x > y; x <= 1.5; x <> 3; x == 3; x BETWEEN 0 AND 3; x NOT BETWEEN y AND n; n IN (0, 1, 12)
n NOT IN (0, 1); n IN (0, NULL); s IN ('Lyon', 'NA'); x > 0 AND y > 0; x > 0 OR y > 0; NOT x > 0
x IS NULL; s IS NOT NULL; "at" IS NULL; x IS DISTINCT FROM n; x IS NOT DISTINCT FROM 3; x = '3'
paid::INT > 0; paid AND x > 1; NOT paid; paid = true; paid IS TRUE; paid IS NOT FALSE; paid = 'true'
CASE WHEN x > 1 THEN 'big' WHEN x > 0 THEN s END; CASE n WHEN 0 THEN x WHEN 1 THEN 5 ELSE y END
IF(x > 0, 1, 0); COALESCE(x, y, 0); COALESCE(s, 'none'); IFNULL(n, -1); NULLIF(n, 0)
COALESCE(paid, false); CAST(x AS INT); x::BIGINT; CAST(n AS VARCHAR); CAST(x > 0 AS INT)
CAST(n AS BOOLEAN); CAST(y / 3 AS DECIMAL(9, 2)); TRY_CAST(s AS DOUBLE); TRY_CAST(x AS TINYINT)
CAST("at" AS DATE); CAST(day AS TEXT); TRY_CAST(s AS DATE); s = 'Lyon'; s = 'lyon'; s < 'a'
s = '12.5'; s LIKE 'L%'; s LIKE '_ice%'; s NOT LIKE '%.%'; s ILIKE 'ł%'; s LIKE '%!%' ESCAPE '!'
lower(s); upper(s); length(s); trim(s, 'Ln'); ltrim(s, 'n'); rtrim(s, 'y'); left(s, 2)
left(s, n); right(s, 3); right(s, -1); substr(s, 2); substr(s, 2, 2); substr(s, -3, 2)
substr(s, 0, 2); substring(s FROM 2 FOR n); replace(s, 'n', '$1'); strpos(s, 'd'); contains(s, '.')
position('y' IN s); starts_with(s, 'n'); ends_with(s, '%'); split_part(s, '@', 2); s || '-' || n
strpos('Lyon or NA', s); strpos(s, s); "at" - INTERVAL 1 DAY
concat(s, '-', n); year("at"); quarter("at"); month(day); week(day); day(day); dayofweek(day)
isodow(day); dayofyear(day); hour("at"); minute("at"); second("at"); EXTRACT(year FROM day)
EXTRACT(dow FROM day); date_part('month', day); epoch("at"); dayname(day); monthname(day)
strftime("at", '%Y/%m'); date_trunc('month', "at"); date_trunc('week', day); day + 30; day - 1
date_trunc('quarter', day); day + INTERVAL 1 MONTH; day - INTERVAL '1' YEAR; "at" + INTERVAL 2 HOUR
day - DATE '2020-01-01'; date_diff('day', day, "at"); date_diff('month', day, "at")
date_diff('year', "at", day); date_diff('hour', day, "at"); date_diff('week', day, "at")
date_diff('quarter', day, "at"); "at" > day; "at" - day > INTERVAL 7 DAY; day >= '2021-01-03'
"at" < TIMESTAMP '2021-01-03 18:00'; day BETWEEN '2020-01-01' AND '2024-01-31'; greatest("at", day)
"""
NUMBERS = ["x", "y", "n", "2", "0.5", "0"]
FORMS = {
    "N": "(N + N);(N - N);(N * N);abs(N);COALESCE(N, N);CASE WHEN B THEN N ELSE N END;NULLIF(N, N)",
    "B": "(N < N);(N = N);(B AND B);(B OR B);(NOT B);(N IS NULL);(N IN (N, N));(N BETWEEN N AND N)",
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sql") / "rows.csv"
    path.write_text(ROWS, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def oracle(path):
    connection = duckdb.connect()
    connection.execute("CREATE TABLE t AS FROM read_csv(?)", [str(path)])
    return lambda sql: dict(connection.execute(f"SELECT id::TEXT, {sql} FROM t").fetchall())


def derived(path, sql):
    """Each row's value as a key, and nothing for a blank."""
    release = dpcli.count(path, derive={"z": sql}, by=["id", "z"], model="none")
    return {each.group["id"]: each.group["z"] for each in release.estimates}


def agree(ours, theirs):
    theirs = {key: value for key, value in theirs.items() if value not in (None, "")}
    theirs = {key: value for key, value in theirs.items() if value == value}  # x % 0 is NaN there
    assert ours.keys() == theirs.keys()
    for key, value in theirs.items():
        if isinstance(value, bool):
            assert ours[key] == str(value).lower()
        elif isinstance(value, date | datetime):
            assert ours[key] == str(value).removesuffix(" 00:00:00")
        elif isinstance(value, str):
            assert ours[key] == value.strip()
        else:
            assert math.isclose(float(ours[key]), value, rel_tol=1e-12)


@pytest.mark.parametrize("line", ALIKE.strip().split("\n"))
def test_each_operator_agrees_with_duckdb(path, oracle, line, subtests):
    for sql in line.split("; "):
        with subtests.test(sql):
            agree(derived(path, sql), oracle(sql))


def made_up(kind, depth, draw):
    if not depth:
        return draw(NUMBERS) if kind == "N" else f"({draw(NUMBERS[:3])} > 1)"
    words = draw(FORMS[kind].split(";")).replace("(", "( ").replace(")", " )").replace(",", " ,")
    filled = (made_up(each, depth - 1, draw) if each in FORMS else each for each in words.split())
    return " ".join(filled)


def test_random_expressions_agree_with_duckdb(path, oracle):
    draw = random.Random(0).choice
    for _ in range(30):
        sql = made_up(draw("NB"), 3, draw)
        agree(derived(path, sql), oracle(sql))


@pytest.mark.parametrize(
    ("sql", "blank"),
    [
        ("1 / y", "25"),
        ("n % y", "256"),
        ("sqrt(x)", "23"),
        ("ln(x)", "237"),
        ("exp(x * 10)", "35"),
        ("CAST(x * 1e8 AS INT)", "35"),
        ("CAST(s AS DOUBLE)", "123467"),
        (f"s || IF(x > 2, '{'a' * 10_000}', '')", "356"),
        ("day + x * 1e300", "123456"),
        ("year(day + x * 1e6)", "23456"),
        ("left('abc', exp(x)) || substr('abc', -exp(x), exp(x))", "23"),
    ],
    ids=lambda each: each[:30],
)
def test_what_would_fail_is_blank(path, sql, blank):
    assert derived(path, sql).keys() == set("1234567") - set(blank)


@pytest.mark.parametrize(
    ("condition", "mend"),
    [
        ("x > avg(x)", "other rows"),
        ("x > sum(x) OVER ()", "other rows"),
        ("n IN (SELECT 1)", "other rows"),
        ("EXISTS (SELECT * FROM read_csv('rows.csv'))", "other rows"),
        ("x > random()", "not among"),
        ("day < current_date", "not among"),
        ("length(read_text('rows.csv')) > 0", "not among"),
        ("unnest([1, 2]) = x", "not among"),
        ("length(repeat(s, n)) > 1", "not among"),
        ("x > 1; DROP TABLE t", "SQL"),
        ("x >", "SQL"),
        ("x => 1", "SQL"),
        ("s=Lyon and n=3", "single quotes"),
        ("s=Lyon, n=3", "single quotes"),
        ("x=y", "x='y'"),
        ("x=y+1", "(x=y+1)"),
        ("x=NULL", "IS NULL"),
        ("x = NULL OR y > 1", "IS NULL"),
        ("0 < x < 5", "BETWEEN"),
        ("s = 'Lyon' OR 'Nice'", "Compare it"),
        ("x + 1", "Compare it"),
        ("'x' = '1'", "no column"),
        ("day > 2024-01-31 AND x > 0", "'2024-01-31'"),
        ("day > 31/01/2024", "'2024-01-31'"),
        ("day>=2024-02-30", "2024-01-31"),
        ("day=yesterday", "2024-01-31"),
        ("day>5", "holds dates"),
        ("at<2024-01-31T10:00Z", "--time-zone"),
        ("x>=2024-01-31", "serial"),
        ("x=big", "holds numbers"),
        ("x>10%", "0.1"),
        ("s>5", "holds text"),
        ("s = day AND x > 0", "CAST"),
        ("day > '01/02/2024'", "'2024-01-31'"),
        ("CAST(n AS DATE) > day", "holds numbers"),
        ("at:month=1", "month(at)"),
        ("x>12:00", "no times of day"),
        ("n IN ()", "needs a list"),
        ("n IN (9007199254740993)", "quotes"),
        ("s=‘Lyon’", "double quotes"),
        ("s=[Lyon,Nice]", "double quotes"),
        ("s=Ly*", "LIKE"),
        ("n=1,000", "without commas"),
        ("x BETWEEN 5 AND 1", "no row can pass"),
        ("s = 'a' AND s = 'b'", "OR"),
        ("n=10000000000000000000..10000000000000000005", "18 digits"),
        ("x > " + "(" * 500 + "1" + ")" * 500, "nested"),
        ("x > " + " + ".join(["1"] * 6000), "characters"),
    ],
    ids=lambda each: each[:30],
)
def test_what_cannot_be_meant_is_refused_and_costs_nothing(cli, path, tmp_path, condition, mend):
    cli("ledger init --alpha 1", ledger := tmp_path / "budget.db")
    refused = cli("count --user-col id --alpha 1 --ledger", ledger, path, ["--where", condition])
    assert (refused.status, refused.out) == (2, "")
    assert mend in refused.err
    assert len(refused.err.splitlines()) <= 2
    assert cli("ledger show --format json", ledger).json["spent_alpha"] == 0


def test_derived_columns_cannot_grow_past_the_limit_by_using_each_other(cli, path):
    doubled = [f"--derive=c{step + 1}=c{step} || c{step}" for step in range(40)]
    refused = cli("count --model none --derive c0=s", path, doubled)
    assert (refused.status, "terms" in refused.err) == (2, True)


@pytest.mark.parametrize("sql", ["x ^ y", "x ^ 3", "log(2, x)", "x / 10"])
def test_a_row_alone_gets_the_value_that_it_has_among_others(save, sql):
    alone = derived(save("id,x,y\n1,0.3,3\n"), sql)
    assert derived(save("id,x,y\n1,0.3,3\n2,5,6\n"), sql)["1"] == alone["1"]


SPELLED = """id,code,long,clock,quarter,price,share
1,4280,9007199254740992,8:30,2024-Q1,"$1,200.50","1,5"
2,250,9007199254740993,14:00,2024-Q2,$3.00,"2,5"
3,401,9007199254740994,9:15,2024-Q2,$3.00,3
4,V30,1,7:00,2024-Q2,$3.00,3
5,E11,1,7:00,2024-Q2,$3.00,3
"""


@pytest.mark.parametrize(
    "condition",
    [
        "code = '4280'",
        "long = '9007199254740993'",
        "clock>=9:30",
        "clock BETWEEN '08:00' AND '9:00'",
        "quarter=2024-Q1",
        "price=1200.5",
        "share=1.5",
        "CAST(share AS DOUBLE) < 2",
    ],
)
def test_a_condition_finds_its_one_row_however_it_is_spelled(save, condition):
    assert dpcli.count(save(SPELLED), where=condition, model="none").estimates[0].estimate == 1


def test_a_cast_follows_the_declared_decimal_mark(save):
    table = save("id;x\n1;1.234\n2;0,5\n")
    total = dpcli.sum(table, derive="z=x::DOUBLE", value_col="z", decimal=",", model="none")
    assert total.estimates[0].estimate == 1234.5


@pytest.mark.parametrize(
    "flags", ["--where day=2024-01 --where day=2024-02", "--where s=Lyon --by s=Nice,Metz"]
)
def test_lists_of_keys_that_share_none_are_refused(cli, path, flags):
    assert "no row can pass" in cli("count --model none", path, flags).err


def test_a_histogram_has_a_bin_for_each_year(path):
    found = dpcli.histogram(path, value_col="day", bins="2023..2024", model="none")
    assert [each.estimate for each in found.estimates] == [3, 3]
