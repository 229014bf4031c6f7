"""A study outlives an upgrade. Rounds are rewritten as another numpy would have written them."""

import json
import math
import shutil
from hashlib import sha256

import numpy as np
import pytest

pytestmark = pytest.mark.usefixtures("repeatable")

MEAN = "mean --value-col x --alpha 2"
SITES = "--model federated --site-col site"
KINDS = {
    "local": (f"{MEAN} --bounds 0:10 --method adaptive", "id"),
    "sites": (f"{MEAN} {SITES} --bounds -500:500 --method adaptive", "site"),
    "quantile": (f"quantile --value-col x --alpha 2 --bounds 0:10 {SITES}", "site"),
}


@pytest.fixture
def begin(trial, write_table):
    def begin(options, column, centre=4):
        ids = {"id": np.arange(600), "site": np.arange(600) % 2}
        values = np.random.default_rng(0).normal(centre, 0.3, 600)
        table = write_table(ids | {"x": values})
        trial.open(options, np.unique(ids[column]), cap="--alpha 2")
        return (table, f"--party-col {column}"), values.mean()

    return begin


def moved(value, move):
    if isinstance(value, dict):
        return {key: moved(each, move) for key, each in value.items()}
    if isinstance(value, list):
        return [moved(each, move) for each in value]
    return move(value) if isinstance(value, float) else value


def seal(message):
    fields = {key: each for key, each in message.items() if key not in ("format", "checksum")}
    return message | {"checksum": sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()}


def rewrite(trial, move, sealed=True, queries=slice(None), number=None):
    """Move every float in the steps of a round, by default the open one. False if it has none."""
    name = f"round-{number or trial.status()['round']:03}.json"
    message = trial.read(name)
    for query in message["queries"][queries]:
        query["summary"] = moved(query["summary"], move)
    if message == trial.read(name):
        return False
    trial.write(name, seal(message) if sealed else message)
    return True


def codes(release):
    return {each["code"] for each in release["warnings"]} & {"restarted", "unused-answers"}


def copy_of(trial, name):
    other = type(trial)(trial.cli, trial.root / name)
    shutil.copytree(trial.folder, other.folder)
    shutil.copy(trial.ledger, other.ledger)
    return other


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_other_last_bits_in_every_round_change_nothing(trial, begin, kind):
    party, mean = begin(*KINDS[kind])
    rewritten, record = 0, {}
    while "schema" not in record:
        rewritten += rewrite(trial, lambda x: x and math.nextafter(x, math.inf))
        assert trial.answer(*party).json["answered"]
        record = trial.next().json
    assert rewritten > 1
    assert not codes(record)
    assert record["estimates"][0]["estimate"] == pytest.approx(mean, abs=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["local", "sites"])
def test_another_choice_in_any_round_ends_in_a_true_interval_and_a_warning(trial, begin, kind):
    party, mean = begin(*KINDS[kind])
    seen, record = set(), {}
    while "schema" not in record:
        upgraded = copy_of(trial, f"at {trial.status()['round']}")
        if rewrite(upgraded, lambda x: x * 1.02):
            release = upgraded.finish(*party)
            low, high = release["estimates"][0]["interval"]
            assert low - 0.1 <= mean <= high + 0.1
            assert codes(release)
            assert upgraded.spent() <= 2
            seen |= codes(release)
        assert trial.answer(*party).json["answered"]
        record = trial.next().json
    assert seen == {"restarted", "unused-answers"}


def test_the_answers_to_the_questions_that_agree_are_kept(trial, write_table):
    table = write_table({"id": range(200), "x": [2] * 200, "y": [8] * 200})
    trial.open(
        "mean --value-col x --value-col y --bounds 0:10 --alpha 1 --method direct", range(200)
    )
    rewrite(trial, lambda x: x + 1, queries=slice(1, None))
    release = trial.finish(table)
    x, y = (each["interval"] for each in release["estimates"])
    assert codes(release) == {"unused-answers"}
    assert x[0] <= 2 <= x[1] < 6
    assert y == [0, 10]


def test_a_zero_may_come_out_as_a_rounding_error(trial, begin):
    party, _ = begin(f"{MEAN} --bounds -5:5 --method direct", "id")
    assert rewrite(trial, lambda x: x or 4e-16)
    assert not codes(trial.finish(*party))


def test_a_shift_is_noticed_in_a_column_that_lies_far_from_zero(trial, begin):
    party, _ = begin(f"{MEAN} --bounds 1e9:1000000010 --method direct", "id", 1e9 + 4)
    rewrite(trial, lambda x: x + 3 * (x > 1e8))
    assert codes(trial.finish(*party))


def test_a_round_of_another_numpy_waits_for_its_answers(trial, begin):
    begin(*KINDS["local"])
    rewrite(trial, lambda x: x + 0.1)
    waiting = trial.next()
    assert waiting.json["round"] == 1
    assert "would ask another round" in waiting.err


@pytest.mark.parametrize("answered", [False, True])
def test_an_edit_by_hand_is_refused(trial, begin, answered):
    party, _ = begin(*KINDS["local"])
    rewrite(trial, lambda x: x + 0.1, sealed=False)
    if answered:
        trial.answer(*party)
    before, refused = trial.snapshot(), trial.next()
    assert (refused.status, trial.snapshot()) == (1, before)


@pytest.mark.slow
def test_another_choice_in_a_round_long_closed_does_not_strand_the_last(trial, begin):
    party, mean = begin(*KINDS["local"])
    while trial.status()["round"] < trial.status()["rounds_at_most"]:
        trial.answer(*party)
        assert "schema" not in trial.next().json
    rewrite(trial, lambda x: x * 1.02, number=2)
    assert trial.next().status == 1
    content = (trial.folder / "round-002.json").read_bytes()
    closing = trial.read("closed-002.json") | {"digest": sha256(content).hexdigest()}
    trial.write("closed-002.json", seal(closing))
    release = trial.finish(*party)
    low, high = release["estimates"][0]["interval"]
    assert low <= mean <= high
    assert codes(release) == {"unused-answers"}
