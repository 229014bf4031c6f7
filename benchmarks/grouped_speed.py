"""Time and memory of grouped statistics on 20M rows."""

import sys
from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.large_tables import grouped_table
from benchmarks.processes import DPCLI, measure, side_by_side
from benchmarks.speed import ratio_row

ROWS, USERS, GROUPS, TURNS = 20_000_000, 200_000, 12, 3
BARE_POLARS = """
import sys
import polars as pl
sums = [pl.sum(name) for name in sys.argv[2:]]
print(pl.scan_csv(sys.argv[1]).group_by("id", "g").agg(pl.len(), *sums).collect().height)
"""
PRIVATE = "--user-col id --alpha 1 --model user-cdp"
LINES = {"count": "", "sum": "--bounds 0:100", "mean": "--bounds 0:100"}


def rows(repeats: int) -> Iterator[Row]:
    table = grouped_table(ROWS, USERS, GROUPS, GROUPS)
    bare = [[sys.executable, "-c", BARE_POLARS, table, *sums] for sums in ([], ["x"])]
    ours = [_command(name, table, f"--by g=1..{GROUPS} {more}") for name, more in LINES.items()]
    counting, summing, *costs = side_by_side([*bare, *ours], TURNS)
    for name, cost in zip(LINES, costs, strict=True):
        case = f"`{name} --by`, 20M rows, 200,000 users, 12 groups"
        yield ratio_row(case, 2, "bare polars", cost, counting if name == "count" else summing)
        yield _memory_row(case, cost.megabytes)
    table = grouped_table(ROWS, USERS, 100_000, GROUPS)
    wide = measure(_command("sum", table, "--by g=1..100000 --bounds 0:100"))
    yield _memory_row("`sum --by`, each user in 12 of 100,000 groups", wide.megabytes)
    for case, by in (("declared", "g=1..2000 --by x=1..2000"), ("found", "g --by x --delta 1e-9")):
        refusal = measure(_command("count", table, f"--by {by}"), status=2)
        yield Row(
            f"over a million groups, {case}", "a quick refusal", f"{refusal.seconds:.1f} s", None
        )


def _command(name: str, table: object, more: str) -> list[object]:
    return [DPCLI, name, table, *PRIVATE.split(), *more.split()]


def _memory_row(case: str, megabytes: float) -> Row:
    return Row(case, "≤ 1 GB", f"{megabytes:,.0f} MB", megabytes <= 1000)
