"""Whether the intervals of counts, sums and grouped means cover, on real tables of many shapes."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from benchmarks.harness import Row, releases
from benchmarks.real_tables import r_table

# Package and table; the user; a column to group by; a value, with bounds.
TABLES = (
    ("lme4", "InstEval", "s", "dept", "y", (1, 5)),
    ("lme4", "InstEval", "d", "lectage", "y", (1, 5)),
    ("dslabs", "movielens", "userId", "rating", "year", (1900, 2020)),
    ("survival", "nafld2", "id", "test", "value", (0, 400)),
    ("mlmRev", "Chem97", "school", "gender", "score", (0, 10)),
    ("mlmRev", "star", "id", "gr", "math", (250, 800)),
    ("plm", "Males", "nr", "year", "wage", (-4, 5)),
    ("sampleSelection", "RandHIE", "zper", "site", "meddol", (0, 40_000)),
    ("COUNT", "rwm5yr", "id", "year", "docvis", (0, 130)),
    ("survival", "pbcseq", "id", "sex", "bili", (0, 50)),
    (
        "causaldata",
        "restaurant_inspections",
        "business_name",
        "Weekend",
        "inspection_score",
        (0, 100),
    ),
    ("openintro", "seattlepets", "animal_name", "species", "zip_code", (98_000, 98_200)),
    ("dslabs", "polls_us_election_2016", "pollster", "population", "samplesize", (0, 100_000)),
)
LEAST_COVERED = 0.9


def questions(user: str, group: str, value: str, bounds, keys):
    """Each with its options, and its true value within a group."""
    by, x = {"by": {group: keys}}, pl.col(value)
    means = {"value_col": value, "bounds": bounds, "of": "rows"}
    return (
        ("count", {}, pl.len()),
        ("count", by, pl.len()),
        ("count", by | {"of": "users"}, pl.col(user).n_unique()),
        ("sum", {"value_col": value}, x.sum()),
        ("mean", means, x.clip(*bounds).mean()),
        ("mean", means | by, x.clip(*bounds).mean()),
    )


def measured(entry, repeats: int, **common):
    """By question: the share of intervals that hold the plain figure, the RMSE, and their width."""
    package, name, user, group, value, bounds = entry
    columns = pl.col(user), pl.col(group).cast(str), pl.col(value).cast(float, strict=False)
    table = r_table(package, name).select(columns).drop_nulls()
    keys = sorted(table[group].unique())
    for command, options, statistic in questions(user, group, value, bounds, keys):
        true = (
            table.group_by(group).agg(true=statistic).sort(group)
            if "by" in options
            else table.select(true=statistic)
        )
        true = true["true"].to_numpy()
        runs = releases(command, table, repeats, user_col=user, alpha=1, **options, **common)
        lo, hi, found = np.array(
            [[(*each.interval, each.estimate) for each in run.estimates] for run in runs]
        ).T
        covered = ((true >= lo.T) & (true <= hi.T)).mean(axis=1)
        error, width = np.sqrt(np.mean((found.T - true) ** 2)), np.median(hi - lo)
        yield covered.mean(), error, width


def rows(repeats: int) -> Iterator[Row]:
    for entry in TABLES:
        covered = np.array(list(measured(entry, repeats, model="user-cdp")))[:, 0]
        text = ", ".join(f"{each:.0%}" for each in covered)
        yield Row(f"{entry[1]} by `{entry[2]}`", "≥ 90% each", text, covered.min() >= LEAST_COVERED)
