"""`sd`, `ratio` and `correlation`: their error on the flights, and intervals on real tables."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Row, figures_given, rmse
from benchmarks.real_tables import flights, r_table

# Package and table; the user; two columns, each with its bounds.
TABLES = (
    ("lme4", "InstEval", "s", "y", (1, 5), "lectage", (1, 6)),
    ("dslabs", "movielens", "userId", "rating", (0, 5), "year", (1900, 2020)),
    ("survival", "nafld2", "id", "value", (0, 400), "days", (-10_000, 10_000)),
    ("mlmRev", "Chem97", "school", "score", (0, 10), "gcsescore", (0, 8)),
    ("mlmRev", "star", "id", "math", (250, 800), "read", (250, 800)),
    ("plm", "Males", "nr", "wage", (-4, 5), "exper", (0, 20)),
    ("sampleSelection", "RandHIE", "zper", "meddol", (0, 40_000), "xage", (0, 70)),
    ("COUNT", "rwm5yr", "id", "docvis", (0, 130), "age", (20, 70)),
    ("survival", "pbcseq", "id", "bili", (0, 50), "albumin", (0, 9)),
    ("AER", "PSID7682", "id", "wage", (0, 6000), "experience", (0, 60)),
)
LEAST_COVERED = 0.9
DELAY, DEPARTURE = pl.col("arr_delay").clip(-60, 180), pl.col("dep_delay").clip(-30, 180)
BOUNDS = {"arr_delay": (-60, 180), "dep_delay": (-30, 180)}
PER_PLANE = pl.sum("distance") / pl.n_unique("tailnum")
LATE = {"derive": "late=arr_delay > 15", "value_col": "late", "of": "rows"}
# The case, its command and options, its true value, and the most RMSE, which may be a share.
ON_FLIGHTS = (
    ("share of rows with `arr_delay` > 15", "mean", LATE, (DELAY > 15).mean(), 0.0016),
    ("sd of `arr_delay`", "sd", {"value_col": "arr_delay", "bounds": "-60:180"}, DELAY.std(), 0.12),
    (
        "total `distance` per plane",
        "ratio",
        {"value_col": "distance", "per_user": True},
        PER_PLANE,
        "1%",
    ),
    (
        "correlation of `arr_delay` and `dep_delay`",
        "correlation",
        {"value_col": list(BOUNDS), "bounds": BOUNDS},
        pl.corr(DELAY, DEPARTURE),
        0.015,
    ),
)


def rows(repeats: int) -> Iterator[Row]:
    table = flights().drop_nulls("tailnum")
    for case, command, options, statistic, most in ON_FLIGHTS:
        true = table.select(statistic).item()
        found = _estimates(command, table, repeats, user_col="tailnum", **options)
        error, held = rmse([each.estimate - true for each in found]), _held(found, true)
        shown, met = f"{error:.2g}", isinstance(most, float) and error <= most
        if most == "1%":
            shown, met = f"{error / true:.2%}", error <= 0.01 * true
        yield Row(
            case, f"RMSE ≤ {most}", f"{shown}; {held:.0%} hold", met and held >= LEAST_COVERED
        )
    for model, runs in (("user-cdp", repeats // 2), ("user-ldp", repeats // 10)):
        for has_bounds in (True, False):
            yield from _on_tables(model, has_bounds, runs)


def _on_tables(model: str, has_bounds: bool, runs: int) -> Iterator[Row]:
    shares: dict[str, dict[str, float]] = {}
    for package, name, user, x, x_bounds, y, y_bounds in TABLES:
        table = r_table(package, name).select(user, x, y).drop_nulls()
        bounds = {x: x_bounds, y: y_bounds} if has_bounds else {}
        for case, command, options, statistic in _questions(user, x, y, bounds):
            if command != "correlation" or model == "user-cdp":
                found = _estimates(command, table, runs, user_col=user, model=model, **options)
                if len(found) >= runs / 2:
                    shares.setdefault(case, {})[name] = _held(found, table.select(statistic).item())
    for case, held in shares.items():
        worst, usual = min(held, key=held.get), np.mean(list(held.values()))
        yield Row(
            f"{case}, `{model}`, {'with' if has_bounds else 'no'} bounds",
            f"≥ {LEAST_COVERED:.0%} hold on each",
            f"{usual:.0%} on {len(held)} tables; least {held[worst]:.0%}, `{worst}`",
            held[worst] >= LEAST_COVERED,
        )


def _questions(user: str, x: str, y: str, bounds):
    one, other = (pl.col(name).clip(*bounds.get(name, (None, None))) for name in (x, y))
    alone = {"value_col": x, "bounds": bounds and {x: bounds[x]}}
    return (
        ("`sd`", "sd", alone, one.std()),
        ("`ratio --per-user`", "ratio", alone | {"per_user": True}, one.sum() / pl.n_unique(user)),
        (
            "`ratio --per`",
            "ratio",
            {"value_col": x, "per": y, "bounds": bounds},
            one.sum() / other.sum(),
        ),
        (
            "`correlation`",
            "correlation",
            {"value_col": [x, y], "bounds": bounds},
            pl.corr(one, other),
        ),
    )


def _estimates(command: str, table, runs: int, **options) -> list:
    found = figures_given(command, table, range(runs), alpha=1, **options)
    return [each.estimates[0] for each in found]


def _held(found, true: float) -> float:
    return float(np.mean([each.interval[0] <= true <= each.interval[1] for each in found]))
