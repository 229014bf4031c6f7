"""Memory and time at ten times the rows of `memory`, for each way in which rows are kept."""

from collections.abc import Iterator

from benchmarks.harness import Row
from benchmarks.memory import ROWS, cost

CASES = (
    ("mean", "`user-ldp`"),
    ("mean", "`item-ldp`"),
    ("mean", "`item-cdp`"),
    ("mean", "by row"),
    ("count", "`user-cdp`"),
    ("sum", "`item-cdp`"),
    ("quantile", "`user-ldp`"),
    ("histogram", "users as sites"),
    ("sparse-mean", "`user-ldp`"),
    ("density", "`user-cdp`"),
    ("curve", "`federated`"),
    ("regress", "`user-cdp`"),
    ("report", "`user-cdp`"),
    ("inspect", ""),
)


def rows(repeats: int) -> Iterator[Row]:
    for command, model in CASES:
        tenth, whole = (cost(command, model, rows) for rows in (ROWS, 10 * ROWS))
        memory, time = whole.megabytes / tenth.megabytes, whole.seconds / tenth.seconds
        measured = f"{memory:.2f} × ({whole.megabytes:,.0f} MB); {time:.1f} ×"
        case = f"`{command}`, {model}".removesuffix(", ")
        yield Row(case, "≤ 1.5 ×; ≤ 12 ×", measured, memory <= 1.5 and time <= 12)
