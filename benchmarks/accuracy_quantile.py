"""Accuracy of `quantile`, and how often its interval covers."""

import numpy as np
import polars as pl

from benchmarks import real_tables
from benchmarks.harness import Row, releases, rmse

MODELS = ("user-cdp", "item-cdp", "federated", "user-ldp", "item-ldp")
# The package, the table, its user, its value and the bounds.
TABLES = (
    ("lme4", "InstEval", "s", "y", "1:5"),
    ("dslabs", "movielens", "userId", "year", "1900:2020"),
    ("COUNT", "rwm5yr", "id", "hhninc", None),
    ("plm", "Males", "nr", "wage", "-5:5"),
    ("mlmRev", "Chem97", "school", "gcsescore", "0:8"),
)
SITES = 4


def rows(repeats):
    flights = _table(real_tables.flights(), "tailnum", "arr_delay")
    for q, target in ((0.5, 0.5), (0.95, 1.5)):
        errors, covered = _measure(flights, "user-cdp", q, "-100:1300", max(repeats // 2, 2))
        yield Row(
            f"quantile {q}, user-cdp, flights arr_delay",
            f"RMSE ≤ {target}",
            f"{rmse(errors):.2f}; the interval covers in {covered:.0%} of runs",
            rmse(errors) <= target,
        )
    for model in MODELS:
        covered = [
            _measure(_table(real_tables.r_table(*name), user, value), model, q, bounds, runs)[1]
            for *name, user, value, bounds in TABLES
            for q in (0.5, 0.9)
            for runs in [max(repeats // 10, 2)]
        ]
        yield Row(
            f"quantiles 0.5 and 0.9, {model}, {len(TABLES)} real tables",
            "the interval covers in ≥ 90% of runs",
            f"{np.mean(covered):.0%}; in the worst case {min(covered):.0%}",
            bool(np.mean(covered) >= 0.9),
        )


def _table(table, user, value):
    table = table.select(id=user, x=value).drop_nulls()
    return table.with_columns(site=pl.col("id").rank("dense") % SITES)


def _measure(table, model, q, bounds, repeats):
    """The errors, and the share of intervals that cover."""
    exact = np.quantile(table["x"], q, method="inverted_cdf")
    site = "site" if model == "federated" else None
    options = {"user_col": "id", "site_col": site, "value_col": "x", "bounds": bounds}
    runs = releases("quantile", table, repeats, model=model, alpha=1, quantile=q, **options)
    found = [run.estimates[0] for run in runs]
    covered = np.mean([each.interval[0] <= exact <= each.interval[1] for each in found])
    return [each.estimate - exact for each in found], covered
