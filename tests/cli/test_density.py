"""`dpcli density`, and the chart that it draws."""

import io

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from rich.console import Console
from scipy import stats

import dpcli
from benchmarks.accuracy_density import held, smoothed
from benchmarks.harness import releases
from dpcli.core.view import Chart
from dpcli.render.chart import TerminalChart

LAWS = {0.6: stats.beta(4, 10), 0.4: stats.beta(12, 4)}
USER = {"user_col": "id", "seed": 1}


def frame(values):
    ids = np.repeat(np.arange(len(values)), values.shape[1])
    return pl.DataFrame({"id": ids, "site": ids % 5, "x": values.ravel()})


def column(release, name):
    return np.array([getattr(point, name) for point in release.points])


def codes(release):
    return {each["code"] for each in release.to_dict()["warnings"]}


@pytest.fixture(scope="module")
def waits():
    """Zeros, and a long tail."""
    random, shape = np.random.default_rng(0), (20_000, 1)
    return frame((random.random(shape) < 0.08) * random.lognormal(4, 1, shape))


@pytest.fixture(scope="module")
def mixture():
    """Two bumps, stretched onto 10 to 30."""
    random, shape = np.random.default_rng(0), (4000, 40)
    draws = np.where(
        random.random(shape) < 0.6, random.beta(4, 10, shape), random.beta(12, 4, shape)
    )
    return frame(10 + 20 * draws)


@pytest.fixture
def small(write_table):
    return write_table({"id": np.arange(400) // 4, "x": np.linspace(-0.5, 0.5, 400)})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "most"),
    [
        ("none", 0.001),
        ("item-ldp", 0.02),
        ("user-ldp", 0.025),
        ("item-cdp", 0.002),
        ("user-cdp", 0.003),
        ("federated", 0.008),
    ],
)
def test_every_model_gives_a_true_density_near_the_real_one(mixture, model, most):
    options = {"alpha": None if model == "none" else 1, "value_col": "x", "bounds": "10:30", **USER}
    site = "site" if model == "federated" else None
    release = dpcli.density(mixture, model=model, site_col=site, quantile=[0.25, 0.8], **options)
    x, heights, cdf = (column(release, name) for name in ("x", "density", "cdf"))
    assert (x[0], x[-1], cdf[0], cdf[-1]) == (10, 30, 0, 1)
    assert heights.min() >= 0
    assert codes(release) <= {"seeded", "not-private"}
    running = np.append(0, np.cumsum((heights[1:] + heights[:-1]) / 2 * np.diff(x)))
    assert running == pytest.approx(cdf, abs=1e-3)
    truth = sum(weight * law.pdf((x - 10) / 20) for weight, law in LAWS.items())
    assert np.mean((20 * heights - truth) ** 2) < most
    for each in release.quantiles:
        assert np.interp(each.value, x, cdf) == pytest.approx(each.q, abs=1e-3)
        assert abs(each.value - np.quantile(mixture["x"], each.q)) < 4 * each.std_error


def test_users_count_alike_and_values_beyond_the_bounds_are_clipped(cli, write_table):
    path = write_table({"id": [1] * 9 + [2], "x": [0.25] * 9 + [7]})
    flags = "--user-col id --model none --bounds 0:1 --terms 1 --points 3 --format json"
    # The one coefficient is √2·(cos(π/4) + cos(π))/2.
    slope = np.cos(np.pi / 4) - 1
    heights = [point["density"] for point in cli("density", path, flags).json["points"]]
    assert heights == pytest.approx([1 + slope, 1, 1 - slope], abs=2e-3)


@st.composite
def hard_tables(draw, users=1500, rows=12):
    """A bulk that may be one tie, with far minorities of users at the bounds, and blanks."""
    centre, spread = draw(st.floats(0, 1)), draw(st.sampled_from([0, 0.01, 0.1]))
    low, high, blank = (draw(st.sampled_from([0, 1, 30, 150, 450])) for _ in range(3))
    values = np.random.default_rng(0).normal(centre, spread, (users, rows))
    values[:low], values[low : low + high], values[users - blank :] = 0, 1, np.nan
    return frame(values).select("id", "x")


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_bands_hold_the_smoothed_density_and_intervals_the_quantiles(model):
    found = []

    @settings(
        max_examples=4, derandomize=True, deadline=None, database=None, phases=[Phase.generate]
    )
    @given(hard_tables())
    def on_one_table(table):
        found.append(held(table, 6, model, "0:1").mean(axis=0))
        assert found[-1].min() > 0.6

    on_one_table()
    assert np.mean(found, axis=0).min() >= 0.85


@pytest.mark.slow
def test_the_band_allows_for_users_whom_the_ball_cuts():
    values = np.random.default_rng(0).normal(0.3, 0.1, (20_000, 12)).clip(0, 1)
    values[:1000] = 0.9
    options = {"model": "user-ldp", "alpha": 2, "value_col": "x", "bounds": "0:1", "terms": 10}
    release = dpcli.density(frame(values), points=11, **options, **USER)
    spike, truth = release.points[9], smoothed(values.ravel(), np.ones(values.size), release)[9]
    assert "ball" in release.steps[-1]
    assert spike.density < 0.8 * truth < truth < spike.interval[1]
    assert spike.interval[1] <= spike.density + 1.96 * spike.std_error


def test_error_bars_match_the_scatter_of_runs():
    table = frame(np.random.default_rng(0).random((2000, 2)))
    options = {"value_col": "x", "bounds": "0:1", "terms": 6, "points": 21}
    runs = releases("density", table, 20, alpha=1, user_col="id", **options)
    for name, error in (("density", "std_error"), ("cdf", "cdf_std_error")):
        scatter = np.var([column(run, name) for run in runs], axis=0, ddof=1).mean()
        stated = np.mean([column(run, error) ** 2 for run in runs])
        assert stated**0.5 == pytest.approx(scatter**0.5, rel=0.3)


def test_sampling_error_allows_for_users_whose_rows_are_alike():
    values = np.random.default_rng(0).random((400, 1)).repeat(25, axis=1)
    options = {"model": "none", "value_col": "x", "bounds": "0:1", "quantile": 0.5}
    median = dpcli.density(frame(values), user_col="id", terms=30, **options).points[100]
    assert median.cdf_std_error == pytest.approx(0.5 / 400**0.5, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "alpha"), [("none", None), ("item-cdp", 5)])
def test_rounded_values_give_a_smooth_density_and_true_quantiles(model, alpha):
    values = np.random.default_rng(0).gamma(6, 4, (100_000, 1))
    options = {"value_col": "x", "bounds": "0:80", "quantile": [0.5, 0.95], "seed": 1}
    release = dpcli.density(frame(values.round()), model=model, alpha=alpha, **options)
    truth = stats.gamma(6, scale=4).pdf(column(release, "x"))
    assert column(release, "density") == pytest.approx(truth, abs=0.004)
    exact = np.quantile(values.round(), [0.5, 0.95])
    for each, value in zip(release.quantiles, exact, strict=True):
        assert value - 1 < each.interval[0] <= value <= each.interval[1] < value + 1


@pytest.mark.parametrize("bounds", [None, "0:3000"])
def test_quantiles_are_exact_without_privacy_and_the_tail_is_kept(waits, bounds):
    release = dpcli.density(waits, model="none", value_col="x", bounds=bounds, quantile=[0.5, 0.99])
    exact = np.quantile(waits["x"], [0.5, 0.99, 0.999], method="inverted_cdf")
    assert [each.value for each in release.quantiles] == exact[:2].tolist()
    assert release.bounds[1] > exact[2]
    median, outer = (each.interval for each in release.quantiles)
    assert median == (0, 0)
    margin = 1.96 * (0.99 * 0.01 / len(waits)) ** 0.5
    assert outer == pytest.approx(np.quantile(waits["x"], [0.99 - margin, 0.99 + margin]), rel=0.02)


def test_an_exact_quantile_weighs_users_alike():
    table = pl.DataFrame({"id": [1] * 9 + [2, 3], "x": [*range(9), 20, 30]})
    release = dpcli.density(table, model="none", user_col="id", quantile=0.5)
    assert release.quantiles[0].value == 20


@pytest.mark.slow
@pytest.mark.parametrize("model", ["user-ldp", "user-cdp"])
def test_ties_lie_in_the_intervals(model):
    ratings = np.random.default_rng(0).choice(5, (20_000, 1), p=[0.05, 0.08, 0.2, 0.4, 0.27])
    options = {"alpha": 1, "value_col": "x", "bounds": (0, 4 / 3), "quantile": [0.4, 0.65, 0.9]}
    release = dpcli.density(frame(ratings / 3), model=model, **options, **USER)
    for each, exact in zip(release.quantiles, (1, 1, 4 / 3), strict=True):
        assert each.interval[0] <= exact <= each.interval[1]
    assert np.ptp(release.quantiles[0].interval) < 0.7


def test_intervals_allow_for_a_peak_that_is_narrower_than_the_basis():
    values = np.random.default_rng(0).normal(0.413, 0.01, (5000, 1))
    options = {"alpha": 5, "value_col": "x", "bounds": "0:1", "terms": 24, "quantile": 0.2}
    (found,) = dpcli.density(frame(values), model="user-cdp", **options, **USER).quantiles
    assert found.value < 0.4 < np.quantile(values, 0.2) < found.interval[1] < 0.47


def test_the_title_names_the_terms_and_a_range_that_was_found():
    table = frame(np.random.default_rng(0).pareto(1, (4000, 1)))
    options = {"model": "user-cdp", "alpha": 1, "value_col": "x", **USER}
    found = dpcli.density(table, quantile=0.9995, **options)
    (lo, hi), (outer,) = found.bounds, found.quantiles
    assert found.limits == f"smoothed to {found.terms} terms, counted between {lo:g} and {hi:,g}"
    assert outer.interval[0] <= min(np.quantile(table["x"], 0.9995), hi) <= outer.interval[1]
    assert dpcli.density(table, bounds="0:10", terms=9, **options).limits == "smoothed to 9 terms"


def test_ripples_beside_a_spike_do_not_move_the_distribution_function():
    values = np.where(np.arange(10_000) % 2, np.linspace(0, 1, 10_000), 0.2)[:, None]
    release = dpcli.density(frame(values), model="none", value_col="x", bounds="0:1", points=11)
    assert release.points[8].cdf == pytest.approx(0.9, abs=0.0015)


@pytest.mark.slow
def test_a_sharp_peak_gets_more_terms():
    random, options = np.random.default_rng(0), {"alpha": 1, "value_col": "x", "bounds": "0:1"}
    options["model"] = "user-ldp"
    broad, sharp = (
        dpcli.density(frame(random.normal(0.4, spread, (5000, 40))), **options, **USER)
        for spread in (0.15, 0.015)
    )
    assert sharp.terms > 1.8 * broad.terms
    assert column(sharp, "density").max() == pytest.approx(stats.norm.pdf(0) / 0.015, rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "alpha"), [("none", None), ("user-ldp", 2), ("user-cdp", 1)])
def test_without_bounds_the_range_is_tight(model, alpha):
    table = frame(np.random.default_rng(0).normal(1000, 1, (6000, 10)))
    release = dpcli.density(table, model=model, alpha=alpha, value_col="x", quantile=0.5, **USER)
    assert 980 < release.bounds[0] < 998
    assert 1002 < release.bounds[1] < 1020
    assert release.quantiles[0].value == pytest.approx(1000, abs=0.3)


def test_the_formats_agree(cli, small):
    flags = "--user-col id --alpha 1 --bounds -1:1 --seed 1 --points 5 --quantile 0.5 --format"
    points = cli("density", small, flags, "json").json["points"]
    plain, csv = (cli("density", small, flags, name).out.splitlines() for name in ("plain", "csv"))
    assert plain == [f"{point['x']}\t{point['density']}" for point in points]
    rows = [[*list(each.values())[:-1], *each["interval"]] for each in points]
    assert csv[0] == "x,density,std_error,cdf,cdf_std_error,interval_lo,interval_hi"
    assert csv[1:] == [",".join(map(str, row)) for row in rows]
    table = cli("density", small, flags, "table").out
    assert max(map(len, table.splitlines())) <= 80
    assert all(word in table for word in ("█", "quantile", "smoothed to"))


def test_the_plot_is_labelled_and_keeps_text_as_text(cli, write_table, tmp_path):
    path, plot = write_table({"$x^$ [b]": np.linspace(0, 1, 99)}), tmp_path / "density.svg"
    outcome = cli("density", path, "--model item-cdp --alpha 1 --bounds 0:1 --plot", plot)
    assert "$x^$ [b]" in outcome.out
    assert all(text in plot.read_text() for text in (">$x^$ [b]<", ">density<", "95% band"))


@pytest.mark.parametrize(
    "flags",
    [
        *("--quantile 1.5", "--quantile nan", "--terms 0", "--terms 9999", "--points 1"),
        *("--smoothness 0", "--smoothness inf", "--plot figure.pdf"),
        "--smoothness 2 --terms 5 --model user-cdp",
    ],
)
def test_a_wrong_option_is_named(cli, small, flags):
    outcome = cli("density", small, "--user-col id --alpha 1", flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert flags.split()[0] in outcome.err


def test_several_columns_are_refused(cli, write_table):
    outcome = cli("density", write_table({"x": [1], "y": [2]}), "--model none")
    assert outcome.status == 2
    assert "--value-col" in outcome.err


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
def test_a_chart_puts_the_peak_over_its_label(encoding):
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    chart = Chart([0, 60, 100], [0, 4, 0], "x", "y", band=([0] * 3, [0, 4, 0]), area=True)
    Console(file=file, width=60).print(TerminalChart(chart))
    file.seek(0)
    _, top, *_, labels, _ = file.read().splitlines()
    peak = [place for place, letter in enumerate(top) if letter != " "][2:]
    assert top.startswith("4")
    assert np.mean(peak) == pytest.approx(labels.index("60") + 1, abs=1.5)
