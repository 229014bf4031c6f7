"""`sd`, `variance`, `ratio` and `correlation`, against numpy, scipy and statsmodels."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dpcli
from benchmarks.accuracy_rule import with_minorities
from benchmarks.harness import releases

EXACT = {"user_col": "id", "model": "none"}
BOTH = {"value_col": ["x", "y"]}


def draw(seed=0, users=300, rows=4):
    """A user's rows are alike, and x goes with y."""
    random = np.random.default_rng(seed)
    ids = np.repeat(np.arange(users), random.integers(1, 2 * rows, users))
    x = 50 + random.normal(0, 8, users)[ids] + random.normal(0, 6, len(ids))
    y = 0.3 * x + random.normal(0, 3, users)[ids] + random.normal(0, 2, len(ids))
    return pl.DataFrame({"id": ids, "g": ids % 2, "site": ids % 3, "x": x, "y": y})


def figures(release):
    return [each.estimate for each in release.estimates]


def held(found, true, interval="interval"):
    ends = np.array([getattr(each.estimates[0], interval) for each in found])
    return np.mean((ends[:, 0] <= true) & (true <= ends[:, 1]))


def test_without_privacy_they_are_the_plain_figures():
    gaps = {
        name: pl.when(pl.int_range(pl.len()) % k > 0).then(name) for name, k in (("x", 7), ("y", 5))
    }
    table = draw().with_columns(**gaps).with_columns(far=pl.col("x") + 1e9)
    x, y, means = table["x"].drop_nulls(), table["y"], table.group_by("id").mean()
    found = dpcli.sd(table, value_col=["x", "y", "far"], **EXACT)
    assert figures(found) == pytest.approx([stats.tstd(x), y.std(), x.std()], rel=1e-7)
    by_group = dpcli.variance(table, value_col="x", by="g", of="users", **EXACT)
    assert figures(by_group) == pytest.approx(means.group_by("g").agg(pl.var("x")).sort("g")["x"])
    assert figures(dpcli.ratio(table, value_col="x", per="y", **EXACT)) == pytest.approx(
        [x.sum() / y.sum()]
    )
    assert figures(dpcli.ratio(table, value_col="x", per_user=True, **EXACT)) == pytest.approx(
        [x.sum() / 300]
    )
    for of, rows in (("rows", table), ("users", means)):
        r = stats.pearsonr(*rows.select("x", "y").drop_nulls().to_numpy().T).statistic
        assert figures(dpcli.correlation(table, of=of, **BOTH, **EXACT)) == pytest.approx([r])


def test_without_privacy_the_errors_are_clustered_by_user():
    table = draw().with_columns(one=1)
    plain = sm.OLS(table["x"].to_numpy(), np.ones(len(table)))
    fit = plain.fit(cov_type="cluster", cov_kwds={"groups": table["id"].to_numpy()}, use_t=True)
    (found,) = dpcli.ratio(table, value_col="x", per="one", population=True, **EXACT).estimates
    assert found.std_error == pytest.approx(fit.bse[0])
    assert found.population_interval == pytest.approx(fit.conf_int()[0], abs=1e-4)
    ids, rows = table["id"].to_numpy(), table.select("x", "y").to_numpy()
    left_out = [np.corrcoef(rows[ids != each].T)[0, 1] for each in range(300)]
    (found,) = dpcli.correlation(table, **BOTH, **EXACT).estimates
    assert found.std_error == pytest.approx(np.std(left_out) * 299**0.5, rel=0.03)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "options", "statistic", "model"),
    [
        ("sd", {"value_col": "x", "bounds": "0:100"}, pl.std("x"), "user-cdp"),
        ("sd", {"value_col": "x", "site_col": "site"}, pl.std("x"), "federated"),
        ("variance", {"value_col": "x", "bounds": "0:100", "rounds": 3}, pl.var("x"), "item-ldp"),
        ("ratio", {"value_col": "x", "per": "y"}, pl.sum("x") / pl.sum("y"), "user-cdp"),
        ("correlation", BOTH | {"delta": 1e-6}, pl.corr("x", "y"), "user-cdp"),
    ],
)
def test_intervals_hold_and_are_narrow(command, options, statistic, model):
    table = draw(users=3000)
    true = table.select(statistic).item()
    found = releases(command, table, 20, user_col="id", model=model, alpha=2, **options)
    assert held(found, true) >= 0.8
    widths = [np.ptp(each.estimates[0].interval) for each in found]
    assert np.median(widths) < true * (3 if model == "item-ldp" else 0.2)


@pytest.mark.slow
@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.floats(0, 1000), st.sampled_from([0, 0.5, 20]), *[st.sampled_from([0, 1, 5, 450])] * 2)
def test_a_variance_within_bounds_allows_for_any_far_minority(centre, spread, low, high):
    x = with_minorities(1500, centre, spread, low, high)
    table, options = pl.DataFrame({"id": range(1500), "x": x}), {"bounds": "0:1000", "alpha": 2}
    found = releases("variance", table, 16, user_col="id", of="users", **options)
    assert found[0].limits is None
    assert held(found, round(np.var(x, ddof=1), 9)) > 11 / 16


@pytest.mark.slow
def test_a_population_interval_takes_users_as_the_draws():
    options = {"user_col": "id", "alpha": 20, "population": True, "bounds": "-50:150", **BOTH}
    found = [dpcli.correlation(draw(seed, 400), seed=seed, **options) for seed in range(20)]
    true = 0.3 * 10 / (0.3**2 * 100 + 13) ** 0.5
    assert held(found, true, "population_interval") >= 0.85 > held(found, true)


@pytest.mark.parametrize("bounds", [[], ["--bounds", "-100:100"]])
@pytest.mark.parametrize(
    "line", ["correlation --value-col x --value-col same", "ratio --value-col x --per none"]
)
def test_what_cannot_be_divided_by_gives_no_tight_figure(cli, tmp_path, line, bounds):
    table = draw(users=2000).with_columns(same=7.0, none=pl.int_range(pl.len()) % 2 * 2 - 1)
    table.head(len(table) // 2 * 2).write_csv(path := tmp_path / "t.csv")
    (found,) = cli(line, path, bounds, "--user-col id --alpha 1 --seed 1 --format json").json[
        "estimates"
    ]
    assert found["lost"]
    assert np.ptp(found["interval"]) >= 2
    exact = cli(line, path, bounds, "--user-col id --model none --format plain")
    assert (exact.out, "have no figure" in exact.err) == ("", True)


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("median", "quantile"),
        ("std", "dpcli sd"),
        ("corr", "correlation"),
        ("ratio --value-col x --model none", "--per"),
        ("ratio --value-col x --per-user --model none", "--user-col"),
        ("correlation --value-col x --model none", "--value-col"),
        ("correlation --model user-ldp --user-col id --alpha 1", "user-cdp"),
    ],
)
def test_what_cannot_be_asked_names_the_mend(cli, write_table, line, mend):
    refused = cli(line, write_table({"id": [1, 2], "x": [1, 2], "y": [3, 5]}))
    assert (refused.status, mend in refused.err) == (2, True)
