"""`--out` is whole, or plainly is not, however the run ends."""

import errno
import json
import os
import subprocess
import sys
from itertools import count

import pytest

PLAN = "".join(f'[[statistic]]\nname = "{name}"\ncommand = "count"\n' for name in "ab")
FILES = {"a.csv", "b.csv", "report.json", "methods.md", "report.html"}
KILLED_AT_THE_THIRD_FILE = """
import itertools, os
from dpcli.cli.main import main
calls = itertools.count(1)
os.fsync = lambda _: next(calls) == 3 and os._exit(9)
main()
"""


@pytest.fixture
def command(save, tmp_path):
    flags = ["--user-col", "id", "--alpha", "1", "--format", "json", "--out", tmp_path / "out"]
    return ["report", save(PLAN, "plan.toml"), save("id\n1\n2\n"), *flags]


def before_call(monkeypatch, name, number, action):
    real, calls = getattr(os, name), count(1)

    def call(*arguments):
        if next(calls) == number:
            action()
        return real(*arguments)

    monkeypatch.setattr(os, name, call)


def published(tmp_path):
    return {each.name for each in tmp_path.glob("out/*") if each.is_file()}


def kept(tmp_path):
    (record,) = tmp_path.glob("**/unfinished-*/report.json")
    return record


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), OSError(errno.ENOSPC, "")])
@pytest.mark.parametrize(("exists", "call"), [(False, "fsync"), (True, "fsync"), (True, "unlink")])
def test_a_stopped_run_publishes_nothing_and_keeps_the_figures(
    cli, command, tmp_path, monkeypatch, failure, exists, call
):
    def fail():
        raise failure

    if exists:
        (tmp_path / "out").mkdir()
    # Each file of the draft takes two calls of unlink, and each move into the folder one more.
    before_call(monkeypatch, call, 3 if call == "fsync" else 2 * len(FILES) + 3, fail)
    stopped = cli(command)
    assert (stopped.status in (1, 130), published(tmp_path)) == (True, set())
    assert (tmp_path / "out").exists() == exists
    assert str(kept(tmp_path)) in stopped.err
    assert json.loads(kept(tmp_path).read_bytes()) == json.loads(stopped.out)
    assert (cli(command).status, published(tmp_path)) == (0, FILES)


@pytest.mark.slow
def test_a_killed_run_leaves_no_folder_of_that_name(command, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD_FILE, *command], stdout=-1)
    assert (killed.returncode, (tmp_path / "out").exists()) == (9, False)
    assert json.loads(kept(tmp_path).read_bytes()) == json.loads(killed.stdout)


@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_that_appears_meanwhile_stays(cli, command, tmp_path, monkeypatch, has_links):
    def appear():
        (tmp_path / "out").mkdir()
        (tmp_path / "out" / "b.csv").write_text("mine")

    def refuse(*_):
        raise OSError(errno.EPERM, "")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    before_call(monkeypatch, "fsync", 1, appear)
    assert (cli(command).status, published(tmp_path)) == (1, {"b.csv"})
    assert (tmp_path / "out" / "b.csv").read_text() == "mine"
    assert set(os.listdir(kept(tmp_path).parent)) == FILES


def test_a_finished_run_leaves_no_draft(cli, command, tmp_path):
    (tmp_path / "out").mkdir()
    assert (cli(command).status, set(os.listdir(tmp_path / "out"))) == (0, FILES)
