"""Quick, seeded versions of the accuracy benchmarks for one column."""

import math

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import releases, rmse


def estimates(means, repeats, **options):
    frame = pl.DataFrame({"id": np.arange(len(means)), "x": means})
    options = {"user_col": "id", "bounds": (0, 1), "alpha": 1, **options}
    return [each.estimates[0] for each in releases("mean", frame, repeats, **options)]


def error(means, repeats, **options):
    return rmse([each.estimate - means.mean() for each in estimates(means, repeats, **options)])


def coverage(found, truth, field="interval"):
    return np.mean([getattr(each, field)[0] <= truth <= getattr(each, field)[1] for each in found])


def local_direct_error(users, alpha):
    return 1 / (2 * math.tanh(alpha / 2) * math.sqrt(users))


def bell(users, deviation):
    return np.random.default_rng(0).normal(0.4, deviation, users)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("users", "deviation", "alpha", "gain"), [(2000, 0.05, 0.5, 3), (10_000, 0.005, 1, 25)]
)
def test_local_adaptive_beats_direct(users, deviation, alpha, gain):
    found = error(bell(users, deviation), 40, alpha=alpha)
    assert local_direct_error(users, alpha) / found >= gain


@pytest.mark.slow
def test_local_adaptive_survives_a_long_tail():
    amounts = np.random.default_rng(0).lognormal(0, 1, 8000).clip(0, 30) / 30
    assert local_direct_error(8000, 1) / error(amounts, 25) >= 0.75


def test_two_stage_on_coins():
    coins = np.random.default_rng(0).binomial(1000, 0.3, 5000) / 1000
    found = error(coins, 60, method="two-stage", rows_per_user=1000)
    assert local_direct_error(5000, 1) / found >= 3.5


@pytest.mark.slow
@pytest.mark.parametrize(("deviation", "gain"), [(0.002, 2.5), (0.15, 0.75)])
def test_central_adaptive_gains_on_loose_bounds_and_loses_little_on_tight(deviation, gain):
    found = error(bell(4000, deviation).clip(0, 1), 150, model="user-cdp", alpha=0.5)
    assert math.sqrt(2) / (4000 * 0.5) / found >= gain


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_a_column_far_from_zero_needs_no_bounds(model):
    means = np.random.default_rng(0).normal(1000, 1, 4000)
    found = estimates(means, 9, model=model, bounds=None)
    assert np.median([abs(each.estimate - means.mean()) for each in found]) < 0.3


@pytest.mark.slow
def test_a_column_that_is_mostly_zero_needs_no_bounds():
    means = 1.0 * (np.arange(6000) % 10 < 3)
    assert np.median([abs(each.estimate - 0.3) for each in estimates(means, 9, bounds=None)]) < 0.15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "bounds"), [("user-ldp", (0, 1)), ("user-cdp", (0, 1)), ("user-cdp", None)]
)
def test_rare_events_are_not_windowed_away(model, bounds):
    means = 1.0 * (np.arange(6000) % 100 < 3)
    assert coverage(estimates(means, 20, model=model, bounds=bounds), 0.03) >= 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "alpha"),
    [("user-ldp", 0.5), ("user-ldp", 3), ("user-ldp", 8), ("user-cdp", 0.5), ("federated", 3)],
)
@pytest.mark.parametrize("shape", ["flat", "both ends", "one value"])
def test_direct_has_an_honest_error_bar(model, alpha, shape):
    means = {
        "flat": np.linspace(0, 1, 500),
        "both ends": 1.0 * (np.arange(500) % 3 == 0),
        "one value": np.full(500, 0.77),
    }[shape]
    found = estimates(means, 150, model=model, alpha=alpha, method="direct")
    measured = rmse([each.estimate - means.mean() for each in found])
    # 0.9 is three standard errors below 0.95 at this many runs.
    assert coverage(found, means.mean()) >= 0.9
    assert np.mean([each.std_error for each in found]) == pytest.approx(measured, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["adaptive", "two-stage"])
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_windows_have_an_honest_error_bar_on_a_bell(model, method):
    means = bell(4000, 0.004)
    found = estimates(means, 80, model=model, method=method, rows_per_user=2500)
    measured = rmse([each.estimate - means.mean() for each in found])
    assert np.mean([each.window is not None for each in found]) > 0.9
    assert coverage(found, means.mean()) >= 0.88
    assert np.mean([each.std_error for each in found]) == pytest.approx(measured, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["adaptive", "two-stage"])
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_the_worst_case_allows_for_a_far_minority(model, method):
    means = np.where(np.arange(4000) < 120, 1, bell(4000, 0.01))
    found = estimates(means, 40, model=model, method=method, rows_per_user=2500)
    assert coverage(found, means.mean(), "worst_case_interval") >= 0.9


@pytest.mark.slow
def test_local_error_keeps_falling():
    errors = [error(bell(2000, 0.15).clip(0, 1), 20, alpha=alpha) for alpha in (0.5, 2, 8)]
    assert errors[0] > 2 * errors[1] > 4 * errors[2]


@pytest.mark.slow
def test_with_very_many_users_the_window_widens_to_keep_its_bias_below_the_noise():
    assert local_direct_error(400_000, 1) / error(bell(400_000, 0.05), 8) >= 2.5
