"""Time and memory of whole processes, beside the least that the same job could cost."""

import sys
from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.large_tables import grouped_table, large_table, small_files
from benchmarks.processes import DPCLI, Cost, side_by_side

TURNS = 7
BARE_POLARS = """
import sys
import polars as pl
print(pl.scan_csv(sys.argv[1]).group_by("id").mean().drop("id").mean().collect().row(0))
"""
BARE_FILES = """
import sys
import polars as pl
print(pl.concat(map(pl.read_csv, sys.argv[1:])).group_by("id").mean().drop("id").mean().row(0))
"""
BARE_TYPER = """
import typer
from rich.console import Console
from rich.table import Table

def main(users: int = 1000):
    table = Table("model", "rate")
    table.add_row("none", str(1 / users))
    Console().print(table)

typer.run(main)
"""
PRIVATE = "--user-col id --alpha 1 --bounds 0:100"


def rows(repeats: int) -> Iterator[Row]:
    """`repeats` is for the accuracy benchmarks; times are medians of a fixed number of turns."""
    for users in (50_000, 200_000):
        yield from _beside_polars(
            large_table(20_000_000, users),
            f"20M rows, {users:,} users",
            *((f"mean --model {model}", 1.4) for model in ("user-ldp", "user-cdp", "item-cdp")),
            turns=5,
        )
    yield from _beside_polars(
        large_table(5_000_000, 50_000),
        "5M rows, 50,000 users",
        *((f"mean --model {model}", 1.5) for model in ("user-ldp", "user-cdp", "federated")),
        ("mean --model item-ldp", 3),
        ("density", 4),
    )
    yield from _beside_polars(
        large_table(5_000_000, 1_000_000), "5M rows, 1M users", ("mean --model user-ldp", 3)
    )
    yield from _beside_polars(
        large_table(200_000, 4000, 128),
        "200,000 rows × 128 columns",
        ("sparse-mean", 2),
        options="--user-col id --alpha 1 --bounds -1:1",
    )
    yield from _scale()
    yield from _many()
    yield from _start_up()


def _beside_polars(
    table, sizes: str, *cases, options: str = PRIVATE, turns: int = TURNS
) -> Iterator[Row]:
    commands = [[DPCLI, *line.split(), table, *options.split()] for line, _ in cases]
    bare, *costs = side_by_side([[sys.executable, "-c", BARE_POLARS, table], *commands], turns)
    for (line, most), cost in zip(cases, costs, strict=True):
        yield ratio_row(f"`{line}`, {sizes}", most, "bare polars", cost, bare)


def _scale() -> Iterator[Row]:
    tables = [large_table(rows, 500_000) for rows in (5_000_000, 50_000_000)]
    tenth, whole = side_by_side([[DPCLI, "mean", each, *PRIVATE.split()] for each in tables], 3)
    case = "`mean`, 50M rows, 500,000 interleaved users"
    yield Row(case, "≤ 1 GB", f"{whole.megabytes:,.0f} MB", whole.megabytes <= 1000)
    yield ratio_row(case, 12, "a tenth of the rows", whole, tenth)


def _many() -> Iterator[Row]:
    """Many groups, columns and files. The job's least cost is a mean's, or that of reading."""
    for command, sizes, table, options in (
        (
            "quantile",
            "10,000 groups, 1M rows",
            grouped_table(1_000_000, 100_000, 10_000, 12),
            f"{PRIVATE} --by g=1..10000",
        ),
        (
            "sum",
            "1,000 columns, 10,000 rows",
            large_table(10_000, 2000, 1000),
            "--user-col id --alpha 1 --bounds -1:1",
        ),
    ):
        lines = [
            [DPCLI, each, table, *options.split(), "--model", "user-cdp"]
            for each in (command, "mean")
        ]
        yield ratio_row(f"`{command}` beside `mean`, {sizes}", 3, "a mean", *side_by_side(lines, 3))
    files = small_files(1000, 100)
    lines = [[DPCLI, "mean", *files, *PRIVATE.split()], [sys.executable, "-c", BARE_FILES, *files]]
    yield ratio_row("`mean`, 1,000 files of 100 rows", 3, "bare polars", *side_by_side(lines, 3))


def _start_up() -> Iterator[Row]:
    lines = ("rate -n 1000 -T 50 --alpha 0.5", "--help", "mean --help")
    commands = [[sys.executable, "-c", BARE_TYPER], *([DPCLI, *line.split()] for line in lines)]
    bare, *costs = side_by_side(commands, 3 * TURNS)
    for line, cost in zip(lines, costs, strict=True):
        yield ratio_row(f"`{line}`", 1.3, "a minimal typer program", cost, bare)


def ratio_row(case: str, most: float, other: str, cost: Cost, bare: Cost) -> Row:
    ratio = cost.seconds / bare.seconds
    measured = f"{ratio:.2f} × ({cost.seconds:.2f} s against {bare.seconds:.2f} s)"
    measured += f"; in CPU time {cost.cpu_seconds / bare.cpu_seconds:.2f} ×"
    return Row(case, f"≤ {most} × {other}", measured, ratio <= most)
