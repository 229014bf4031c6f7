"""Accuracy of `density`."""

import math

import numpy as np
import polars as pl

from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse


def rows(repeats):
    yield _mixture(max(repeats // 2, 2))
    yield from _flights(max(repeats // 2, 2))


def _beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) * math.gamma(a + b) / math.gamma(a) / math.gamma(b)


def _mixture(repeats, users=5000, rows=100):
    random, size = np.random.default_rng(0), users * rows
    values = np.where(random.random(size) < 0.6, random.beta(4, 10, size), random.beta(12, 4, size))
    table = pl.DataFrame({"id": np.arange(size) // rows, "x": values})
    errors = []
    for run in releases("density", table, repeats, user_col="id", alpha=1, bounds="0:1"):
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
    for model in ("user-ldp", "user-cdp"):
        runs = releases("density", table, repeats, model=model, **options)
        medians = [run.quantiles[0] for run in runs]
        error = rmse([each.value - exact for each in medians])
        covered = np.mean([each.interval[0] <= exact <= each.interval[1] for each in medians])
        measured = f"RMSE {error:.2f} minutes; the interval covers in {covered:.0%} of runs"
        yield Row(f"density, {model}, flights arr_delay: the median", "", measured, None)


def _median_of_planes(table):
    """Each plane has the same weight. A delay is spread over the minute that it was rounded to."""
    weighted = table.with_columns(weight=1 / pl.len().over("tailnum"))
    minutes, weights = weighted.group_by("arr_delay").agg(pl.sum("weight")).sort("arr_delay")
    return float(np.interp(0.5, weights.cum_sum() / weights.sum(), minutes + 0.5))
