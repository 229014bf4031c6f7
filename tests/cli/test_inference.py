"""`mean --population`, `--null` and `--baseline`."""

import csv
import io

import numpy as np
import polars as pl
import pytest

import dpcli

PRIVATE = {
    "item-ldp": {"model": "item-ldp", "rows_per_user": 6},
    "user-ldp": {"model": "user-ldp"},
    "item-cdp": {"model": "item-cdp", "rows_per_user": 6},
    "user-cdp": {"model": "user-cdp"},
    "replace": {"model": "user-cdp", "neighbours": "replace"},
    "sites": {"model": "federated", "site_col": "site"},
    "users as sites": {"model": "federated"},
}
ARMS = {"by": "arm=0,1", "baseline": 0}
FLAGS = "--user-col id --value-col x --bounds -8:8 --model user-cdp --alpha 1 --seed 1"


def people(users, rows=1, shift=0.0, seed=0, arms=2):
    """A user's rows are all alike, so that taking rows as the draws would be far off."""
    ids = np.arange(users)
    x = np.random.default_rng(seed).normal(0, 1, users) + shift * (ids % arms)
    columns = {"id": ids, "site": ids % 3, "arm": ids % arms, "x": x}
    return pl.DataFrame({name: np.repeat(each, rows) for name, each in columns.items()})


def mean(table, **options):
    options = {"user_col": "id", "value_col": "x", "bounds": (-8, 8), "seed": 1} | options
    return dpcli.mean(table, **options)


def half(interval):
    return (interval[1] - interval[0]) / 2


@pytest.fixture
def trial(write_table):
    return write_table(people(900, shift=0.5, arms=3).to_dict())


def test_without_privacy_these_are_students_and_welchs_tests():
    """Student's sleep data: unpaired, paired, and the first group against 0."""
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    table = pl.DataFrame({"id": [*range(10)] * 2, "arm": [0] * 10 + [1] * 10, "x": first + second})
    apart = mean(table, model="none", user_col=None, **ARMS).estimates[1]
    assert apart.p_value == pytest.approx(0.0794, rel=0.03)
    assert apart.difference_interval == pytest.approx((-0.2055, 3.3655), abs=0.01)
    paired = mean(table, model="none", **ARMS).estimates[1]
    assert paired.p_value == pytest.approx(0.00283, rel=0.1)
    assert paired.difference_interval == pytest.approx((0.7001, 2.4599), abs=0.01)
    (alone,) = mean(table, model="none", where="arm=0", null=0).estimates
    assert alone.p_value == pytest.approx(0.2176, rel=0.01)
    assert alone.population_interval == alone.interval


@pytest.mark.slow
@pytest.mark.parametrize("options", PRIVATE.values(), ids=PRIVATE)
def test_with_little_noise_the_intervals_are_those_of_sampling_users(options):
    table, options = people(3000, rows=6), options | {"alpha": 30}
    (overall,) = mean(table, population=True, **options).estimates
    assert 0.93 < half(overall.population_interval) / (1.96 / 3000**0.5) < 1.5
    if "ldp" not in options["model"]:
        other = mean(table, **ARMS, **options).estimates[1]
        assert 0.93 < half(other.difference_interval) / (1.96 * 2 / 3000**0.5) < 1.3


@pytest.mark.parametrize("options", [PRIVATE[name] for name in ("user-cdp", "users as sites")])
def test_users_in_both_groups_cancel_in_the_difference(options):
    before = people(3000).with_columns(arm=pl.lit(0, pl.Int64))
    after = before.with_columns(arm=pl.col("arm") + 1, x=pl.col("x") + 0.1)
    other = mean(pl.concat([before, after]), alpha=100, of="rows", **ARMS, **options).estimates[1]
    assert half(other.difference_interval) < 0.75 * half(other.population_interval)
    assert other.difference_interval[0] < 0.1 < other.difference_interval[1]


def test_only_the_users_that_pass_a_filter_are_draws():
    options = {"model": "user-cdp", "alpha": 10, "neighbours": "replace", "population": True}
    (found,) = mean(people(8000, arms=8), where="arm=1", **options).estimates
    assert half(found.population_interval) == pytest.approx(1.96 / 1000**0.5, rel=0.15)


def test_each_column_has_a_variance_and_a_baseline_of_its_own():
    table = people(4000).with_columns(y=pl.col("x") / 4 + pl.col("arm"))
    options = {"model": "user-cdp", "alpha": 20, "value_col": ["x", "y"]}
    x, y = mean(table, population=True, **options).estimates
    assert half(y.population_interval) / half(x.population_interval) == pytest.approx(0.56, 0.1)
    differences = [each.difference for each in mean(table, **ARMS, **options).estimates]
    assert differences == [None, None, pytest.approx(0, abs=0.1), pytest.approx(1, abs=0.05)]


@pytest.mark.parametrize("model", ["user-cdp", "user-ldp", "none"])
def test_the_p_value_is_one_in_twenty_at_the_ends_of_the_interval(model):
    options = {"model": model, "alpha": None if model == "none" else 1}
    (found,) = mean(table := people(500), null=0, **options).estimates
    for end in found.population_interval:
        assert mean(table, null=end, **options).estimates[0].p_value == pytest.approx(0.05, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", PRIVATE.values(), ids=PRIVATE)
def test_random_halves_seldom_differ(options):
    runs = (mean(people(2000, 6, seed=at), alpha=1, seed=at, **ARMS, **options) for at in range(30))
    assert sum(run.estimates[1].p_value < 0.05 for run in runs) <= 4


@pytest.mark.slow
@pytest.mark.parametrize(("model", "shift"), [("user-cdp", 0.06), ("user-ldp", 0.35)])
@pytest.mark.parametrize("baseline", [0, 1])
def test_a_shift_is_found_and_covered(model, shift, baseline):
    options = {"model": model, "alpha": 1, "by": "arm=0,1", "baseline": baseline}
    runs = [mean(people(20_000, 1, shift, at), seed=at, **options) for at in range(12)]
    found, true = [run.estimates[1 - baseline] for run in runs], -shift if baseline else shift
    assert sum(each.p_value < 0.05 for each in found) >= 8
    assert sum(abs(each.difference - true) < half(each.difference_interval) for each in found) >= 10
    base = runs[0].estimates[baseline]
    assert found[0].difference == pytest.approx(found[0].estimate - base.estimate)


def test_a_small_local_group_is_not_taken_for_a_minority():
    table = people(12_000, arms=10).with_columns(x=pl.col("x") + 3 * (pl.col("arm") == 1))
    release = mean(table, model="user-ldp", alpha=3, **ARMS)
    lo, hi = release.estimates[1].difference_interval
    assert lo < 3 < hi
    assert not any("difference" in step for step in release.steps)


def test_a_lone_local_user_gets_finite_figures():
    other = mean(people(1), model="user-ldp", alpha=1e4, **ARMS).estimates[1]
    assert np.isfinite([*other.difference_interval, other.p_value]).all()


def test_every_format_has_the_comparison(cli, trial):
    call = ("mean", trial, FLAGS, "--by arm=0..2 --baseline 1.0")
    release = cli(*call, "--format json").json
    low, base, high = release["estimates"]
    assert release["population"] == {"draws": "users", "null": None, "baseline": "1"}
    assert base.keys() & {"difference", "p_value", "population_interval"} == {"population_interval"}
    assert low["difference"] < 0 < high["difference"]
    rows = list(csv.DictReader(io.StringIO(cli(*call, "--format csv").out)))
    assert [row["p_value"] for row in rows] == [str(low["p_value"]), "", str(high["p_value"])]
    assert float(rows[2]["difference_hi"]) == high["difference_interval"][1]
    plain = cli(*call, "--format plain")
    assert plain.out.splitlines()[0] == f"0\t{low['estimate']}"
    assert f"p_value {low['p_value']}" in plain.err
    assert "minus 1" in cli(*call).out


def test_without_the_flags_the_error_is_said_to_be_from_privacy_alone(cli, trial):
    assert "privacy alone" in cli("mean", trial, FLAGS).out
    assert "privacy alone" not in cli("mean", trial, FLAGS, "--population").out
    assert "population" not in cli("mean", trial, FLAGS, "--format csv").out
    assert "p against -1" in cli("mean", trial, FLAGS, "--null -1").out


def test_a_baseline_that_was_not_chosen_is_a_warning(cli, trial):
    release = cli("mean", trial, FLAGS, "--by arm --delta 1e-6 --baseline 7 --format json").json
    assert "no-baseline" in [each["code"] for each in release["warnings"]]
    assert ["p_value" in each for each in release["estimates"]] == [False] * 3


def test_a_group_of_one_has_no_test(cli, write_table):
    table = write_table({"arm": "aaab", "x": [1, 2, 3, 9]})
    call = ("mean", table, "--model none --by arm=a,b,c --baseline a")
    release = cli(*call, "--format json").json
    assert release["estimates"][1].keys().isdisjoint({"p_value", "population_interval"})
    assert "single draw" in cli(*call).out


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--baseline 0", "one --by"),
        ("--by arm=0,1 --by site=0,1 --baseline 0", "one --by"),
        ("--by arm=0,1 --baseline 2", "Choose from 0, 1"),
        ("--by arm=0 --baseline 0", "another group"),
        ("--by arm=0,1 --baseline 0 --null 1", "Keep one"),
        ("--null nan", "a number"),
        ("--population --method vote", "vote"),
        ("--null 0 --model federated --site-col site --target 0", "Drop --null"),
        ("--population --model item-cdp", "--rows-per-user"),
    ],
)
def test_what_cannot_be_served_is_refused(cli, trial, flags, remedy):
    refused = cli("mean", trial, FLAGS, flags)
    assert (refused.status, remedy in refused.err) == (2, True)


def test_a_ledger_gives_the_comparison_back(cli, trial, tmp_path):
    cli("ledger init", ledger := tmp_path / "ledger.db", "--alpha 1")
    flags = FLAGS.removesuffix("--seed 1")
    first = cli("mean", trial, flags, "--by arm=0,1 --baseline 0 --explain --ledger", ledger)
    assert "minus 0" in first.out
    assert cli("ledger show", ledger, "--run 1 --explain").out == first.out
