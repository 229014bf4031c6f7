"""The plans of `rate`: against closed forms, and against studies of the planned size."""

import math

import numpy as np
import polars as pl
import pytest

import dpcli
from benchmarks.harness import releases, rmse

# Of one user, beside those who only say whether they have a value.
# A third of the users have a third symbol, for no value, which makes their answers noisier.
THIRD_SYMBOL = (math.exp(0.5) + 2) / (math.exp(0.5) + 1)
ONE_BIT = (1 / math.tanh(0.25) ** 2 - 2 / 3) / (2 / 3 + 1 / 3 / THIRD_SYMBOL)
# The noise of a sum under add-remove, with that of its count for a mean anywhere in the bounds.
PAIRED = math.sqrt(1 + 1 / 3)
PLAN = "rate --bounds 0:100"


@pytest.fixture
def fewer_runs(monkeypatch):
    monkeypatch.setattr("dpcli.evidence.planning.MOST_RUNS", 90)


@pytest.mark.parametrize(
    ("model", "users"),
    [
        ("user-ldp", (50 / 0.7) ** 2 * ONE_BIT),
        ("item-ldp", (50 / 0.7) ** 2 * ONE_BIT / 10),
        ("user-cdp", PAIRED * 100 / 0.5 / 0.7),
        ("item-cdp", PAIRED * 100 / 0.5 / 0.7 / 10),
        ("federated", (PAIRED * 100 / 0.5 / 0.7 / 10) ** 2),
    ],
)
def test_direct_is_planned_from_its_variance(cli, model, users):
    line = f"{PLAN} --error 0.7 -T 10 --model {model}"
    assert cli(line, "--alpha 0.5 --format json").json["solved"] == {"users": math.ceil(users)}
    assert cli(line, "--alpha 0.5 --format plain").out == f"{math.ceil(users)}\n"
    solved = cli(line, f"-n {math.ceil(users)} --format json").json["solved"]
    assert solved == {"alpha": pytest.approx(0.5, rel=0.02)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "given", "error", "spread"),
    [
        ("user-ldp", {"alpha": 1}, 3, None),
        ("user-ldp", {"users": 300}, 1, None),
        ("item-cdp", {"alpha": 0.3}, 1, None),
        ("federated", {"users": 8, "rows_per_user": 50}, 1, None),
        ("user-ldp", {"alpha": 1}, 0.3, 3),
    ],
)
@pytest.mark.usefixtures("fewer_runs")
def test_a_study_of_the_planned_size_has_the_error(model, given, error, spread):
    report = dpcli.rate(error=error, bounds=(0, 100), model=model, spread=spread, **given)
    users, rows, alpha = (report.sizes[name] for name in ("users", "rows_per_user", "alpha"))
    values = np.random.default_rng(0).normal(40, 15 if spread is None else spread, users * rows)
    table = pl.DataFrame({"id": np.arange(users * rows) // rows, "x": values.clip(0, 100)})
    holder = "site_col" if model == "federated" else "user_col"
    options = {"alpha": alpha, "model": model, holder: "id", "bounds": "0:100"}
    found = releases("mean", table, 120, method=report.plan.method, **options)
    measured = rmse([each.estimates[0].estimate - table["x"].mean() for each in found])
    assert 0.7 * error < measured < 1.35 * error


@pytest.mark.slow
@pytest.mark.usefixtures("fewer_runs")
def test_a_plan_stops_at_the_first_size_that_surely_finds_a_window():
    report = dpcli.rate(error=0.02, bounds=(0, 100), model="user-cdp", spread=0.3, alpha=1)
    # Of 500 users, one noisy count in six is too low for a look. `direct` needs 5,800.
    assert 530 < report.sizes["users"] < 700
    assert report.plan.expected_error <= 0.02


def test_the_expected_error_of_direct_and_the_sampling_error_on_top(cli):
    line = f"{PLAN} -n 400 -T 9 --alpha 0.5 --model user-cdp"
    noise, sampling = PAIRED * 100 / 0.5 / 400, 12 * math.sqrt((1 + 8 / 4) / 9 / 400)
    record = cli(line, "--format json").json
    assert (record["expected_error"], record["total_error"]) == (pytest.approx(noise), None)
    assert "solved" not in record
    assert float(cli(line, "--format plain").out) == record["expected_error"]
    assert "expected_error" in cli(line, "--format csv").out
    line += " --row-spread 12 --correlation 0.25 --method direct"
    assert cli(line, "--format json").json["total_error"] == pytest.approx(
        math.hypot(noise, sampling)
    )
    assert cli(line).out.startswith("Expect an RMSE of 0.577 from 400 users with 9 rows each")


@pytest.mark.slow
def test_a_row_spread_is_the_spread_that_it_implies(cli):
    line = f"{PLAN} -n 2000 --alpha 1 --model user-cdp --format json"
    # 4·√((1 + 15·0.2)/16) = 2
    by_rows = cli(line, "-T 16 --row-spread 4 --correlation 0.2").json
    by_users = cli(line, "--spread 2").json
    assert by_rows["method"] == "adaptive"
    for name in ("spread", "expected_error", "total_error"):
        assert by_rows[name] == pytest.approx(by_users[name])


def test_lists_compare_more_users_with_more_rows(cli):
    line = f"{PLAN} -n 10,20 -T 50,100 --alpha 1 --model federated --row-spread 9"
    line += " --method direct,auto"
    record = cli(line, "--format json").json
    assert record["method"] == ["direct", "auto"] * 4
    assert record["expected_error"] == [row["expected_error"] for row in record["rates"]]
    wanted = [100 * PAIRED / math.sqrt(n) / rows for n in (10, 20) for rows in (50, 100)]
    assert record["expected_error"][::2] == pytest.approx(wanted)
    assert cli(line, "--format plain").out.startswith("10\t50\tdirect\t0.730")
    assert " direct  20  100    0.258  0.327\n" in cli(line).out
    solved = cli(PLAN, "--error 1 -T 10,20 --alpha 1 --model item-cdp --format json").json["solved"]
    assert solved == [{"users": 12}, {"users": 6}]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "correlation"), [("adaptive", 0), ("adaptive", 0.5), ("direct", 0)]
)
def test_the_expected_error_is_what_simulate_measures(cli, method, correlation):
    study = f"-n 600 -T 400 --alpha 1 --model user-cdp --correlation {correlation} --format json"
    study += f" --method {method}"
    plan = cli("rate --bounds -1:1 --row-spread 0.96", study).json
    (found,) = cli("simulate --repeats 120 --seed 1", study).json["results"]
    assert plan["expected_error"] == pytest.approx(found["privacy_error"], rel=0.3)
    assert plan["total_error"] == pytest.approx(found["mse"] ** 0.5, rel=0.3)


def test_a_spread_cannot_help_a_study_that_is_too_small_to_adapt(cli):
    line = f"{PLAN} --error 20 --alpha 1 --model user-ldp --format json"
    planned = cli(line, "--spread 1").json
    assert planned["solved"] == cli(line).json["solved"]
    assert "too little budget" in " ".join(planned["notes"])


def test_the_table_gives_the_answer_and_the_meaning_of_alpha(cli):
    out = cli(PLAN, "--error 1 -n 20 --model user-cdp").out
    assert out.startswith("You need α = 5.78 with 20 users.")
    assert "observer's odds" in out
    assert "weak protection" in out


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("--error 1e-4 -n 10 --model user-cdp", "even α = 20"),
        ("--error 1e-6 --alpha 1 --model user-ldp", "even 10,000,000,000 users"),
        ("--error 1e-6 -n 100 --spread 5 --model user-cdp", "out of reach"),
        ("--error 1 --alpha 1", "private --model"),
        ("--error 1 --alpha 1 --model none", "private --model"),
        ("--error 1 --model user-ldp", "leave out the other"),
        ("--error 1 --alpha 1 -n 5 --model user-ldp", "leave out the other"),
        ("--error 0 --alpha 1 --model user-ldp", "above 0"),
        ("--error 70 --alpha 1 --model user-ldp", "half the width"),
        ("--error 1 --alpha 1 --model user-ldp --spread 70", "half the width"),
        ("--error 1 --alpha 1 --model user-ldp -d 3", "one column"),
        ("--error 1 --alpha 1 --model item-cdp -T inf", "up to 1e10"),
        ("--alpha 1", "Add --error"),
        ("--alpha 1 -n 5", "private --model"),
        ("--alpha 1 -n 5 --model user-ldp --row-spread 70", "half the width"),
        ("--alpha 1 -n 5 --model user-ldp --row-spread 7 --spread 1", "Drop one"),
        ("--alpha 1 -n 5 --model user-ldp --correlation 0.1", "only with --row-spread"),
        ("--alpha 1 -n 5 --model user-ldp --method direct,adaptive", "Add --spread"),
        ("--alpha 1 -n 5 --model user-ldp --spread 1 --method vote", "Choose from"),
    ],
)
def test_a_plan_that_cannot_be_made_says_why(cli, line, why):
    outcome = cli(PLAN, line)
    assert (outcome.status, outcome.out) == (2, "")
    assert why in outcome.err


def test_a_plan_needs_bounds(cli):
    assert "--bounds LO:HI" in cli("rate --error 1 --alpha 1 --model user-ldp").err
