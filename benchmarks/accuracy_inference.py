"""Whether tests hold their level and find a shift, and intervals cover a population's mean.

Every run draws a fresh table, since the sampling of users is what is being measured.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl

import dpcli
from benchmarks.harness import Row

LEVEL, MOST_REJECTED, LEAST_POWER, LEAST_COVERED = 0.05, 0.08, 0.8, 0.93
ROWS, SITES = 3, 10
MODELS = {
    "`none`": {"model": "none"},
    "`item-ldp`": {"model": "item-ldp", "alpha": 1, "rows_per_user": ROWS},
    "`user-ldp`": {"model": "user-ldp", "alpha": 1},
    "`item-cdp`": {"model": "item-cdp", "alpha": 1, "rows_per_user": ROWS},
    "`user-cdp`": {"model": "user-cdp", "alpha": 1},
    "`federated`, 10 sites": {"model": "federated", "alpha": 1, "site_col": "site"},
    "`federated`, users as sites": {"model": "federated", "alpha": 1},
}
# How users' means are drawn, their population's mean, and loose bounds.
SHAPES = {
    "normal": (lambda random, n: random.normal(0, 1, n), 0, (-8, 8)),
    "log-normal": (lambda random, n: random.lognormal(0, 1, n), np.exp(0.5), (0, 200)),
    "95% zero": (lambda random, n: (random.random(n) < 0.05) * random.gamma(2, 1, n), 0.1, (0, 20)),
}
BY_ARM = {"by": "arm=0,1", "baseline": "0"}


def last_estimate(shape: str, users: int, rows: int, shift: float, seed: int, **options):
    """On a fresh table. A user's rows are all alike, which is the hard case."""
    draw, _, bounds = SHAPES[shape]
    random = np.random.default_rng(seed)
    ids, arms = np.arange(users), random.permutation(users) % 2
    columns = {"id": ids, "site": ids % SITES, "arm": arms, "x": draw(random, users) + shift * arms}
    table = pl.DataFrame({name: np.repeat(each, rows) for name, each in columns.items()})
    options = {"bounds": bounds} | options
    return dpcli.mean(table, user_col="id", value_col="x", seed=seed, **options).estimates[-1]


def share(holds, run, repeats: int) -> float:
    return float(np.mean([holds(run(seed)) for seed in range(repeats)]))


def rejects(found) -> bool:
    return found.p_value < LEVEL


def covers(true: float, field: str, found) -> bool:
    lo, hi = getattr(found, field)
    return lo <= true <= hi


def levels(repeats: int) -> Iterator[Row]:
    for name, model in MODELS.items():
        runs = (partial(last_estimate, shape, 4000, ROWS, 0, **model, **BY_ARM) for shape in SHAPES)
        shares = [share(rejects, run, repeats) for run in runs]
        text = ", ".join(f"{each:.1%}" for each in shares)
        yield Row(f"random halves, {name}", "≤ 8% rejected", text, max(shares) <= MOST_REJECTED)


def coverage(repeats: int) -> Iterator[Row]:
    for name, model in MODELS.items():
        shares = [
            share(
                partial(covers, true, "population_interval"),
                partial(last_estimate, shape, 4000, ROWS, 0, **model, population=True),
                repeats,
            )
            for shape, (_, true, _) in SHAPES.items()
        ]
        text = ", ".join(f"{each:.0%}" for each in shares)
        yield Row(f"`--population`, {name}", "≥ 93% covered", text, min(shares) >= LEAST_COVERED)


def powers(repeats: int) -> Iterator[Row]:
    for model, shift in (("user-cdp", 0.06), ("user-ldp", 0.35)):
        for bounds in ((-5, 5), (-10, 10), None):
            options = {"model": model, "alpha": 1, "bounds": bounds, **BY_ARM}
            found = [
                last_estimate("normal", 20_000, 1, shift, seed, **options)
                for seed in range(repeats)
            ]
            power = np.mean(list(map(rejects, found)))
            covered = np.mean([covers(shift, "difference_interval", each) for each in found])
            yield Row(
                f"shift of {shift} sd, `{model}`, "
                + (f"±{bounds[1]} sd" if bounds else "no bounds"),
                "≥ 80% found" if bounds else "",
                f"{power:.0%} found, {covered:.0%} covered",
                power >= LEAST_POWER if bounds else None,
            )


def rows(repeats: int) -> Iterator[Row]:
    for table in (powers, levels, coverage):
        yield from table(repeats)
