"""What few rounds cost, and what public data gains, under `user-ldp` at α = 1."""

from collections.abc import Iterator

import numpy as np
import polars as pl

import dpcli
from benchmarks.accuracy_mean import DELAYS, bell, one_row_each
from benchmarks.harness import Row, releases, rmse
from benchmarks.real_tables import flights

PUBLIC_USERS, SPREAD = 30, 0.02


def rows(repeats: int) -> Iterator[Row]:
    yield from _flights(repeats)
    for users in (300, 1000):
        yield from _few_users(users, repeats)


def _flights(repeats: int) -> Iterator[Row]:
    delays = flights().select(id="tailnum", x=pl.col("arr_delay").clip(*DELAYS)).drop_nulls()
    means = delays.group_by("id").mean().sort("id")["x"].to_numpy()

    def error(**options) -> float:
        runs = releases("mean", one_row_each(means), repeats, **_options(DELAYS), **options)
        return rmse([run.estimates[0].estimate - means.mean() for run in runs])

    usual = error()
    for rounds in (2, 3, 6):
        ratio, has_target = error(rounds=rounds) / usual, rounds == 3
        case, target = f"flights, `--rounds {rounds}`", "RMSE ≤ 1.5 times the default's"
        yield Row(case, target * has_target, f"{ratio:.2f}", ratio <= 1.5 if has_target else None)
    errors = []
    for seed in range(repeats):
        public, private = np.split(np.random.default_rng(seed).permutation(means), [PUBLIC_USERS])
        errors.append(_run(private, public, seed, DELAYS, 1).estimates[0].estimate - private.mean())
    ratio = rmse(errors) / usual
    yield Row("flights, `--rounds 1`, 30 public planes", target, f"{ratio:.2f}", ratio <= 1.5)


def _few_users(users: int, repeats: int) -> Iterator[Row]:
    means = bell(users, SPREAD)["x"].to_numpy()
    alone = releases("mean", one_row_each(means), repeats, **_options((0, 1)))

    def error(runs: list) -> float:
        return rmse([run.estimates[0].estimate - means.mean() for run in runs])

    def informed(away: float, rounds: int | None) -> list:
        publics = np.random.default_rng(2).normal(
            0.45 + away * SPREAD, SPREAD, (repeats, PUBLIC_USERS)
        )
        return [_run(means, each, seed, (0, 1), rounds) for seed, each in enumerate(publics)]

    case = f"{users:,} users, sd 2% of the bounds, 30 public ones"
    gains = [error(alone) / error(informed(0, rounds)) for rounds in (None, 1)]
    text = f"{gains[0]:.1f}; in one round {gains[1]:.1f}"
    yield Row(case, "RMSE cut ≥ 1.7 times", text, min(gains) >= 1.7)
    sound = {
        away: min(
            np.mean([_is_sound(run, means.mean()) for run in informed(away, rounds)])
            for rounds in (None, 1)
        )
        for away in (10, 3, 1.5)
    }
    text = f"{sound[10]:.0%}; 3 and 1.5 sd away, {sound[3]:.0%} and {sound[1.5]:.0%}"
    yield Row(f"{case} 10 sd away", "covers or warns ≥ 90%", text, sound[10] >= 0.9)


def _is_sound(run, truth: float) -> bool:
    lo, hi = run.estimates[0].interval
    return lo <= truth <= hi or any(each.code == "public-mismatch" for each in run.warnings)


def _options(bounds) -> dict:
    return {"model": "user-ldp", "user_col": "id", "alpha": 1, "bounds": bounds}


def _run(private, public, seed: int, bounds, rounds: int | None):
    options = _options(bounds) | {"public_data": one_row_each(public), "rounds": rounds}
    return dpcli.mean(one_row_each(private), seed=seed, **options)
