"""The mean's interval where a few users make much of the mean, at α = 1."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.accuracy_columns import MODELS, on_columns, outcomes
from benchmarks.accuracy_mean import bell
from benchmarks.harness import Row, releases, rmse
from benchmarks.real_columns import hard_columns


def rows(repeats: int) -> Iterator[Row]:
    for (name, table), model in product(hard_columns().items(), MODELS):
        runs, truth = _runs(table, repeats // 2, model, None), table["x"].mean()
        covers, warns, _ = outcomes(runs, [truth])
        error = rmse([run.estimates[0].estimate - truth for run in runs]) / truth
        central = model == "user-cdp"
        yield Row(
            f"`{model}`, no bounds, 20,000 users, {name}",
            "covers ≥ 90%, RMSE < 10%" if central else "covers or warns ≥ 90%",
            f"covers {covers:.0%}, warns {warns:.0%}, RMSE {error:.1%}",
            covers >= 0.9 and error < 0.1 if central else max(covers, warns) >= 0.9,
        )
    for model in MODELS:
        covers = on_columns("`mean`", model, True, repeats // 2)[:, 0]
        yield Row(
            f"`{model}`, the real columns, with bounds",
            "covers ≥ 93% on average, ≥ 85% on each",
            f"{covers.mean():.1%}, at least {covers.min():.0%}",
            covers.mean() >= 0.93 and covers.min() >= 0.85,
        )
        shapes = ((2000, 0.05), (10_000, 0.016), (10_000, 0.005))
        runs = [run for each in shapes for run in _runs(bell(*each), repeats // 2, model, (0, 1))]
        warns = np.mean([len(run.warnings) > 1 for run in runs])
        case = f"`{model}`, normal means, sd 0.5% to 5% of the bounds"
        yield Row(case, "no warning", f"warns {warns:.1%}", warns <= 0.01)


def _runs(table, repeats: int, model: str, bounds) -> list:
    return releases("mean", table, repeats, user_col="id", alpha=1, model=model, bounds=bounds)
