"""A study outlives an upgrade. Rounds are rewritten as another numpy would have written them."""

import math
import shutil
from hashlib import sha256

import numpy as np
import pytest

from dpcli.study import folder, replay
from tests.study.conftest import seal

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


def rewrite(trial, move, sealed=True, number=None):
    """Move every float in the steps of a round, by default the open one. False if it has none."""
    name = f"round-{number or trial.status()['round']:03}.json"
    message = trial.read(name)
    for query in message["queries"]:
        query["summary"] = moved(query["summary"], move)
    if message == trial.read(name):
        return False
    trial.write(name, seal(message) if sealed else message)
    return True


def codes(release):
    return {each["code"] for each in release["warnings"]} & {"restarted", "readout"}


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
@pytest.mark.parametrize(("kind", "most"), [("local", 2), ("sites", 10)])
def test_another_choice_in_any_round_ends_in_a_true_interval(trial, begin, kind, most):
    party, mean = begin(*KINDS[kind])
    seen, record = set(), {}
    while "schema" not in record:
        upgraded = copy_of(trial, f"at {trial.status()['round']}")
        if rewrite(upgraded, lambda x: x * 1.02):
            release = upgraded.finish(*party)
            low, high = release["estimates"][0]["interval"]
            assert low - 0.1 <= mean <= high + 0.1
            assert high - low < most
            assert codes(release)
            assert upgraded.spent() <= 2
            seen |= codes(release)
        assert trial.answer(*party).json["answered"]
        record = trial.next().json
    assert seen == {"restarted", "readout"}


def test_a_readout_names_the_window_that_its_interval_is_for(trial, write_table):
    table = write_table({"id": range(1000), "x": [2, 8] * 500})
    trial.open(f"{MEAN} --bounds 0:10 --rounds 1", range(1000), "--alpha 2")
    trial.ask_plainly(2, 3)
    rewrite(trial, lambda x: 2.0)
    release = trial.finish(table)
    (found,) = release["estimates"]
    assert "counted between 0 and 4" in release["limits"]
    assert 2.7 < found["interval"][0] < 3 < found["interval"][1] < 3.3
    assert found["worst_case_interval"] == [0, 10]


@pytest.mark.parametrize("harm", [None, "{}", "stale"])
def test_a_readout_stands_beside_each_round_and_can_be_lost(trial, begin, monkeypatch, harm):
    party, mean = begin(f"{MEAN} --bounds 0:10 --rounds 1", "id")
    readout = trial.read("readout-001.json")
    if harm == "stale":
        trial.write("readout-001.json", seal(readout | {"round_checksum": "0", "measures": []}))
    elif harm:
        trial.write("readout-001.json", {})
    else:
        monkeypatch.delattr(folder, "measures_of")
    monkeypatch.setattr(replay, "_resumed", lambda *_: None)
    release = trial.finish(*party)
    assert codes(release) == {"readout"}
    assert release["estimates"][0]["estimate"] == pytest.approx(mean, abs=0.6)


def test_answers_that_give_no_figure_leave_the_folder_as_it_is(trial, begin):
    party, _ = begin(f"{MEAN} --bounds 0:10 --rounds 1", "id")
    trial.ask_plainly(2)
    message = trial.read("round-001.json")
    message["queries"][0]["summary"] = [{"type": "Cell", "edges": [5.0]}]
    trial.write("round-001.json", seal(message))
    trial.answer(*party)
    before, refused = trial.snapshot(), trial.next()
    assert (refused.status, refused.out, trial.snapshot()) == (1, "", before)
    assert "23588d7" in refused.err


def test_a_zero_may_come_out_as_a_rounding_error(trial, begin):
    party, _ = begin(f"{MEAN} --bounds -5:5 --method direct", "id")
    assert rewrite(trial, lambda x: x or 4e-16)
    assert not codes(trial.finish(*party))


def test_a_shift_is_noticed_in_a_column_that_lies_far_from_zero(trial, begin):
    party, _ = begin(f"{MEAN} --bounds 1e9:1000000010 --method direct", "id", 1e9 + 4)
    assert rewrite(trial, lambda x: x + 3 * (x > 1e8))
    assert codes(trial.finish(*party))


def test_a_round_of_another_numpy_waits_for_its_answers(trial, begin):
    begin(*KINDS["local"])
    trial.ask_plainly(2)
    waiting = trial.next()
    assert waiting.json["round"] == 1
    assert "would ask another round" in waiting.err


@pytest.mark.parametrize("answered", [False, True])
def test_an_edit_by_hand_is_refused(trial, begin, answered):
    party, _ = begin(f"{MEAN} --bounds 0:10 --rounds 1", "id")
    assert rewrite(trial, lambda x: x + 0.1, sealed=False)
    if answered:
        trial.answer(*party)
    before, refused = trial.snapshot(), trial.next()
    assert (refused.status, trial.snapshot()) == (1, before)


@pytest.mark.slow
def test_another_choice_in_a_round_long_closed_does_not_strand_the_last(trial, begin):
    party, mean = begin(*KINDS["local"])
    while "schema" not in copy_of(trial, f"at {trial.status()['round']}").step(*party):
        trial.step(*party)
    number = next(at for at in range(1, 9) if rewrite(trial, lambda x: x * 1.02, number=at))
    assert trial.next().status == 1
    content = (trial.folder / f"round-{number:03}.json").read_bytes()
    closing = trial.read(f"closed-{number:03}.json") | {"digest": sha256(content).hexdigest()}
    trial.write(f"closed-{number:03}.json", seal(closing))
    release = trial.finish(*party)
    low, high = release["estimates"][0]["interval"]
    assert low - 0.05 <= mean <= high + 0.05 < low + 1
    assert codes(release) == {"readout"}
