"""Every command reaches, through the folder, what it would on one file."""

import json

import numpy as np
import pytest

from dpcli.study import replay

pytestmark = pytest.mark.usefixtures("repeatable")


def user_table(write_table, means, rows, name="table.csv", keep=slice(None)):
    """`means` is (users, columns). Each user's rows lie evenly around its mean."""
    users = np.arange(len(means))[keep]
    offsets = np.tile(np.linspace(-0.01, 0.01, rows), len(users))
    values = {
        f"x{at}": np.repeat(column, rows) + offsets for at, column in enumerate(means[keep].T)
    }
    return write_table({"id": np.repeat(users, rows), **values}, name)


def estimates(release):
    return {each["name"]: each["estimate"] for each in release["estimates"]}


@pytest.mark.slow
def test_an_adaptive_mean_beats_what_one_round_can_do(trial, write_table):
    means = np.random.default_rng(1).normal(30, 2, (3000, 1))
    trial.open("mean --value-col x0 --bounds 0:100 --alpha 1", range(3000))
    release = trial.finish(user_table(write_table, means, 2))
    (found,) = release["estimates"]
    assert found["std_error"] < 100 / (2 * np.tanh(0.5) * np.sqrt(3000)) / 3
    assert abs(found["estimate"] - means.mean()) < 3 * found["std_error"]
    assert (release["users"], release["private"]) == (3000, True)
    assert trial.spent() == 1


def test_silent_users_widen_the_error_bar_and_are_noted(trial, write_table):
    means = np.random.default_rng(2).normal(50, 5, (2000, 1))
    trial.open("mean --value-col x0 --bounds 0:100 --alpha 1 --method direct", range(2000))
    table = user_table(write_table, means, 2, keep=slice(1400))
    release = trial.finish(table)
    alone = trial.cli(
        "mean",
        table,
        "--user-col id --model user-ldp --bounds 0:100 --alpha 1 --method direct",
        "--seed 0 --format json",
    )
    (found,) = release["estimates"]
    assert found["std_error"] == pytest.approx(alone.json["estimates"][0]["std_error"], rel=0.2)
    assert abs(found["estimate"] - 50) < 3 * found["std_error"]
    assert release["users"] == 1400
    assert "600 of 2,000 parties did not answer" in release["notes"][0]


def test_sites_answer_from_their_own_files_and_are_weighted_by_size(trial, write_table):
    held = {"b": [1.0] * 300, "a": [5.0] * 100, "gone": [9.0] * 50, "é/../z": [8.0] * 600}
    options = "mean --model federated --neighbours replace --value-col x --bounds 0:10 --alpha 50"
    trial.open(options, held, "--alpha 50")
    while not trial.status()["done"]:
        for party in held.keys() - {"gone"}:
            table = write_table({"X": held[party]})
            assert trial.answer(table, ["--party", party]).json["answered"] == 1
        release = trial.next().json
    assert estimates(release)["x"] == pytest.approx((300 + 500 + 4800) / 1000, abs=0.02)
    assert (release["users"], release["sites"], release["protects"]) == (1000, 3, "one row")
    assert "1 of 4 parties did not answer" in release["notes"][0]
    assert {path.name for path in trial.root.iterdir()} == {
        *("study", "ledger.db", "parties.txt", "table.csv")
    }


def test_each_party_in_a_shared_file_answers_with_its_own_rows(trial, write_table):
    values = {"Z": 1, "a": 9, "unlisted": 4, "z": 3, "É": 7, "\U0001f600": 5, "\ue000": 2}
    listed = [*values.keys() - {"unlisted"}, "absent"]
    options = "mean --value-col x --bounds 0:10 --alpha 40 --method direct"
    trial.open(options, listed, "--alpha 40")
    trial.ask_plainly(40, 1001)
    table = write_table({"id": list(values), "x": list(values.values())})
    assert trial.answer(table).json["answered"] == 6
    top = trial.symbols() - 1
    sent = json.loads(trial.reports()[0].read_text())["answers"]
    assert {party: round(answer[0][0] / top * 10) for party, answer in sent.items()} == {
        party: value for party, value in values.items() if party != "unlisted"
    }


def test_columns_come_from_the_parties_when_none_is_named(trial, write_table):
    columns = {"id": range(600), "a": [0.5] * 600, "note": ["text"] * 600, "b": [-0.25] * 600}
    trial.open("mean --bounds -1:1 --alpha 8 --method direct", range(600), "--alpha 8")
    found = estimates(trial.finish(write_table(columns)))
    assert found == pytest.approx({"a": 0.5, "b": -0.25}, abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mean", "sum --bounds 0:10", "quantile --bounds 0:10"])
def test_users_who_answer_alone_tell_privately_which_columns_hold_text(
    trial, write_table, monkeypatch, command
):
    values = np.random.default_rng(0).normal(7, 0.3, 800)
    trial.open(f"{command} --model user-ldp --alpha 6", range(800), "--alpha 6")
    # One file stands for many lone users, who each list their text and have no number there.
    table = write_table({"id": range(800), "town": [""] * 800, "x": values})
    monkeypatch.setattr("dpcli.study.party.offered_columns", lambda *_: ["town", "x"])
    release = trial.finish(table)
    truth = values.sum() if "sum" in command else 7
    assert estimates(release) == pytest.approx({"x": truth}, rel=0.1)
    assert any("Left out" in note and "town" in note for note in release["notes"])
    assert trial.spent() == 6
    assert trial.status()["round"] <= trial.status()["rounds_at_most"]
    (trial.folder / "release.json").unlink()
    monkeypatch.setattr(replay, "_resumed", lambda *_: None)
    assert estimates(trial.next().json) == pytest.approx({"x": truth}, rel=0.1)


def test_two_stage_measures_the_rows_that_nobody_declared(trial, write_table):
    means = np.random.default_rng(3).normal(0.3, 0.05, (600, 1))
    options = "mean --value-col x0 --bounds -1:1 --alpha 3 --method two-stage"
    trial.open(options, range(600), "--alpha 3")
    release = trial.finish(user_table(write_table, means, 64))
    assert 16 <= release["rows_per_user"] <= 256
    assert estimates(release)["x0"] == pytest.approx(means.mean(), abs=0.06)
    assert (release["users"], trial.spent()) == (600, 3)
    assert not any("did not answer" in note for note in release["notes"])


def test_sparse_mean_of_keys_keeps_the_keys_and_not_their_path(trial, write_table):
    keys = trial.root / "keys.txt"
    keys.write_text("\n".join(f"k{key}" for key in range(50)))
    options = ["sparse-mean", "--key-col", "page", "--keys", keys, "--alpha", 4, "--sparsity", 1]
    trial.open([*options, "--rows-per-user", 2], range(800), "--alpha 4")
    keys.unlink()
    assert b"keys.txt" not in b"".join(trial.snapshot().values())
    table = write_table({"id": [*range(800)] * 2, "page": ["k7"] * 800 + ["other"] * 800})
    assert estimates(trial.finish(table)) == pytest.approx({"k7": 0.5}, abs=0.12)


@pytest.mark.slow
def test_density_finds_the_median_and_draws_its_figure(trial, write_table):
    values = np.random.default_rng(4).beta(4, 10, 6000)
    table = write_table({"site": ["a", "b"] * 3000, "x": values})
    options = "density --model federated --value-col x --bounds 0:1 --alpha 1 --quantile 0.5"
    trial.open(options, "ab")
    release = trial.finish(table, "--party-col site")
    assert release["quantiles"][0]["value"] == pytest.approx(np.median(values), abs=0.02)
    figure = trial.root / "density.svg"
    drawn = trial.cli("study next", trial.folder, "--plot", figure)
    assert "federated" in drawn.out
    assert "<svg" in figure.read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
@pytest.mark.parametrize("command", ["density", "mean --target a", "curve --time-col t"])
def test_sites_find_a_range_far_from_zero(trial, write_table, command):
    values = np.random.default_rng(4).normal(1000, 1, 6000)
    table = write_table({"site": ["a", "b"] * 3000, "t": np.arange(6000), "x": values})
    trial.open(f"{command} --model federated --value-col x --alpha 4", "ab", "--alpha 4")
    release = trial.finish(table, "--party-col site")
    if command == "density":
        assert release["bounds"] == pytest.approx([1000, 1000], abs=20)
    else:
        found = release["estimates"] or release["points"]
        middle = found[len(found) // 2]
        assert abs(middle["estimate"] - 1000) < 4 * middle["std_error"] + 0.1 < 20


@pytest.mark.slow
def test_a_density_gains_from_rows_that_nobody_declared(trial, write_table):
    values = np.random.default_rng(4).beta(3, 6, 3000 * 30).round(4)
    table = write_table({"id": np.arange(len(values)) // 30, "x": values})
    trial.open("density --value-col x --bounds 0:1 --alpha 2", range(3000), "--alpha 2")
    release = trial.finish(table)
    x, found = np.array([(each["x"], each["density"]) for each in release["points"]]).T
    # With no ball it is about 0.15.
    assert np.mean((found - 168 * x**2 * (1 - x) ** 5) ** 2) ** 0.5 < 0.1


def test_regress_for_a_target_lists_its_sources(trial, write_table):
    x = np.random.default_rng(5).uniform(-1, 1, 9000)
    site = np.tile(["a", "b", "c"], 3000)
    table = write_table({"site": site, "x": x, "y": np.where(site == "c", -0.5, 0.5) * x})
    options = "regress --value-col y --bounds -1:1 --alpha 4 --delta 1e-6 --target a"
    trial.open(options, "abc", "--alpha 4 --delta 1e-6")
    release = trial.finish(table, "--party-col site")
    assert estimates(release)["x"] == pytest.approx(0.5, abs=0.03)
    assert release["sources_used"] == ["b"]
    assert "(intercept)" in trial.cli("study next", trial.folder).out


@pytest.mark.slow
def test_curve_protects_subjects_at_their_sites(trial, write_table):
    times = np.random.default_rng(6).uniform(0, 1, 12000)
    ids = np.arange(12000) // 4
    table = write_table({"site": ids % 2, "id": ids, "t": times, "y": times - 0.5})
    options = "curve --site-col site --user-col id --time-col t --bounds t=0:1 --bounds -1:1"
    trial.open(f"{options} --alpha 4", "01", "--alpha 4")
    release = trial.finish(table, "--party-col site")
    assert max(abs(each["estimate"] - each["x"] + 0.5) for each in release["points"]) < 0.1
    assert release["protects"] == "one user's rows at one site"
    assert release["rows_per_user"] == pytest.approx(4, abs=4)
    assert trial.spent() <= 4
    assert len(trial.cli("study next", trial.folder, "--format csv").out.splitlines()) == 102


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("mean --value-col x --alpha 1 --seed 1", "--seed"),
        ("mean --value-col x --alpha 1 --separator ;", "study answer"),
        ("mean --value-col x --model none", "user-ldp or federated"),
        ("mean --value-col x --alpha 1 --model user-cdp", "user-ldp or federated"),
        ("mean --value-col x", "--alpha"),
        ("mean --value-col x --alpha 1 --method best", "--method"),
        ("mean --value-col x --alpha 1 --site-col site --target norht", "'north'"),
        ("mean --value-col x --alpha 1 --terms 4", "--terms"),
        ("regress --value-col x --alpha 1 --model user-ldp", "federated"),
        ("regress --value-col x --alpha 1 --user-col id", "--site-col"),
        ("men --alpha 1", "'mean'"),
    ],
)
def test_open_refuses_wrong_options_and_leaves_no_folder(trial, options, named):
    refused = trial.try_open(options, ["north", "south"])
    assert (refused.status, refused.out) == (2, "")
    assert named in refused.err
    assert not trial.folder.exists()


def test_open_never_writes_over_a_study(trial):
    trial.open("mean --value-col x --bounds 0:1 --alpha 1", "ab")
    before = trial.snapshot()
    assert trial.try_open("mean --value-col y --bounds 0:1 --alpha 1", "ab").status == 1
    assert trial.snapshot() == before


def test_open_shows_the_options_of_the_named_command(cli):
    assert "--time-col" in cli("study open mean curve --help").out
    assert "--time-col" not in cli("study open curve mean --help").out
