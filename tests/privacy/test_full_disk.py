"""A result that is paid for reaches its reader, whatever cannot be stored."""

import errno
import json
import os
import sys

import pytest

import dpcli
from dpcli.privacy import ledger_file

RUN = "--model item-cdp --alpha 1 --format json"
# The release is then longer than the room that is left in the ledger's last page.
KEYS = "key=0..199"
PLAN = {"statistic": [{"name": "n", "command": "count", "by": KEYS}]}


@pytest.fixture
def table(write_table):
    return write_table({"key": range(200)})


@pytest.fixture
def ledger(cli, tmp_path):
    cli("ledger init", tmp_path / "ledger.db", "--alpha 5")
    return tmp_path / "ledger.db"


@pytest.fixture
def full_ledger(ledger, monkeypatch):
    """It cannot grow, so SQLite finds room for a charge and none for a release."""
    connect = ledger_file._connect

    def limited(path):
        database = connect(path)
        database.execute("PRAGMA max_page_count = 1")
        return database

    monkeypatch.setattr(ledger_file, "_connect", limited)
    return ledger


@pytest.fixture
def fill_disk(monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "")

    return lambda: monkeypatch.setattr(os, "fsync", fail)


@pytest.fixture(params=["count", "report"])
def command(request, table, tmp_path):
    (plan := tmp_path / "plan.toml").write_text(
        f'[[statistic]]\nname = "n"\ncommand = "count"\nby = "{KEYS}"'
    )
    return ["report", plan, table] if request.param == "report" else ["count", table, "--by", KEYS]


def figures(record):
    return len(record.get("releases", [record])[0]["estimates"])


def test_a_full_ledger_keeps_the_charge_and_the_release_is_printed(cli, command, full_ledger):
    done = cli(command, RUN, "--ledger", full_ledger)
    assert figures(done.json) == 200
    assert "Run 1 is charged, but the ledger has no copy" in done.err
    (run,) = cli("ledger show", full_ledger, "--format json").json["runs"]
    assert (run["alpha"], run["release"]) == (1, None)


def test_a_charge_that_cannot_be_stored_releases_nothing(cli, command, full_ledger):
    refused = cli(command, RUN, "--ledger", full_ledger, "--label", "long" * 5000)
    assert (refused.status, refused.out) == (1, "")
    assert cli("ledger show", full_ledger, "--format json").json["runs"] == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_with_no_room_for_output_either_it_goes_to_standard_error(cli, command, full_ledger):
    with open("/dev/full", "w") as full, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        done = cli(command, RUN, "--ledger", full_ledger)
    assert (done.status, "ledger holds" in done.err) == (1, False)
    assert figures(json.JSONDecoder().raw_decode(done.err)[0]) == 200


def test_a_folder_that_fails_loses_no_figure(cli, table, ledger, tmp_path, fill_disk):
    (plan := tmp_path / "plan.toml").write_text('[[statistic]]\nname = "n"\ncommand = "count"')
    fill_disk()
    done = cli("report", plan, table, RUN, "--ledger", ledger, "--out", tmp_path / "out")
    assert (done.status, figures(json.loads(done.out)), "no space" in done.err) == (1, 1, True)


@pytest.mark.slow
def test_a_plot_that_fails_loses_no_figure(cli, table, ledger, tmp_path, fill_disk):
    pytest.importorskip("matplotlib.figure")
    fill_disk()
    done = cli("count", table, RUN, "--by key=0,1 --ledger", ledger, "--plot", tmp_path / "a.svg")
    assert (done.status, figures(json.loads(done.out)), "a.svg" in done.err) == (1, 2, True)


def test_python_functions_return_what_was_paid_for(table, full_ledger, tmp_path, fill_disk, caplog):
    fill_disk()
    options = {"model": "item-cdp", "alpha": 1, "ledger": full_ledger}
    assert len(dpcli.count(table, by=KEYS, **options).estimates) == 200
    assert len(dpcli.report(PLAN, table, out=tmp_path / "out", **options)["n"].estimates) == 200
    assert all(each in caplog.text for each in ("Run 1 is", "Run 2 is", "Cannot finish writing"))
