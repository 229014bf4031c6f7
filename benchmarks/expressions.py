"""What a period, a filter or a derived column adds to a run on 20M rows."""

import shlex
from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.large_tables import dated_table
from benchmarks.processes import DPCLI, measure, side_by_side
from benchmarks.speed import ratio_row

ROWS, USERS, TURNS = 20_000_000, 50_000, 3
PLAIN = "--user-col id --alpha 1 --value-col x --bounds 0:100 --of rows"
ADDED = (
    "--by at=2023-01..2024-12",
    "--where \"x >= 18 AND (plan = 'plus' OR x > 50)\"",
    "--where \"at >= '2024-01-01' AND plan LIKE 'b%'\"",
    "--derive 'high=x > 50' --by high=true,false",
)


def rows(repeats: int) -> Iterator[Row]:
    table, half = (dated_table(count, USERS) for count in (ROWS, ROWS // 2))
    plain, *costs = side_by_side([_command(table, each) for each in ("", *ADDED)], TURNS)
    for added, cost in zip(ADDED, costs, strict=True):
        yield ratio_row(f"`{added}`", 1.5, "the run without it", cost, plain)
        growth = cost.megabytes / measure(_command(half, added)).megabytes
        yield Row("its memory, beside that at 10M rows", "flat", f"{growth:.2f}×", growth < 1.2)


def _command(table: object, added: str) -> list[object]:
    return [DPCLI, "mean", table, *shlex.split(f"{PLAIN} {added}")]
