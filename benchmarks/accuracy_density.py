"""Accuracy of `density`."""

import math
from itertools import product

import numpy as np
import polars as pl

from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse
from benchmarks.real_columns import COLUMNS, rows_of
from dpcli import UsageError

SHARES = (0.05, 0.25, 0.5, 0.75, 0.9, 0.99)
CHECKED = ("the band at the mode", "the band everywhere", "the 99th percentile", "six quantiles")
PRIVATE = ("user-ldp", "user-cdp")


def rows(repeats):
    yield _mixture(max(repeats // 3, 2))
    yield from _flights(max(repeats // 6, 2))
    yield from _hard_shapes(max(repeats // 2, 2))
    yield from _real_columns(max(repeats // 60, 1))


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
        "density, user-ldp, n = 5,000, T = 100, 0.6·Beta(4,10) + 0.4·Beta(12,4)",
        "integrated squared error ≤ 0.0046; never above 0.012",
        f"{np.mean(errors):.4f}; at worst {max(errors):.4f}",
        bool(np.mean(errors) <= 0.0046 and max(errors) <= 0.012),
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


def _shapes(users=2000, rows=20):
    """Name: (users, rows) in 0:1."""
    random = np.random.default_rng(0)
    bell, place = random.normal(0.3, 0.06, (users, rows)), np.arange(users)[:, None] / users
    return {
        "a bell": bell,
        "a narrow peak": 0.41 + (bell - 0.3) / 10,
        "one user at a bound": np.where(place == 0, 1, bell),
        "2% and 8% at the bounds": np.where(place < 0.1, place >= 0.02, bell),
        "12% in a far tie": np.where(place < 0.12, 0.77, bell),
        "30% at a bound": np.where(place < 0.3, 1, bell),
        "five ratings": random.choice(5, (users, rows), p=[0.05, 0.08, 0.2, 0.4, 0.27]) / 4,
        "all alike": np.full((users, rows), 1 / 3),
        "92% zeros": (random.random((users, 1)) < 0.08) * random.lognormal(-3, 1, (users, 1)),
        "40% blank": np.where(place < 0.4, np.nan, bell),
    }


def _hard_shapes(repeats):
    for model in PRIVATE:
        found = {
            name: held(_table(values), repeats, model, "0:1").mean(axis=0)
            for name, values in _shapes().items()
        }
        for name, column in zip(CHECKED, np.transpose([*found.values()]), strict=True):
            yield Row(
                f"density, {model}, ten hard shapes: {name}",
                "covers in 93% on each",
                f"{column.mean():.1%}; at worst {column.min():.0%}, on {[*found][column.argmin()]}"
                if column.min() < 1
                else "100%",
                bool(column.min() >= 0.93),
            )


def _real_columns(repeats):
    for model, bounded in product(PRIVATE, (True, False)):
        found, refused = [], 0
        for column in COLUMNS:
            try:
                bounds = column.bounds if bounded else None
                found += [*held(rows_of(column), repeats, model, bounds)]
            except UsageError:
                refused += 1
        shares = np.mean(found, axis=0)
        yield Row(
            f"density, {model}, 30 real columns with{'' if bounded else 'out'} bounds: all four",
            "covers in 93%",
            ", ".join(f"{each:.1%}" for each in shares)
            + (f"; {refused} asked for bounds" if refused else ""),
            bool(shares.min() >= 0.93),
        )


def held(table, repeats, model, bounds):
    """(runs, CHECKED): how far the intervals hold the statistic that the title names."""
    options = {"user_col": "id", "alpha": 1, "quantile": SHARES, "points": 101}
    runs = releases("density", table, repeats, model=model, bounds=bounds, **options)
    table = table.fill_nan(None).drop_nulls()
    exact, found = _quantiles(table, SHARES), []
    values, weights = (
        table.with_columns(weight=1 / pl.len().over("id")).group_by("x").agg(pl.sum("weight"))
    )
    alike = {(run.bounds, run.terms): run for run in runs}
    truths = {
        key: smoothed(values.to_numpy(), weights.to_numpy(), run) for key, run in alike.items()
    }
    for run in runs:
        truth = truths[run.bounds, run.terms]
        lo, hi = np.transpose([point.interval for point in run.points])
        band = (lo <= truth) & (truth <= hi)
        (quantiles,) = _covered([run], np.clip(exact, *run.bounds))
        found.append((band[truth.argmax()], band.mean(), quantiles[-1], quantiles.mean()))
    return np.array(found, float)


def smoothed(values, weights, run):
    """At the run's points, the first terms of the cosine series, with no binning."""
    (lo, hi), orders = run.bounds, np.pi * np.arange(1, run.terms + 1)
    places = ((values - lo) / (hi - lo)).clip(0, 1)
    terms = weights @ np.cos(np.outer(places, orders)) / weights.sum()
    waves = np.cos(np.outer(np.linspace(0, 1, len(run.points)), orders))
    return (1 + 2 * waves @ terms) / (hi - lo)


def _table(values):
    return pl.DataFrame({"id": np.arange(values.size) // values.shape[1], "x": values.ravel()})


def _quantiles(table, shares):
    weights = table.select(1 / pl.len().over("id")).to_series()
    return np.quantile(table["x"], shares, weights=weights.to_numpy(), method="inverted_cdf")


def _covered(runs, exact):
    """(runs, quantiles)"""
    ends = np.array([[each.interval for each in run.quantiles] for run in runs])
    return (ends[..., 0] <= exact) & (exact <= ends[..., 1])
