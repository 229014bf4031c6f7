"""Three queries of TPC-H at scale factor 1, beside the same in bare polars."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from benchmarks.processes import DPCLI, side_by_side
from benchmarks.speed import ratio_row
from benchmarks.tpch import ALPHA, BY_CUSTOMER, QUERIES, tables
from dpcli.core.options import flag

BARE = Path(__file__).parent / "peers" / "polars_tpch.py"
TURNS = 3


def rows(repeats: int) -> Iterator[Row]:
    files = tables(1)
    flags = [f"{flag(name)}={each}" for name, listed in BY_CUSTOMER.items() for each in listed]
    for number in (1, 5, 12):
        ours = [DPCLI, "sql", QUERIES[number - 1], *files, *flags, "--alpha", ALPHA]
        bare = [sys.executable, BARE, files[0].parent, number]
        cost, least = side_by_side([[*ours, "--delta", 1e-6], bare], TURNS)
        yield ratio_row(f"TPC-H Q{number}, scale factor 1", 3, "bare polars", cost, least)
        yield Row("its memory", "≤ 2 GB", f"{cost.megabytes:,.0f} MB", cost.megabytes <= 2048)
