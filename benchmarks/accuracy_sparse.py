"""How well `sparse-mean` finds and estimates entries. Under `user-ldp` at α = 1 unless named."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases, rmse
from benchmarks.real_tables import flights

USERS = 4000
ENTRIES = (0.6, -0.6, 0.6, -0.6)
# The runs of a case are spread over this many tables, so that no one table's luck decides.
TABLES = 2


def rows(repeats: int) -> Iterator[Row]:
    case = "sparse-mean, n = 4,000, T = 100, d = 1,024, s = 4 given"
    exact, error = _coins(repeats, 100, 1024, ENTRIES, sparsity=4)
    yield Row(case, "exact support in 90%", f"{exact:.0%}", exact >= 0.9)
    yield Row(case, "ℓ₂ RMSE ≤ 0.12", f"{error:.3f}", error <= 0.12)
    exact, _ = _coins(repeats, 50, 128, ENTRIES)
    case = "sparse-mean, T = 50, d = 128, s not given"
    yield Row(case, "exact support in 80%", f"{exact:.0%}", exact >= 0.8)
    empty, _ = _coins(repeats, 50, 128, ())
    case = "sparse-mean, all-zero mean, s not given"
    yield Row(case, "nothing selected in 90%", f"{empty:.0%}", empty >= 0.9)
    exact, error = _coins(repeats // 4, 50, 128, ENTRIES, model="user-cdp")
    case = "sparse-mean, user-cdp, T = 50, d = 128, s not given"
    yield Row(case, "", f"exact support in {exact:.0%}, ℓ₂ RMSE {error:.4f}", None)
    exact, error = _coins(repeats // 4, 10_000, 16, (0.6, -0.3), sparsity=2, method="vote")
    case = "sparse-mean, vote, T = 10,000, d = 16, s = 2"
    yield Row(case, "", f"exact support in {exact:.0%}, ℓ₂ RMSE {error:.4f}", None)

    planes = flights().drop_nulls("tailnum").select(id="tailnum", key="dest")
    destinations = sorted(planes["key"].unique())
    for model, alpha in (("user-ldp", 1), ("user-ldp", 4), ("user-cdp", 1)):
        case = f"sparse-mean, flights, destinations by plane, {model}, α = {alpha}"
        yield _shares(case, planes, destinations, repeats // 4, model=model, alpha=alpha)
    keys, visits = _zipf(100_000, 50)
    for model in ("user-ldp", "user-cdp"):
        case = f"sparse-mean, 100,000 Zipf keys, T = 50, {model}"
        yield _shares(case, visits, keys, repeats // 10, model=model, alpha=1)


def _coins(repeats: int, rows: int, count: int, entries: tuple, **options) -> tuple[float, float]:
    """The share of runs with the exact support, and the ℓ₂ RMSE against the true mean.

    A user's one row is the mean of its coins, which is all that a user-level method sees of them.
    """
    exact, errors, options = [], [], {"model": "user-ldp"} | options
    for table in range(TABLES):
        random, mean = np.random.default_rng(table), np.zeros(count)
        mean[random.choice(count, len(entries), replace=False)] = entries
        means = 2 * random.binomial(rows, (1 + mean) / 2, (USERS, count)) / rows - 1
        frame = pl.DataFrame(means).with_columns(id=np.arange(USERS))
        given = {"user_col": "id", "alpha": 1, "bounds": "-1:1", "rows_per_user": rows}
        for release in releases(
            "sparse-mean", frame, max(repeats // TABLES, 1), **given, **options
        ):
            found = _vector(release, frame.columns[:count])
            exact.append(np.array_equal(found != 0, mean != 0))
            errors.append(found - mean)
    return float(np.mean(exact)), rmse(errors)


def _zipf(count: int, rows: int) -> tuple[list[str], pl.DataFrame]:
    weights = np.arange(1.0, count + 1) ** -1.1
    drawn = np.random.default_rng(0).choice(count, USERS * rows, p=weights / weights.sum())
    frame = pl.DataFrame({"id": np.arange(len(drawn)) // rows, "key": drawn.astype(str)})
    return [str(key) for key in range(count)], frame


def _shares(case: str, frame: pl.DataFrame, keys: list[str], repeats: int, **options) -> Row:
    weights = frame.with_columns(weight=1 / pl.len().over("id") / frame["id"].n_unique())
    by_key = dict(weights.group_by("key").agg(pl.sum("weight")).iter_rows())
    truth = np.array([by_key.get(key, 0) for key in keys])
    given = {"user_col": "id", "key_col": "key", "keys": keys}
    runs = releases("sparse-mean", frame, max(repeats, 1), **given, **options)
    listed = np.mean([len(run.estimates) for run in runs])
    error = rmse([_vector(run, keys) - truth for run in runs])
    empty = np.linalg.norm(truth)
    measured = f"{listed:.1f} keys listed, ℓ₂ RMSE {error:.3f} (an empty list: {empty:.3f})"
    return Row(case, "", measured, None)


def _vector(release, names: list[str]) -> np.ndarray:
    listed = {each.name: each.estimate for each in release.estimates}
    return np.array([listed.get(name, 0.0) for name in names])
