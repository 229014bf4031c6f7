"""The mean of one column. Gain is the RMSE of `direct`, by its formula, over the measured one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases, rmse
from benchmarks.real_columns import COLUMNS, rows_of
from benchmarks.real_tables import flights

PRIVATE_MODELS = ("item-ldp", "user-ldp", "item-cdp", "user-cdp", "federated")
DELAYS, BOTH = (-60, 180), ("auto", "direct")


@dataclass(frozen=True)
class Trial:
    estimates: list
    truth: float
    direct_error: float | None

    @property
    def errors(self) -> np.ndarray:
        return np.array([each.estimate for each in self.estimates]) - self.truth

    @property
    def gain(self) -> float:
        return self.direct_error / rmse(self.errors)

    @property
    def error_bar_ratio(self) -> float:
        return np.mean([each.std_error for each in self.estimates]) / rmse(self.errors)

    @property
    def width(self) -> float:
        return np.mean([each.interval[1] - each.interval[0] for each in self.estimates])

    def coverage(self, field: str = "interval") -> float:
        ends = np.array([getattr(each, field) for each in self.estimates])
        return np.mean((ends[:, 0] <= self.truth) & (self.truth <= ends[:, 1]))


def trial(frame, bounds, repeats, model="user-ldp", alpha=1, **options) -> Trial:
    """`frame` has the columns id and x."""
    frame = frame.drop_nulls().cast({"x": pl.Float64})
    units = frame.with_columns(pl.col("x").clip(*bounds)) if bounds else frame
    if model.startswith("user"):
        units = units.group_by("id").mean()
    options.update(user_col="id", bounds=bounds, model=model, alpha=alpha)
    options["neighbours"] = "replace"  # as the error of `direct` below takes it
    # Central runs are cheap, and Laplace noise needs more of them for a steady RMSE.
    found = releases("mean", frame, repeats * (3 if model == "user-cdp" else 1), **options)
    if model == "user-ldp":
        error = 1 / (2 * math.tanh(alpha / 2) * math.sqrt(len(units)))
    else:
        error = math.sqrt(2) / (len(units) * alpha)
    direct_error = error * (bounds[1] - bounds[0]) if bounds else None
    return Trial([each.estimates[0] for each in found], units["x"].mean(), direct_error)


def one_row_each(means) -> pl.DataFrame:
    return pl.DataFrame({"id": np.arange(len(means)), "x": means})


def bell(users: int, deviation: float) -> pl.DataFrame:
    return one_row_each(np.random.default_rng(1).normal(0.45, deviation, users))


def rows(repeats: int) -> Iterator[Row]:
    yield from _gains(repeats)
    yield from _real_columns(repeats // 10)
    yield from _falling_error(repeats // 5)
    yield _local_counts(repeats)
    yield from _error_bars(repeats // 2)


def _gain_row(case: str, target: float | None, found: Trial) -> Row:
    met = target and found.gain >= target
    return Row(case, f"gain ≥ {target}" if target else "", f"gain {found.gain:.2f}", met)


def _gains(repeats: int) -> Iterator[Row]:
    delays = flights().select(id="tailnum", x="arr_delay")
    for method in ("auto", "adaptive"):
        case = f"`user-ldp`, `{method}`, flights `arr_delay`, -60:180"
        yield _gain_row(case, 2, trial(delays, DELAYS, repeats, method=method))
        case = f"`user-ldp`, `{method}`, normal means, sd 0.5%, n = 10,000"
        found = trial(bell(10_000, 0.005), (0, 1), repeats, method=method)
        yield _gain_row(case, 25 if method == "adaptive" else None, found)
    found = trial(delays, (-2460, 2580), repeats, "user-cdp", 0.5)
    yield _gain_row("`user-cdp`, flights, bounds 21 times too wide, α = 0.5", 2.5, found)
    coins = one_row_each(np.random.default_rng(1).binomial(1000, 0.4, 5000) / 1000)
    found = trial(coins, (0, 1), repeats, method="two-stage", rows_per_user=1000)
    yield _gain_row("`user-ldp`, `two-stage`, coins, n = 5,000, T = 1,000", 3.5, found)
    found = trial(one_row_each(1.0 * (np.arange(3000) % 10 < 3)), (0, 1), repeats, alpha=0.5)
    yield _gain_row("`user-ldp`, every user at a bound, n = 3,000, α = 0.5", None, found)


def _real_columns(repeats: int) -> Iterator[Row]:
    """Beside `direct` as it runs, as geometric means over the columns."""
    for model, most in (("user-ldp", 0.5), ("user-cdp", 1.1)):
        pairs = [
            [
                trial(rows_of(each), each.bounds, repeats, model, method=m)
                for m in ("auto", "direct")
            ]
            for each in COLUMNS
        ]
        ratios = [(direct.gain / auto.gain, auto.width / direct.width) for auto, direct in pairs]
        error, width = np.exp(np.log(ratios).mean(axis=0))
        case = f"`{model}`, {len(pairs)} real columns: "
        yield Row(case + "RMSE ÷ that of `direct`", f"≤ {most}", f"{error:.2f}", error <= most)
        target, met = ("≤ 1.1", width <= 1.1) if model == "user-ldp" else ("", None)
        yield Row(case + "width ÷ that of `direct`", target, f"{width:.2f}", met)
        covers = np.mean([auto.coverage() for auto, _ in pairs])
        yield Row(case + "covers", "≥ 93%", f"{covers:.1%}", covers >= 0.93)


def _local_counts(repeats: int) -> Row:
    table = pl.DataFrame({"id": np.arange(30_000), "key": np.arange(30_000) % 3})
    options = {"user_col": "id", "by": "key=0..2", "model": "user-ldp", "alpha": 1}
    runs = releases("count", table, repeats, **options)
    error = rmse([each.estimate - 10_000 for run in runs for each in run.estimates])
    case = "`user-ldp`, `count` of 30,000 users in three groups"
    return Row(case, "RMSE ≤ 270", f"{error:.0f}", error <= 270)


def _falling_error(repeats: int) -> Iterator[Row]:
    for model in PRIVATE_MODELS:
        trials = [trial(bell(3000, 0.1), (0, 1), repeats, model, a) for a in (0.5, 1, 2, 4, 8)]
        errors = [rmse(each.errors) for each in trials]
        yield Row(
            f"`{model}`, normal means, sd 10%, n = 3,000: RMSE at α = 0.5, 1, 2, 4, 8",
            "keeps falling",
            ", ".join(f"{error:.2g}" for error in errors),
            all(later < earlier for earlier, later in pairwise(errors)),
        )


def _error_bars(repeats: int) -> Iterator[Row]:
    minority = one_row_each(np.where(np.arange(4000) < 120, 1, bell(4000, 0.01)["x"]))
    shapes = (minority, one_row_each(np.linspace(0, 1, 4000)), one_row_each(np.arange(4000) % 2))
    models = ("user-ldp", "user-cdp", "federated")
    direct = [
        trial(frame, (0, 1), 2 * repeats, model, alpha, method="direct")
        for frame in shapes
        for model, alpha in (*((model, 1) for model in models), ("user-ldp", 6))
    ]
    yield _error_bar_row("`direct`, on flat, two-point and lopsided data", direct)
    windowed = [
        {"model": model, "method": method, "rows_per_user": 2500}
        for model in models
        for method in ("adaptive", "two-stage")
    ]
    bells = [trial(bell(4000, 0.004), (0, 1), 2 * repeats, **options) for options in windowed]
    yield _error_bar_row("`adaptive` and `two-stage`, on normal means", bells)
    worst = min(
        trial(minority, (0, 1), repeats, **options).coverage("worst_case_interval")
        for options in windowed
    )
    case = "`worst_case_interval` of the same, with 3% of users at the far bound"
    yield Row(case, "covers ≥ 93%", f"at least {worst:.1%}", worst >= 0.93)


def _error_bar_row(case: str, trials: list[Trial]) -> Row:
    coverage = min(each.coverage() for each in trials)
    ratios = [each.error_bar_ratio for each in trials]
    return Row(
        f"`interval` of {case}, local, central and federated",
        "covers ≥ 92%; `std_error` / RMSE within 0.7 to 1.3",
        f"at least {coverage:.1%}; {min(ratios):.2f} to {max(ratios):.2f}",
        coverage >= 0.92 and min(ratios) >= 0.7 and max(ratios) <= 1.3,
    )
