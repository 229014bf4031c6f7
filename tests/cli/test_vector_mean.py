"""`dpcli mean` of several columns, on a ball, and by vote."""

import numpy as np
import pytest

MEANS = {"a": 0.4, "b": -0.3, "c": 0.0, "d": 0.1}
LOCAL = "--user-col id --alpha 1 --model user-ldp"
MODELS = ["item-ldp", "user-ldp", "item-cdp", "user-cdp", "federated --site-col site"]


@pytest.fixture
def table(write_table):
    def make(users, rows=2, scale=1.0, spread=0.05):
        random, ids = np.random.default_rng(0), np.repeat(np.arange(users), rows)
        values = {
            name: (scale * random.normal(mean, spread, len(ids)).clip(-1, 1)).round(5)
            for name, mean in MEANS.items()
        }
        return write_table({"id": ids, "site": [f"s{each % 3}" for each in ids], **values})

    return make


def assert_near_means(release, scale=1.0):
    assert [each["name"] for each in release["estimates"]] == list(MEANS)
    for each in release["estimates"]:
        error = abs(each["estimate"] - scale * MEANS[each["name"]])
        assert error < 4 * each["std_error"] + 0.003 * scale
        worst, interval = each["worst_case_interval"], each["interval"]
        assert worst[0] <= interval[0] <= each["estimate"] <= interval[1] <= worst[1]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("region", ["--bounds -1:1", "--ball l2 --radius 1"])
def test_every_model_finds_the_means(cli, table, model, region):
    flags = f"--user-col id --alpha 1 --model {model} {region} --seed 1 --format json"
    release = cli("mean", table(3000), flags).json
    assert_near_means(release)
    assert np.median([each["std_error"] for each in release["estimates"]]) < 0.04


def test_without_privacy_rows_are_pulled_into_the_ball(cli, write_table):
    path = write_table({"id": [1, 1, 2], "x": [3, 0, 0], "y": [4, 0.5, -9]})
    release = cli(
        "mean", path, "--user-col id --model none --ball l2 --radius 1 --format json"
    ).json
    # The users' means are (0.3, 0.65) and (0, -1).
    assert [each["estimate"] for each in release["estimates"]] == pytest.approx([0.15, -0.175])
    assert [each["std_error"] for each in release["estimates"]] == pytest.approx([0.15, 0.825])


@pytest.mark.parametrize(("region", "factor"), [("--bounds -1:1", 16), ("--ball l2 --radius 1", 4)])
def test_the_rate_follows_the_region(cli, table, region, factor):
    release = cli("mean", table(500), LOCAL, region, "--rows-per-user 2 --format json").json
    assert release["minimax"]["rate"] == pytest.approx(factor / 1000)


@pytest.mark.slow
@pytest.mark.parametrize(("users", "shared"), [(1800, True), (6000, False)])
def test_ranges_are_found_privately(cli, table, users, shared):
    flags = f"{LOCAL} --seed 1 --format json"
    release = cli("mean", table(users, 1, scale=1000), flags).json
    assert_near_means(release, scale=1000)
    assert any("share one range" in note for note in release["notes"]) == shared


def test_each_column_has_its_own_bounds(cli, table):
    flags = "--user-col id --alpha 1 --model user-cdp --bounds -1:1 --bounds a=0:0.2 --seed 1"
    first, second, *_ = cli("mean", table(3000), flags, "--format json").json["estimates"]
    assert (first["bounds"], second["bounds"]) == ([0, 0.2], [-1, 1])
    assert first["estimate"] == pytest.approx(0.2, abs=0.005)


def test_the_vote_is_sharp_when_users_know_the_answer(cli, write_table):
    path = write_table({"id": range(2000), "x": [0.3137] * 2000})
    flags = f"{LOCAL} --bounds -1:1 --method vote --rows-per-user 100000000"
    for seed in range(5):
        release = cli("mean", path, flags, f"--seed {seed} --format json").json
        assert release["method"] == "vote"
        assert release["estimates"][0]["estimate"] == pytest.approx(0.3137, abs=0.002)


def test_a_vote_among_users_who_differ_warns_and_claims_nothing(cli, table):
    flags = f"{LOCAL} --bounds -1:1 --method vote --rows-per-user 1e6 --value-col a"
    release = cli("mean", table(2000, 1, spread=0.3), flags, "--seed 1 --format json").json
    assert release["estimates"][0]["interval"] == pytest.approx([-1, 1])
    assert any("no cell clearly won" in note for note in release["notes"])


def test_a_cover_too_large_to_count_is_refused(cli, write_table):
    path = write_table({"id": range(9), **{f"x{index}": [0] * 9 for index in range(30)}})
    outcome = cli("mean", path, f"{LOCAL} --bounds -1:1 --method vote")
    assert (outcome.status, outcome.out) == (2, "")
    assert "--method adaptive" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--ball l2", "--radius"),
        ("--radius 1", "--ball l2"),
        ("--ball l1 --radius 1", "--ball"),
        ("--ball l2 --radius 0", "--radius"),
        ("--ball l2 --radius inf", "--radius"),
        ("--ball l2 --radius nan", "--radius"),
        ("--ball l2 --radius 1 --bounds 0:1", "--bounds"),
    ],
)
def test_a_wrong_ball_is_refused(cli, table, flags, named):
    outcome = cli("mean", table(5), "--user-col id --alpha 1", flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert named in outcome.err
