"""The collector trusts no report, and can be stopped at any point."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from dpcli.core.errors import FileError
from dpcli.study.replay import Standing

MEAN = "mean --value-col x --bounds 0:10 --alpha 1 --method direct"
ADAPTIVE = "mean --value-col x --bounds 0:10 --alpha 1 --method adaptive"


@pytest.fixture
def answered(trial, users):
    """A one-round study that all have answered, and a copy of it that nothing will disturb."""
    ids, table = users
    trial.open(MEAN, ids)
    trial.answer(table)
    clean = trial.another("clean")
    shutil.copytree(trial.folder, clean.folder)
    return clean


@pytest.fixture
def crowd(write_table):
    return write_table({"id": range(500), "x": [3, 4] * 250})


def reasons(trial):
    return {each["file"]: each["reason"].partition(":")[0] for each in trial.status()["set_aside"]}


def test_bad_reports_are_set_aside_by_name_and_change_nothing(trial, answered):
    sound = json.loads(trial.reports()[0].read_text())
    symbols = trial.symbols()
    only = {"u00": sound["answers"]["u00"]}
    planted = {
        "z-copy": ("repeated", sound),
        "other": ("foreign", sound | {"study": "0" * 32}),
        "early": ("foreign", sound | {"round": 2}),
        "altered": ("foreign", sound | {"digest": "0"}),
        "stranger": ("foreign", sound | {"answers": {"../nobody": [[1]]}}),
        "newer": ("malformed", sound | {"format": 3}),
        "list": ("malformed", [only]),
        "nan": ("malformed", sound | {"answers": {"u00": [[float("nan")]]}}),
    }
    for at, answer in enumerate(
        [[[symbols]], [[-1]], [[0.5]], [[True]], [[0, 1]], [[0], [0]], [0], 0]
    ):
        planted[f"range{at}"] = ("out of range", sound | {"answers": {"u00": answer}})
    for name, (_, message) in planted.items():
        trial.write(f"reports/{name}", message)
    raw = {"cut": b'{"format": 1, "stu', "deep": b"[" * 10**5, "\x1b[2Jbinary": b"\xff\xfe\0"}
    for name, content in raw.items():
        (trial.folder / "reports" / name).write_bytes(content)
    (trial.folder / "reports" / "folder").mkdir()
    expected = {name: reason for name, (reason, _) in planted.items()}
    expected |= dict.fromkeys([*raw, "folder"], "malformed")
    assert (reasons(trial), trial.status()["waiting"]) == (expected, 0)
    closed = trial.next()
    assert closed.json["estimates"] == answered.next().json["estimates"]
    assert all(name.removeprefix("\x1b") in closed.err for name in expected)
    assert "\x1b" not in closed.err
    assert f"{len(expected)} reports were set aside" in closed.json["notes"][-1]
    assert reasons(trial) == expected


def test_a_party_with_two_different_answers_is_not_counted(trial, answered):
    sound = json.loads(trial.reports()[0].read_text())
    flipped = [[int(sound["answers"]["u07"] == [[0]])]]
    trial.write("reports/second.json", sound | {"answers": {"u07": flipped}})
    assert trial.status()["awaited"] == ["u07"]
    assert trial.next().json["users"] == 39


def test_a_sum_that_no_site_could_send_is_set_aside(trial, sites):
    names, table = sites
    trial.open(f"{MEAN} --model federated --neighbours replace", names)
    trial.answer(table, "--party-col site")
    trial.next()
    trial.answer(table, "--party-col site")
    name = f"reports/{trial.reports()[-1].name}"
    report = trial.read(name)
    report["answers"]["west"][0][0] = 2**60
    trial.write(name, report)
    release = trial.next().json
    assert release["estimand"].endswith("at the sites that answered")
    assert (release["sites"], release["users"]) == (2, 500)
    assert release["estimates"][0]["estimate"] == pytest.approx(5, abs=1)


def test_a_late_report_is_named_and_does_not_close_the_next_round(trial, crowd):
    trial.open(ADAPTIVE, range(500))
    trial.answer(crowd)
    late = trial.reports()[0].rename(trial.root / "late.json")
    assert trial.next().json["round"] == 1
    assert trial.next("--force").json["round"] == 2
    shutil.copy(late, trial.folder / "reports")
    assert trial.next().json["round"] == 2
    assert reasons(trial) == {"late.json": "late"}


def test_damaged_and_stray_files_alone_leave_the_round_open(trial, answered, users):
    (report,) = trial.reports()
    trial.write("reports/other.json", json.loads(report.read_text()) | {"study": "0" * 32})
    report.write_bytes(report.read_bytes()[:100])
    waiting = trial.next()
    assert (waiting.json["done"], waiting.json["waiting"]) == (False, 40)
    assert report.name in waiting.err
    trial.answer(users[1])
    assert trial.next().json["estimates"] == answered.next().json["estimates"]


def test_an_option_that_the_columns_show_to_be_missing_takes_a_new_study(trial, write_table):
    trial.open("density --bounds 0:9 --alpha 1", ["me"])
    trial.answer(write_table({"x": [1], "y": [2]}), "--party me")
    refused = trial.next()
    assert (refused.status, "open a new study" in refused.err) == (2, True)


def test_the_release_of_another_study_is_not_printed(trial, answered, users):
    trial.next()
    second = trial.another("second")
    second.open(MEAN, users[0])
    shutil.copy(trial.folder / "release.json", second.folder)
    refused = second.next()
    assert (refused.status, refused.out) == (1, "")
    assert "another study" in refused.err


@pytest.mark.slow
@pytest.mark.parametrize("command", ["status", "next"])
def test_a_round_loads_no_library_that_it_can_do_without(trial, crowd, command):
    trial.open(ADAPTIVE, range(500))
    trial.answer(crowd)
    words = [sys.executable, "-X", "importtime", "-m", "dpcli", "study", command, trial.folder]
    result = subprocess.run(words, capture_output=True, text=True, check=True)
    loaded = {row.rpartition("|")[2].strip() for row in result.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"polars", "rich"}


def test_a_study_that_nobody_answers_gives_no_figure(trial, users):
    trial.open(f"{MEAN} --rounds 1", users[0])
    assert "--force" in trial.next().err
    refused = trial.next("--force")
    assert (refused.status, refused.out) == (1, "")
    assert trial.finish(users[1])["users"] == 40


def test_a_refusal_leaves_the_round_open_for_more_reports(trial, sites):
    names, table = sites
    trial.open(f"{MEAN} --model federated --neighbours replace --target west", names)
    assert trial.next("--force").status == 1
    trial.answer(table, "--party-col site --party east")
    assert trial.next().status != 0
    assert trial.finish(table, "--party-col site")["sites"] == 3


def test_reports_that_break_the_estimator_are_refused_with_a_remedy():
    def broken():
        answers = yield
        return 1 / len(answers)

    standing = Standing(conversation := broken(), next(conversation))
    with pytest.raises(FileError, match="contradict"):
        standing.hear(None, {})


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("options", [MEAN, ADAPTIVE])
@pytest.mark.parametrize("writes", [0, 1, 2])
def test_next_stopped_after_any_write_gives_the_same(trial, crowd, monkeypatch, options, writes):
    trial.open(options, range(500))
    trial.answer(crowd)
    whole = trial.another("whole")
    shutil.copytree(trial.folder, whole.folder)
    expected, link, done = whole.next().json, os.link, []

    def dying(*paths):
        if len(done) < writes:
            done.append(link(*paths))
        if len(done) == writes:
            raise Killed

    with monkeypatch.context() as patch:
        patch.setattr(os, "link", dying)
        with pytest.raises(Killed):
            trial.next()
    assert trial.status()["round"] in (1, 2)
    assert [trial.next().json, trial.next().json] == [expected, expected]
    assert trial.snapshot() == whole.snapshot()


@pytest.mark.slow
def test_no_edit_of_the_collectors_files_is_miscounted(trial, crowd):
    trial.open(ADAPTIVE, range(500))
    trial.answer(crowd)
    trial.next()
    trial.answer(crowd)
    edits = {
        "study.json": (b'"alpha": 1.0', b'"alpha": 2.0'),
        "round-001.json": (b'"columns": ["x"]', b'"columns": ["y"]'),
        "round-002.json": (b'"columns": ["x"]', b'"columns": ["y"]'),
        "closed-001.json": (b"[[", b"[[0, "),
    }
    for name, change in edits.items():
        sound = (trial.folder / name).read_bytes()
        for harmed in (sound.replace(*change), sound[:50], b"{}"):
            (trial.folder / name).write_bytes(harmed)
            before, refused = trial.snapshot(), trial.next()
            assert (refused.status, refused.out, trial.snapshot()) == (1, "", before), name
        (trial.folder / name).write_bytes(sound.replace(b"\n", b"\r\n"))
    assert trial.next().status == 0
    assert trial.status()["set_aside"] == []


def test_next_writes_a_lost_round_again(trial, answered):
    (trial.folder / "round-001.json").unlink()
    assert trial.next().json["waiting"] == 0
    assert trial.snapshot() == answered.snapshot()


def test_a_finished_study_prints_its_release_and_asks_nothing(trial, answered, users):
    release = trial.next().json
    status = trial.status()
    assert (status["round"], status["done"], status["waiting"]) == (1, True, 0)
    assert trial.answer(users[1]).json["answered"] == 0
    plain = trial.cli("study next", trial.folder, "--format plain").out
    assert float(plain) == release["estimates"][0]["estimate"]
    assert "done\ttrue\n" in trial.cli("study status", trial.folder, "--format plain").out
    stored = trial.read("release.json")
    stored["release"]["users"] = 41
    trial.write("release.json", stored)
    assert trial.next().status == 1
