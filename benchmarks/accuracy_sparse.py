"""How well `sparse-mean` finds and estimates entries. Under `user-ldp` at α = 1 unless named."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases, rmse
from benchmarks.real_tables import flights, r_table

USERS = 4000
ENTRIES = (0.6, -0.6, 0.6, -0.6)
# The runs of a case are spread over this many tables, so that no one table's luck decides.
TABLES = 2


def rows(repeats: int) -> Iterator[Row]:
    case = "sparse-mean, n = 4,000, T = 100, d = 1,024, s = 4 given"
    exact, error = _coins(repeats, 100, 1024, ENTRIES, sparsity=4)
    yield Row(case, "exact support in 90%", f"{exact:.0%}", exact >= 0.9)
    yield Row(case, "ℓ₂ RMSE ≤ 0.059", f"{error:.3f}", error <= 0.059)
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

    yield from _not_sparse(max(repeats // 4, 1))
    yield from _hard_shapes(max(repeats // 2, 1))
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
            found = listed_vector(release, frame.columns[:count])
            exact.append(np.array_equal(found != 0, mean != 0))
            errors.append(found - mean)
    return float(np.mean(exact)), rmse(errors)


def _zipf(count: int, rows: int) -> tuple[list[str], pl.DataFrame]:
    weights = np.arange(1.0, count + 1) ** -1.1
    drawn = np.random.default_rng(0).choice(count, USERS * rows, p=weights / weights.sum())
    frame = pl.DataFrame({"id": np.arange(len(drawn)) // rows, "key": drawn.astype(str)})
    return [str(key) for key in range(count)], frame


def _long_tables() -> Iterator[pl.DataFrame]:
    for key in ("dest", "carrier", "hour"):
        yield flights().select(id="tailnum", key=key)
    yield r_table("lme4", "InstEval").select(id="s", key="d")
    yield r_table("dslabs", "movielens").select(id="userId", key="year")
    yield r_table("survival", "nafld3").select(id="id", key="event")


def _not_sparse(repeats: int) -> Iterator[Row]:
    tables = [each.drop_nulls().cast({"key": pl.String}) for each in _long_tables()]
    for model, alpha in (("user-cdp", 1), ("user-ldp", 1), ("user-ldp", 4)):
        ratios, held = [], []
        for table in tables:
            keys = sorted(table["key"].unique())
            truth = key_shares(table, keys)
            given = {"user_col": "id", "key_col": "key", "keys": keys, "alpha": alpha}
            # The error in a few keys varies more from run to run.
            runs = releases(
                "sparse-mean", table, repeats * (1 if len(keys) > 50 else 4), model=model, **given
            )
            error = rmse([listed_vector(run, keys) - truth for run in runs])
            ratios.append(error / projected_error(truth, table["id"].n_unique(), model, alpha))
            held += _held(runs, dict(zip(keys, truth, strict=True)))
        yield Row(
            f"sparse-mean, six real long tables of 10 to 1,128 keys, {model}, α = {alpha}",
            "ℓ₂ RMSE ≤ 1.2 × that of noisy shares projected onto the simplex; covers 93%",
            f"{min(ratios):.2f} to {max(ratios):.2f}; destinations by plane {ratios[0]:.2f}; "
            f"covers {np.mean(held):.0%}",
            bool(max(ratios) <= 1.2 and np.mean(held) >= 0.93),
        )


def projected_error(truth: np.ndarray, users: int, model: str, alpha: float) -> float:
    """With a known number of users: Laplace noise, or the better of two local encodings."""
    random, odds, count = np.random.default_rng(0), np.exp(alpha), len(truth)
    if model == "user-cdp":
        noisy = truth + random.laplace(0, 1 / (alpha * users), (200, count))
    elif count < 3 * odds + 2:  # randomised response
        false, gain = np.array([1, odds - 1]) / (odds + count - 1)
        chances = false + gain * truth
        noisy = (random.multinomial(users, chances / chances.sum(), 200) / users - false) / gain
    else:  # optimised unary encoding
        false, gain = 1 / (odds + 1), 0.5 - 1 / (odds + 1)
        noisy = (random.binomial(users, false + gain * truth, (200, count)) / users - false) / gain
    excess = (-np.sort(-noisy).cumsum(axis=1) - 1) / np.arange(1, count + 1)
    return rmse(np.maximum(noisy - excess.max(axis=1, keepdims=True), 0) - truth)


def _hard_shapes(repeats: int) -> Iterator[Row]:
    """Four of 28 columns hold: all alike, far minorities at one end or both, ties and blanks."""
    place, noise = np.arange(USERS) / USERS, np.random.default_rng(0).normal(0.3, 0.03, USERS)
    shapes = [np.full(USERS, 0.3), np.where(place < 0.4, np.nan, noise), (place < 0.3) * 1.0]
    shapes += [np.where(place < share, -1, noise) for share in (1 / USERS, 0.02, 0.1)]
    shapes.append(np.where(place < 0.05, -1, np.where(place > 0.7, 1, noise)))
    for model, alpha in (("user-cdp", 1), ("user-ldp", 2)):
        covered = []
        for at, shape in enumerate(shapes):
            # Each in columns of its own, so that one seed gives the shapes different noise.
            table = pl.DataFrame(np.outer(shape, np.arange(28) // 4 == at), nan_to_null=True)
            given = {"user_col": "id", "bounds": "-1:1", "model": model, "alpha": alpha}
            runs = releases(
                "sparse-mean", table.with_columns(id=np.arange(USERS)), repeats, **given
            )
            covered.append(_held(runs, table.mean().row(0, named=True)))
        each, overall = [np.mean(held) for held in covered], np.concatenate(covered).mean()
        yield Row(
            f"sparse-mean, seven hard shapes within bounds, {model}, α = {alpha}",
            "listed entries covered in 93%",
            f"{overall:.0%}; by shape {min(each):.0%} to {max(each):.0%}",
            bool(overall >= 0.93),
        )


def _held(runs: list, truth: dict[str, float]) -> list[bool]:
    entries = [each for run in runs for each in run.estimates]
    return [each.interval[0] <= truth[each.name] <= each.interval[1] for each in entries]


def key_shares(frame: pl.DataFrame, keys: list[str]) -> np.ndarray:
    weights = frame.with_columns(weight=1 / pl.len().over("id") / frame["id"].n_unique())
    by_key = dict(weights.group_by("key").agg(pl.sum("weight")).iter_rows())
    return np.array([by_key.get(key, 0) for key in keys])


def _shares(case: str, frame: pl.DataFrame, keys: list[str], repeats: int, **options) -> Row:
    truth = key_shares(frame, keys)
    given = {"user_col": "id", "key_col": "key", "keys": keys}
    runs = releases("sparse-mean", frame, max(repeats, 1), **given, **options)
    listed = np.mean([len(run.estimates) for run in runs])
    error = rmse([listed_vector(run, keys) - truth for run in runs])
    empty = np.linalg.norm(truth)
    measured = f"{listed:.1f} keys listed, ℓ₂ RMSE {error:.3f} (an empty list: {empty:.3f})"
    return Row(case, "", measured, None)


def listed_vector(release, names: list[str]) -> np.ndarray:
    listed = {each.name: each.estimate for each in release.estimates}
    return np.array([listed.get(name, 0.0) for name in names])
