"""The listed entries of `sparse-mean` lie in their intervals, whatever the table."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.accuracy_sparse import key_shares, listed_vector, projected_error
from benchmarks.harness import releases, rmse

USERS, RUNS = 1200, 10
OPTIONS = {"user_col": "id", "alpha": 2, "rows_per_user": 1}
SHARES = st.sampled_from([0, 1 / USERS, 0.02, 0.3])


def held(runs, truth):
    """For each listed entry, whether its interval holds it."""
    entries = [each for run in runs for each in run.estimates]
    return [each.interval[0] <= truth[each.name] <= each.interval[1] for each in entries]


def is_usual(hits):
    """Whether no more missed than 5% would in all but one trial of some thousands."""
    return hits.count(False) <= 0.05 * len(hits) + 0.8 * len(hits) ** 0.5 + 1


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(
    model=st.sampled_from(["user-cdp", "user-ldp"]),
    centre=st.sampled_from([0, 0.05, -0.5]),
    spread=st.sampled_from([0, 0.05]),
    low=SHARES,
    high=SHARES,
    blank=st.sampled_from([0, 0.4]),
)
def test_intervals_hold_on_hard_columns(model, centre, spread, low, high, blank):
    random = np.random.default_rng(0)
    values = np.zeros((USERS, 10))
    values[:, :3] = centre + random.normal(0, spread, (USERS, 3))
    values[: round(low * USERS), :3], values[USERS - round(high * USERS) :, :3] = -1, 1
    values[random.random(values.shape) < blank] = np.nan
    table = pl.DataFrame(values, nan_to_null=True)
    truth = table.mean().row(0, named=True)
    table = table.with_columns(id=np.arange(USERS))
    runs = releases("sparse-mean", table, RUNS, model=model, bounds="-1:1", **OPTIONS)
    assert is_usual(held(runs, truth))
    assert {run.limits for run in runs} == {None}


@pytest.mark.parametrize(("model", "keys"), [("user-cdp", 1000), ("user-ldp", 40)])
def test_intervals_hold_where_only_the_lucky_keys_are_listed(model, keys):
    table = pl.DataFrame({"id": np.arange(USERS), "key": (np.arange(USERS) % keys).astype(str)})
    names = list(map(str, range(keys)))
    truth = dict(zip(names, key_shares(table, names), strict=True))
    options = {"model": model, "key_col": "key", "keys": names, "sparsity": 3, "method": "direct"}
    hits = held(releases("sparse-mean", table, 3 * RUNS, **options, **OPTIONS), truth)
    assert len(hits) > RUNS
    assert is_usual(hits)


def test_faint_keys_are_listed_only_in_a_table_that_is_not_sparse():
    names = list(map(str, range(300)))
    options = {"key_col": "key", "keys": names, **OPTIONS}
    drawn = np.random.default_rng(0).geometric(0.012, USERS).clip(0, 299)
    dense, sparse = (
        pl.DataFrame({"id": np.arange(USERS), "key": keys.astype(str)})
        for keys in (drawn, drawn % 3)
    )
    truth = key_shares(dense, names)
    runs = releases("sparse-mean", dense, RUNS, **options)
    error = rmse([listed_vector(run, names) - truth for run in runs])
    assert error < 1.2 * projected_error(truth, USERS, "user-cdp", 2)
    runs = releases("sparse-mean", sparse, RUNS, **options)
    assert sum(len(run.estimates) == 3 for run in runs) >= RUNS - 1
