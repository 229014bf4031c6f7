"""Generated tables for the speed benchmarks, kept in benchmarks/.cache between runs."""

from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.processes import CACHE

CELLS_AT_ONCE = 5_000_000


def large_table(rows: int, users: int, columns: int = 1) -> Path:
    """Users interleave at random. Values lie in 0:100, or in -1:1 when there are many columns."""
    path = CACHE / f"{rows}-{users}-{columns}.csv"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    usual = random.normal(40, 5, users)
    draft, step = path.with_suffix(".tmp"), CELLS_AT_ONCE // columns
    with draft.open("wb") as file:
        for start in range(0, rows, step):
            ids = random.integers(0, users, min(step, rows - start))
            if columns == 1:
                values = {"x": (usual[ids] + random.normal(0, 10, len(ids))).clip(0, 100)}
            else:
                values = {
                    f"x{column}": random.uniform(0.2 if column < 4 else -1, 1, len(ids))
                    for column in range(columns)
                }
            frame = pl.DataFrame({"id": ids, **values}).with_columns(id=pl.format("u{}", "id"))
            frame.write_csv(file, include_header=start == 0, float_precision=3)
    return draft.replace(path)


def grouped_table(rows: int, users: int, groups: int, groups_per_user: int) -> Path:
    """A user's rows fall at random in that many of the groups 1, 2, ... Values lie in 0:100."""
    path = CACHE / f"{rows}-{users}-in-{groups_per_user}-of-{groups}.csv"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    random = np.random.default_rng(0)
    usual, first = random.normal(40, 5, users), random.integers(0, groups, users)
    draft = path.with_suffix(".tmp")
    with draft.open("wb") as file:
        for start in range(0, rows, CELLS_AT_ONCE):
            ids = random.integers(0, users, min(CELLS_AT_ONCE, rows - start))
            group = (first[ids] + random.integers(0, groups_per_user, len(ids))) % groups + 1
            x = (usual[ids] + random.normal(0, 10, len(ids))).clip(0, 100)
            frame = pl.DataFrame({"id": ids, "g": group, "x": x})
            frame = frame.with_columns(id=pl.format("u{}", "id"))
            frame.write_csv(file, include_header=start == 0, float_precision=3)
    return draft.replace(path)
