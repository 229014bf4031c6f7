"""What the table of a release leads with, and what it keeps for `--explain`."""

import re

import numpy as np
import polars as pl
import pytest

USERS = 6000
LOCAL = "--user-col id --value-col x --bounds 0:1000 --alpha 1 --seed 1 --model user-ldp"


@pytest.fixture(scope="module")
def frame():
    ids, x = np.arange(USERS), np.random.default_rng(0).normal(300, 10, USERS)
    return pl.DataFrame({"id": ids, "key": ids % 3, "x": x})


@pytest.fixture
def table(frame, write_table):
    return write_table(frame.to_dict())


@pytest.mark.slow
@pytest.mark.parametrize("command", ["mean", "sum", "quantile", "density --quantile 0.5"])
def test_the_stages_and_further_error_bars_wait_for_explain(cli, table, command):
    step = cli(command, table, LOCAL, "--format json").json["steps"][0]
    brief, full = (cli(command, table, LOCAL, more).out for more in ("", "--explain"))
    assert [(each in brief, each in full) for each in (step, "std error")] == [(False, True)] * 2
    assert step in cli(command, table, LOCAL, "--format csv --explain").err


@pytest.mark.parametrize(
    ("flags", "shown"),
    [("--explain", False), ("--method adaptive", False), ("--method adaptive --explain", True)],
)
def test_explain_shows_the_worst_case_where_that_is_not_the_interval(cli, table, flags, shown):
    titles = cli("mean", table, LOCAL, flags).out.splitlines()[2]
    assert ("worst case" in titles) == shown


def test_the_minimax_error_is_at_the_scale_of_the_window(cli, table):
    call = ("mean", table, LOCAL, "--rows-per-user 1")
    release = cli(*call, "--format json").json
    (lo, hi), minimax = release["estimates"][0]["window"], release["minimax"]
    assert minimax["rmse"] == pytest.approx(500 / USERS**0.5)
    assert minimax["rmse_at_scale"] == pytest.approx((hi - lo) / 2 / USERS**0.5)
    assert f"about {minimax['rmse_at_scale']:.2f}" in cli(*call).out


def test_many_rows_a_user_narrow_the_minimax_error_only_once(cli, table):
    flags = "--method two-stage --rows-per-user 1e4 --format json"
    minimax = cli("mean", table, LOCAL, flags).json["minimax"]
    assert minimax["rmse_at_scale"] == minimax["rmse"]


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
@pytest.mark.parametrize("call", ["mean", "mean --bounds 0:1000", "mean --of rows", "sum"])
def test_one_figure_takes_about_ten_plain_lines(cli, table, repeatable, call, model):
    shown = cli(call, table, f"--user-col id --value-col x --alpha 1 --model {model}")
    assert (len(shown.out.splitlines()) <= 11, shown.err) == (True, "")
    assert not re.search(r"unit|window|neighbours|Warning|Note", shown.out)
    assert ("Minimax" in shown.out) == (call in ("mean", "mean --bounds 0:1000"))
    assert ("between" in shown.out or "capped" in shown.out) == ("--bounds" not in call)


def test_plain_says_on_standard_error_which_figures_are_lost(cli, table):
    shown = cli("count", table, "--user-col id --by key=0,7 --alpha 1 --seed 1 --format plain")
    assert [line.split("\t")[0] for line in shown.out.splitlines()] == ["0", "7"]
    assert "Lost in the noise: 7." in shown.err
