"""The ledger, through the commands and the Python functions."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import dpcli
from dpcli.privacy import ledger_file
from dpcli.run import engine
from dpcli.statistics import STATISTICS

BY_USER = "--user-col id --value-col x --bounds 0:10 --format json"


@pytest.fixture
def table(write_table):
    ids = [*range(20)] * 2
    return write_table({"id": ids, "home": ids, "site": ["a", "b"] * 20, "x": [7.654321] * 40})


@pytest.fixture
def ledger(cli, tmp_path):
    path = tmp_path / "a b?.db"
    assert cli("ledger init", path, "--alpha 0.3 --delta 1e-6").status == 0
    return path


@pytest.fixture
def spend(cli, table, ledger):
    return lambda *options: cli("mean", table, BY_USER, "--ledger", ledger, *options)


@pytest.fixture
def shown(cli, ledger):
    return lambda: cli("ledger show", ledger, "--format json").json


def test_three_tenths_fit_exactly_and_a_fourth_is_refused(spend, shown):
    releases = [spend("--alpha 0.1").json for _ in range(3)]
    refused = spend("--alpha 0.000001")
    assert (refused.status, refused.out) == (3, "")
    assert "α = 0, δ = 1e-06 left" in refused.err
    record = shown()
    assert (record["alpha"], record["spent_alpha"], record["spent_delta"]) == (0.3, 0.3, 0)
    assert [run["release"] for run in record["runs"]] == releases
    assert record["runs"][0]["exact"] == {"alpha": "1/10", "delta": "0"}
    assert record["runs"][0]["options"]["bounds"] == ["0:10"]


def test_delta_is_capped_too(spend, shown):
    central = "--model user-cdp --alpha 0.1 --delta 6e-7"
    assert spend(central).status == 0
    assert "δ = 4e-07 left" in spend(central).err
    assert shown()["spent_delta"] == 6e-7


@pytest.mark.parametrize("format", ["table", "json", "csv", "plain"])
def test_a_past_release_reads_the_same_for_free(cli, spend, ledger, shown, format):
    first = spend("--alpha 0.3 --format", format)
    again = cli("ledger show", ledger, "--run 1 --format", format)
    assert (again.status, again.out) == (0, first.out)
    assert cli("ledger show", ledger, "--run 2").status == 2
    assert "0.3" in cli("ledger show", ledger, "--format", format).out


def test_a_past_release_keeps_the_fields_of_its_own_kind(cli, table, ledger):
    options = "--model federated --site-col site --target a --value-col x --bounds 0:10 --alpha 0.1"
    first = cli("mean", table, options, "--ledger", ledger)
    assert cli("ledger show", ledger, "--run 1").out == first.out != ""


def test_the_environment_binds_python_callers_and_no_frame_is_stored(ledger, shown, monkeypatch):
    monkeypatch.setenv("DPCLI_LEDGER", str(ledger))
    frame = pl.DataFrame({"id": ["secret", "b"], "x": [7.654321, 2.0]})
    dpcli.mean(frame, user_col="id", bounds=(0, 10), alpha=0.2)
    with pytest.raises(dpcli.BudgetError):
        dpcli.mean(frame, user_col="id", bounds=(0, 10), alpha=0.2)
    assert shown()["spent_alpha"] == 0.2
    assert b"secret" not in ledger.read_bytes()


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("--alpha 0.1 --seed 1", 2),
        ("--model none", 2),
        ("--alpha 0.1 --value-col absent", 2),
        ("--alpha 0.1 --value-col site", 1),
        ("--alpha 0.1 --model federated --site-col site --target c", 2),
    ],
)
def test_a_run_that_fails_before_any_noise_spends_nothing(spend, ledger, options, status):
    before = ledger.read_bytes()
    assert spend(options).status == status
    assert ledger.read_bytes() == before


def test_a_run_that_fails_after_the_noise_has_paid(ledger, shown, write_table):
    def fail(query, answer):
        answer(query)
        raise MemoryError

    statistic = STATISTICS["mean"](model="item-cdp", alpha=0.1, bounds="0:1", ledger=ledger)
    with pytest.raises(MemoryError):
        engine.run(statistic, write_table({"x": [1]}), fail)
    assert [(run["alpha"], run["release"]) for run in shown()["runs"]] == [(0.1, None)]


AT_SITE = "--model federated --site-col site"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "second", "status"),
    [
        ("", "--model user-cdp --user-col ID", 0),
        ("--model item-ldp", "--model federated", 0),
        (AT_SITE, AT_SITE, 0),
        ("", "--model item-cdp", 3),
        ("--model item-ldp", "", 3),
        ("", "--model federated", 3),
        ("", AT_SITE, 3),
        ("", "--user-col home", 3),
        (AT_SITE, "--model federated --site-col home", 3),
    ],
)
def test_only_budgets_that_protect_the_same_thing_add_up(spend, shown, first, second, status):
    assert spend("--alpha 0.1", first).status == 0
    assert spend("--alpha 0.1", second).status == status
    assert shown()["spent_alpha"] == (0.1 if status else 0.2)


def test_the_unit_can_be_fixed_before_the_first_run(cli, table, tmp_path):
    path = tmp_path / "fixed.db"
    assert cli("ledger init", path, "--alpha 1 --protects row --user-col id").status == 2
    assert cli("ledger init", path, "--alpha 1 --user-col home").status == 0
    assert cli("mean", table, BY_USER, "--alpha 1 --ledger", path).status == 3


def _sql(statement):
    def change(path):
        with closing(sqlite3.connect(path)) as database, database:
            database.execute(statement)

    return change


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("id,x\n1,2\n"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "damaged"),
        (_sql("DELETE FROM cap"), "damaged"),
        (_sql("DROP TABLE answers"), "damaged"),
        (_sql("UPDATE runs SET alpha = '-1/10'"), "damaged"),
        (_sql("UPDATE runs SET alpha = 'x'"), "damaged"),
        (_sql("PRAGMA user_version = 4"), "newer"),
    ],
)
def test_a_damaged_or_newer_ledger_is_refused_and_untouched(cli, spend, ledger, harm, named):
    assert spend("--alpha 0.1").status == 0
    harm(ledger)
    before = ledger.read_bytes()
    for refused in (spend("--alpha 0.1"), cli("ledger show", ledger)):
        assert (refused.status, refused.out) == (1, "")
        assert named in refused.err
    assert cli("ledger init", ledger, "--alpha 9").status == 1
    assert ledger.read_bytes() == before


def test_a_missing_ledger_is_not_created(spend, ledger):
    ledger.unlink()
    assert "ledger init" in spend("--alpha 0.1").err
    assert spend("--alpha 0.1 --ledger", [""]).status == 1
    assert not ledger.exists()


# The ledger alone, so that twenty processes start quickly. Each waits until all have started.
CHARGE = """
import os, sys
from fractions import Fraction
from dpcli.core.budget import Budget
from dpcli.core.errors import BudgetError
from dpcli.privacy.ledger import Spend, open_ledger
from dpcli.core.protection import Protection, Unit
print(flush=True), sys.stdin.read()
try:
    with open_ledger(sys.argv[1], write=True) as ledger:
        run = ledger.charge(Spend("mean", {}, Budget(Fraction(1, 10)), Protection(Unit("user"))))
        if sys.argv[2:]:
            ledger.keep_release(run, {"more than the cache holds": "x" * 2**23})
            os._exit(9)
except BudgetError:
    sys.exit(3)
"""


@pytest.mark.slow
def test_of_twenty_processes_exactly_ten_spend_a_tenth(cli, tmp_path):
    path = tmp_path / "shared.db"
    cli("ledger init", path, "--alpha 1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen([sys.executable, "-c", CHARGE, path], **pipes) for _ in range(20)]
    for process in started:
        process.stdout.readline()
    with ThreadPoolExecutor(20) as threads:
        list(threads.map(lambda process: process.communicate(), started))
    assert sorted(process.returncode for process in started) == [0] * 10 + [3] * 10
    assert len(cli("ledger show", path, "--format json").json["runs"]) == 10


def test_a_process_that_dies_while_writing_leaves_the_ledger_as_it_was(ledger, spend, shown):
    assert spend("--alpha 0.1").status == 0
    died = subprocess.run([sys.executable, "-c", CHARGE, ledger, "die"], input=b"", check=False)
    assert died.returncode == 9
    assert ledger.stat().st_size > 2**20
    assert shown()["spent_alpha"] == 0.1
    assert spend("--alpha 0.2").status == 0


def test_the_release_is_in_the_ledger_before_it_is_printed(spend, ledger, monkeypatch):
    stored = []

    def look(_):
        with closing(sqlite3.connect(ledger)) as database:
            stored.extend(database.execute("SELECT alpha FROM runs WHERE release IS NOT NULL"))

    monkeypatch.setattr(sys.stdout, "write", look)
    spend("--alpha 0.1")
    assert stored == [("1/10",)]


def test_a_label_names_its_run_in_every_list(cli, spend, table, ledger):
    spend("--alpha 0.1 --label", ["=May [red]\x1b"])
    spend("--alpha 0.1")
    rows = cli("ledger show", ledger, "--runs --format csv").out.splitlines()
    assert [row.split(",")[7] for row in rows] == ["label", "'=May [red]\\x1b", ""]
    assert "=May [red]\\x1b" in cli("ledger show", ledger).out
    assert cli("ledger show", ledger, "--runs --format json").json["runs"][1]["label"] is None
    assert cli("ledger show", ledger, "--runs --run 1").status == 2
    assert cli("mean", table, BY_USER, "--alpha 1 --label May").status == 2


@pytest.mark.usefixtures("repeatable")
def test_a_noisy_result_keeps_its_digits_and_shows_its_error(cli, table, ledger):
    flags = "--user-col id --value-col x --bounds -500:500 --alpha 0.1 --format json --ledger"
    (each,) = cli("mean", table, flags, ledger).json["estimates"]
    value, error = cli("ledger show", ledger).out.split("x: ")[1].replace(",", "").split("±")
    assert float(value) == pytest.approx(each["estimate"], rel=0.005)
    assert float(error) == pytest.approx(each["std_error"], rel=0.05)


def test_no_ledger_needs_the_optional_parts_of_sqlite(cli, tmp_path, monkeypatch):
    class Lacking(ledger_file._Patient):
        serialize = deserialize = None

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k | {"factory": Lacking}))
    assert cli("ledger init", tmp_path / "new.db", "--alpha 1").status == 0
    assert [path.name for path in tmp_path.iterdir()] == ["new.db"]
    old = shutil.copy(Path(__file__).parents[1] / "study/first_format/ledger.db", tmp_path)
    assert cli("ledger show", [old], "--format json").json["runs"]
