"""Whether margins and shares hold the plain figures, and the test of independence its level."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

import dpcli
from benchmarks.harness import Row, releases, rmse
from benchmarks.real_tables import flights, r_table

ALL = "(all)"
LEVEL, MOST_ALARMS, LEAST_POWER, LEAST_COVERED = 0.05, 0.07, 0.8, 0.9
SITES = 5
# The package, the table, its users (None where a row is a person or a thing), and the two --by.
REAL = (
    ("nycflights13", "flights", "tailnum", "carrier", "origin"),
    ("lme4", "InstEval", "s", "dept", "y"),
    ("mlmRev", "star", "id", "gr", "cltype"),
    ("COUNT", "rwm5yr", "id", "year", "edlevel"),
    ("sampleSelection", "RandHIE", "zper", "site", "plan"),
    ("dslabs", "movielens", "movieId", "rating", "weekday"),
    ("survival", "nafld2", "id", "test", "weekday"),
    ("ggplot2", "diamonds", None, "cut", "clarity"),
    ("carData", "GSSvocab", None, "ageGroup", "educGroup"),
    ("openintro", "ames", None, "Neighborhood", "Bldg.Type"),
)
WEEKDAYS = {"movielens": pl.col("timestamp") // 86_400 % 7, "nafld2": pl.col("days") % 7}
# A user's number of rows, and whether they all lie in one cell, share only `a`, or lie in two.
USERS = {
    "one row": (lambda random, n: np.ones(n, int), "alike"),
    "20 alike rows": (lambda random, n: np.full(n, 20), "alike"),
    "alike rows, geometric with mean 5": (lambda random, n: random.geometric(0.2, n), "alike"),
    "rows in several cells": (lambda random, n: random.geometric(0.2, n), "spread"),
    "10 rows in each of two cells": (lambda random, n: np.full(n, 20), "paired"),
}
# The shares of the keys of `a` and of `b`, and the users.
SHAPES = {
    "2 × 2": ([0.5, 0.5], [0.67, 0.33], 2000),
    "6 × 5": ([1 / 6] * 6, [0.2] * 5, 2000),
    "small and empty cells": ([0.8, 0.17, 0.03, 0], [0.9, 0.08, 0.02, 0], 200),
}
MODELS = {
    "`user-cdp`": {"alpha": 1},
    "`user-cdp`, δ = 1e-6": {"alpha": 1, "delta": 1e-6},
    "`user-cdp`, α = 8": {"alpha": 8},
    f"`federated`, {SITES} sites": {"alpha": 1, "site_col": "site"},
}


def real_table(package: str, name: str, user: str | None, *by: str) -> pl.DataFrame:
    table = flights() if name == "flights" else r_table(package, name)
    table = table.with_columns(weekday=WEEKDAYS.get(name, pl.lit(0)))
    a, b = (pl.col(each).rank("dense").cast(pl.String) for each in by)
    return table.select(id=pl.col(user) if user else pl.int_range(pl.len()), a=a, b=b).drop_nulls()


def plain_counts(table: pl.DataFrame) -> dict[tuple[str, ...], int]:
    counts = {}
    for choice in product((pl.col("a"), pl.lit(ALL)), (pl.col("b"), pl.lit(ALL))):
        keys = table.with_columns(a=choice[0], b=choice[1])
        counts |= {(a, b): rows for a, b, rows in keys.group_by("a", "b").len().rows()}
    return counts


def coverage(repeats: int) -> Iterator[Row]:
    for each in REAL:
        table, held = real_table(*each), {"cells": [], "margins": [], "total": [], "shares": []}
        counts, by = plain_counts(table), {name: sorted(set(table[name])) for name in "ab"}
        options = {"user_col": "id", "alpha": 1, "by": by, "margins": True, "percent": "a"}
        for release in releases("count", table, repeats, **options):
            for found in release.estimates:
                a, b = keys = tuple(found.group.values())
                (lo, hi), true = found.interval, counts.get(keys, 0)
                held[("cells", "margins", "total")[keys.count(ALL)]].append(lo <= true <= hi)
                if b != ALL:
                    lo, hi = found.share_interval
                    held["shares"].append(lo <= true / counts[a, ALL] <= hi)
        shares = [np.mean(kind) for kind in held.values()]
        yield Row(
            f"{each[1]}, {len(by['a'])} × {len(by['b'])}",
            "≥ 90% covered",
            ", ".join(f"{share:.0%}" for share in shares),
            min(shares) >= LEAST_COVERED,
        )


def empty_groups(repeats: int) -> Iterator[Row]:
    table = pl.DataFrame({"id": range(1000), "a": 0})
    found = releases("count", table, repeats, user_col="id", alpha=1, by="a=0..200", margins=True)
    totals = np.array([each.estimates[-1].estimate for each in found])
    doubt = totals.std() / repeats**0.5
    text = f"mean {totals.mean():,.1f} ± {doubt:.1f}, RMSE {rmse(totals - 1000):.0f}"
    yield Row("201 groups, 200 empty", "total 1,000", text, abs(totals.mean() - 1000) < 3 * doubt)


def p_value(users: str, shape: tuple, seed: int, shift: float = 0, **options) -> float:
    """On a fresh table. The last key of `b` gains `shift` under the second key of `a`."""
    (sizes, kind), (down, across, count) = USERS[users], shape
    random = np.random.default_rng(seed)
    ids = np.repeat(np.arange(count), sizes(random, count))
    a = random.choice(len(down), count, p=down)[ids]
    lots = random.random(len(ids)) if kind == "spread" else random.random(count)[ids]
    if kind == "paired":
        # Both cells of a user pull the same way, which the cells' own variances do not show.
        second = np.arange(len(ids)) % 2 == 1
        a, lots = np.where(second, len(down) - 1 - a, a), np.where(second, 1 - lots, lots)
    b = np.searchsorted(np.cumsum(across)[:-1], lots + shift * (a == 1))
    table = pl.DataFrame({"id": ids, "site": ids % SITES, "a": a, "b": b})
    by = {"a": range(len(down)), "b": range(len(across))}
    seeded = {} if options.get("model") == "none" else {"seed": seed}
    return dpcli.count(table, user_col="id", by=by, test=True, **seeded, **options).test.p_value


def rejected(repeats: int, users: str, shape: tuple, **options) -> float:
    return np.mean([p_value(users, shape, seed, **options) < LEVEL for seed in range(repeats)])


def levels(repeats: int) -> Iterator[Row]:
    cases = [(users, "`user-cdp`") for users in USERS]
    cases += [("alike rows, geometric with mean 5", model) for model in list(MODELS)[1:]]
    cases += [(users, "`none`") for users in list(USERS)[2:]]
    for users, model in cases:
        options = MODELS.get(model, {"model": "none"})
        # Mirrored cells are independent only where the keys are equally likely.
        shapes = list(SHAPES.values())[: 2 if USERS[users][1] == "paired" else None]
        alarms = [rejected(2 * repeats, users, shape, **options) for shape in shapes]
        text = ", ".join(f"{each:.1%}" for each in alarms)
        yield Row(f"{model}, {users}", "≤ 7% false alarms", text, max(alarms) <= MOST_ALARMS)


def powers(repeats: int) -> Iterator[Row]:
    for users in list(USERS)[:4]:
        power = rejected(repeats, users, ([0.5, 0.5], [0.7, 0.3], 5000), shift=0.06, alpha=1)
        yield Row(f"30% against 36%, {users}", "≥ 80% found", f"{power:.0%}", power >= LEAST_POWER)


def rows(repeats: int) -> Iterator[Row]:
    for table in (empty_groups, coverage, powers, levels):
        yield from table(repeats)
