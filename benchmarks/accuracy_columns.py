"""Statistics of thirty real columns, at α = 1: does the interval hold the plain figure?"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import figures_given
from benchmarks.real_columns import COLUMNS, rows_of

HEADER = ("statistic", "model", "with bounds", "without", "of which ask for bounds")
MODELS, BINS = ("user-cdp", "user-ldp"), 8


def with_groups(table: pl.DataFrame) -> pl.DataFrame:
    """Three groups of users, of which the later hold more of the large values."""
    users = table.group_by("id").agg(pl.col("x").mean()).sort("id")
    ranks = users["x"].rank().to_numpy() / len(users)
    scores = ranks + np.random.default_rng(0).normal(0, 1, len(users))
    return table.join(users.select("id", key=np.digitize(scores, [0, 1])), "id")


def _group_means(table: pl.DataFrame, _bounds) -> list[float]:
    return table.group_by("key", "id").mean().group_by("key").mean().sort("key")["x"].to_list()


def _quantiles(table: pl.DataFrame, _bounds) -> list[float]:
    return np.quantile(table["x"], [0.5, 0.95], method="inverted_cdf").tolist()


def _bins(table: pl.DataFrame, bounds) -> list[float]:
    return np.histogram(table["x"], BINS, bounds)[0].tolist()


# Name: command, options, and the exact figures. A density has its own table.
STATISTICS = {
    "`mean --by`": ("mean", {"by": "key=0..2"}, _group_means),
    "`mean --of rows`": ("mean", {"of": "rows"}, lambda table, _: [table["x"].mean()]),
    "`sum`": ("sum", {}, lambda table, _: [table["x"].sum()]),
    "`quantile` 0.5, 0.95": ("quantile", {"quantile": [0.5, 0.95]}, _quantiles),
    "`histogram`": ("histogram", {"bins": BINS}, _bins),
}


def on_columns(name: str, model: str, bounded: bool, repeats: int) -> tuple[str, str]:
    """The mean and the least share of intervals that hold; the share of runs with none."""
    (command, options, exact), shares, given = STATISTICS[name], [], 0
    for column in COLUMNS:
        table, bounds = with_groups(rows_of(column)), column.bounds if bounded else None
        common = {"user_col": "id", "value_col": "x", "alpha": 1, "model": model, "bounds": bounds}
        seeds = range(len(table), len(table) + repeats)
        runs = figures_given(command, table, seeds, **common, **options)
        truths = exact(table.with_columns(pl.col("x").clip(*bounds)) if bounds else table, bounds)
        holds = [
            each.interval[0] - 1e-9 <= truth <= each.interval[1] + 1e-9
            for run in runs
            for each, truth in zip(run.estimates, truths, strict=True)
        ]
        shares, given = [*shares, np.mean(holds)] if holds else shares, given + len(runs)
    return f"{np.mean(shares):.0%}, {min(shares):.0%}", f"{1 - given / repeats / len(COLUMNS):.0%}"


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    for name, model in product(STATISTICS, MODELS):
        runs = repeats // (20 if model == "user-ldp" else 10)
        without = ("", "") if name == "`histogram`" else on_columns(name, model, False, runs)
        yield name, f"`{model}`", on_columns(name, model, True, runs)[0], *without
