"""Every statistic of one column on thirty real ones, at α = 1: does its interval cover?"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import releases
from benchmarks.real_columns import COLUMNS, rows_of

HEADER = ("statistic", "model", "bounds", "covers: mean, least", "warns", "covers or warns: least")
MODELS, BINS = ("user-cdp", "user-ldp"), 8


def _users_mean(table: pl.DataFrame, _bounds) -> list[float]:
    return [table.group_by("id").mean()["x"].mean()]


def _quantiles(table: pl.DataFrame, _bounds) -> list[float]:
    return np.quantile(table["x"], [0.5, 0.95], method="inverted_cdf").tolist()


def _bins(table: pl.DataFrame, bounds) -> list[float]:
    return np.histogram(table["x"], BINS, bounds)[0].tolist()


# Name: command, options, and the exact figures. A density has its own table.
STATISTICS = {
    "`mean`": ("mean", {}, _users_mean),
    "`mean --of rows`": ("mean", {"of": "rows"}, lambda table, _: [table["x"].mean()]),
    "`sum`": ("sum", {}, lambda table, _: [table["x"].sum()]),
    "`quantile` 0.5, 0.95": ("quantile", {"quantile": [0.5, 0.95]}, _quantiles),
    "`histogram`": ("histogram", {"bins": BINS}, _bins),
}


def outcomes(runs: list, truths: list[float]) -> tuple[float, float, float]:
    """The shares of the intervals that cover, that come with a warning, and that do either."""
    covers = np.array(
        [
            [
                each.interval[0] - 1e-9 <= truth <= each.interval[1] + 1e-9
                for each, truth in zip(run.estimates, truths, strict=True)
            ]
            for run in runs
        ]
    )
    warns = np.array([[any(each.code != "seeded" for each in run.warnings)] for run in runs])
    return covers.mean(), warns.mean(), (covers | warns).mean()


def on_columns(name: str, model: str, bounded: bool, repeats: int) -> np.ndarray:
    """(columns, outcomes)"""
    (command, options, exact), found = STATISTICS[name], []
    for column in COLUMNS:
        table, bounds = rows_of(column), column.bounds if bounded else None
        common = {"user_col": "id", "value_col": "x", "alpha": 1, "model": model, "bounds": bounds}
        runs = releases(command, table, repeats, **common, **options)
        clipped = table.with_columns(pl.col("x").clip(*bounds)) if bounds else table
        found.append(outcomes(runs, exact(clipped, bounds)))
    return np.array(found)


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    for name, model, bounded in product(STATISTICS, MODELS, (True, False)):
        if bounded or name != "`histogram`":
            covers, warns, either = on_columns(name, model, bounded, repeats // 10).T
            yield (
                *(name, f"`{model}`", "declared" if bounded else "none"),
                *(f"{covers.mean():.0%}, {covers.min():.0%}", f"{warns.mean():.0%}"),
                f"{either.min():.0%}",
            )
