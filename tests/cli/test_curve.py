"""`dpcli curve`."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dpcli
from benchmarks.accuracy_sites import curve_table, true_curve
from benchmarks.harness import releases
from benchmarks.weighted_fits import coverage, hard_table

COLUMNS = {"user_col": "id", "time_col": "t", "value_col": "y", "bounds": ["t=0:1", "y=-1:1"]}
DATED = "--model none --time-col day --points 3"


def field(release, name="estimate"):
    return np.array([getattr(point, name) for point in release.points])


@pytest.fixture
def days(write_table):
    """A value that rises by 1 each day from 1 to 21 March 2024."""
    return write_table(
        {"day": [date(2024, 3, 1) + timedelta(day) for day in range(21)], "y": range(21)}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"site_col": "site", "delta": 1e-6}, {"model": "user-cdp"}, {"model": "item-cdp"}]
)
def test_finds_the_true_curve(options):
    table = curve_table(np.random.default_rng(0), sites=4)
    release = dpcli.curve(table, **COLUMNS, **options, alpha=1, seed=1)
    assert field(release, "x") == pytest.approx(np.linspace(0, 1, 101))
    assert np.mean((field(release) - true_curve(field(release, "x"))) ** 2) < 0.003


@pytest.mark.slow
def test_band_covers_the_exact_fit_and_widens_where_times_are_scarce():
    table = curve_table(np.random.default_rng(0), sites=3, points=4)
    table = table.filter((pl.col("t") < 0.6) | (pl.col("id") % 20 == 0))
    exact = field(dpcli.curve(table, model="none", **COLUMNS))
    runs = releases("curve", table, 10, **COLUMNS, site_col="site", alpha=1)
    errors = np.array([field(run, "std_error") for run in runs])
    assert np.mean(np.abs([field(run) - exact for run in runs]) <= 1.96 * errors) >= 0.9
    assert errors[:, 85].mean() > 3 * errors[:, 30].mean()


@pytest.mark.slow
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(
    far=st.sampled_from([1e-4, 0.01, 0.3]),
    both_ends=st.booleans(),
    shape=st.sampled_from(["peak", "alike", "line"]),
)
def test_band_holds_the_spline_fit_at_a_peak_too(**shape):
    table = hard_table(np.random.default_rng(0), 1500, place=(None, 100), **shape)
    options = {"user_col": "id", "time_col": "x", "value_col": "y", "terms": 8, "points": 5}
    covered = coverage("curve", table, 16, **options, bounds=["x=30:50", "y=0:100"], alpha=4)
    assert covered.mean() >= 0.85
    assert covered[:, 2].mean() >= 0.75


def test_the_title_names_the_basis_and_what_was_found():
    table = curve_table(np.random.default_rng(0), sites=4, points=1)
    table = table.with_columns(t=pl.col("t") * 100 + 5000)
    release = dpcli.curve(table, **COLUMNS | {"bounds": None}, terms=8, alpha=1, seed=0)
    assert release.limits.startswith("smoothed to 8 splines, counted between")
    assert field(release, "x")[[0, -1]] == pytest.approx([5000, 5100], abs=25)


def test_a_subjects_points_share_one_unit_of_weight():
    times = np.tile(np.linspace(0, 1, 10), 20)
    table = pl.DataFrame({"id": [0] * 190 + [1] * 10, "t": times, "y": [0] * 190 + [1] * 10})
    release = dpcli.curve(table, model="none", **COLUMNS, terms=1)
    assert field(release) == pytest.approx(0.5)


@pytest.mark.slow
def test_dates_in_bounds_and_output(cli, days):
    flags = f"{DATED} --bounds day=2024-03-01:2024-03-21"
    middle = cli("curve", days, flags, "--format json").json["points"][1]
    assert middle["x"] == datetime(2024, 3, 11, tzinfo=UTC).timestamp()
    assert middle["time"] == "2024-03-11T00:00:00Z"
    assert middle["estimate"] == pytest.approx(10, abs=1e-3)
    assert cli("curve", days, flags, "--format plain").out.startswith("2024-03-01T00:00:00Z\t")
    assert cli("curve", days, flags, "--format csv").out.splitlines()[0].endswith(",time")
    assert "2024-03-11" in cli("curve", days, flags).out


def test_an_exact_curve_needs_no_bounds(cli, days):
    points = cli("curve", days, DATED, "--format json").json["points"]
    assert [point["estimate"] for point in points] == pytest.approx([0, 10, 20], abs=0.5)


@pytest.mark.slow
def test_the_release_is_printed_though_the_figure_fails(cli, days, tmp_path, monkeypatch):
    figure = tmp_path / "curve.svg"
    assert cli("curve", days, DATED, "--plot", figure).status == 0
    assert "Mean of y over day" in figure.read_text()

    def full_disk(*arguments, **options):
        raise OSError

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", full_disk)
    outcome = cli("curve", days, DATED, "--format plain --plot", figure)
    assert (outcome.status, len(outcome.out.splitlines())) == (1, 3)


def test_a_swamped_curve_stays_in_its_bounds_and_says_so():
    table = curve_table(np.random.default_rng(0), sites=2, subjects=1)
    release = dpcli.curve(table, **COLUMNS, site_col="site", alpha=0.01, seed=0)
    assert np.abs(field(release, "interval")).max() <= 1
    assert any("noise dominates" in note for note in release.notes)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--model none", "--time-col"),
        (f"{DATED} --bounds 0:20", "day=YYYY-MM-DD"),
        (f"{DATED} --smoothness nan", "--smoothness"),
        (f"{DATED} --terms 0", "--terms"),
        (f"{DATED} --plot curve.gif", "PNG or SVG"),
        ("--model item-cdp --alpha 1 --time-col day --bounds y=0:20", "day=YYYY-MM-DD"),
        ("--model item-ldp --alpha 1 --time-col day", "none, item-cdp, user-cdp, federated"),
    ],
)
def test_refusals(cli, days, flags, said):
    outcome = cli("curve", days, flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert said in outcome.err
