"""`dpcli regress --family logistic`, and `--population` for both families."""

import csv
import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm

import dpcli
from benchmarks.accuracy_logistic import figures, unrelated
from benchmarks.harness import releases

FIT = {"value_col": "y", "feature_col": ["x", "z"]}
LOGISTIC = FIT | {"family": "logistic"}
FLAGS = "--value-col y --feature-col x --feature-col z --family logistic"
ROWS = "--model item-cdp --alpha 5 --bounds -5:5 --seed 1"


def events(rows=4000, slope=1.0, seed=0):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=rows), 1.0 * (random.random(rows) < 0.3)
    y = 1.0 * (random.random(rows) < 1 / (1 + np.exp(1 - slope * x - z / 2)))
    return {"id": np.arange(rows) // 2, "site": np.arange(rows) // 2 % 3, "x": x, "z": z, "y": y}


def known(table, model=sm.Logit, clustered=False):
    terms = sm.add_constant(np.column_stack([table["x"], table["z"]]))
    groups = {"groups": np.asarray(table["id"]), "use_correction": False}
    options = {"cov_type": "cluster", "cov_kwds": groups, "use_t": True} if clustered else {}
    return model(np.asarray(table["y"]), terms).fit(disp=False, **options)


def test_none_is_maximum_likelihood_with_odds_ratios(cli, write_table):
    table = events(300)
    fit, path = known(table), write_table(table)
    out = cli("regress", path, FLAGS, "--model none --population --format csv").out
    found = list(csv.DictReader(out.splitlines()))
    lo, hi = fit.conf_int().T
    for name, values in {
        "estimate": fit.params,
        "std_error": fit.bse,
        "p_value": fit.pvalues,
        "population_hi": hi,
        "odds_ratio": np.exp(fit.params),
        "odds_ratio_lo": np.exp(lo),
    }.items():
        assert [float(each[name]) for each in found] == pytest.approx(values, rel=1e-4, abs=1e-15)
    shown = cli("regress", path, FLAGS, "--model none").out.partition("odds ratio")[2]
    assert f"{np.exp(fit.params[1]):.2f}  {np.exp(lo[1]):.2f} to {np.exp(hi[1]):.2f}" in shown


@pytest.mark.parametrize(("family", "model"), [("linear", sm.OLS), ("logistic", sm.Logit)])
def test_errors_are_clustered_by_user(family, model):
    table, users = unrelated(0, family, 1500, 4), 1500
    fit = known(table, model, clustered=True)
    errors = fit.bse * (users / (users - 1)) ** 0.5
    options = FIT | {"family": family, "user_col": "id", "population": True}
    exact = dpcli.regress(table, model="none", **options)
    assert figures(exact) == pytest.approx(fit.params)
    assert figures(exact, "std_error") == pytest.approx(errors, rel=1e-5)
    assert figures(exact, "p_value") == pytest.approx(fit.pvalues, abs=1e-3)
    for model_options in (
        {},
        {"site_col": "site", "delta": 1e-6},
        {"model": "federated"},
        {"model": "item-cdp", "rows_per_user": 4},
    ):
        found = dpcli.regress(table, alpha=1e4, bounds="-20:20", seed=0, **options | model_options)
        widths = np.diff(figures(found, "population_interval"))[:, 0]
        assert widths == pytest.approx(2 * 1.96 * errors, rel=0.1)


@pytest.mark.parametrize(
    ("slope", "options"),
    [
        (1, {"user_col": "id", "bounds": "-5:5"}),
        (3, {"site_col": "site"}),
        (3, {"model": "item-cdp", "bounds": "-5:5", "rounds": 3}),
    ],
)
def test_intervals_cover_the_plain_fit(slope, options):
    table = events(slope=slope)
    truth = known(table).params
    found = releases("regress", pl.DataFrame(table), 20, alpha=4, **LOGISTIC | options)
    lo, hi = np.moveaxis([figures(each, "interval") for each in found], 2, 0)
    assert ((lo <= truth) & (truth <= hi)).mean() >= 0.9
    assert np.median(hi - lo) < 1 or "rounds" in options


def test_alike_rows_raise_few_false_alarms():
    options = LOGISTIC | {"user_col": "id", "population": True, "alpha": 20, "bounds": "-5:5"}
    found = [
        dpcli.regress(unrelated(seed, "logistic", 500, 8), seed=seed, **options)
        for seed in range(30)
    ]
    alarms = np.mean([figures(each, "p_value") < 0.05 for each in found], axis=0)
    assert alarms[1] <= 0.1 < 0.8 <= alarms[2]


@pytest.mark.parametrize(
    ("change", "refusal", "code"),
    [
        (lambda t: {"y": 1.0 * (t["x"] > 0)}, "separate", "unsettled"),
        (lambda t: {"y": t["y"] * (1 - t["z"])}, "separate", "unsettled"),
        (lambda t: {"y": 0 * t["y"]}, "same in every row", "unsettled"),
        (lambda t: {"z": 0 * t["z"] + 1}, "singular", "singular"),
        (lambda t: {"z": t["x"] / 2}, "singular", "singular"),
    ],
)
def test_a_fit_that_does_not_exist_is_refused_or_wide(cli, write_table, change, refusal, code):
    table = events()
    path = write_table(table | change(table))
    exact = cli("regress", path, FLAGS, "--model none")
    assert (exact.status, refusal in exact.err) == (2, True)
    found = cli("regress", path, FLAGS, ROWS, "--population --format json").json
    json.dumps(found, allow_nan=False)
    assert code in [each["code"] for each in found["warnings"]]
    assert max(np.diff(each["interval"]) for each in found["estimates"]) > 5


@pytest.mark.parametrize("stray", [-1, 0.5, 2, np.inf])
def test_only_an_exact_run_refuses_another_response(cli, write_table, stray):
    table = events(500)
    table["y"][0] = stray
    path = write_table(table)
    assert "0 or 1" in cli("regress", path, FLAGS, "--model none").err
    assert cli("regress", path, FLAGS, ROWS).status == 0


def test_an_odds_ratio_beyond_floats_is_left_out(cli, write_table):
    table = events(300)
    path = write_table(table | {"x": table["x"] / 1e5})
    slope = cli("regress", path, FLAGS, "--model none --format json").json["estimates"][1]
    assert "odds_ratio" not in slope
    assert np.isfinite(slope["odds_ratio_interval"]).all()
    assert "> 1,000,000" in cli("regress", path, FLAGS, "--model none").out


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--family logistic --sparsity 1", "--sparsity"),
        ("--family logistic --target 0", "--target"),
        ("--population --sparsity 1", "--sparsity"),
        ("--population --target 0", "--target"),
        ("--family logistic --bounds y=0:5", "0 or 1"),
        ("--family probit", "logistic"),
    ],
)
def test_what_is_not_supported_is_a_usage_error(cli, write_table, flags, named):
    found = cli(
        "regress", write_table(events(20)), "--value-col y --site-col site --alpha 1", flags
    )
    assert (found.status, named in found.err) == (2, True)


def test_a_report_takes_a_derived_response(cli, write_table, save):
    table = events()
    plan = """user_col = "id"\nalpha = 20\n[[statistic]]\nname = "odds"\ncommand = "regress"
family = "logistic"\npopulation = true\nderive = "hit=y > 0"\nvalue_col = "hit"
feature_col = ["x", "z"]\n"""
    found = cli("report", save(plan, "plan.toml"), write_table(table), "--seed 0 --format json")
    ratios = [each["odds_ratio"] for each in found.json["releases"][0]["estimates"]]
    assert ratios == pytest.approx(np.exp(known(table).params), rel=0.1)
