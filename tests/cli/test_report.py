"""`report`: its plan, its one budget, and what it writes."""

import csv
import io
import json
import math
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from dp_accounting.pld.privacy_loss_mechanism import GaussianPrivacyLoss

import dpcli
from dpcli.statistics import STATISTICS

USERS = 600
TOP = 'user_col = "id"\nalpha = 1\n'
ROWS = {"name": "rows", "command": "count", "by": "g=a,b"}
MEAN = {"name": "mean x", "command": "mean", "value_col": "x", "bounds": "0:10", "weight": 3}


@pytest.fixture
def table(write_table):
    ids, noise = np.repeat(np.arange(USERS), 2), np.random.default_rng(0).normal(0, 0.1, 2 * USERS)
    columns = {"id": ids, "site": ids % 3, "g": np.where(ids % 4, "a", "b"), "t": ids % 10}
    columns["x"] = np.where(ids % 4, 2, 8) + noise.round(2)
    return write_table(columns | {"y": ["" if each % 4 else 1 for each in ids]})


@pytest.fixture
def plan(tmp_path):
    def write(*entries, top=TOP):
        path = tmp_path / "plan.toml"
        for entry in entries:
            top += "[[statistic]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in entry.items())
        path.write_text(top, encoding="utf-8")
        return path

    return write


@pytest.fixture
def ledger(cli, tmp_path):
    assert cli("ledger init", tmp_path / "l.db", "--alpha 1.5 --delta 1e-6").status == 0
    return tmp_path / "l.db"


def spent(cli, ledger):
    return cli("ledger show", ledger, "--format json").json["spent_alpha"]


def counts(number, **more):
    entry = {"command": "count", "of": "users"} | more
    return [entry | {"name": f"count {each}"} for each in range(number)]


def test_the_budget_is_divided_by_weight_and_flags_override_the_plan(cli, plan, table):
    record = cli("report", plan(ROWS, MEAN), table, "--epsilon 2 --format json").json
    assert (record["alpha"], record["neighbours"], record["private"]) == (2, "add-remove", True)
    found = [(each["name"], each["alpha"], each["model"]) for each in record["releases"]]
    assert found == [("rows", 0.5, "user-cdp"), ("mean x", 1.5, "user-cdp")]


EVERY_COMMAND = {
    "count": {"by": "g", "where": "t>=5"},
    "sum": {"value_col": "y", "by": "t=1..9"},
    "mean": {"value_col": "x"},
    "quantile": {"value_col": "t", "by": "g"},
    "histogram": {"value_col": "x", "bins": [0, 5, 10]},
    "sparse-mean": {"key_col": "g", "keys": ["a", "b"]},
    "density": {"value_col": "x", "bounds": "0:10", "points": 5},
    "curve": {"value_col": "x", "time_col": "t", "points": 5},
    "regress": {"value_col": "x", "feature_col": ["t", "g=a,b"]},
    "sd": {"value_col": "x"},
    "variance": {"value_col": "x", "by": "g"},
    "ratio": {"value_col": "x", "per": "t"},
    "correlation": {"value_col": ["x", "t"]},
}


@pytest.mark.slow
def test_each_entry_has_the_figures_that_it_has_alone(table, tmp_path):
    """`y` is mostly blank, which must cost the others no row. Two files must merge."""
    frame, halves = pl.read_csv(table), [tmp_path / "a.csv", tmp_path / "b.csv"]
    frame[:501].write_csv(halves[0])
    frame[501:].write_csv(halves[1])
    entries = [{"name": name, "command": name, **keys} for name, keys in EVERY_COMMAND.items()]
    found = dpcli.report({"statistic": entries}, halves, user_col="id", model="none")
    for name, keys in EVERY_COMMAND.items():
        alone = getattr(dpcli, name.replace("-", "_"))(table, user_col="id", model="none", **keys)
        assert found[name].to_frame().equals(alone.to_frame()), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("privacy", "composition"),
    [
        ({"model": "user-ldp"}, "separate-units"),
        ({"model": "item-ldp"}, "separate-units"),
        ({"model": "item-cdp", "neighbours": "replace"}, "basic"),
        ({"delta": 1e-6}, "zero-concentrated"),
        ({"model": "federated", "site_col": "site", "delta": 1e-6}, "zero-concentrated"),
    ],
)
def test_every_command_keeps_within_its_part(table, privacy, composition):
    assert EVERY_COMMAND.keys() == STATISTICS.keys()
    model = privacy.get("model", "user-cdp")
    entries = [
        {"name": f"{name} {copy}", "command": name, **keys}
        | ({"by": "g=a,b"} if "by" in keys else {})
        for name, keys in EVERY_COMMAND.items()
        for copy in range(2)
        if model in STATISTICS[name].models
    ]
    shared = {"user_col": "id", "bounds": "0:10", "alpha": 1, "seed": 1}
    found = dpcli.report({"statistic": entries}, table, **shared, **privacy)
    assert (found.composition, len(found.releases)) == (composition, len(entries))


def test_keys_at_the_top_hold_for_each_statistic_that_takes_them(cli, plan, table):
    top = 'user_col = "id"\nmodel = "none"\nwhere = "g=a"\nvalue_col = "x"\nbounds = "x=0:1"\n'
    entries = [
        {"name": "n", "command": "count", "where": "t=1"},
        {"name": "x", "command": "mean"},
        {"name": "t", "command": "sum", "value_col": "t", "where": "t=2"},
    ]
    printed = cli("report", plan(*entries, top=top), table, "--format plain").out
    assert [line.split("\t") for line in printed.splitlines()] == [
        ["n", "120.0"],
        ["x", "1.0"],
        ["t", "120.0"],
    ]


@pytest.mark.parametrize(
    ("flaw", "words"),
    [
        ({"bonds": "0:1"}, "no key 'bonds'. Did you mean 'bounds'?"),
        ({"value_col": "nope"}, "value_col: "),
        ({"value_col": 3}, "value_col takes text"),
        ({"bounds": "5:1"}, 'bounds = "5:1" must'),
        ({"weight": 0}, "Try weight = 2."),
        ({"weight": 1e-6}, "weight leaves"),
        ({"alpha": 1}, "alpha holds for the whole report"),
        ({"user_col": "g"}, "user_col holds for the whole report"),
        ({"command": "report"}, "command cannot be"),
        ({"by": "g"}, 'as in by = "g=A,B" or'),
    ],
)
def test_a_flaw_names_its_entry_and_key_and_costs_nothing(cli, plan, table, ledger, flaw, words):
    refused = cli("report", plan(ROWS, MEAN | flaw), table, "--ledger", ledger)
    assert (refused.status, refused.out, spent(cli, ledger)) == (2, "", 0)
    assert refused.err.startswith("Error: Statistic 'mean x': ")
    assert words in refused.err
    assert len(refused.err.splitlines()) <= 2


@pytest.mark.parametrize(
    ("entries", "top", "status", "words"),
    [
        ([], TOP, 2, "[[statistic]]"),
        ([ROWS, ROWS], TOP, 2, "same name"),
        ([ROWS, {"command": "count"}], TOP, 2, "Statistic 2: it has no name"),
        ([ROWS], TOP + "alhpa = 1\n", 2, "Did you mean 'alpha'?"),
        ([ROWS], TOP + "seed = -1\n", 2, "In the plan: seed must"),
        ([ROWS], TOP + "id,secret\n", 1, "line 3"),
    ],
)
def test_a_plan_is_checked_before_the_table_is_opened(cli, plan, entries, top, status, words):
    refused = cli("report", plan(*entries, top=top), "absent.csv")
    assert (refused.status, words in refused.err, "secret" in refused.err) == (status, True, False)


@pytest.mark.parametrize("bounds", ["0:1", "t=0:1"])
def test_bounds_that_no_statistic_uses_are_refused(cli, plan, table, bounds):
    assert cli("report", plan(ROWS, MEAN), table, "--bounds", bounds).status == 2


@pytest.mark.slow
@pytest.mark.parametrize("format", ["table", "json", "csv", "plain"])
def test_one_charge_buys_a_report_that_the_ledger_gives_back(cli, plan, table, ledger, format):
    density = {"name": "d", "command": "density", "value_col": "x", "bounds": "0:10"}
    first = cli("report", plan(ROWS, MEAN, density), table, "--ledger", ledger, "--format", format)
    assert (first.status, "mean x" in first.out, spent(cli, ledger)) == (0, True, 1)
    assert cli("ledger show", ledger, "--run 1 --format", format) == first
    assert "see --run 1" in cli("ledger show", ledger).out


def test_a_plan_past_the_cap_prints_writes_and_spends_nothing(cli, plan, table, ledger, tmp_path):
    out = tmp_path / "out"
    refused = cli("report", plan(ROWS, MEAN), table, "--alpha 1.6 --ledger", ledger, "--out", out)
    assert (refused.status, refused.out, out.exists()) == (3, "", False)
    assert cli("ledger show", ledger, "--format json").json["runs"] == []


def test_a_refusal_after_a_noisy_count_prints_nothing_and_costs_that(cli, plan, table, ledger):
    unbounded = {"name": "open", "command": "mean", "value_col": "x"}
    refused = cli("report", plan(MEAN, unbounded), table, "--alpha 0.01 --ledger", ledger)
    assert (refused.status, refused.out) == (2, "")
    assert "Statistic 'open'" in refused.err
    assert 0 < spent(cli, ledger) < 0.01


def test_a_failed_search_wastes_no_budget_of_the_other_statistics(cli, plan, table, ledger):
    unbounded = {"name": "open", "command": "mean", "value_col": "x"}
    entries = plan(*counts(1, weight=99), unbounded)
    assert cli("report", entries, table, "--model user-cdp --ledger", ledger).status == 2
    assert 0 < spent(cli, ledger) <= 0.01


def test_with_sites_and_no_model_a_user_at_two_sites_is_refused(cli, plan, write_table):
    def run(last_site, model=""):
        table = write_table({"id": [1, 2, 1], "site": ["a", "b", last_site]})
        return cli("report", plan(*counts(1)), table, "--site-col site --format json", model)

    assert run("a").json["releases"][0]["protects"] == "all rows of one user"
    assert (run("b").status, run("b").out) == (2, "")
    assert run("b", "--model federated").json["protects"] == "one user's rows at one site"


def test_a_dry_run_shows_the_division_and_leaves_no_trace(cli, plan, table, ledger, tmp_path):
    call = (
        "report",
        plan(ROWS, MEAN),
        table,
        "--dry-run --out",
        tmp_path / "o",
        "--ledger",
        ledger,
    )
    record = cli(*call, "--format json").json
    assert [each["alpha"] for each in record["division"]] == [0.25, 0.75]
    assert "α = 0.75" in cli(*call).out
    assert cli(*call, "--format csv").out.splitlines()[1] == "rows,count,1.0,0.25,0.25,0,"
    assert (record["releases"], spent(cli, ledger), (tmp_path / "o").exists()) == ([], 0, False)
    assert cli(*call, "--alpha 2").status == 3


def test_the_folder_is_whole_and_never_overwritten(cli, plan, table, ledger, tmp_path):
    out, odd = tmp_path / "new" / "out", ROWS | {"where": "g!=<b>|[x](y)"}
    call = ("report", plan(odd, MEAN), table, "--alpha 0.5 --ledger", ledger, "--out", out)
    record = cli(*call, "--format json").json
    files = {each.name: each.read_text(encoding="utf-8") for each in out.iterdir()}
    assert files.keys() == {"rows.csv", "mean x.csv", "report.json", "methods.md", "report.html"}
    assert json.loads(files["report.json"]) == record
    (row,) = csv.DictReader(io.StringIO(files["mean x.csv"]))
    assert float(row["estimate"]) == record["releases"][1]["estimates"][0]["estimate"]
    for words in ("α = 0.5", "all rows of one user", "95%", r"\<b>\|\[x\](y)"):
        assert words in files["methods.md"]
    assert " --" not in files["methods.md"]
    assert (cli(*call).status, spent(cli, ledger)) == (1, 0.5)
    assert (cli(*call[:-1], table / "below").status, spent(cli, ledger)) == (1, 0.5)


def test_the_methods_of_a_seeded_report_promise_nothing(plan, table, tmp_path):
    dpcli.report(plan(ROWS), table, seed=1, out=tmp_path / "out")
    text = (tmp_path / "out" / "methods.md").read_text(encoding="utf-8")
    assert ("not private" in text, "differentially private" in text) == (True, False)


@pytest.mark.parametrize("name", ["../up", "/tmp/a", "a\\b", ".a", "-a", "nul", "ROWS", "a" * 300])
def test_a_name_that_suits_no_file_is_refused_only_with_out(cli, plan, table, tmp_path, name):
    call = ("report", plan(ROWS, MEAN | {"name": name}), table, "--dry-run")
    assert (cli(*call).status, cli(*call, "--out", tmp_path / "out").status) == (0, 2)


def test_csv_stacks_the_figures_and_keeps_names_as_text(cli, plan, table):
    printed = cli("report", plan(MEAN | {"name": "=1\x1b"}, ROWS), table, "--format csv").out
    rows = list(csv.reader(io.StringIO(printed)))
    assert [row[:3] for row in rows] == [
        ["statistic", "g", "name"],
        ["'=1\\x1b", "", "x"],
        ["rows", "a", "rows"],
        ["rows", "b", "rows"],
    ]


@pytest.mark.slow
def test_standard_input_serves_every_entry(plan, table):
    command = [sys.executable, "-m", "dpcli", "report", plan(ROWS, MEAN), "-", "--format", "plain"]
    assert len(subprocess.check_output(command, input=table.read_bytes()).splitlines()) == 3


@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
def test_no_exact_size_is_public(plan, table, neighbours):
    found = dpcli.report(plan(ROWS, MEAN), table, neighbours=neighbours)
    assert found.public == ["columns"]
    assert {each.neighbours for each in found.releases} == {neighbours}


def test_a_local_report_divides_the_users_and_not_the_budget(plan, table):
    blanks = MEAN | {"name": "y", "value_col": "y", "weight": 2}
    entries = (*counts(1, where="g=a"), MEAN, blanks)
    found = dpcli.report(plan(*entries), table, model="user-ldp", alpha=8, seed=1)
    assert [(each.alpha, each.steps[0].split()[0]) for each in found.releases] == [
        (8, "100"),
        (8, "300"),
        (8, "200"),
    ]
    for release, truth in zip(found.releases, (450, 3.5, 1), strict=True):
        assert release.estimates[0].estimate == pytest.approx(truth, rel=0.25)
    with pytest.raises(dpcli.UsageError, match="nobody"):
        dpcli.report(plan(ROWS, MEAN | {"weight": 1e4}), table, model="user-ldp")


@pytest.mark.slow
def test_the_noise_of_forty_counts_is_enough_for_one_budget_and_beats_forty(table):
    plan, frame = {"user_col": "id", "statistic": counts(40)}, pl.read_csv(table)
    reports = [dpcli.report(plan, frame, alpha=1, delta=1e-6, seed=seed) for seed in range(25)]
    errors = [each.estimates[0].estimate - USERS for one in reports for each in one.releases]
    noise = float(np.std(errors))
    # Forty Gaussian answers are one with √40 times less noise. An exact accountant judges that.
    assert GaussianPrivacyLoss(noise / math.sqrt(40)).get_delta_for_epsilon(1) <= 1e-6
    assert GaussianPrivacyLoss(0.8 * noise / math.sqrt(40)).get_delta_for_epsilon(1) > 1e-6
    assert noise <= 0.7 * math.sqrt(2) * 40
    assert np.std(np.mean(np.reshape(errors, (25, 40)), axis=1)) < noise / 3  # independent


def test_pooled_entries_print_the_budget_that_they_share(plan, table):
    chooser = ROWS | {"by": "g", "weight": 20}
    found = dpcli.report(plan(*counts(20), chooser), table, delta=1e-6)
    assert found.composition == "zero-concentrated"
    assert {(each.alpha, each.delta) for each in found.releases} == {(0.5, 5e-7)}
    assert [bool(each.rho) for each in found.division] == [True] * 20 + [False]
    assert "shared" in found.releases[0].steps[0]


@pytest.mark.parametrize(("number", "composition"), [(13, "basic"), (14, "zero-concentrated")])
def test_few_entries_are_quieter_apart(plan, table, number, composition):
    found = dpcli.report(plan(*counts(number)), table, delta=1e-6, dry_run=True)
    assert found.composition == composition
