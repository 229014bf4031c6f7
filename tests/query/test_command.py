"""`dpcli sql` with privacy: its formats, keys, budget and refusals."""

import csv
import io
import json

import numpy as np
import polars as pl
import pytest

import dpcli

USERS = 3000
STANDING = "--user-col people.id --link orders.who=people.id --public towns"
BY_TOWN = """SELECT name, SUM(paid) AS paid, COUNT(*) AS n FROM people JOIN orders ON who = id
    JOIN towns USING (town) GROUP BY name ORDER BY name"""


@pytest.fixture(scope="module")
def tables():
    random = np.random.default_rng(0)
    who = random.integers(USERS, size=4 * USERS)
    people = {"id": np.arange(USERS), "town": np.arange(USERS) % 2, "site": np.arange(USERS) % 3}
    orders = {"who": who, "paid": random.uniform(0, 50, len(who)).round(2)}
    orders["kind"] = ["rare", *random.choice(["a", "b"], len(who) - 1)]
    towns = {"town": [0, 1, 2], "name": ["Bath", "Leeds", "York"]}
    named = {"people": people, "orders": orders, "towns": towns}
    return {name: pl.DataFrame(each) for name, each in named.items()}


@pytest.fixture(scope="module")
def files(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    for name, frame in tables.items():
        frame.write_csv(folder / f"{name}.csv")
    return [folder / f"{name}.csv" for name in tables]


@pytest.fixture
def sql(cli, files):
    return lambda query, flags="--alpha 1 --seed 0": cli("sql", [query], files, STANDING, flags)


def from_python(query, tables, **options):
    standing = {"user_col": "people.id", "link": "orders.who=people.id", "public": "towns"}
    return dpcli.sql(query, tables, **standing, **options)


def test_each_noisy_column_has_an_interval_in_every_format(sql, tables):
    flags = "--alpha 2 --seed 1 --format"
    rows = list(csv.reader(io.StringIO(sql(BY_TOWN, f"{flags} csv").out)))
    assert rows[0] == ["name", "paid", "n", "paid_low", "paid_high", "n_low", "n_high"]
    assert [row[0] for row in rows[1:]] == ["Bath", "Leeds", "York"]  # York has nobody
    assert sql(BY_TOWN, f"{flags} plain").out.splitlines() == ["\t".join(r[:3]) for r in rows[1:]]
    first, second, *_ = sql(BY_TOWN, f"{flags} json").json["estimates"]
    assert (first["name"], second["name"], second["group"]) == ("paid", "n", {"name": "Bath"})
    bath = tables["orders"].filter(pl.col("who") % 2 == 0)
    assert first["estimate"] == pytest.approx(bath["paid"].sum(), rel=0.03)
    assert first["interval"] == [float(each) for each in rows[1][3:5]]


def test_intervals_hold_after_arithmetic(tables):
    query = """SELECT 100 * SUM(CASE WHEN kind = 'a' THEN paid ELSE 0 END) / SUM(paid),
        AVG(paid), SUM(paid) - 20 * COUNT(*) FROM orders"""
    truth = from_python(query, tables, model="none").rows[0][:3]
    runs = [from_python(query, tables, alpha=1, seed=s, bounds="paid=0:50") for s in range(30)]
    ends = np.array([[each.interval for each in run.estimates] for run in runs])
    assert ((ends[..., 0] <= truth) & (truth <= ends[..., 1])).mean() >= 0.85  # of 90, and uncapped
    errors = np.array([run.rows[0][:3] for run in runs]) - truth
    assert np.all(np.median(ends[..., 1] - ends[..., 0], axis=0) < 8 * errors.std(axis=0))


def test_a_total_that_two_columns_need_is_measured_once(sql):
    query = "SELECT SUM(paid), COUNT(paid), AVG(paid), 2 * SUM(paid) FROM orders"
    release = sql(query, "--alpha 1 --format json").json
    total, count, mean, twice = (each["estimate"] for each in release["estimates"])
    assert (mean, twice) == pytest.approx((total / count, 2 * total))
    assert [each["alpha"] for each in release["division"]] == [0.5, 0.5]


def test_bounds_of_an_expression_follow_from_its_columns(sql):
    flags = "--alpha 1 --bounds paid=0:50 --format json"
    (estimate,) = sql("SELECT AVG(10 - 2 * paid) FROM orders", flags).json["estimates"]
    assert estimate["bounds"] == [-90, 10]


@pytest.mark.parametrize(
    ("key", "where", "flags", "keys"),
    [
        ("kind", "kind IN ('b', 'z')", "", ["b", "z"]),
        ("kind", "'b' = kind", "", ["b"]),
        ("kind", "true", "--by kind=b,a", ["b", "a"]),
        ("kind", "true", "--delta 1e-6", ["a", "b"]),
        ("CASE WHEN paid > 9 THEN 'much' ELSE 'little' END", "true", "", ["little", "much"]),
        ("FLOOR(paid / 25)", "paid BETWEEN 0 AND 50", "", ["0", "1", "2"]),
    ],
)
def test_keys_are_listed_or_chosen_privately(sql, key, where, flags, keys):
    query = f"SELECT {key} AS k, COUNT(*) FROM orders WHERE {where} GROUP BY 1"
    release = sql(query, f"--alpha 1 --seed 0 --format json {flags}").json
    assert [each["group"]["k"] for each in release["estimates"]] == keys


def test_having_and_limit_act_on_the_noisy_figures(sql):
    query = "SELECT kind, COUNT(*) AS n FROM orders GROUP BY kind"
    flags = "--alpha 1 --seed 3 --by kind=a,b,c,d,e --format plain"
    lines = sorted(sql(query, flags).out.splitlines(), key=lambda line: -float(line.split()[1]))
    kept = sql(f"{query} HAVING n >= 0 ORDER BY n DESC LIMIT 2", flags)
    assert kept.out.splitlines() == lines[:2]


@pytest.mark.parametrize("model", ["user-cdp", "user-ldp", "federated --site-col site"])
def test_a_condition_that_nobody_meets_changes_no_exit_status(sql, model):
    query = "SELECT COUNT(*), AVG(paid) FROM people JOIN orders ON who = id WHERE id = 7 AND paid >"
    flags = f"--alpha 4 --seed 0 --bounds paid=0:50 --format json --model {model}"
    some, none = (sql(f"{query} {least}", flags).json for least in (0, 49.999))
    assert (some["users"], some["sites"], len(some["rows"])) == (none["users"], none["sites"], 1)
    if model != "user-ldp":
        assert sql(
            "SELECT SUM(paid) FROM orders WHERE who < 0", flags.replace("--bounds paid=0:50", "")
        ).json["estimates"][0]["lost"]
    every = sql("SELECT AVG(paid) FROM orders", flags).json
    assert every["estimates"][0]["estimate"] == pytest.approx(25, abs=4)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("SELECT paid FROM orders", "SELECT: rows without an aggregate"),
        ("SELECT who, SUM(paid) FROM orders GROUP BY who", "GROUP BY: each group"),
        ("SELECT MAX(paid) FROM orders", "QUANTILE_CONT"),
        ("SELECT SUM(paid) OVER () FROM orders", "a window"),
        ("SELECT COUNT(DISTINCT kind) FROM orders", "values that users share"),
        ("SELECT COUNT(*) FROM orders a JOIN orders b ON a.kind = b.kind", "other users' rows"),
        ("SELECT COUNT(*) FROM orders, people WHERE who = id OR paid > 1", "other users' rows"),
        ("SELECT COUNT(*) FROM orders WHERE paid > (SELECT AVG(paid) FROM orders)", "WHERE:"),
        ("SELECT COUNT(*) FROM towns LEFT JOIN people USING (town)", "lack of a match"),
        ("SELECT COUNT(*) FROM towns WHERE town IN (SELECT town FROM people)", "WHERE:"),
        ("SELECT COUNT(*) FROM (SELECT * FROM orders LIMIT 5)", "LIMIT"),
        ("SELECT COUNT(*) FROM (SELECT DISTINCT kind FROM orders)", "over users"),
        ("SELECT COUNT(*) FROM orders USING SAMPLE 5", "SAMPLE"),
        ("SELECT COUNT(*) FROM read_csv('orders.csv')", "neither a table's name"),
        ("SELECT COUNT(*) FROM orders WHERE random() < 0.5", "WHERE:"),
        ("SELECT COUNT(*) FROM orders UNION SELECT COUNT(*) FROM people", "UNION"),
        ("SELECT COUNT(*) FROM other", "--public other"),
        ("DROP TABLE orders", "one SELECT"),
    ],
)
def test_what_cannot_be_private_is_refused_from_the_headers(cli, save, query, words):
    headers = {"people": "id,town", "orders": "who,paid,kind", "towns": "town,name", "other": "a,b"}
    rows = {name: ",".join("1" * (each.count(",") + 1)) + "\n" for name, each in headers.items()}
    files = [
        save(f'{each}\n{rows[name] * 500}1,"', f"{name}.csv") for name, each in headers.items()
    ]
    outcome = cli("sql", [query], files, STANDING, "--alpha 1")
    assert (outcome.status, outcome.out) == (2, "")
    assert words in outcome.err


def test_keys_that_nothing_lists_need_delta(sql):
    outcome = sql("SELECT kind, COUNT(*) FROM orders GROUP BY kind")
    assert outcome.status == 2
    assert "--by kind=A,B" in outcome.err


def test_a_parent_key_of_two_users_is_malformed_and_an_orphan_is_left_out():
    orders, items = pl.DataFrame({"o": [1, 2], "id": [7, 8]}), pl.DataFrame({"o": [1, 2, 2, 3]})
    options = {"user_col": "id", "link": "items.o=orders.o", "model": "none"}
    query = "SELECT COUNT(*) FROM items"
    assert dpcli.sql(query, {"orders": orders, "items": items}, **options).rows[0][0] == 3
    with pytest.raises(dpcli.FileError, match="two users hold"):
        dpcli.sql(query, {"orders": orders.with_columns(o=1), "items": items}, **options)


@pytest.mark.parametrize("where", ["true", "a.x < 0"])
def test_a_join_that_explodes_is_refused_whatever_the_conditions_keep(where):
    rows = pl.DataFrame({"id": np.arange(8000) % 2, "x": np.arange(8000)})
    query = f"SELECT COUNT(*) FROM t a JOIN t b USING (id) WHERE {where}"
    with pytest.raises(dpcli.UsageError, match="10,000,000 rows"):
        dpcli.sql(query, {"t": rows}, user_col="id", alpha=1)


def test_a_join_on_the_user_and_a_column_is_judged_by_both():
    rows = pl.DataFrame({"id": np.arange(8000) % 2, "x": np.arange(8000), "same": 1})
    query, options = "SELECT COUNT(*) FROM t a JOIN t b USING (id, {})", {"user_col": "id"}
    assert dpcli.sql(query.format("x"), {"t": rows}, model="none", **options).rows[0][0] == 8000
    with pytest.raises(dpcli.UsageError, match="10,000,000 rows"):
        dpcli.sql(query.format("same"), {"t": rows}, alpha=1, **options)


def test_a_query_is_one_charge_and_a_dry_run_none(cli, sql, tmp_path, files):
    cli("ledger init", ledger := tmp_path / "ledger", "--alpha 2")
    dry = sql(BY_TOWN, f"--alpha 1 --dry-run --ledger {ledger}")
    assert "the user of people, by who = id" in dry.out
    assert "α = 0.5" in dry.out
    run = sql(BY_TOWN, f"--alpha 1 --ledger {ledger} --format csv")
    assert cli("ledger show", ledger, "--run 1 --format csv").out == run.out
    assert cli("count", files[0], f"--user-col id --alpha 1 --ledger {ledger}").status == 0
    assert len(cli("ledger show", ledger, "--format json").json["runs"]) == 2
    assert sql(BY_TOWN, f"--alpha 1 --ledger {ledger}").status == 3


def test_a_report_entry_can_be_a_query(cli, save, files, tmp_path):
    plan = f"""
        user_col = "people.id"
        link = "orders.who=people.id"
        public = "towns"
        alpha = 2
        [[statistic]]
        name = "towns"
        command = "sql"
        query = {json.dumps(BY_TOWN)}
        weight = 3
        [[statistic]]
        name = "buyers"
        query = "SELECT COUNT(DISTINCT who) FROM orders"
    """
    out = tmp_path / "out"
    report = cli("report", save(plan, "plan.toml"), files, f"--out {out} --format json").json
    assert [each["alpha"] for each in report["releases"]] == [1.5, 0.5]
    assert report["releases"][1]["rows"][0][0] == pytest.approx(USERS * (1 - np.exp(-4)), abs=50)
    assert (out / "towns.csv").read_text().startswith("name,paid,n,paid_low")


def test_a_query_and_a_statistic_share_a_report(files, tables):
    entries = [
        {"name": "a", "command": "sum", "value_col": "paid"},
        {"name": "b", "query": "SELECT SUM(paid) FROM orders"},
    ]
    report = dpcli.report({"statistic": entries}, files[1], user_col="who", alpha=2, seed=0)
    for name in "ab":
        assert report[name].estimates[0].estimate == pytest.approx(
            tables["orders"]["paid"].sum(), rel=0.02
        )
