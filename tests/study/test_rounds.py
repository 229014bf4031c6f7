"""A study announces its rounds, and keeps to them."""

import json
import re

import numpy as np
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("repeatable")]
IDS = [f"u{user:03}" for user in range(500)]
VALUES = np.random.default_rng(0).normal(30, 1, len(IDS))


@pytest.fixture
def users(write_table):
    return write_table({"id": IDS, "x": VALUES})


@pytest.mark.parametrize(
    ("options", "announced"),
    [
        ("--bounds 0:100 --rounds 1", 1),
        ("--bounds 0:100 --rounds 3", 3),
        ("--bounds 0:100 --method direct", 1),
        ("--bounds 0:100 --rounds 3 --population", 3),
        ("--bounds 0:100", None),
        ("--rounds 5", 5),
    ],
)
def test_local_users_are_asked_no_more_than_was_announced(trial, users, options, announced):
    opened = trial.open(f"mean --value-col x --alpha 4 {options}", IDS, "--alpha 4")
    announced = announced or opened["rounds_at_most"]
    (found,) = trial.finish(users)["estimates"]
    assert trial.status()["round"] <= trial.status()["rounds_at_most"] == announced
    assert found["estimate"] == pytest.approx(VALUES.mean(), abs=3 if announced == 1 else 0.7)


def test_three_sites_with_bounds_are_asked_few_times(trial, write_table):
    table = write_table({"site": list("abc") * 5000, "x": np.tile(VALUES, 30)})
    options = "mean --model federated --value-col x --bounds 0:1000 --alpha 1"
    announced = trial.open(options, "abc")["rounds_at_most"]
    (found,) = trial.finish(table, "--party-col site")["estimates"]
    assert trial.status()["round"] <= announced <= 3
    assert found["estimate"] == pytest.approx(VALUES.mean(), abs=1)


@pytest.mark.parametrize(
    "options",
    [
        "--value-col x",
        "--bounds 0:9",
        "--value-col x --bounds 0:9 --method adaptive",
        "--value-col x --bounds 0:9 --model federated --neighbours replace",
    ],
)
def test_too_few_rounds_are_refused_with_the_least(trial, options):
    refused = trial.try_open(f"mean --alpha 4 {options} --rounds 1", IDS)
    assert (refused.status, trial.folder.exists()) == (2, False)
    least = int(re.search(r"--rounds (\d+) or more", refused.err)[1])
    assert trial.try_open(f"mean --alpha 4 {options} --rounds {least - 1}", IDS).status == 2
    assert trial.open(f"mean --alpha 4 {options} --rounds {least}", IDS)["round"] == 1


def test_public_data_makes_one_round_enough_and_stays_out_of_the_folder(trial, users, write_table):
    known = np.random.default_rng(1).normal(30, 1, 30)
    public = write_table({"id": [f"volunteer{at}" for at in range(30)], "x": known}, "known.csv")
    trial.open(f"mean --value-col x --alpha 1 --rounds 1 --public-data {public}", IDS)
    public.unlink()
    release = trial.finish(users)
    assert release["estimates"][0]["estimate"] == pytest.approx(VALUES.mean(), abs=0.7)
    assert any("treated as public" in note for note in release["notes"])
    kept = json.dumps(trial.read("study.json"))
    assert not any(text in kept for text in ("volunteer", "known.csv", *map(str, known)))


@pytest.mark.parametrize(
    ("options", "announced"),
    [
        ("density --value-col x --bounds 0:100 --rounds 2", 2),
        ("count --cap 1 --rounds 1", 1),
        ("count", None),
    ],
)
def test_other_statistics_keep_to_what_was_announced(trial, users, options, announced):
    opened = trial.open(f"{options} --model user-ldp --alpha 4", IDS, "--alpha 4")
    trial.finish(users)
    assert trial.status()["round"] <= opened["rounds_at_most"]
    assert announced in (None, opened["rounds_at_most"])
