"""Accuracy of `quantile`, and how often its interval covers."""

import numpy as np
import polars as pl

from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse

MODELS = ("user-cdp", "item-cdp", "federated", "user-ldp", "item-ldp")
# The package, the table, its user, its value and the bounds.
TABLES = (
    ("lme4", "InstEval", "s", "y", "1:5"),
    ("dslabs", "movielens", "userId", "year", "1900:2020"),
    ("COUNT", "rwm5yr", "id", "hhninc", None),
    ("plm", "Males", "nr", "wage", "-5:5"),
    ("mlmRev", "Chem97", "school", "gcsescore", "0:8"),
)
SITES = 4
# The quantile, the groups, and the targets for its error and for the width of its interval.
FLIGHTS = (
    (0.5, None, 0.5, None),
    (0.95, None, 1.2, None),
    (0.5, "month=1..12", 1.0, 8),
    (0.9, "month=1..12", 5.6, None),
)


def rows(repeats):
    yield from _flights(max(repeats // 5, 2))
    values = 450_000 * np.random.default_rng(0).lognormal(0, 0.5, 100_000)
    errors, _, held = _measure(_users(values), "user-ldp", 0.5, None, max(repeats // 10, 2))
    yield Row(
        "median near 450,000, user-ldp, 100,000 users, no bounds",
        "RMSE ≤ 4,500",
        f"{rmse(errors):,.0f}; covers in {held:.0%}",
        rmse(errors) <= 4500,
    )
    for model in ("user-cdp", "federated", "user-ldp"):
        held = [
            _measure(_users(values), model, q, "0:1000", max(repeats // 10, 2))[2]
            for values, q in _hard_shapes()
        ]
        # A minority that ends just at the quantile leaves all points between at about rank 0.
        gap = _users(np.repeat([57.3, 500, 990], [1000, 1, 1000]))
        worst = _measure(gap, model, 0.5, "0:1000", 2 * repeats)[2]
        yield Row(
            f"{len(held)} hard shapes of 2,000 users, {model}; a lone median between two halves",
            "covers in ≥ 93%",
            f"{np.mean(held):.0%}; {worst:.0%}",
            bool(min(np.mean(held), worst) >= 0.93),
        )
    tables = [
        (_table(real_tables.r_table(*name), user, value), bounds)
        for *name, user, value, bounds in TABLES
    ]
    for model in MODELS:
        held = [
            _measure(table, model, q, bounds, max(repeats // 20, 2))[2]
            for table, bounds in tables
            for q in (0.5, 0.9)
        ]
        yield _coverage(f"quantiles 0.5 and 0.9, {model}, {len(TABLES)} real tables", held, 0.9)


def _flights(repeats):
    table = real_tables.flights().select(id="tailnum", x="arr_delay", month="month").drop_nulls()
    for q, by, target, widest in FLIGHTS:
        errors, width, held = _measure(table, "user-cdp", q, "-100:1300", repeats, by=by)
        yield Row(
            f"quantile {q}, user-cdp, flights arr_delay" + (" by month" if by else ""),
            f"RMSE ≤ {target}" + (f", intervals under {widest} wide" if widest else ""),
            f"{rmse(errors):.2f}; intervals {width:.1f} wide, which cover in {held:.0%}",
            rmse(errors) <= target and width < (widest or np.inf),
        )


def _hard_shapes(users=2000):
    """Values and a quantile: far minorities, ties, and all alike."""
    bulk = np.random.default_rng(0).normal(57.3, 10, users)
    for low, high, q in (0, 1, 0.5), (0, 200, 0.9), (0, 201, 0.9), (600, 600, 0.3), (0, 1000, 0.5):
        yield np.concatenate([np.zeros(low), bulk[low + high :], np.full(high, 990)]), q
    yield np.round(bulk / 10), 0.5
    yield np.full(users, 100 / 3), 0.5


def _coverage(case, held, target):
    measured = f"{np.mean(held):.0%}; in the worst case {min(held):.0%}"
    return Row(case, f"covers in ≥ {target:.0%}", measured, bool(np.mean(held) >= target))


def _users(values):
    return _table(pl.DataFrame({"id": range(len(values)), "x": values}), "id", "x")


def _table(table, user, value):
    table = table.select(id=user, x=value).drop_nulls()
    return table.with_columns(site=pl.col("id").rank("dense") % SITES)


def _measure(table, model, q, bounds, repeats, by=None):
    """The errors, the mean width of the intervals, and the share that hold the plain quantile."""
    options = {"user_col": "id", "value_col": "x", "bounds": bounds, "quantile": q, "by": by}
    (plain,) = releases("quantile", table, 1, model="none", **options)
    exact = [each.estimate for each in plain.estimates]
    site = "site" if model == "federated" else None
    runs = releases("quantile", table, repeats, model=model, alpha=1, site_col=site, **options)
    found = np.array([[(each.estimate, *each.interval) for each in run.estimates] for run in runs])
    values, lows, highs = found.transpose(2, 0, 1)
    held = np.mean((lows <= exact) & (exact <= highs))
    return (values - exact).ravel(), np.mean(highs - lows), held
