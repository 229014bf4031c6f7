"""What the table of a release leads with, and what it keeps for `--explain`."""

import numpy as np
import polars as pl
import pytest

import dpcli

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
    ("flags", "shown"), [("", False), ("--explain", True), ("--method vote", True)]
)
def test_the_worst_case_is_shown_where_it_matters(cli, table, flags, shown):
    titles = cli("mean", table, LOCAL, flags).out.splitlines()[2]
    assert ("worst case" in titles) == shown


def test_the_minimax_error_is_at_the_scale_of_the_window(cli, table):
    call = ("mean", table, LOCAL, "--rows-per-user 1")
    release = cli(*call, "--format json").json
    (lo, hi), minimax = release["estimates"][0]["window"], release["minimax"]
    assert minimax["rmse"] == pytest.approx(500 / USERS**0.5)
    assert minimax["rmse_at_scale"] == pytest.approx((hi - lo) / 2 / USERS**0.5)
    assert f"error about {minimax['rmse_at_scale']:.2f}" in cli(*call).out


def test_many_rows_a_user_narrow_the_minimax_error_only_once(cli, table):
    flags = "--method two-stage --rows-per-user 1e4 --format json"
    minimax = cli("mean", table, LOCAL, flags).json["minimax"]
    assert minimax["rmse_at_scale"] == minimax["rmse"]


@pytest.mark.parametrize("options", [{}, {"method": "direct"}, {"by": "key=0..2"}])
def test_a_noisy_local_mean_says_what_a_holder_would_gain(frame, options):
    options = {"user_col": "id", "value_col": "x", "bounds": (0, 1000), "seed": 1} | options
    local, central = (
        dpcli.mean(frame, model=model, alpha=1, **options) for model in ("user-ldp", "user-cdp")
    )
    (note,) = (each for each in local.notes if "--model user-cdp" in each)
    gain = local.estimates[0].std_error / central.estimates[0].std_error
    assert 1 / 4 < int(note.partition("1/")[2].split()[0]) / gain < 4
    assert not any("--model user-cdp" in each for each in central.notes)


def test_a_quiet_local_mean_does_not(frame):
    options = {"user_col": "id", "value_col": "x", "bounds": (0, 1000), "model": "user-ldp"}
    release = dpcli.mean(frame, alpha=6, seed=1, **options)
    assert not any("user-cdp" in each for each in release.notes)
