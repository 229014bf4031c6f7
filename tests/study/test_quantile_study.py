"""`quantile` as a study, with a party that stays silent."""

import numpy as np
import polars as pl
import pytest

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("repeatable")]


def test_sites_find_their_quantiles(trial, sites):
    names, table = sites
    options = "quantile --model federated --user-col id --value-col x --alpha 20 --quantile 0.8"
    trial.open(options, [*names, "silent"], "--alpha 20")
    (found,) = trial.finish(table, "--party-col site")["estimates"]
    truth = np.quantile(pl.read_csv(table)["x"], 0.8)
    assert found["estimate"] == pytest.approx(truth, abs=0.3)
    assert found["interval"][0] <= truth <= found["interval"][1]


def test_users_find_the_median_of_each_group(trial, write_table):
    ids = [f"u{user:03}" for user in range(300)]
    values = np.random.default_rng(0).uniform(2, 8, 600)
    table = write_table({"id": ids * 2, "g": ["a"] * 300 + ["b"] * 300, "x": values})
    options = "quantile --model user-ldp --value-col x --bounds 0:10 --alpha 8 --by g=a,b"
    trial.open(options, [*ids, "silent"], "--alpha 8")
    for found, own in zip(trial.finish(table)["estimates"], values.reshape(2, -1), strict=True):
        assert found["estimate"] == pytest.approx(np.median(own), abs=1.5)
        assert found["interval"][0] <= np.median(own) <= found["interval"][1]
