"""What was released keeps working. `pin.py` wrote the files beside this one, once."""

import inspect
import json
import shutil
import tarfile
from pathlib import Path

import pytest

import dpcli
from tests.released.pin import STUDIES, fields, flags

HERE = Path(__file__).parent
PIN = "591bdd6"
OFFERED = json.loads((HERE / f"{PIN}.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    with tarfile.open(HERE / f"{PIN}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def figures(release):
    entries = release["estimates"] or release.get("points", [])
    return {
        each.get("name", place): (each.get("estimate", each.get("density")), each["std_error"])
        for place, each in enumerate(entries)
    }


def resume(cli, kept, folder, name, stop):
    """The release of a kept study, and the one that its own dpcli gave."""
    shutil.copytree(kept / name / stop, folder, dirs_exist_ok=True)
    pinned = json.loads((kept / name / "release.json").read_text())
    party = [
        kept / "table.csv",
        "--party-col",
        pinned["party_col"],
        "--ledger",
        folder / "ledger.db",
    ]
    for _ in range(60):
        answered = cli("study answer", folder / "study", party, "--format json").json
        assert answered["refused"] == 0
        if "schema" in (record := cli("study next", folder / "study", "--format json").json):
            assert cli("study status", folder / "study", "--format json").json["set_aside"] == []
            return record, pinned["release"]
    raise AssertionError("the study does not end")


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_with_its_last_round_answered_gives_the_same_figures(cli, kept, tmp_path, name):
    release, pinned = resume(cli, kept, tmp_path, name, "last")
    assert figures(release) == {
        key: pytest.approx(each, 1e-4) for key, each in figures(pinned).items()
    }


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
@pytest.mark.parametrize("stop", ["first", "middle"])
@pytest.mark.parametrize("name", STUDIES)
def test_a_study_that_was_left_earlier_reaches_its_release(cli, kept, tmp_path, name, stop):
    release, pinned = resume(cli, kept, tmp_path, name, stop)
    new, old = figures(release), figures(pinned)
    shared = new.keys() & old.keys()
    assert shared
    if "points" not in release or release["bounds"] == pinned["bounds"]:
        for key in shared:
            assert abs(new[key][0] - old[key][0]) <= 5 * (new[key][1] + old[key][1]) + 0.05
    spent = cli("ledger show", tmp_path / "ledger.db", "--format json").json["spent_alpha"]
    assert 2 < spent <= 4


def test_the_ledger_gives_back_every_release_and_goes_on_counting(cli, kept, tmp_path):
    ledger = Path(shutil.copy(kept / "runs.db", tmp_path))
    for number, shown in enumerate(json.loads((kept / "runs.json").read_text()), 1):
        again = ("ledger show", ledger, f"--run {number}")
        assert cli(*again, "--format json").json.items() >= json.loads(shown["json"]).items()
        assert cli(*again, "--format csv").out == shown["csv"]
        assert cli(*again, "--format plain").out == shown["plain"]
        assert "all rows of one user" in cli(*again).out
    run = ("mean", kept / "table.csv", "--user-col id --value-col x --bounds 0:10 --ledger", ledger)
    assert cli(*run, "--alpha 4.01").status == 3
    assert cli(*run, "--alpha 4").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(("line", "pinned"), OFFERED["outputs"].items(), ids=OFFERED["outputs"])
def test_every_field_is_still_printed(cli, kept, monkeypatch, line, pinned):
    monkeypatch.chdir(kept)
    assert fields(cli(line, "--format json").json) >= set(pinned["json"])
    assert cli(line, "--format csv").out.splitlines()[0] == pinned["csv"]


@pytest.mark.parametrize(("command", "pinned"), OFFERED["flags"].items(), ids=OFFERED["flags"])
def test_every_flag_is_still_offered(command, pinned):
    assert flags(command) >= set(pinned)


def test_every_name_is_still_exported():
    assert set(dpcli.__all__) >= set(OFFERED["names"])


@pytest.mark.parametrize(("name", "pinned"), OFFERED["functions"].items(), ids=OFFERED["functions"])
def test_every_argument_is_still_taken(name, pinned):
    parameters = inspect.signature(getattr(dpcli, name)).parameters
    assert parameters.keys() >= pinned.keys()
    for argument, place in pinned.items():
        assert place is None or list(parameters)[place] == argument
    required = [each.name for each in parameters.values() if each.default is each.empty]
    assert set(required) <= {"source"}
