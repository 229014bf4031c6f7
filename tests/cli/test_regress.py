"""`dpcli regress`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import linregress

import dpcli
from benchmarks.accuracy_sites import LINEAR, SLOPES, linear_table
from benchmarks.harness import releases
from benchmarks.weighted_fits import coverage, hard_table


def field(release, name="estimate"):
    return np.array([getattr(each, name) for each in release.estimates])


def line(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(20, 4, rows)
    return {"site": np.arange(rows) % 4, "x": x, "y": 3 + 0.5 * x + random.normal(0, 1, rows)}


def test_none_is_ordinary_least_squares(cli, write_table):
    table = line(50)
    table["x"] += 1e6
    known = linregress(table["x"], table["y"])
    flags = "--model none --site-col site --value-col y"
    found = cli("regress", write_table(table), flags, "--format json").json["estimates"]
    assert [each["name"] for each in found] == ["(intercept)", "x"]
    assert [each["estimate"] for each in found] == pytest.approx([known.intercept, known.slope])
    errors = [known.intercept_stderr, known.stderr]
    assert [each["std_error"] for each in found] == pytest.approx(errors)
    plain = cli("regress", write_table(table), flags, "--format plain").out
    assert plain.splitlines()[1] == f"x\t{found[1]['estimate']}"


def test_a_users_rows_share_one_unit_of_weight():
    table, user = line(300), np.minimum(np.arange(300) // 2, 60)
    frame = pl.DataFrame({"id": user, "x": table["x"], "y": table["y"]})
    known = np.polyfit(table["x"], table["y"], 1, w=np.bincount(user)[user] ** -0.5)
    release = dpcli.regress(frame, model="none", user_col="id", value_col="y")
    assert field(release) == pytest.approx(known[::-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"site_col": "site"},
        {"site_col": "site", "delta": 1e-6, "alpha": 0.3},
        {"model": "item-cdp", "alpha": 4},
    ],
)
def test_intervals_cover_the_exact_fit(options):
    table = line()
    known = np.polyfit(table["x"], table["y"], 1)[::-1]
    shared = {"alpha": 1, "value_col": "y", "feature_col": "x", "bounds": "0:50"}
    runs = releases("regress", pl.DataFrame(table), 15, **shared | options)
    ends = np.array([field(run, "interval") for run in runs])
    assert np.mean((ends[..., 0] <= known) & (known <= ends[..., 1])) >= 0.85
    errors = np.array([(field(run) - known) / field(run, "std_error") for run in runs])
    assert 0.5 < np.sqrt(np.mean(errors**2)) < 1.4


@pytest.mark.slow
@settings(max_examples=8, derandomize=True, deadline=None, database=None)
@given(
    far=st.sampled_from([0, 1e-4, 0.01, 0.05, 0.3]),
    place=st.sampled_from([(100, 100), (100, None), (None, 0), (0, 100)]),
    both_ends=st.booleans(),
    shape=st.sampled_from(["line", "ties", "alike", "blanks"]),
    alpha=st.sampled_from([0.5, 4]),
)
def test_intervals_hold_the_fit_that_the_title_names(alpha, **shape):
    table = hard_table(np.random.default_rng(0), 1000, **shape)
    options = {"user_col": "id", "value_col": "y", "bounds": "0:100", "alpha": alpha}
    assert coverage("regress", table, 20, **options).mean() >= 0.8


def test_the_title_names_a_cap_and_an_ordinary_run_has_no_note():
    options = {"value_col": "y", "feature_col": "x", "bounds": "0:50", "alpha": 1, "seed": 0}
    release = dpcli.regress(pl.DataFrame(line()), model="item-cdp", **options)
    assert release.limits == "with a limit on any one row's pull"
    assert [each.code for each in release.warnings] == ["seeded"]


@pytest.mark.parametrize("bounds", ["", "--bounds 0:50"])
@pytest.mark.parametrize("filled", [0, 5])
def test_a_blank_default_feature_is_refused_by_a_noisy_count(cli, write_table, bounds, filled):
    table = write_table(line(2000) | {"gaps": [1] * filled + [None] * (2000 - filled)})
    flags = f"--site-col site --value-col y --alpha 1 --seed 0 {bounds}"
    refused = cli("regress", table, flags)
    assert (refused.status, refused.out) == (2, "")
    assert "--feature-col" in refused.err
    assert cli("regress", table, flags, "--feature-col x").status == 0


def test_noise_does_not_depend_on_where_the_bounds_lie():
    table, found = pl.DataFrame(line()), []
    for shift in (0, -50):
        bounds = {"x": (shift, 50 + shift), "y": (0, 50)}
        moved = table.with_columns(pl.col("x") + shift)
        options = {"site_col": "site", "value_col": "y", "alpha": 1, "seed": 3}
        found.append(dpcli.regress(moved, bounds=bounds, **options).estimates[1])
    assert found[0].std_error == pytest.approx(found[1].std_error)
    assert found[0].estimate == pytest.approx(found[1].estimate)


def test_columns_without_bounds_get_a_tight_range():
    table = pl.DataFrame(line(20_000)).select(x=pl.col("x") + 1000, y="y")
    release = dpcli.regress(table, model="item-cdp", value_col="y", alpha=1, seed=0)
    assert field(release)[1] == pytest.approx(0.5, abs=0.02)
    assert field(release, "std_error")[1] < 0.02


def test_a_rare_event_is_not_trimmed_away():
    table = line(20_000)
    table["y"] = (np.arange(20_000) % 80 == 0).astype(int)
    options = {"site_col": "site", "value_col": "y", "bounds": {"x": (0, 50), "y": (0, 1)}}
    for run in releases("regress", pl.DataFrame(table), 4, alpha=1, **options):
        assert field(run) @ [1, 20] == pytest.approx(1 / 80, abs=0.006)


def test_target_borrows_from_like_sites_only():
    slopes = np.array([SLOPES] * 3 + [-SLOPES] * 3)
    table = linear_table(np.random.default_rng(0), slopes, 4000)
    release = dpcli.regress(table, **LINEAR, target="s00", seed=0)
    assert release.sources_used == ["s01", "s02"]
    assert np.linalg.norm(field(release)[1:] - SLOPES) < 0.035


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{}, {"delta": 0}, {"target": "s00"}, {"model": "none", "alpha": None, "delta": None}],
)
def test_sparse_finds_a_feature_that_its_neighbours_mask(options):
    slopes = np.zeros(30)
    slopes[11:14] = 0.3, -0.3, 0.3
    table = linear_table(np.random.default_rng(0), np.array([slopes] * 3), 8000, correlation=0.5)
    release = dpcli.regress(table, **LINEAR | options, sparsity=3, seed=0)
    assert list(field(release, "name")) == ["(intercept)", "x11", "x12", "x13"]
    assert field(release)[1:] == pytest.approx([0.3, -0.3, 0.3], abs=0.06)


@pytest.mark.parametrize("flags", ["--model none", "--model item-cdp --alpha 1 --bounds 0:50"])
def test_a_singular_fit_is_finite_and_says_so(cli, write_table, flags):
    table = line(2000)
    path = write_table({"x": table["x"], "copy": table["x"], "one": [1] * 2000, "y": table["y"]})
    outcome = cli("regress", path, flags, "--value-col y --seed 0 --format csv")
    assert "singular" in outcome.err
    numbers = [row.split(",")[1:] for row in outcome.out.splitlines()[1:]]
    assert np.isfinite(np.array(numbers, float)).all()


@pytest.mark.parametrize("flags", ["", "--sparsity 1", "--target 0"])
def test_a_swamped_fit_says_so(cli, write_table, flags):
    common = "--site-col site --value-col y --bounds 0:50 --alpha 0.01 --seed 0 --format json"
    release = cli("regress", write_table(line(8)), common, flags).json
    assert any("noise dominates" in note for note in release["notes"])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--value-col y --model user-ldp", "none, item-cdp, user-cdp, federated"),
        ("--site-col site --bounds 0:50", "--value-col"),
        ("--site-col site --value-col y --sparsity 2", "--sparsity"),
        ("--site-col site --value-col y --feature-col y", "another role"),
        ("--site-col site --value-col y", "--bounds"),
        ("--model item-cdp --value-col y --target 0", "--model federated"),
    ],
)
def test_refusals(cli, write_table, flags, said):
    outcome = cli("regress", write_table(line(20)), "--alpha 1", flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err
