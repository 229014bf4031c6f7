"""The runs of `memory` on ten times the rows: their memory, then their time, as multiples."""

from collections.abc import Iterator

from benchmarks.harness import MISSED
from benchmarks.memory import HEADER, ROWS, cost, grid

__all__ = ["HEADER", "rows"]
MOST_MEMORY, MOST_TIME = 1.5, 12


def rows(repeats: int) -> Iterator[tuple[str, ...]]:
    return grid(_cell)


def _cell(command: str, model: str) -> str:
    tenth, whole = (cost(command, model, rows) for rows in (ROWS, 10 * ROWS))
    memory, time = whole.megabytes / tenth.megabytes, whole.seconds / tenth.seconds
    missed = memory > MOST_MEMORY or time > MOST_TIME
    return f"{memory:.1f}/{time:.1f}" + MISSED * missed
