"""What was released keeps working. `pin.py` wrote the files beside this one, once."""

import importlib
import inspect
import json
import math
import pkgutil
import shutil
import sys
import tarfile
from itertools import cycle
from pathlib import Path

import pytest

import dpcli
from dpcli import estimators
from dpcli.study import replay
from tests.released.pin import fields, flags, start_ledger

HERE = Path(__file__).parent
PINS = sorted(path.stem for path in HERE.glob("*.json"))
OFFERED = {pin: json.loads((HERE / f"{pin}.json").read_text(encoding="utf-8")) for pin in PINS}
READ_KEPT_FILES = ("ledger show ", "study status ")


def offered(part):
    """Each thing that was offered, with one release that did, and what each of them pinned."""
    found = {}
    for pin in PINS:
        for name, pinned in OFFERED[pin][part].items():
            key = f"{pin} {name}" if name.startswith(READ_KEPT_FILES) else name
            found[key] = pin, name, [*(found[key][2] if key in found else ()), pinned]
    return [pytest.param(*each, id=key) for key, each in found.items()]


def studies(pin):
    with tarfile.open(HERE / f"{pin}.tar.xz") as archive:
        names = archive.getnames()
    return [f"{pin}/{name[: name.index('/')]}" for name in names if name.endswith("/release.json")]


STUDIES = [name for pin in PINS for name in studies(pin)]
# Going on from an earlier stop takes many rounds, so each study has one of the two. A study that
# two releases kept has both, since they are neighbours in this order.
BY_KIND = sorted(STUDIES, key=lambda name: name.split("/")[::-1])
STOPS = list(zip(BY_KIND, cycle(["first", "middle"])))


@pytest.fixture(scope="session")
def kept(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    for pin in PINS:
        with tarfile.open(HERE / f"{pin}.tar.xz") as archive:
            archive.extractall(folder / pin, filter="data")
    return folder


def estimators_globals():
    modules = [each for name, each in sys.modules.items() if name.startswith("dpcli.estimators.")]
    return [(module, *each) for module in modules for each in vars(module).items()]


def forget_plans():
    for _, _, value in estimators_globals():
        if hasattr(value, "cache_clear"):
            value.cache_clear()


@pytest.fixture
def retuned(monkeypatch):
    """Today's estimators, with every constant 3% lower."""
    for found in pkgutil.walk_packages(estimators.__path__, "dpcli.estimators."):
        importlib.import_module(found.name)
    for module, name, value in estimators_globals():
        if name.isupper() and isinstance(value, float):
            monkeypatch.setattr(module, name, 0.97 * value)
    forget_plans()
    yield
    forget_plans()


def by_key(release):
    found = {
        (each["name"], *(str(each.get(key)) for key in ("group", "q", "bin"))): each
        for each in release["estimates"]
    }
    return found | {round(each["x"], 6): each for each in release.get("points", ())}


def figures(release):
    """Each with its standard error. Smoothing moves a density's heights far, but not its cdf."""
    return {
        key: (each["cdf"], each["cdf_std_error"] + 0.02)
        if "cdf" in each
        else (each["estimate"], each["std_error"])
        for key, each in by_key(release).items()
    }


class Kept:
    """A copy of a study that a release left at some stop, with its parties' ledger."""

    def __init__(self, cli, source, stop, folder):
        shutil.copytree(source / stop, folder, dirs_exist_ok=True)
        pinned = json.loads((source / "release.json").read_text())
        self.cli, self.folder, self.pinned = cli, folder, pinned["release"]
        self.party = [source.parent / "table.csv", "--party-col", pinned["party_col"]]
        # The changelog's step for a ledger that has answered nothing and says nothing.
        self.before = self.ledger()
        if self.before["protects"] is None:
            (folder / "ledger.db").unlink()
            start_ledger(folder)

    def ledger(self):
        return self.cli("ledger show", self.folder / "ledger.db", "--format json").json

    def study(self, action, *words):
        return self.cli("study", action, self.folder / "study", *words, "--format json").json

    def answer(self):
        answered = self.study("answer", self.party, "--ledger", self.folder / "ledger.db")
        assert answered["refused"] == 0
        return answered

    def repeat(self):
        again = self.answer()
        assert (again["alpha"], again["repeated"]) == (0, again["answered"])

    def finish(self):
        """From a round that has been answered."""
        before = {path: path.read_bytes() for path in (self.folder / "study").glob("*.json")}
        for _ in range(60):
            if "schema" in (record := self.study("next")):
                break
            self.answer()
        status = self.study("status")
        assert (status["done"], status["set_aside"]) == (True, [])
        assert all(path.read_bytes() == content for path, content in before.items())
        assert self.cli("study next", self.folder / "study").status == 0
        return record

    def check_agrees(self, release, errors, widening, afresh=False):
        new, old = figures(release), figures(self.pinned)
        # A search may find another range, and a selection other entries.
        if release.get("bounds") == self.pinned.get("bounds") or release["command"] != "density":
            assert new.keys() & old.keys()
        if not any("sparse" in self.pinned[key] for key in ("command", "method")):
            assert len(new) == len(old)
        for key in new.keys() & old.keys():
            (value, error), (pinned, pinned_error) = new[key], old[key]
            assert abs(value - pinned) <= errors * math.hypot(error, pinned_error)
            # A fresh run may doubt its window, and then has the error of the whole bounds.
            lo, hi = by_key(self.pinned)[key].get("worst_case_interval", (0, 0))
            assert error <= max(widening * pinned_error, (hi - lo) / 2 if afresh else 0)


@pytest.mark.slow
@pytest.mark.parametrize("name", STUDIES)
def test_an_answered_study_gives_its_figures_at_no_cost(cli, kept, tmp_path, monkeypatch, name):
    """Whether or not today's estimator would ask the same."""
    study = Kept(cli, kept / name, "last", tmp_path)
    study.repeat()
    study.check_agrees(release := study.finish(), errors=2, widening=3)
    if release["method"] != "readout":
        (tmp_path / "study/release.json").unlink()
        monkeypatch.setattr(replay, "_resumed", lambda *_: None)
        study.check_agrees(study.study("next"), errors=2, widening=3)
    assert study.ledger()["spent_alpha"] == study.before["spent_alpha"]


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
@pytest.mark.parametrize(("name", "stop"), STOPS)
def test_a_study_that_was_left_earlier_reaches_a_release(cli, kept, tmp_path, request, name, stop):
    study = Kept(cli, kept / name, stop, tmp_path)
    if stop == "middle":
        request.getfixturevalue("retuned")
        study.repeat()
    else:
        study.answer()
    study.check_agrees(study.finish(), errors=5, widening=30, afresh=True)
    assert study.ledger()["spent_alpha"] <= 4


@pytest.mark.parametrize("pin", PINS)
def test_the_ledger_gives_back_every_release_and_goes_on_counting(cli, kept, tmp_path, pin):
    ledger = Path(shutil.copy(kept / pin / "runs.db", tmp_path))
    for number, shown in enumerate(json.loads((kept / pin / "runs.json").read_text()), 1):
        again = ("ledger show", ledger, f"--run {number}")
        assert cli(*again, "--format json").json.items() >= json.loads(shown["json"]).items()
        lines = zip(cli(*again, "--format csv").out.split(), shown["csv"].split(), strict=True)
        assert all(starts_with_columns(*each) for each in lines)
        assert cli(*again, "--format plain").out == shown["plain"]
        assert cli(*again).status == 0
    table = kept / pin / "table.csv"
    run = ("mean", table, "--user-col id --value-col x --bounds 0:10 --ledger", ledger)
    assert cli(*run, "--alpha 4.01").status == 3
    assert cli(*run, "--alpha 4").status == 0


def starts_with_columns(line, pinned):
    return f"{line},".startswith(f"{pinned},")


@pytest.mark.slow
@pytest.mark.usefixtures("repeatable")
@pytest.mark.parametrize(("pin", "line", "every"), offered("outputs"))
def test_every_field_is_still_printed(cli, kept, monkeypatch, pin, line, every):
    monkeypatch.chdir(kept / pin)
    printed = fields(cli(line, "--format json").json)
    header = cli(line, "--format csv").out.splitlines()[0]
    # Noise decides whether there is any warning, say, so a field may be null or an empty list.
    filled = {"", "estimates"} | {name.rpartition(".")[0] for name in printed}
    for pinned in every:
        assert {name for name in pinned["json"] if name.rpartition(".")[0] in filled} <= printed
        assert starts_with_columns(header, pinned["csv"])


@pytest.mark.parametrize(("pin", "command", "every"), offered("flags"))
def test_every_flag_is_still_offered(pin, command, every):
    assert flags(command) >= set().union(*every)


@pytest.mark.parametrize("pin", PINS)
def test_every_name_is_still_exported(pin):
    assert set(dpcli.__all__) >= set(OFFERED[pin]["names"])


@pytest.mark.parametrize(("pin", "name", "every"), offered("functions"))
def test_every_argument_is_still_taken(pin, name, every):
    parameters = inspect.signature(getattr(dpcli, name)).parameters
    for argument, place in (each for pinned in every for each in pinned.items()):
        assert argument in parameters
        assert place is None or list(parameters)[place] == argument
    required = [each.name for each in parameters.values() if each.default is each.empty]
    assert set(required) <= {"source", "plan"}
