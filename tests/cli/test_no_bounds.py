"""Every statistic that searches for a range keeps a long tail, or says what it may have cut."""

import numpy as np
import polars as pl
import pytest

import dpcli
from benchmarks.accuracy_ranges import COMMANDS, outcome

USERS = 20_000


@pytest.mark.slow
@pytest.mark.parametrize("command", COMMANDS)
def test_a_long_tail_lies_in_the_interval_and_a_bell_draws_no_warning(command):
    random = np.random.default_rng(0)
    skewed = (random.random(USERS) < 0.3) * random.lognormal(4.2, 1, USERS)
    assert outcome(command, skewed, 12)[0] >= 0.8
    assert outcome(command, random.normal(3, 1, USERS), 2)[1] == 0


def test_the_range_holds_the_rows_and_not_only_the_users_means():
    times = np.tile([0.1, 0.9], 5000)
    table = pl.DataFrame({"id": np.arange(10_000) // 2, "t": times, "y": 1000 * (times - 0.5)})
    options = {"model": "user-cdp", "user_col": "id", "value_col": "y", "alpha": 2, "seed": 0}
    assert dpcli.regress(table, **options).estimates[1].estimate == pytest.approx(1000, rel=0.05)


@pytest.mark.slow
def test_a_density_keeps_the_tail_beyond_a_tie():
    random = np.random.default_rng(0)
    waits = 100 + (random.random(USERS) < 0.08) * random.lognormal(4, 1, USERS)
    options = {"model": "item-cdp", "alpha": 1, "quantile": 0.98, "seed": 0}
    release = dpcli.density(pl.DataFrame({"x": waits}), **options)
    (found,) = release.quantiles
    assert found.interval[0] < np.quantile(waits, 0.98) < found.interval[1] < release.bounds[1]


@pytest.mark.slow
def test_a_curve_spans_a_long_tail_of_times():
    times = np.random.default_rng(0).lognormal(3, 1, 5000)
    table = pl.DataFrame({"t": times, "y": np.log1p(times)})
    release = dpcli.curve(table, model="item-cdp", time_col="t", bounds="y=0:8", alpha=1, seed=0)
    assert np.mean(times > release.points[-1].x) < 0.02
