"""Derived and joined columns serve wherever a column does, and tell nothing by a refusal."""

import json

import numpy as np
import polars as pl
import pytest

import dpcli

EXACT = "--user-col id --model none --format plain"


@pytest.fixture
def visits(write_table):
    cells = {
        "id": [1, 1, 2, 3, 4],
        "cost": [10, 30, 5, "", 40],
        "at": [f"2024-0{m}-15" for m in "11223"],
    }
    return write_table(cells, "visits.csv")


@pytest.fixture
def people(save):
    return save(
        "ID;plan;weight;born\n2.0;basic;1,5;31.12.1990\n1;plus;2,5;15.01.2000\n9;plus;1;\n;x;;\n",
        "people.csv",
    )


def figures(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.out.split()


def test_a_derived_column_is_a_value_a_key_and_a_filter(cli, visits):
    derive = ["--derive", "dear=cost > 20", "--derive", "Twice=2 * cost + DEAR"]
    assert figures(cli("sum", visits, EXACT, derive)) == ["85.0", "2.0", "172.0"]
    by = cli("sum --value-col twice --by dear=1,false --where twice>10", visits, EXACT, derive)
    assert figures(by) == ["1", "142.0", "false", "20.0"]
    later = ["--derive", "due=at + INTERVAL 20 DAY", "--by", "due=2024-02,2024-03"]
    assert figures(cli("count", visits, EXACT, later)) == ["2024-02", "2.0", "2024-03", "2.0"]


def test_true_and_false_need_no_bounds(cli, visits):
    line = "mean --user-col id --alpha 1 --model user-ldp --format json --derive dear=cost>20"
    found = cli(line, visits, "--bounds 0:100").json["estimates"]
    assert [each["bounds"] for each in found] == [[0, 100], [0, 1]]
    assert cli(line, visits, "--value-col dear").status == 0


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("quantile", {}),
        ("density", {"bounds": "0:20"}),
        ("histogram", {"bins": "0,5,20"}),
        ("sparse_mean", {"key_col": "kind", "keys": ["a", "b"]}),
        ("curve", {"time_col": "when"}),
        ("regress", {"feature_col": ["x", "kind=a,b"]}),
    ],
)
def test_every_command_takes_them_as_it_would_the_tables_own(command, options):
    x = np.random.default_rng(0).integers(0, 4, 60)
    plain = pl.DataFrame({"id": np.arange(60) // 3, "x": x})
    plans = pl.DataFrame({"id": range(20), "kind": ["a", "b"] * 10})
    whole = plain.join(plans, on="id").with_columns(
        y=pl.col("x") ** 2, when=pl.date(2024, 1, pl.col("x") + 1)
    )
    derive = {"y": "x * x", "when": "DATE '2024-01-01' + x"}
    run, options = (
        getattr(dpcli, command),
        {"user_col": "id", "value_col": "y", "model": "none", **options},
    )
    assert (
        run(plain, join=plans, derive=derive, **options).to_dict()
        == run(whole, **options).to_dict()
    )


def test_a_join_adds_each_users_cells_as_its_own_file_writes_them(cli, visits, people):
    line = [visits, EXACT, "--join", people]
    by_plan = cli("sum --value-col cost --by plan=basic,plus --other", *line)
    assert figures(by_plan) == ["basic", "5.0", "plus", "40.0", "(other)", "40.0"]
    assert figures(cli("mean", *line)) == [str(65 / 3), "2.0"]
    young = ["--where", "date_diff('year', born, at) < 30 OR plan IS NULL"]
    assert figures(cli("count", *line, young)) == ["4.0"]
    shown = cli(
        "inspect --user-col id --format json --derive big=weight>2", visits, "--join", people
    )
    assert [tuple(each.values())[:3] for each in shown.json["columns"][3:]] == [
        ("plan", "text", 2),
        ("weight", "number", 2),
        ("born", "date", 2),
        ("big", "boolean", 2),
    ]


@pytest.mark.parametrize(
    ("other", "flags", "status", "mend"),
    [
        ("id,a\n1,5\n2,6\n1.0,5\n", "count --user-col id", 1, "line 4"),
        ("who,a\n1,5\n", "count --user-col id", 2, "no column 'id'"),
        ("id,cost\n1,5\n", "sum --user-col id --bounds 0:9", 2, "Rename"),
        ("id,a\n1,5\n", "count --model item-cdp", 2, "--user-col"),
        ("id,a\n1,5\n", "count --user-col id --model item-cdp", 2, "single rows"),
        ("id,a\n1,5\n", "count --user-col a", 2, "the file itself"),
        ("id,a\n1,5\n", "count --user-col id --site-col s --derive s=cost", 2, "the file itself"),
        ("id,a\n1,5\n", "count --user-col id --derive A=cost", 2, "new one"),
        ("id,a\n1,5\n", "count --user-col id --derive b=1 --derive B=2", 2, "twice"),
        ("id,a\n1,5\n", "sum --user-col id --derive b=lower(a) --value-col b", 2, "CAST"),
    ],
)
def test_what_is_unclear_or_unsafe_is_refused(cli, visits, save, other, flags, status, mend):
    refused = cli(flags, visits, "--alpha 1 --join", save(other, "other.csv"))
    assert (refused.status, mend in refused.err) == (status, True), refused.err


@pytest.mark.parametrize(
    "flags",
    [
        "sum --value-col z --bounds 0:1 --derive z=1/(pay-77)",
        "sum --value-col z --bounds 0:1 --derive z=CAST(IF(pay=77,'x','1')AS~INT)",
        "mean --value-col z --bounds 0:1 --derive z=IF(pay=77,1,NULL)",
        "count --derive z=IF(pay=77,'007','7') --by z=007",
        "count --derive z=IF(pay=77,'Total',NULL) --by z --delta 1e-6",
        "count --derive z=CAST(IF(pay=77,'1/2/2024','x')AS~DATE) --by z=2024-01",
        "count --derive z=IF(pay=77,'Łódź','') --where z=a",
    ],
)
def test_no_expression_turns_a_value_into_a_status(cli, write_table, flags):
    words = [each.replace("~", " ") for each in flags.split()]
    outcomes = [
        cli(
            words,
            write_table({"id": range(50), "pay": [pay] + [5] * 49}),
            "--user-col id --alpha 1e-6 --seed 1",
        )
        for pay in (77, 78)
    ]
    assert outcomes[0].status == outcomes[1].status == 0, outcomes[0].err
    assert outcomes[0].err == outcomes[1].err


def test_a_reports_entries_share_its_derived_columns_and_have_their_own(visits, people):
    entries = [
        {"name": str(times), "command": "sum", "value_col": "z", "derive": f"z={times} * paid"}
        for times in (1, 2)
    ]
    plan = {"derive": "paid=cost * weight", "join": people, "statistic": entries}
    releases = dpcli.report(plan, visits, user_col="id", model="none").releases
    assert [each.estimates[0].estimate for each in releases] == [107.5, 215]


def test_a_ledger_keeps_the_expression_and_no_joined_cell(cli, visits, tmp_path):
    cli("ledger init --alpha 1", ledger := tmp_path / "budget.db")
    plans = pl.DataFrame({"id": [1, 2], "plan": ["secret", "other"]})
    dpcli.count(visits, user_col="id", alpha=1, join=plans, derive="k=length(plan)", ledger=ledger)
    assert b"secret" not in ledger.read_bytes()
    assert b"length(plan)" in ledger.read_bytes()


@pytest.fixture
def study(cli, tmp_path):
    def opened(flags, parties, protects=""):
        (tmp_path / "parties.txt").write_text("\n".join(parties))
        cli("ledger init --alpha 10000", protects, tmp_path / "own.db")
        made = cli("study open", tmp_path / "s", flags, "--parties", tmp_path / "parties.txt")
        assert made.status == 0, made.err
        return lambda *more: cli(
            "study answer", tmp_path / "s", *more, "--ledger", tmp_path / "own.db"
        )

    return opened


def test_a_site_sees_each_expression_and_allows_the_columns_inside(
    cli, study, visits, people, tmp_path
):
    sql = "cost > 7 AND plan IS NOT NULL AND " + "1 = 1 AND " * 20 + "month(at) < 9"
    asked = [
        "sum",
        "--derive",
        "z=cost * weight",
        "--value-col",
        "z",
        "--where",
        sql,
        "--by",
        "at=2024-01",
        "--other",
    ]
    answer = study(
        [*asked, "--site-col=s", "--user-col=id", "--alpha=1000", "--cap=100"],
        ["A"],
        "--protects user-at-site --user-col id",
    )
    own = [
        visits,
        "--party A --join",
        people,
        "--allow-col id --allow-col cost --allow-col at --allow-col plan",
    ]
    refused = answer(*own)
    assert (refused.status, "'weight'" in refused.err) == (2, True)
    while not cli("study status --format json", tmp_path / "s").json["done"]:
        said = answer(*own, "--allow-col weight")
        assert said.status == 0, said.err
        assert all(
            each in " ".join((said.out + said.err).split()) for each in (sql, "cost * weight")
        )
        release = cli("study next --format json", tmp_path / "s").json
    assert [each["estimate"] for each in release["estimates"]] == pytest.approx([100, 0], abs=2)


def test_a_user_answers_whatever_types_its_own_cells_have(study, save):
    asked = [
        "count",
        "--where",
        "a < b AND a + 1 > 0",
        "--by",
        "a=V30,007",
        "--alpha",
        "1",
        "--cap",
        "1",
    ]
    cells = ["1,2", "x,2", "2024-01-01,y", ",", "007,7"]
    answer = study(asked, [f"u{each}" for each in range(len(cells))])
    for place, row in enumerate(cells):
        assert answer(save(f"a,b\n{row}\n"), f"--party u{place} --format json").status == 0


def test_a_round_with_a_forbidden_expression_is_refused(study, visits, tmp_path):
    answer = study(
        "count --derive z=cost+1 --where z>1 --site-col s --alpha 1", ["A"], "--protects row"
    )
    (path,) = (
        each
        for each in (tmp_path / "s").rglob("*.json")
        if "reading" in json.loads(each.read_text())
    )
    path.write_text(path.read_text().replace("cost+1", "sum(cost)"))
    refused = answer(visits, "--party A")
    assert (refused.status, "expressions" in refused.err) == (1, True)


@pytest.mark.parametrize(
    ("own", "others", "flags"),
    [
        (["1"] * 9, ["t", "f"], "sum --bounds 0:1"),
        (["1"] * 9, ["9:00:00", "10:00:00"], "count --where b>9:30"),
        (["1", "2", "0:01:00"], ["1/31/2024", "12/31/2023"], "count --derive z=b --by z=x"),
    ],
)
def test_one_user_cannot_retype_the_others_cells(cli, write_table, own, others, flags):
    cells = {"id": [0] * len(own) + [1, 2], "a": [1] * (len(own) + 2), "b": own + others}
    refused = cli(flags, write_table(cells), "--user-col id --alpha 1")
    assert (refused.status > 0, refused.out) == (True, "")


def test_an_allowed_column_does_not_allow_its_twin_in_another_case(study, save):
    answer = study("count --where PAY>1 --site-col s --alpha 1", ["A"], "--protects row")
    assert answer(save("pay,PAY\n1,2\n"), "--party A --allow-col pay").status == 2
    assert answer(save("Pay\n1\n"), "--party A --allow-col pay").status == 0


def test_a_site_is_told_of_dates_as_dates(study, visits):
    asked = "histogram --value-col at --bins 2024-01..2024-03 --site-col s --alpha 1"
    said = study(asked, ["A"], "--protects row")(visits, "--party A")
    assert "between 2024-01-01 and 2024-04-01" in " ".join(said.err.split())


def test_a_study_groups_by_two_units_of_one_column(study, visits):
    asked = "count --by at:weekday --by at:hour --site-col s --alpha 1"
    said = study(asked, ["A"], "--protects row")(visits, "--party A --allow-col at")
    assert (said.status, "by 'at:hour':" in " ".join(said.err.split())) == (0, True)
