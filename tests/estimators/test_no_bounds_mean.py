"""A mean without bounds finds a generous range and names it, or gives no figure."""

import numpy as np
import pytest

import dpcli
from benchmarks.accuracy_mean import one_row_each
from benchmarks.harness import releases, rmse

RANDOM, USERS = np.random.default_rng(3), 20_000
BELL = RANDOM.normal(40, 1, 6000)
HARD = {
    "mostly zero": (RANDOM.random(USERS) < 0.04) * RANDOM.lognormal(4, 1, USERS),
    "long tail": RANDOM.lognormal(3, 1.3, USERS),
    "long tail below 0": -RANDOM.lognormal(-9, 1.3, USERS),
    "far minority": np.where(np.arange(USERS) % 50, RANDOM.normal(0, 1, USERS), 500),
}
EVERYDAY = {
    "0 and 1": 1.0 * (RANDOM.random(8000) < 0.25),
    "counts": 1.0 * RANDOM.poisson(0.7, 8000),
    "money": RANDOM.lognormal(10, 0.8, 8000),
    "both signs": RANDOM.normal(0.3, 1, 8000),
    "negative": RANDOM.normal(-50, 10, 8000),
    "far from 0": RANDOM.normal(1000, 1, 8000),
    "all 1e22": np.full(8000, 1e22),
    "tiny": RANDOM.random(8000) * 1e-30,
}


def runs(means, repeats, **options):
    return releases(
        "mean", one_row_each(means), repeats, **{"user_col": "id", "alpha": 1, **options}
    )


def covered(found, truth):
    return np.mean([lo <= truth <= hi for lo, hi in (run.estimates[0].interval for run in found)])


def warned(found):
    return [{each.code for each in run.warnings} - {"seeded"} for run in found]


@pytest.mark.slow
@pytest.mark.parametrize("shape", HARD)
def test_a_holder_finds_the_tail(shape):
    found, truth = runs(HARD[shape], 30), HARD[shape].mean()
    assert covered(found, truth) >= 0.85
    assert rmse([run.estimates[0].estimate - truth for run in found]) < 0.1 * abs(truth)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
@pytest.mark.parametrize("shape", EVERYDAY)
def test_everyday_columns_get_a_true_interval_and_a_title_with_their_range(shape, model):
    x = EVERYDAY[shape]
    found = runs(x, 10, model=model)
    assert covered(found, x.mean()) >= 0.8
    assert warned(found) == [set()] * 10
    widths = [np.ptp(run.estimates[0].interval) for run in found]
    assert np.median(widths) < (x.std() if np.ptp(x) else x.mean() / 5)
    lo, hi = found[0].estimates[0].bounds
    assert found[0].limits == f"counted between {lo:,.12g} and {hi:,.12g}"


@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_where_no_range_shows_there_is_no_figure_and_the_search_is_charged(
    cli, write_table, tmp_path, model, repeatable
):
    table = write_table({"id": range(8000), "x": [100] * 3 + [0] * 7997})
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 5")
    refused = cli("mean", table, f"--user-col id --alpha 1 --model {model} --ledger", ledger)
    assert (refused.status, refused.out) == (2, "")
    assert "--bounds LO:HI" in refused.err
    assert "charged" in refused.err
    assert 0 < cli("ledger show", ledger, "--format json").json["spent_alpha"] <= 1


def test_two_stage_warns_where_users_are_not_alike():
    options = {"bounds": (0, 100), "method": "two-stage", "rows_per_user": 10_000}
    assert warned(runs(RANDOM.uniform(0, 100, 6000), 3, **options)) == [{"outside-window"}] * 3
    assert warned(runs(40 + BELL / 4, 3, **options)) == [set()] * 3


@pytest.mark.slow
def test_the_noise_in_a_count_never_refuses_a_table_that_is_large_enough():
    table = one_row_each(BELL[:400])
    found = [dpcli.mean(table, user_col="id", alpha=1, seed=seed) for seed in range(20)]
    assert np.median([run.estimates[0].estimate for run in found]) == pytest.approx(40, abs=2)
