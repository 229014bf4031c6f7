"""`sparse-mean`, `regress`, `curve` and `mean --target` on long tails, without bounds."""

import numpy as np
import polars as pl

import dpcli
from benchmarks.harness import Row, releases
from benchmarks.real_columns import hard_columns

COMMANDS = ("sparse-mean", "regress", "curve", "mean --target")


def rows(repeats):
    columns = [table["x"].to_numpy() for table in hard_columns().values()]
    bell = np.random.default_rng(0).normal(3, 1, 20_000)
    for command in COMMANDS:
        found = np.array([outcome(command, x, max(repeats // 10, 2)) for x in (*columns, bell)])
        covered, warned = found.T
        yield Row(
            f"`{command}`, no bounds, three columns with a long tail; a bell",
            "holds the plain figure in 90%; the bell warns in at most 5%",
            f"{covered[:-1].mean():.0%}, least {covered[:-1].min():.0%}; {warned[-1]:.0%}",
            bool(covered[:-1].mean() >= 0.9 and warned[-1] <= 0.05),
        )


def outcome(command, values, repeats):
    """The shares of intervals that cover, and of runs that warn."""
    table, options, exact = _case(command, values)
    covered, warned = [], []
    for run in releases(command.split()[0], table, repeats, alpha=1, **options):
        found = run.points if command == "curve" else run.estimates
        lo, hi = np.array([each.interval for each in found[: len(exact)]] or [(np.nan,) * 2]).T
        covered.append((lo <= exact) & (exact <= hi))
        warned.append([any(each["code"] != "seeded" for each in run.to_dict()["warnings"])])
    return np.mean(covered), np.mean(warned)


def _case(command, values):
    """The table, the options, and the figures without privacy."""
    ids, times = np.arange(len(values)), np.random.default_rng(1).random(len(values))
    central = {"model": "user-cdp", "user_col": "id"}
    if command == "sparse-mean":
        zeros = {f"zero {index}": 0 * values for index in range(11)}
        return pl.DataFrame({"id": ids, "y": values, **zeros}), central, [values.mean()]
    if command == "mean --target":
        options = {"model": "federated", "site_col": "site", "target": "0"}
        return pl.DataFrame({"site": ids % 4, "y": values}), options, [values.mean()]
    table = pl.DataFrame({"id": ids, "t": times, "y": values * (0.5 + times)})
    if command == "regress":
        return table, central | {"value_col": "y"}, np.polyfit(times, table["y"], 1)[::-1]
    options = central | {"time_col": "t", "bounds": "t=0:1", "points": 7}
    exact = dpcli.curve(table, **options | {"model": "none"})
    return table, options, [point.estimate for point in exact.points]
