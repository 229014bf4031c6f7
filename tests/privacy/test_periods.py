"""A ledger's cap on each calendar period, under a clock that the test sets."""

import csv
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from dpcli.core.errors import BudgetError, UsageError
from dpcli.privacy import period_cap
from dpcli.run import engine
from dpcli.statistics import STATISTICS
from tests.study.conftest import Trial

MONTHLY = "--alpha 3 --period month --period-alpha 1"
STUDY = "mean --value-col x --bounds 0:10 --method direct --model user-ldp --alpha"


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    def set_to(moment):
        now = datetime.fromisoformat(moment).replace(tzinfo=UTC)
        monkeypatch.setattr(period_cap, "now", lambda: now)

    set_to("2030-03-15")
    return set_to


@pytest.fixture
def table(write_table):
    return write_table({"id": range(8), "x": [5] * 8})


@pytest.fixture
def ledger(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def spend(cli, table, ledger):
    def run(alpha, *more, terms=MONTHLY):
        assert ledger.exists() or cli("ledger init", ledger, terms).status == 0
        return cli("count", table, f"--user-col id --cap 1 --alpha {alpha} --ledger", ledger, *more)

    return run


@pytest.fixture
def shown(cli, ledger):
    return lambda: cli("ledger show", ledger, "--format json").json


@pytest.mark.parametrize(
    ("unit", "first", "last", "name", "free"),
    [
        ("week", "2030-12-30", "2031-01-05", "2031-W01", "2031-01-06"),
        ("month", "2032-02-01", "2032-02-29", "2032-02", "2032-03-01"),
        ("year", "2030-01-01", "2030-12-31", "2030", "2031-01-01"),
    ],
)
def test_more_is_free_just_when_the_refusal_says(spend, clock, unit, first, last, name, free):
    clock(first)
    assert spend(0.7, terms=f"--alpha 3 --period {unit} --period-alpha 1").status == 0
    clock(f"{last} 23:59:59")
    refused = spend(0.4)
    assert (refused.status, refused.out, refused.err.count("\n")) == (3, "", 2)
    assert f"α = 0.3 left for {name}," in refused.err
    assert f"More is free on {free}" in refused.err
    clock(free)
    assert [spend(alpha).status for alpha in (1, 0.01)] == [0, 3]


def test_no_date_is_promised_where_waiting_will_not_help(cli, spend, clock, ledger):
    assert "α = 1 a month, and this run needs α = 1.5.\nWaiting will not" in spend(1.5).err
    for month, alpha in enumerate((1, 1, 0.8), 3):
        clock(f"2030-0{month}-01")
        assert spend(alpha).status == 0
    assert "α = 0.2 left, and this run needs α = 0.5.\nWaiting will not" in spend(0.5).err
    assert "free" not in cli("ledger show", ledger).out


def test_a_clock_set_back_frees_nothing_then_or_later(spend, clock, shown):
    assert spend(0.5).status == 0
    clock("2030-01-15")
    assert "clock is behind" in spend(0.6).err
    assert spend(0.5).status == 0
    for day in ("2030-02-15", "2030-03-31"):
        clock(day)
        assert "free on 2030-04-01" in spend(0.1).err
    assert [run["in_period"] for run in shown()["runs"]] == ["2030-03"] * 2


def test_a_clock_set_forward_binds_only_through_a_charge(spend, clock):
    assert spend(1).status == 0
    clock("2030-07-01")
    assert spend(2).status == 3
    clock("2030-03-16")
    assert "free on 2030-04-01" in spend(1).err
    clock("2030-07-01")
    assert spend(1).status == 0
    clock("2030-04-01")
    assert "free on 2030-08-01" in spend(1).err


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs TZ")
def test_no_time_zone_moves_the_clock(monkeypatch):
    monkeypatch.undo()
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-14")
        time.tzset()
        assert not period_cap.now().utcoffset()
    time.tzset()


def test_add_remove_costs_the_period_of_a_replace_ledger_twice(spend, shown):
    assert spend(0.3, "--neighbours add-remove", terms=f"{MONTHLY} --neighbours replace").out
    assert "twice.\nMore is free" in spend(0.3, "--neighbours add-remove").err
    assert "twice.\nWaiting will not" in spend(0.6, "--neighbours add-remove").err
    assert shown()["period_spent_alpha"] == 0.6


def test_a_run_is_checked_again_when_it_is_charged(spend, table, ledger):
    spend(0.1)
    statistic = STATISTICS["count"](user_col="id", alpha=0.5, ledger=ledger)
    _, account = engine.open_account(statistic, table)
    assert spend(0.5).status == 0
    with pytest.raises(BudgetError, match="More is free"):
        account.charge()


def test_a_refund_goes_to_the_period_that_paid(spend, clock, shown, table, ledger):
    def stop_next_month(query, answer):
        clock("2030-04-01")
        assert spend(1).status == 0
        raise UsageError

    spend(0.1)
    statistic = STATISTICS["count"](user_col="id", alpha=0.5, ledger=ledger)
    with pytest.raises(UsageError):
        engine.run(statistic, table, stop_next_month)
    assert (shown()["spent_alpha"], shown()["period_left_alpha"]) == (1.1, 0)


def test_each_party_pays_in_the_period_in_which_it_answers(cli, clock, write_table, spend, shown):
    early, late = (write_table({"id": [id], "x": [5]}, f"{id}.csv") for id in "ab")
    first, second = (Trial(cli, early.parent, name) for name in ("first", "second"))
    for study in (first, second):
        study.open(f"{STUDY} 0.6", "ab", MONTHLY)
    assert first.answer(early).status == 0
    before = second.snapshot(), shown()
    assert "0.4 left for 2030-03, and this round needs α = 0.6" in second.answer(early).err
    assert (second.snapshot(), shown()) == before
    clock("2030-04-01")
    assert [each.answer(late).status for each in (first, second)] == [0, 3]
    assert [each.answer(early).status for each in (second, first)] == [0, 0]
    assert [spend(alpha).status for alpha in (0.5, 0.4)] == [3, 0]


def test_a_whole_file_has_one_period_cap_under_any_id(cli, clock, table):
    def answer(name, alpha):
        (study := Trial(cli, table.parent, name)).open(f"{STUDY} {alpha}", [name], MONTHLY)
        return study.answer(table, f"--party {name}")

    assert "Waiting will not help" in answer("a", 1.5).err
    assert [answer(name, 0.6).status for name in "bc"] == [0, 3]
    clock("2030-04-01")
    assert answer("d", 1).status == 0


def test_every_format_shows_the_period(cli, spend, ledger, shown):
    spend(0.25)
    said = " ".join(cli("ledger show", ledger).out.split())
    assert "1 a month. In 2030-03, 0.25 is spent and 0.75 left. More is free on 2030-04-01" in said
    assert shown().items() >= {"period": "month", "next_period_starts": "2030-04-01"}.items()
    assert "period_left_alpha\t0.75\n" in cli("ledger show", ledger, "--format plain").out
    header, row = csv.reader(cli("ledger show", ledger, "--format csv").out.splitlines())
    assert header[-4:] == ["label", "in_period", "period", "period_alpha"]
    assert row[-3:] == ["2030-03", "month", "1.0"]


@pytest.mark.parametrize(("terms", "version"), [("--alpha 1", 2), (MONTHLY, 3)])
def test_only_a_ledger_with_periods_is_closed_to_older_releases(spend, ledger, terms, version):
    spend(0.1, terms=terms)
    with closing(sqlite3.connect(ledger)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (version,)


@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM period_cap",
        "UPDATE period_cap SET unit = 'day'",
        "UPDATE period_cap SET alpha = 'x'",
        "UPDATE runs SET in_period = 'soon'",
        "UPDATE runs SET in_period = '2030'",
    ],
)
def test_a_damaged_period_is_refused(spend, ledger, harm):
    spend(0.1)
    with closing(sqlite3.connect(ledger)) as database, database:
        database.execute(harm)
    assert "damaged" in spend(0.1).err


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ("--period month", "Give both"),
        ("--period-alpha 1", "Give both"),
        ("--period monthly --period-alpha 1", "Did you mean 'month'"),
        ("--period week --period-alpha 0", "--period-alpha"),
        ("--period week --period-alpha 3", "above --alpha"),
    ],
)
def test_wrong_terms_start_no_ledger(cli, ledger, terms, said):
    refused = cli("ledger init", ledger, "--alpha 2", terms)
    assert (refused.status, said in refused.err, ledger.exists()) == (2, True, False)
