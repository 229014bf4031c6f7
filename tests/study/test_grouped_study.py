"""Counts, sums, histograms and means as studies, with `--by` and `--where`."""

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("repeatable")
USERS = 1200
SITES = "--model federated --site-col site --user-col id"
SELECTION = "--by g=a,b --where day=1,2 --alpha 8"
# Of the users that pass, 600 are in group a and hold 2, and 300 are in group b and hold 8.
TRUTH = {
    "count": [600, 300],
    "sum --value-col x": [1200, 2400],
    "histogram --value-col x --bins 0,5,10": [600, 0, 0, 300],
    "mean --value-col x --bounds 0:10": [2, 8],
}


@pytest.fixture
def table(write_table):
    ids = np.arange(USERS)
    in_b = ids % 3 == 0
    columns = {"id": ids, "site": ids % 5 // 3, "day": np.array([1, 2, 2, 3])[ids % 4]}
    return write_table(columns | {"g": np.where(in_b, "b", "a"), "x": np.where(in_b, 8, 2)})


def figures(release):
    return [each["estimate"] for each in release["estimates"]]


def nearly_holds(interval, truth):
    """With room for the one run in twenty whose interval misses."""
    lo, hi = interval
    return abs(truth - (lo + hi) / 2) <= hi - lo


@pytest.mark.slow
@pytest.mark.parametrize("neighbours", ["add-remove", "replace"])
@pytest.mark.parametrize("command", TRUTH)
def test_sites_answer_for_each_group(trial, table, command, neighbours):
    trial.open(f"{command} {SITES} {SELECTION} --neighbours {neighbours}", [0, 1], "--alpha 8")
    release = trial.finish(table, "--party-col site")
    assert figures(release) == pytest.approx(TRUTH[command], abs=0.03 * max(TRUTH[command]))
    assert (release["neighbours"], trial.spent()) == (neighbours, 8)
    assert trial.read("round-001.json")["asks"] == "answers"  # no size is stated


def test_sites_give_margins_shares_and_a_test(trial, table):
    flags = "--by g=a,b --by x=2,8 --margins --percent all --test --cap 2 --alpha 8"
    trial.open(f"count {SITES} {flags}", [0, 1], "--alpha 8")
    release = trial.finish(table, "--party-col site")
    assert figures(release) == pytest.approx([800, 0, 800, 0, 400, 400, 800, 400, 1200], abs=10)
    assert release["estimates"][0]["share"] == pytest.approx(2 / 3, abs=0.01)
    assert release["test"]["p_value"] < 1e-6
    assert trial.spent() == 8


@pytest.mark.slow
@pytest.mark.parametrize("command", TRUTH)
def test_users_answer_whether_or_not_they_pass(trial, table, command):
    trial.open(f"{command} --model user-ldp {SELECTION}", range(USERS), "--alpha 8")
    release = trial.finish(table)
    for found, truth in zip(release["estimates"], TRUTH[command], strict=True):
        assert nearly_holds(found["interval"], truth)
        assert found["std_error"] < 0.25 * max(TRUTH[command])
    assert "silent-parties" not in [each["code"] for each in release["warnings"]]


@pytest.mark.parametrize(("allowed", "refused"), [("x g", "day"), ("x day", "g"), ("x g day", "")])
def test_columns_that_filter_or_group_must_be_allowed_too(trial, table, allowed, refused):
    trial.open(f"sum --value-col x {SITES} {SELECTION}", [0, 1], "--alpha 8")
    flags = " ".join(f"--allow-col {column}" for column in ["id", *allowed.split()])
    outcome = trial.answer(table, f"--party-col site {flags}")
    assert (outcome.status != 0, trial.spent() == 0) == (bool(refused),) * 2
    assert f"'{refused}'" in outcome.err or not refused


def test_a_study_needs_declared_keys(trial):
    outcome = trial.try_open(f"count {SITES} --by g --alpha 1 --delta 1e-6", [0, 1])
    assert outcome.status == 2
    assert "--by" in outcome.err


@pytest.mark.parametrize(
    ("model", "column", "parties"),
    [(SITES, "site", 2), pytest.param("--model user-ldp", "id", USERS, marks=pytest.mark.slow)],
)
def test_a_study_compares_groups(trial, table, model, column, parties):
    options = f"mean --value-col x --bounds 0:10 {model} {SELECTION} --population --baseline a"
    trial.open(options, range(parties), "--alpha 8")
    other = trial.finish(table, f"--party-col {column}")["estimates"][1]
    assert other["difference_interval"][0] > 0
    assert nearly_holds(other["difference_interval"], np.ptp(np.clip([2, 8], *other["bounds"])))
    assert (other["p_value"] < 0.01, trial.spent()) == (True, 8)
