"""`dpcli mean` on one column, as a user or a script meets it."""

import csv
import io
import json
import math
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import dpcli

PRIVATE_MODELS = ["item-ldp", "user-ldp", "item-cdp", "user-cdp", "federated"]
PRIVATE = "--user-col id --bounds 0:10 --alpha 1"


@pytest.fixture
def small(write_table):
    """User means of 2, 6 and 10 (clipped from 25): their mean is 6, and that of the rows is 4.4."""
    return write_table({"id": list("aaabc"), "x": [1, 2, 3, 6, 25]})


@pytest.fixture
def crowd(write_table):
    """3,000 users with 1, 2 or 3 rows, whose means lie around 4."""
    users = np.repeat(np.arange(3000), np.arange(3000) % 3 + 1)
    values = np.random.default_rng(0).normal(4, 0.5, len(users)).round(3)
    return write_table({"id": users, "x": values})


def test_without_privacy_users_weigh_alike_and_rows_are_clipped(cli, small):
    release = cli("mean", small, "--user-col id --bounds 0:10 --model none --format json").json
    (found,) = release["estimates"]
    assert found["estimate"] == 6
    assert found["std_error"] == pytest.approx(4 / math.sqrt(3))
    assert found["interval"] == pytest.approx([-3.9366, 15.9366], abs=1e-4)  # t with 2 degrees
    assert (release["private"], release["users"], release["rows_per_user"]) == (False, 3, 1)


@pytest.mark.parametrize("vast", ["inf", "1e300"])
def test_without_privacy_a_vast_number_needs_bounds(cli, write_table, vast):
    table = write_table({"id": list("aab"), "x": [2, vast, 4]})
    refused = cli("mean", table, "--user-col id --model none")
    assert (refused.status, "--bounds" in refused.err, "infin" in refused.err) == (2, True, False)
    assert (
        cli("mean", table, "--user-col id --model none --bounds 0:10 --format plain").out == "5.0\n"
    )


def test_without_users_rows_weigh_alike(cli, small):
    assert float(cli("mean", small, "--bounds 0:10 --model none --format plain").out) == 4.4


@pytest.mark.parametrize(
    ("model", "expected", "protects"),
    [
        ("item-ldp", 4.4, "one row"),
        ("user-ldp", 6, "all rows of one user"),
        ("item-cdp", 4.4, "one row"),
        ("user-cdp", 6, "all rows of one user"),
        ("federated", 4.4, "one row"),
    ],
)
def test_each_model_estimates_the_mean_of_its_units(cli, small, model, expected, protects):
    line = f"--user-col id --bounds 0:10 --alpha 1e5 --model {model} --format json"
    release = cli("mean", small, line).json
    assert release["estimates"][0]["estimate"] == pytest.approx(expected, abs=0.01)
    assert (release["protects"], release["private"]) == (protects, True)


def test_a_user_at_two_sites_is_two_units(cli, write_table):
    table = write_table({"id": list("aaab"), "site": list("sstt"), "x": [0, 2, 4, 10]})
    line = "--user-col id --site-col site --bounds 0:10 --alpha 1e5 --model federated --format json"
    release = cli("mean", table, line).json
    assert release["estimates"][0]["estimate"] == pytest.approx((1 + 4 + 10) / 3, abs=0.01)
    assert any("spends α at each" in note for note in release["notes"])


def test_the_rate_stands_beside_the_estimate(cli, crowd):
    line = "--user-col id --bounds 0:10 --epsilon 0.5 --model user-ldp --seed 1 --format json"
    release = cli("mean", crowd, line).json
    assert release["rows_per_user"] in (1, 2, 3, 4)
    rate = 1 / (3000 * release["rows_per_user"] * 0.25)
    assert (release["schema"], release["model"], release["alpha"]) == (1, "user-ldp", 0.5)
    assert release["minimax"]["formula"] == "1/(nTα²)"
    assert release["minimax"]["rate"] == pytest.approx(rate)
    assert release["minimax"]["rmse"] == pytest.approx(5 * math.sqrt(rate))


def test_the_formats_and_python_agree(cli, crowd):
    def run(format):
        return cli("mean", crowd, PRIVATE, f"--seed 3 --format {format}")

    record = run("json").json
    (found,) = record["estimates"]
    (row,) = csv.DictReader(io.StringIO(run("csv").out))
    assert float(run("plain").out) == float(row["estimate"]) == found["estimate"]
    assert [float(row["interval_lo"]), float(row["interval_hi"])] == found["interval"]
    for source in (crowd, pl.read_csv(crowd)):
        release = dpcli.mean(source, user_col="id", bounds=(0, 10), alpha=1, seed=3)
        assert release.to_dict() == record


def test_a_seed_is_marked_in_every_format(cli, crowd):
    assert cli("mean", crowd, PRIVATE, "--seed 1 --format json").json["private"] is False
    assert "NOT PRIVATE" in cli("mean", crowd, PRIVATE, "--seed 1").out
    for format in ("plain", "csv"):
        assert "not private" in cli("mean", crowd, PRIVATE, f"--seed 1 --format {format}").err


@pytest.mark.slow
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_noise_is_fresh_without_a_seed(cli, crowd, model):
    runs = [cli("mean", crowd, PRIVATE, f"--model {model} --format plain") for _ in range(2)]
    assert runs[0].out != runs[1].out
    assert runs[0].err == ""


def test_the_table_fits_and_shows_what_matters(cli, crowd):
    table = cli("mean", crowd, PRIVATE).out
    assert max(map(len, table.splitlines())) <= 80
    assert "\x1b" not in table
    for part in ("95% interval", "all rows of one user", "Minimax", "by the rate"):
        assert part in " ".join(table.split())


@pytest.mark.parametrize("name", ["[bold]x", "=1+1", "$x$", "*", "a\x1b[31mb"])
def test_names_stay_text(cli, write_table, name):
    table = write_table({name: [1, 3]})
    shown = name.replace("\x1b", "\\x1b")
    assert shown in cli("mean", table, "--model none").out
    assert cli("mean", table, "--model none --format json").json["estimates"][0]["name"] == name
    cell = cli("mean", table, "--model none --format csv").out.splitlines()[1].split(",")[0]
    assert cell == ("'=1+1" if name == "=1+1" else shown)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        *((f"--user-col id --alpha {bad}", "--alpha") for bad in (0, -1, "nan", "inf", 1e-12, "x")),
        *((f"--user-col id --alpha 1 --bounds {bad}", "--bounds") for bad in ("5:5", "10:0", "7")),
        ("--user-col id --alpha 1 --bounds nan:1", "--bounds"),
        ("--user-col id --alpha 1 --bounds -1e308:1e308", "--bounds"),
        ("--user-col id --alpha 1 --delta 1 --model user-cdp", "--delta"),
        ("--user-col id --alpha 1 --delta 1e-6 --model user-ldp", "--delta"),
        ("--user-col id", "--alpha"),
        ("--alpha 1", "--user-col"),
        ("--alpha 1 --model federated", "--site-col"),
        ("--alpha 1 --model item-ldp --site-col id", "--site-col"),
        ("--alpha 1 --model none", "--alpha"),
        ("--model none --method adaptive", "--method"),
        ("--model none --rows-per-user 3", "--user-col"),
        ("--model none --bounds id=0:1", "--bounds"),
        ("--model none --format xml", "--format"),
        ("--model none --seed -1", "--seed"),
        ("--user-col id --alpha 1 --model user-lpd", "Did you mean 'user-ldp'"),
        ("--user-col id --alpha 1 --method adaptve", "Did you mean 'adaptive'"),
        ("--user-col idd --alpha 1", "Did you mean 'id'"),
    ],
)
def test_wrong_options_are_named(cli, small, line, named):
    outcome = cli("mean", small, line)
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err
    assert len(outcome.err.splitlines()) <= 2


@pytest.mark.slow
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_error_falls_through_extreme_budgets(cli, crowd, model):
    errors = []
    for alpha in (1e-6, 1.01, 20, 1000):
        line = f"--user-col id --bounds 0:10 --alpha {alpha} --model {model} --seed 1 --format json"
        (found,) = cli("mean", crowd, line).json["estimates"]
        assert 0 <= found["estimate"] <= 10
        errors.append(found["std_error"])
    assert errors == sorted(errors, reverse=True)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "direct", "adaptive", "two-stage"])
@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_two_users_get_the_usual_shape_and_a_warning(cli, write_table, model, method):
    table = write_table({"id": ["a", "b"], "x": [1, 3]})
    line = f"--user-col id --bounds 0:10 --alpha 0.01 --rows-per-user 900 --method {method}"
    release = cli("mean", table, line, f"--model {model} --neighbours replace --format json").json
    assert 0 <= release["estimates"][0]["estimate"] <= 10
    assert any("noise dominates" in note for note in release["notes"])


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp", "federated"])
def test_users_who_all_agree(cli, write_table, model):
    table = write_table({"id": range(5000), "x": [3] * 5000})
    line = f"--user-col id --bounds 0:10 --alpha 2 --method adaptive --model {model} --seed 1"
    assert float(cli("mean", table, line, "--format plain").out) == pytest.approx(3, abs=0.3)


@pytest.mark.parametrize("model", PRIVATE_MODELS)
def test_huge_values_do_not_wrap(cli, write_table, model):
    table = write_table({"id": [*range(200)] * 2, "x": [6e18] * 400})
    line = f"--user-col id --bounds 0:7e18 --alpha 30 --model {model} --seed 1 --format plain"
    assert float(cli("mean", table, line).out) == pytest.approx(6e18, rel=0.01)


def test_a_declared_count_hides_the_users_row_counts(cli, write_table):
    few = write_table({"id": [*range(500)], "x": [3] * 500}, "few.csv")
    many = write_table({"id": [*range(500)] * 7, "x": [3] * 3500}, "many.csv")
    line = f"{PRIVATE} --rows-per-user 30 --model user-ldp --seed 1"
    assert cli("mean", few, line) == cli("mean", many, line)


def test_row_models_do_not_count_users(cli, write_table):
    """A row's id is part of the row, so the number of distinct ids is not public."""
    one = write_table({"id": list("aabb"), "x": [1, 2, 3, 4]}, "one.csv")
    other = write_table({"id": list("aabc"), "x": [1, 2, 3, 4]}, "other.csv")
    line = f"{PRIVATE} --model item-cdp --seed 1 --format json"
    assert cli("mean", one, line) == cli("mean", other, line)


@pytest.mark.slow
def test_standard_input_and_a_closed_pipe(small):
    command = [sys.executable, "-m", "dpcli", "mean", "-", "--model", "none", "--format", "json"]
    piped = subprocess.run(command, input=small.read_bytes(), capture_output=True, check=True)
    assert json.loads(piped.stdout)["estimates"][0]["estimate"] == 7.4
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes) as process:
        process.stdout.close()
        process.stdin.write(small.read_bytes())
        process.stdin.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_python_refuses_as_the_command_does(small):
    with pytest.raises(dpcli.UsageError, match="--user-col"):
        dpcli.mean(small, alpha=1)
    with pytest.raises(TypeError, match="alpah"):
        dpcli.mean(small, alpah=1)
