"""Everyday questions about the flights, with their true answers. The user is a plane."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import releases, rmse
from benchmarks.real_tables import flights

ALPHA, DELTA, USER = 1, 1e-6, "tailnum"
# The mean of a smaller group is lost in any library's noise, and would swamp the others' error.
FEWEST_PLANES = 100


@cache
def table() -> pl.DataFrame:
    """A flight without a plane belongs to no user, so no answer counts it."""
    columns = (USER, "month", "dest", "carrier", "distance", "arr_delay")
    return flights().select(columns).drop_nulls(USER)


@dataclass(frozen=True)
class Question:
    name: str
    target: float  # the largest RMSE; where keys are not declared, the fewest groups released
    command: str
    of: str | None = None
    column: str | None = None
    bounds: tuple[int, int] | None = None
    by: str | None = None
    declared: bool = True
    q: float | None = None
    delta: float = 0
    told: bool = True  # whether dpcli is given the bounds, which the other libraries always need

    @property
    def keys(self) -> list[str] | None:
        if self.by is None or not self.declared:
            return None
        return table()[self.by].unique().sort().cast(pl.String).to_list()

    @property
    def options(self) -> dict[str, Any]:
        """dpcli's keywords. None of them is a cap."""
        options = {
            **{"user_col": USER, "model": "user-cdp", "neighbours": "add-remove"},
            **{"alpha": ALPHA, "delta": self.delta, "of": self.of, "quantile": self.q},
            **{"value_col": self.column, "bounds": self.bounds if self.told else None},
            "by": self.by and {self.by: self.keys},
        }
        return {name: value for name, value in options.items() if value is not None}

    def truth(self) -> dict[str, float]:
        """For each group that is scored. Without groups, the key is ""."""
        rows = table() if self.column is None else table().drop_nulls(self.column)
        key = pl.lit("") if self.by is None else pl.col(self.by).cast(pl.String)
        groups = rows.group_by(key=key).agg(value=self._exact(), planes=pl.n_unique(USER))
        if self.command == "mean":
            groups = groups.filter(pl.col("planes") >= FEWEST_PLANES)
        return dict(groups.sort("key").select("key", "value").iter_rows())

    def _exact(self) -> pl.Expr:
        if self.command == "count":
            return pl.n_unique(USER) if self.of == "users" else pl.len()
        values = pl.col(self.column).clip(*self.bounds or (None, None))
        if self.command == "quantile":
            return values.quantile(self.q, "lower")
        return values.sum() if self.command == "sum" else values.mean()


MEAN = {"command": "mean", "of": "rows", "column": "arr_delay", "bounds": (-60, 180)}
QUANTILE = {"command": "quantile", "of": "rows", "column": "arr_delay", "bounds": (-100, 1300)}
BY_DEST = {"command": "count", "of": "users", "by": "dest", "delta": DELTA}
QUESTIONS = (
    Question("rows", 1900, "count"),
    Question("rows by `month`", 950, "count", by="month"),
    Question("users by `dest`, δ = 1e-6", 40, **BY_DEST),
    Question("sum of `distance`", 2.8e6, "sum", column="distance", bounds=(0, 5000), told=False),
    Question("mean `arr_delay`", 0.09, **MEAN),
    Question("mean `arr_delay` by `month`", 1.0, **MEAN, by="month"),
    Question("mean `arr_delay` by `month`, δ = 1e-6", 0.75, **MEAN, by="month", delta=DELTA),
    Question("mean `arr_delay` by `carrier`", 1.85, **MEAN, by="carrier"),
    Question("median `arr_delay`", 0.5, **QUANTILE, q=0.5),
    Question("95th percentile of `arr_delay`", 1.5, **QUANTILE, q=0.95),
    Question("destinations released, δ = 1e-6", 72, **BY_DEST, declared=False),
)


class Measured(NamedTuple):
    figure: float  # the RMSE of a group; where keys are not declared, the mean number released
    coverage: float  # of the 95% intervals
    met: bool


def measure(question: Question, repeats: int) -> Measured:
    truth = question.truth()
    if question.by is None and question.command in ("count", "sum"):
        repeats *= 5  # a rare large cap makes the RMSE of one total unsteady
    runs = releases(question.command, table(), repeats, **question.options)
    scored = [(each, truth[key]) for key, each in _keyed(runs) if key in truth]
    covered = np.mean([each.interval[0] <= true <= each.interval[1] for each, true in scored])
    if not question.declared:
        released = len(scored) / repeats
        return Measured(released, float(covered), released >= question.target)
    assert len(scored) == repeats * len(truth), "a declared group has no estimate"
    error = rmse([each.estimate - true for each, true in scored])
    return Measured(error, float(covered), error <= question.target)


def _keyed(runs: Iterable) -> Iterable:
    return (("".join((each.group or {}).values()), each) for run in runs for each in run.estimates)
