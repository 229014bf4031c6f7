"""What one report saves over separate runs: time, and with a δ, error."""

import json
from collections.abc import Iterator
from fractions import Fraction

import polars as pl

import dpcli
from benchmarks.grouped_speed import GROUPS, ROWS, TURNS, USERS
from benchmarks.harness import Row, releases, rmse
from benchmarks.large_tables import grouped_table
from benchmarks.processes import CACHE, DPCLI, side_by_side
from benchmarks.real_tables import flights
from benchmarks.speed import ratio_row
from dpcli.core.options import flag

BY, X = {"by": f"g=1..{GROUPS}"}, {"value_col": "x", "bounds": "0:100"}
SIX = [
    ("count", {}),
    ("count", BY),
    ("count", BY | {"of": "users"}),
    ("mean", X),
    ("mean", X | BY),
    ("mean", X | {"where": "g>=7"}),
]
PRIVATE = ["--user-col", "id", "--alpha", "1", "--model", "user-cdp"]
COUNTS, DELTA = 40, Fraction(1, 10**6)


def rows(repeats: int) -> Iterator[Row]:
    yield from _speed()
    # Each run gives forty errors.
    yield _forty_counts(max(repeats // 8, 1))


def _speed() -> Iterator[Row]:
    table, plan, text, alone = (
        grouped_table(ROWS, USERS, GROUPS, GROUPS),
        CACHE / "six.toml",
        "",
        [],
    )
    for number, (command, keys) in enumerate(SIX):
        entry = {"name": str(number), "command": command, **keys}
        text += "[[statistic]]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in entry.items())
        alone.append(
            [DPCLI, command, table, *PRIVATE, *(f"{flag(k)}={v}" for k, v in keys.items())]
        )
    plan.write_text(text)
    whole, *costs = side_by_side([[DPCLI, "report", plan, table, *PRIVATE], *alone], TURNS)
    case, slowest = "six counts and means, 20M rows", max(costs, key=lambda each: each.seconds)
    yield ratio_row(case, 2, "its slowest entry alone", whole, slowest)
    yield Row(case, "", f"{whole.megabytes:,.0f} MB", None)


def _forty_counts(repeats: int) -> Row:
    pairs = flights().select("tailnum", "dest").drop_nulls().unique()
    planes = dict(pairs.group_by("dest").agg(pl.len()).sort("len", "dest")[-COUNTS:].iter_rows())
    shared = {"user_col": "tailnum", "of": "users"}
    entries = [{"name": dest, "command": "count", "where": f"dest={dest}"} for dest in planes]
    together = [
        each.estimates[0].estimate - planes[each.name]
        for seed in range(repeats)
        for each in dpcli.report(
            shared | {"statistic": entries}, pairs, alpha=1, delta=DELTA, seed=seed
        ).releases
    ]
    # A lone count's noise is the same for any destination. It is least without a δ.
    dest = next(iter(planes))
    lone = releases(
        "count", pairs, COUNTS * repeats, **shared, where=f"dest={dest}", alpha=1 / COUNTS
    )
    ours, theirs = (
        rmse(together),
        rmse([each.estimates[0].estimate - planes[dest] for each in lone]),
    )
    measured = f"{ours / theirs:.2f} × ({ours:.1f} against {theirs:.1f})"
    target = "RMSE ≤ 0.7 × forty runs at α/40"
    return Row("forty counts of users, δ = 1e-6", target, measured, ours <= 0.7 * theirs)
