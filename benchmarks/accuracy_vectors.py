"""Accuracy of `mean` for several columns, and of `--method vote`."""

import numpy as np
import polars as pl

import dpcli
from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse

LOCAL = {"model": "user-ldp", "user_col": "id", "alpha": 1}
FLIGHTS = [
    "arr_delay=-60:180",
    "dep_delay=-60:180",
    "air_time=0:700",
    "distance=0:5000",
    "hour=0:24",
]
HEALTH = ["mdvis=0:30", "meddol=0:5000", "xage=0:70", "female=0:1", "income=0:30000", "hlthp=0:1"]
HOUSEHOLDS = ["female=0:1", "married=0:1", "kids=0:1", "outwork=0:1", "self=0:1"]


def rows(repeats):
    yield from _coins(max(repeats // 2, 2))
    yield from _real(max(repeats // 2, 2))
    yield _vote(repeats)


def _errors(table, repeats, **options):
    """(runs, columns), as shares of half of each column's bounds; and the releases."""
    exact_options = {name: options[name] for name in ("user_col", "bounds", "value_col")}
    exact = dpcli.mean(table, model="none", **exact_options).estimates
    runs = releases("mean", table, repeats, **options)
    found = np.array([[each.estimate for each in run.estimates] for run in runs])
    halves = [(each.bounds[1] - each.bounds[0]) / 2 for each in exact]
    return (found - [each.estimate for each in exact]) / halves, runs


def _coins(repeats, users=10_000, flips=100):
    random = np.random.default_rng(0)
    # A row for each user holds the mean of its flips.
    heads = random.binomial(flips, np.linspace(0.25, 0.75, 8), (users, 8))
    table = pl.from_numpy(2 * heads / flips - 1)
    options = {**LOCAL, "bounds": "-1:1", "value_col": table.columns, "rows_per_user": flips}
    table = table.with_row_index("id")
    case = "mean, n = 10,000, T = 100, d = 8, coins"
    errors, runs = _errors(table, repeats, **options)
    direct, _ = _errors(table, repeats, **options, method="direct")
    measured = f"{rmse(errors):.3f} (direct: {rmse(direct):.3f})"
    yield Row(case, "ℓ₂ RMSE ≤ 0.07", measured, rmse(errors) <= 0.07)
    stated = rmse([[each.std_error for each in run.estimates] for run in runs]) / rmse(errors)
    yield Row(f"{case}: std_error ÷ RMSE", "0.7 to 1.3", f"{stated:.2f}", 0.7 <= stated <= 1.3)
    falling = [rmse(errors)] + [
        rmse(_errors(table, max(repeats // 4, 2), **{**options, "alpha": alpha})[0])
        for alpha in (2, 4, 8)
    ]
    measured = ", ".join(f"{each:.4f}" for each in falling)
    yield Row(f"{case}, α = 1, 2, 4, 8", "keeps falling", measured, all(np.diff(falling) < 0))


def _real(repeats):
    for name, table, user, bounds in (
        ("flights", real_tables.flights(), "tailnum", FLIGHTS),
        ("RandHIE", real_tables.r_table("sampleSelection", "RandHIE"), "zper", HEALTH),
        ("rwm5yr (all 0 or 1)", real_tables.r_table("COUNT", "rwm5yr"), "id", HOUSEHOLDS),
    ):
        columns = [each.partition("=")[0] for each in bounds]
        options = {**LOCAL, "user_col": user, "bounds": bounds, "value_col": columns}
        auto, _ = _errors(table, repeats, **options)
        direct, _ = _errors(table, 4 * repeats, **options, method="direct")
        ratio = rmse(auto) / rmse(direct)
        case = f"mean, {len(columns)} columns of {name}, each scaled to its bounds"
        yield Row(case, "ℓ₂ RMSE ≤ 1.35 × direct", f"{ratio:.2f} ×", ratio <= 1.35)


def _vote(repeats):
    table = pl.DataFrame({"id": range(2000), "x": [0.3137] * 2000})
    options = {**LOCAL, "bounds": "-1:1", "value_col": "x", "rows_per_user": 1e8}
    errors, _ = _errors(table, repeats, **options, method="vote")
    within = float(np.mean(np.abs(errors) / 2 <= 0.001))
    return Row(
        "vote, 2,000 users with one value, T = 10⁸",
        "within 0.1% of the width in 95% of runs",
        f"{within:.0%} of runs; at worst {np.abs(errors).max() / 2:.3%}",
        within >= 0.95,
    )
