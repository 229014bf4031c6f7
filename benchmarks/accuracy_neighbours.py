"""What each kind of neighbours costs a mean, and that a δ costs next to nothing. On the flights."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases, rmse
from benchmarks.questions import ALPHA, DELTA, QUESTIONS, USER, measure, table

BOUNDS = (-60, 180)
TARGETS = {"replace": 0.105, "add-remove": 0.085}
MOST_LOSS = 1.25


def rows(repeats: int) -> Iterator[Row]:
    half_blank = table().with_columns(
        pl.when(pl.col(USER).rank("dense") % 2 == 0).then("arr_delay")
    )
    for neighbours, target in TARGETS.items():
        case = f"mean of the planes' mean `arr_delay`, `{neighbours}`"
        error, covered = _mean(table(), 5 * repeats, neighbours=neighbours)
        yield Row(
            case, f"RMSE ≤ {target}", f"{error:.3f}; covers in {covered:.0%}", error <= target
        )
        loss = _mean(table(), 5 * repeats, neighbours=neighbours, delta=DELTA)[0] / error
        yield _loss_row("the same", loss)
        _, covered = _mean(half_blank, repeats, neighbours=neighbours)
        yield Row("the same, half of them blank", "covers ≥ 90%", f"{covered:.0%}", covered >= 0.9)
    # The median is found exactly, so its errors have no ratio.
    for question in (each for each in QUESTIONS if not each.delta and each.q != 0.5):
        pure, loose = (measure(replace(question, delta=each), repeats) for each in (0, DELTA))
        yield _loss_row(question.name, loose.figure / pure.figure)


def _loss_row(case: str, loss: float) -> Row:
    target = f"≤ {MOST_LOSS} × the RMSE at δ = 0"
    return Row(f"{case}, δ = 1e-6", target, f"{loss:.2f} ×", loss <= MOST_LOSS)


def _mean(frame: pl.DataFrame, repeats: int, **options) -> tuple[float, float]:
    """The RMSE, and the share of intervals that cover."""
    truth = frame.group_by(USER).agg(pl.col("arr_delay").clip(*BOUNDS).mean())["arr_delay"].mean()
    options |= {"user_col": USER, "value_col": "arr_delay", "bounds": BOUNDS, "alpha": ALPHA}
    found = [
        run.estimates[0] for run in releases("mean", frame, repeats, model="user-cdp", **options)
    ]
    covered = np.mean([each.interval[0] <= truth <= each.interval[1] for each in found])
    return rmse([each.estimate - truth for each in found]), float(covered)
