"""Where a few users make much of the mean, the interval covers it or a warning says why not."""

import re

import numpy as np
import polars as pl
import pytest

from benchmarks.harness import releases, rmse

RANDOM = np.random.default_rng(3)
HARD = {
    "mostly zero": (RANDOM.random(20_000) < 0.04) * RANDOM.lognormal(4, 1, 20_000),
    "long tail": RANDOM.lognormal(3, 1.3, 20_000),
    "long tail below 0": -RANDOM.lognormal(-9, 1.3, 20_000),
    "far minority": np.where(np.arange(20_000) % 50, RANDOM.normal(0, 1, 20_000), 500),
}
BELL = RANDOM.normal(40, 1, 6000)


def runs(means, repeats, **options):
    frame = pl.DataFrame({"id": np.arange(len(means)), "x": means})
    return releases("mean", frame, repeats, **{"user_col": "id", "alpha": 1, **options})


def covered(found, truth):
    return np.mean([lo <= truth <= hi for lo, hi in (run.estimates[0].interval for run in found)])


def warned(found):
    return [{each.code for each in run.warnings} - {"seeded"} for run in found]


@pytest.mark.slow
@pytest.mark.parametrize("shape", HARD)
def test_a_curator_finds_the_tail(shape):
    found, truth = runs(HARD[shape], 30, model="user-cdp"), HARD[shape].mean()
    assert covered(found, truth) >= 0.85
    assert rmse([run.estimates[0].estimate - truth for run in found]) < 0.1 * abs(truth)


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["mostly zero", "far minority"])
def test_local_users_cannot_show_a_minority_and_the_release_says_so(shape):
    for run in runs(HARD[shape], 4):
        (text,) = (each.text for each in run.warnings if each.code == "range-doubtful")
        assert 2 < float(re.search(r"([\d.]+)%", text)[1]) < 30


@pytest.mark.slow
def test_enough_local_users_clear_a_range_of_doubt_unless_some_lie_beyond():
    means = np.tile(BELL, 20)
    assert warned(runs(means, 2, alpha=4)) == [set()] * 2
    means[::25] = 1e6
    assert warned(runs(means, 2, alpha=4)) == [{"range-doubtful"}] * 2


def test_a_minority_too_small_for_a_curator_gets_a_warning():
    found = runs(100.0 * (np.arange(8000) < 10), 5, model="user-cdp")
    assert warned(found) == [{"range-doubtful"}] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"model": "user-cdp"}, {"model": "user-cdp", "bounds": (0, 1000)}, {"bounds": (0, 1000)}],
)
def test_a_bell_gets_no_warning(options):
    assert sum(map(bool, warned(runs(BELL, 30, **options)))) <= 1


@pytest.mark.slow
def test_a_local_window_allows_for_a_long_tail():
    means = np.minimum(RANDOM.lognormal(3, 1.6, 6000), 5000)
    assert covered(runs(means, 60, bounds=(0, 5000)), means.mean()) >= 0.9


@pytest.mark.slow
def test_a_curator_notices_a_few_users_outside_the_window():
    means = np.where(np.arange(len(BELL)) < 130, 1000, BELL)
    found = runs(means, 30, model="user-cdp", bounds=(0, 1000))
    missed = [run for run in found if not covered([run], means.mean())]
    assert sum(not codes for codes in warned(missed)) <= 3
    assert {"outside-window"} in warned(found)


def test_two_stage_warns_where_users_are_not_alike():
    options = {"bounds": (0, 100), "method": "two-stage", "rows_per_user": 10_000}
    assert warned(runs(RANDOM.uniform(0, 100, 6000), 3, **options)) == [{"outside-window"}] * 3
    assert warned(runs(40 + BELL / 4, 3, **options)) == [set()] * 3


@pytest.mark.slow
def test_the_noise_in_a_count_never_refuses_a_table_that_is_large_enough():
    found = runs(BELL[:160], 30, model="user-cdp")
    assert np.median([run.estimates[0].estimate for run in found]) == pytest.approx(40, abs=2)
