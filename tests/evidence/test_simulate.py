import math

import numpy as np
import pytest

from dpcli.cli.simulate import SIMULATED
from dpcli.core.models import Model
from dpcli.evidence.experiment import parse_experiment
from dpcli.evidence.simulate import simulate


@pytest.fixture
def results(cli):
    return lambda line: cli("simulate --seed 1 --format json", line).json["results"]


@pytest.mark.slow
def test_direct_has_the_error_that_its_formula_gives_under_every_model(results):
    users, rows, alpha = 50, 20, 0.5
    # Coins whose mean is uniform within ±0.5.
    sampling = (1 - 1 / 12) / (users * rows)
    one_bit, laplace = 1 / math.tanh(alpha / 2) ** 2 - 2 / 3, 2 * (2 / alpha) ** 2
    # A third of the local units have a third symbol, for no value. Its count scales the mean,
    # and is never taken to be above all units, which cuts off half of its error.
    odds = math.exp(alpha)
    of_count = 3 * (odds + 1) / (odds - 1) ** 2 / 24
    one_bit = one_bit / (2 / 3 + (odds + 1) / (odds + 2) / 3) + of_count
    # Under add-remove: half of the sensitivity, on half of the budget for the sum and the count.
    laplace *= (1 + 1 / 12) / 2
    noise = {
        "none": 0,
        "item-ldp": one_bit / (users * rows),
        "user-ldp": one_bit / users,
        "item-cdp": laplace / (users * rows) ** 2,
        "user-cdp": laplace / users**2,
        "federated": laplace / (users * rows**2),
    }
    found = results(f"-n {users} -T {rows} --alpha {alpha} --method direct --repeats 200")
    assert [each["model"] for each in found] == list(Model)
    for each in found:
        assert each["mse"] == pytest.approx(sampling + noise[each["model"]], rel=0.3), each
        assert (each["method"], each["approximation"]) == ("direct", None)
    assert found[2]["rate"] == pytest.approx(1 / (users * rows * alpha**2))


@pytest.mark.slow
@pytest.mark.parametrize("correlation", [0.2, 1])
def test_dependent_rows_raise_the_sampling_error_under_every_model(results, correlation):
    sampling = (1 - 1 / 12) * (1 + 29 * correlation) / (20 * 30)
    line = f"-n 20 -T 30 --alpha 100 --correlation {correlation} --method direct --repeats 100"
    for each in results(line):
        assert each["mse"] == pytest.approx(sampling, rel=0.4), each


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem", ["density -n 30 --model none", "sparse-mean -d 8 --model none", "regress -d 2"]
)
def test_dependent_rows_put_a_floor_under_other_problems(results, problem):
    line = f"{problem} -T 1e6 --repeats 3 --correlation"
    (apart,), (alike,) = results(f"{line} 0"), results(f"{line} 0.1")
    assert alike["mse"] > 100 * apart["mse"]


def test_methods_are_compared_side_by_side(cli):
    line = "simulate -n 3000 -T 1e4 --model none,user-ldp --method direct,two-stage --repeats 5"
    exact, direct, staged = cli(line, "--seed 1 --format json").json["results"]
    assert [each["method"] for each in (direct, staged)] == ["direct", "two-stage"]
    assert exact["privacy_error"] < 1e-9 < staged["privacy_error"] < direct["privacy_error"] / 4
    assert cli(line, "--format plain").out.splitlines()[2].endswith("\ttwo-stage")


@pytest.mark.slow
def test_user_ldp_error_falls_as_one_over_the_rows(results):
    found = results("-n 5000 -T 10,10000 --model user-ldp --repeats 20")
    assert math.log10(found[1]["mse"] / found[0]["mse"]) / 3 == pytest.approx(-1, abs=0.25)


def test_with_few_users_the_error_stops_falling(results):
    few, many, endless = results("-n 900 -T 100,1e12,inf --model user-ldp --method vote")
    assert many["mse"] < few["mse"] / 100
    assert endless["mse"] == pytest.approx(many["mse"], rel=0.9)
    assert endless["rows_per_user"] == "inf"
    assert endless["approximation"] == "run at T = 1e+15"


@pytest.mark.slow
def test_a_trillion_rows_are_never_drawn(results):
    found = {each["model"]: each for each in results("-n 1000 -T 1e9 --method direct --repeats 30")}
    for model in ("none", "item-cdp", "federated"):
        assert 0.4e-12 < found[model]["mse"] < 2e-12
        assert found[model]["approximation"] is None
    assert 2e-12 < found["item-ldp"]["mse"] < 10e-12
    assert "scaled along the rate" in found["item-ldp"]["approximation"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        "mean -d 3 --model item-cdp -T 1,1e6",
        "mean -d 12 --ball box --model federated -n 10 --delta 1e-6 -T 100,1e8",
        "sparse-mean -d 20 --model none -T 1,1e6",
        "density -n 50 --model none -T 1,1e6",
        "curve -T 100,1e8",
        "transfer-mean -T 100,1e8",
        "regress -d 2 -T 100,1e8",
        "sparse-regress -d 12 -s 2 -T 100,1e8",
    ],
)
def test_each_problem_is_measured_against_its_true_value(results, problem):
    small, large = results(f"{problem} --repeats 3")
    assert 0 < large["mse"] < min(small["mse"] / 1000, 1e-6)
    assert large["mse"] < 100 * large["rate"]


@pytest.mark.slow
@pytest.mark.parametrize("problem", SIMULATED)
def test_each_problem_runs_at_the_smallest_sizes(results, problem):
    for rows in ("1", "2 --correlation 0.9"):
        found = results(f"{problem} -n 1 -T {rows} --repeats 1")
        assert all(0 <= each["mse"] < math.inf for each in found)


def test_sources_that_are_far_off_stop_helping(results):
    (near,), (far,) = (results(f"transfer-mean -n 30 -T 1e4 --shift {h}") for h in (0, 0.5))
    assert far["mse"] > 1.5 * near["mse"]
    assert far["mse"] == pytest.approx(1e-4, rel=0.7)


def test_lists_give_every_combination_and_a_seed_repeats_them(cli):
    line = "simulate -n 1e2,200 -T 1,5 --alpha 1,2 --model user-cdp,none --repeats 2 --format plain"
    out = cli(line, "--seed 3").out
    assert len({tuple(row.split("\t")[:4]) for row in out.splitlines()}) == 16
    assert out == cli(line, "--seed 3").out != cli(line).out


@pytest.mark.slow
def test_the_table_fits_and_marks_approximations(cli):
    out = cli("simulate -n 100,1e5 -T 1,1e9 --alpha 0.5,1 --method direct --repeats 1").out
    assert max(map(len, out.splitlines())) <= 80
    assert "* item-ldp was run on 50,000 rows" in out


def test_the_plot_names_its_lines(cli, tmp_path):
    path = tmp_path / "error.svg"
    assert cli("simulate -n 50 -T 1,inf --method direct --repeats 1 --plot", path).status == 0
    drawn = path.read_text("utf-8")
    assert all(word in drawn for word in [*Model, "minimax rate", "from a smaller run"])
    assert "mathdefault" not in drawn


def test_progress_reaches_its_end():
    shares = []
    simulate(
        parse_experiment("mean", "auto", "none", {"rows_per_user": "1,2"}), 2, 0, shares.append
    )
    assert shares == list(np.arange(1, 5) / 4)


@pytest.mark.parametrize(
    ("wrong", "remedy"),
    [
        ("cover", "vote"),
        ("-n 10,x", "--users"),
        ("-T 2.5", "whole"),
        ("-n 1e9", "Lower -n"),
        ("--alpha 1e9", "--alpha"),
        ("--repeats 0", "--repeats"),
        ("--shift 1", "no effect"),
        ("regress --method direct", "Drop --method"),
        ("regress --model user-ldp", "federated"),
        ("sparse-mean -d 3 -s 4", "--sparsity"),
        ("--model none --method vote", "no noise"),
        ("--model user-ldp --delta 1e-6", "--delta"),
        ("--plot error.txt", "PNG or SVG"),
    ],
)
def test_wrong_options_are_refused(cli, wrong, remedy):
    outcome = cli("simulate", wrong)
    assert (outcome.status, outcome.out) == (2, "")
    assert remedy in outcome.err
