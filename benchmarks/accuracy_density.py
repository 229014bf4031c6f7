"""Accuracy of `density`."""

import math
from itertools import product

import numpy as np
import polars as pl

from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse
from benchmarks.real_columns import COLUMNS, rows_of

SHARES = (0.05, 0.25, 0.5, 0.75, 0.9, 0.99)
PRIVATE = ("user-ldp", "user-cdp")


def rows(repeats):
    yield _mixture(max(repeats // 2, 2))
    yield from _flights(max(repeats // 2, 2))
    yield from _tied(max(repeats // 5, 2))
    yield from _smooth(max(repeats // 20, 2))
    yield from _real_columns(max(repeats // 40, 2))


def _beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) * math.gamma(a + b) / math.gamma(a) / math.gamma(b)


def _mixture(repeats, users=5000, rows=100):
    random, size = np.random.default_rng(0), users * rows
    values = np.where(random.random(size) < 0.6, random.beta(4, 10, size), random.beta(12, 4, size))
    table = pl.DataFrame({"id": np.arange(size) // rows, "x": values})
    errors = []
    options = {"model": "user-ldp", "user_col": "id", "alpha": 1, "bounds": "0:1"}
    for run in releases("density", table, repeats, **options):
        x, heights = np.array([(point.x, point.density) for point in run.points]).T
        truth = 0.6 * _beta(x, 4, 10) + 0.4 * _beta(x, 12, 4)
        errors.append(np.trapezoid((heights - truth) ** 2, x))
    return Row(
        "density, n = 5,000, T = 100, 0.6·Beta(4,10) + 0.4·Beta(12,4)",
        "integrated squared error ≤ 0.012",
        f"{np.mean(errors):.4f}; at worst {max(errors):.4f}",
        bool(np.mean(errors) <= 0.012),
    )


def _flights(repeats):
    table = real_tables.flights().select("tailnum", "arr_delay").drop_nulls()
    exact = _median_of_planes(table)
    options = {"user_col": "tailnum", "alpha": 1, "bounds": "-60:180", "quantile": 0.5}
    for model in PRIVATE:
        runs = releases("density", table, repeats, model=model, **options)
        medians = [run.quantiles[0] for run in runs]
        error = rmse([each.value - exact for each in medians])
        covered = np.mean(
            _covered(runs, _quantiles(table.select(id="tailnum", x="arr_delay"), [0.5]))
        )
        measured = f"RMSE {error:.2f} minutes; the interval covers in {covered:.0%} of runs"
        yield Row(f"density, {model}, flights arr_delay: the median", "", measured, None)


def _median_of_planes(table):
    """Each plane has the same weight. A delay is spread over the minute that it was rounded to."""
    weighted = table.with_columns(weight=1 / pl.len().over("tailnum"))
    minutes, weights = weighted.group_by("arr_delay").agg(pl.sum("weight")).sort("arr_delay")
    return float(np.interp(0.5, weights.cum_sum() / weights.sum(), minutes + 0.5))


def _tied(repeats, users=20_000):
    random = np.random.default_rng(0)
    waits = (random.random(users) < 0.08) * random.lognormal(4, 1, users).round(1)
    ratings = random.choice(5, users, p=[0.05, 0.08, 0.2, 0.4, 0.27]) + 1.0
    cases = (
        ("92% zeros and a long tail, no bounds, q = 0.99", waits, 0.99, None),
        ("ratings in 1:5, the median", ratings, 0.5, "1:5"),
    )
    for name, values, share, bounds in cases:
        table = _table(values[:, None])
        for model in ("none", *PRIVATE):
            runs = _runs(table, 1 if model == "none" else repeats, model, bounds, [share])
            covered = np.mean(_covered(runs, _quantiles(table, [share])))
            warned = np.mean([_warns(run) for run in runs])
            yield Row(
                f"density, {model}, {name}",
                "covers in 90%, or warns in 90%",
                f"covers in {covered:.0%}, warns in {warned:.0%}",
                max(covered, warned) >= 0.9,
            )


def _smooth(repeats):
    random = np.random.default_rng(0)
    tables = (
        (random.normal(50, 10, (20_000, 1)), "0:100"),
        (random.exponential(1, (10_000, 1)), "0:10"),
        (random.random((3000, 1)), "0:1"),
        (random.normal(0, 1, (5000, 1)) + random.normal(0, 1, (5000, 30)), "-8:8"),
    )
    for model in PRIVATE:
        runs = [
            run
            for values, declared in tables
            for bounds in (declared, None)
            for run in _runs(_table(values), repeats, model, bounds, [0.25, 0.5, 0.75])
        ]
        warned = np.mean([_warns(run) for run in runs])
        case = f"density, {model}, four smooth shapes with and without bounds, quartiles"
        yield Row(case, "warns in at most 5%", f"{warned:.0%}", warned <= 0.05)


def _real_columns(repeats):
    for model, bounded in product(PRIVATE, (True, False)):
        covered, sound = [], []
        for column in COLUMNS:
            table, bounds = rows_of(column), column.bounds if bounded else None
            runs = _runs(table, repeats, model, bounds, SHARES)
            exact = _quantiles(table, SHARES)
            hits = _covered(runs, np.clip(exact, *bounds) if bounds else exact)
            covered.append(hits.mean())
            sound.append((hits | [[_warns(run, "quantile-cut-off")] for run in runs]).mean())
        yield Row(
            f"density, {model}, 30 real columns with{'' if bounded else 'out'} bounds, 6 quantiles",
            "covers, or warns of a cut, in 93%; in 85% on each column",
            f"{np.mean(sound):.1%}; {min(sound):.0%}. Covers in {np.mean(covered):.1%}",
            bool(np.mean(sound) >= 0.93 and min(sound) >= 0.85),
        )


def _table(values):
    return pl.DataFrame({"id": np.arange(values.size) // values.shape[1], "x": values.ravel()})


def _runs(table, repeats, model, bounds, shares):
    options = {"user_col": "id", "alpha": None if model == "none" else 1, "quantile": shares}
    return releases("density", table, repeats, model=model, bounds=bounds, **options)


def _quantiles(table, shares):
    weights = table.select(1 / pl.len().over("id")).to_series()
    return np.quantile(table["x"], shares, weights=weights.to_numpy(), method="inverted_cdf")


def _covered(runs, exact):
    """(runs, quantiles)"""
    ends = np.array([[each.interval for each in run.quantiles] for run in runs])
    return (ends[..., 0] <= exact) & (exact <= ends[..., 1])


def _warns(run, code=None):
    """The warning that a run is not private does not count."""
    codes = {each["code"] for each in run.to_dict()["warnings"]} - {"seeded", "not-private"}
    return code in codes if code else bool(codes)
