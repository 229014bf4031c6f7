"""Whether the intervals of grouped means cover, or warn, on columns of many shapes."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases
from benchmarks.real_columns import COLUMNS, hard_columns, rows_of

LEAST_COVERED, HARD_BOUNDS = 0.9, (0, 5000)
DOUBTS = {"cap-unbounded", "range-doubtful", "outside-window", "noise-dominates"}


def with_groups(table: pl.DataFrame) -> pl.DataFrame:
    """Three groups of users, of which the later hold more of the large values."""
    users = table.group_by("id").agg(pl.col("x").mean()).sort("id")
    ranks = users["x"].rank().to_numpy() / len(users)
    scores = ranks + np.random.default_rng(0).normal(0, 1, len(users))
    return table.join(users.select("id", key=np.digitize(scores, [0, 1])), "id")


def measured(table: pl.DataFrame, bounds, grouped: bool, model: str, repeats: int):
    """The shares of intervals that cover, of runs that warn, and of intervals with either."""
    x = pl.col("x").clip(*bounds) if bounds else pl.col("x")
    table = with_groups(table)
    users = table.group_by("key", "id").agg(x.mean()).group_by("key").agg(x.mean()).sort("key")
    true = (users if grouped else table.select(x.mean()))["x"].to_numpy()
    options = {"by": "key=0..2"} if grouped else {"of": "rows"}
    common = {"user_col": "id", "value_col": "x", "alpha": 1, "model": model, "bounds": bounds}
    runs = releases("mean", table, repeats, **common, **options)
    ends = np.array([[each.interval for each in run.estimates] for run in runs])
    covered = ((ends[..., 0] <= true) & (true <= ends[..., 1])).mean(axis=1)
    warned = np.array([any(each.code in DOUBTS for each in run.warnings) for run in runs])
    return covered.mean(), warned.mean(), np.maximum(covered, warned).mean()


def tables():
    yield from ((str(each), rows_of(each), each.bounds) for each in COLUMNS)
    yield from ((name, table, HARD_BOUNDS) for name, table in hard_columns().items())


def rows(repeats: int) -> Iterator[Row]:
    for model, grouped, bounded in product(("user-cdp", "user-ldp"), (True, False), (True, False)):
        found = {
            name: measured(table, bounds if bounded else None, grouped, model, repeats)
            for name, table, bounds in tables()
        }
        covered, warned, either = np.array(list(found.values())).T
        short = [f"{name} {each[2]:.0%}" for name, each in found.items() if each[2] < LEAST_COVERED]
        yield Row(
            f"`{model}`, `{'--by' if grouped else '--of rows'}`, {'' if bounded else 'no '}bounds",
            "covers or warns in ≥ 90%, on each",
            f"{covered.mean():.0%} covered, {warned.mean():.0%} warned; "
            + (", ".join(short) or f"either in {either.min():.0%} at worst"),
            not short,
        )
