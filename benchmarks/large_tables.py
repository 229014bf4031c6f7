"""Generated tables for the speed benchmarks, kept in benchmarks/.cache between runs."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.processes import CACHE

CELLS_AT_ONCE = 5_000_000
SITES, KEYS = 10, 200


def large_table(rows: int, users: int, columns: int = 1) -> Path:
    """Values lie in 0:100, or in -1:1 when there are many columns."""
    random = np.random.default_rng(0)
    usual = random.normal(40, 5, users)

    def cells(ids: Any) -> dict[str, Any]:
        if columns == 1:
            return {"x": _values(usual[ids], random)}
        return {
            f"x{column}": random.uniform(0.2 if column < 4 else -1, 1, len(ids))
            for column in range(columns)
        }

    return _written(str(columns), rows, users, random, cells, CELLS_AT_ONCE // columns)


def grouped_table(rows: int, users: int, groups: int, groups_per_user: int) -> Path:
    """A user's rows fall at random in that many of the groups 1, 2, ... Values lie in 0:100."""
    random = np.random.default_rng(0)
    usual, first = random.normal(40, 5, users), random.integers(0, groups, users)

    def cells(ids: Any) -> dict[str, Any]:
        group = (first[ids] + random.integers(0, groups_per_user, len(ids))) % groups + 1
        return {"g": group, "x": _values(usual[ids], random)}

    return _written(f"in-{groups_per_user}-of-{groups}", rows, users, random, cells)


def five_columns(rows: int, users: int) -> Path:
    """Beside the id: a user's site, any of `KEYS` keys, a time in 0:1 and a value in 0:100."""
    random = np.random.default_rng(0)
    usual = random.normal(40, 5, users)

    def cells(ids: Any) -> dict[str, Any]:
        key, time = random.integers(1, KEYS + 1, len(ids)), random.random(len(ids))
        value = _values(usual[ids] + 9 * time, random)
        return {"site": ids % SITES + 1, "g": key, "t": time, "x": value}

    return _written("five", rows, users, random, cells)


def dated_table(rows: int, users: int) -> Path:
    """Beside the id: a time in 2023 or 2024, one of three plans, and a value in 0:100."""
    random = np.random.default_rng(0)
    usual, plans = random.normal(40, 5, users), pl.Series(["basic", "plus", "free"])

    def cells(ids: Any) -> dict[str, Any]:
        seconds = random.integers(0, 731 * 86_400, len(ids)).astype("timedelta64[s]")
        times = pl.Series((np.datetime64("2023-01-01") + seconds).astype("datetime64[ms]"))
        at = times.dt.to_string("%F %T")
        return {"at": at, "plan": plans.gather(ids % 3), "x": _values(usual[ids], random)}

    return _written("dated", rows, users, random, cells)


def small_files(count: int, rows: int) -> list[Path]:
    """A large table of one column, cut into files of so many rows."""
    whole, folder = (
        pl.read_csv(large_table(count * rows, count * rows // 10)),
        CACHE / f"{count}-files-of-{rows}",
    )
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{place}.csv" for place in range(count)]
    for path, part in zip(paths, whole.iter_slices(rows), strict=True):
        part.write_csv(path)
    return paths


def _values(centres: Any, random: np.random.Generator) -> Any:
    return (centres + random.normal(0, 10, len(centres))).clip(0, 100)


def _written(
    kind: str,
    rows: int,
    users: int,
    random: np.random.Generator,
    cells: Callable[[Any], dict[str, Any]],
    step: int = CELLS_AT_ONCE,
) -> Path:
    """Users interleave at random."""
    path = CACHE / f"{rows}-{users}-{kind}.csv"
    if path.exists():
        return path
    CACHE.mkdir(exist_ok=True)
    draft = path.with_suffix(".tmp")
    with draft.open("wb") as file:
        for start in range(0, rows, step):
            ids = random.integers(0, users, min(step, rows - start))
            frame = pl.DataFrame({"id": ids, **cells(ids)}).with_columns(id=pl.format("u{}", "id"))
            frame.write_csv(file, include_header=start == 0, float_precision=3)
    return draft.replace(path)
