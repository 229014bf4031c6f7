"""With declared bounds: does an interval hold the statistic that its title names, on any table?"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases

USERS, BOUNDS, LEAST_COVERED = 5000, (0, 1000), 0.93
MODELS = {"user-cdp": {}, "federated": {"site_col": "site"}, "user-ldp": {}}
CALLS = {
    "`mean`": ("mean", {}),
    "`mean --method adaptive`": ("mean", {"method": "adaptive"}),
    "`mean --by`": ("mean", {"by": "key=0..2"}),
    "`sum`": ("sum", {}),
    "`sum --by`": ("sum", {"by": "key=0..2"}),
    "`histogram`": ("histogram", {"bins": 4}),
}


def with_minorities(users: int, centre: float, spread: float, low: int, high: int) -> np.ndarray:
    """So many users at the lower bound and at the upper one, and the others around the centre."""
    x = np.random.default_rng(0).normal(centre, spread, users).clip(*BOUNDS)
    x[:low], x[users - high :] = BOUNDS
    return x


def shapes() -> dict[str, np.ndarray]:
    found = {f"{high:,} at the top": (60, 5, 0, high) for high in (1, 15, 100, 400, 1500)}
    found |= {
        "100 at the bottom": (900, 5, 100, 0),
        "200 at each end": (500, 5, 200, 200),
        "all alike": (333, 0, 0, 0),
        "150 at the top, the others 0": (0, 0, 0, 150),
    }
    found = {name: with_minorities(USERS, *each) for name, each in found.items()}
    half_blank = np.where(np.arange(USERS) % 2, found["100 at the top"], np.nan)
    return found | {"half blank": half_blank, "five values": 250.0 * (np.arange(USERS) % 5)}


def table_of(x: np.ndarray) -> pl.DataFrame:
    ids = np.arange(len(x))
    return pl.DataFrame({"id": ids, "site": ids % 7, "key": ids % 3, "x": x})


def truth(x: np.ndarray, command: str, release, estimate) -> float:
    """Each user has one row, so no cap that a run may find cuts anything off."""
    if estimate.group:
        x = x[int(estimate.group["key"]) :: 3]
    x = x[~np.isnan(x)]
    if command == "histogram":
        lo, hi = estimate.bin
        return float(((x >= lo) & ((x < hi) | (hi == BOUNDS[1]))).sum())
    if command == "sum":
        return float(x.sum())
    counted_between = "between" in (release.limits or "")
    return float(x.clip(*estimate.window).mean() if counted_between else x.mean())


def holds(x: np.ndarray, command: str, repeats: int, **options) -> list[bool]:
    """For each interval of each run."""
    options = {"user_col": "id", "value_col": "x", "alpha": 1, "bounds": BOUNDS} | options
    return [
        each.interval[0] - 1e-6 <= truth(x, command, release, each) <= each.interval[1] + 1e-6
        for release in releases(command, table_of(x), repeats, **options)
        for each in release.estimates
    ]


def rows(repeats: int) -> Iterator[Row]:
    for (name, (command, options)), (model, ids) in product(CALLS.items(), MODELS.items()):
        runs = repeats // (3 if model == "user-ldp" else 1)
        found = {
            shape: np.mean(holds(x, command, runs, model=model, **ids, **options))
            for shape, x in shapes().items()
        }
        mean, worst = np.mean([*found.values()]), min(found, key=found.get)
        # The least of many shares is low by chance, so that shape is judged on more runs.
        least = np.mean(holds(shapes()[worst], command, 5 * repeats, model=model, **ids, **options))
        text, met = f"{mean:.1%}; {least:.1%} with {worst}", min(mean, least) >= LEAST_COVERED
        yield Row(f"{name}, `{model}`", f"≥ {LEAST_COVERED:.0%} on each", text, met)
