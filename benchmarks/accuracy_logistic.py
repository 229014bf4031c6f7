"""`regress --family logistic` on real tables, and false alarms of `regress --population`."""

from typing import NamedTuple

import numpy as np
import polars as pl

import dpcli
from benchmarks.harness import Row, figures_given, releases, rmse
from benchmarks.real_tables import flights, r_table
from dpcli.statistics.regress import FAMILIES

LATE = {
    "family": "logistic",
    "derive": "late=arr_delay > 15",
    "value_col": "late",
    "feature_col": ["hour", "distance"],
    "user_col": "tailnum",
    "bounds": ["hour=0:24", "distance=0:5000"],
}
SITES = 4


class Fit(NamedTuple):
    package: str
    table: str
    user: str | None  # None where each row is one person
    event: str
    features: str  # each with its bounds, or with its keys


FITS = (
    Fit("ISLR", "Default", None, "\"default\" = 'Yes'", "balance=0:3000 student=No,Yes"),
    Fit("survival", "flchain", None, "death = 1", "age=50:105 sex=F,M kappa=0:25"),
    Fit("survival", "nafld1", None, "status = 1", "age=18:100 male=0:1 bmi=10:80"),
    Fit("COUNT", "rwm5yr", "id", "hospvis > 0", "age=18:70 female=0:1 hhninc=0:40"),
    Fit("wooldridge", "k401ksubs", None, "pira = 1", "inc=0:200 age=18:70 marr=0:1"),
    Fit("modeldata", "credit_data", None, "Status = 'bad'", "Seniority=0:50 Records=no,yes"),
    Fit("AER", "NMES1988", None, "hospital > 0", "chronic=0:10 age=6:11"),
    Fit("openintro", "yrbss", None, "gender = 'male'", "height=1:2.5 weight=20:200"),
    Fit("lme4", "InstEval", "s", "y >= 4", "lectage=1:6 service=0:1"),
    Fit("carData", "Wells", None, "switch = 'yes'", "arsenic=0:10 distance=0:400"),
)


def figures(release, name="estimate"):
    return np.array([getattr(each, name) for each in release.estimates])


def _flights(repeats):
    table = flights().select("tailnum", "arr_delay", "hour", "distance")
    plain = dpcli.regress(table, model="none", **LATE).estimates[1].estimate
    by_row = dpcli.regress(table.drop_nulls(), model="none", **LATE | {"user_col": None})
    found = releases("regress", table, repeats, alpha=1, **LATE)
    slopes = np.array([each.estimates[1].estimate for each in found])
    error, rows = rmse(slopes - plain), by_row.estimates[1].estimate
    yield Row(
        "flights, `arr_delay` > 15 on `hour` beside `distance`",
        "RMSE ≤ 0.008",
        f"{error:.4f} from the plain fit, {plain:.3f}; {rmse(slopes - rows):.4f} from that in "
        f"which rows weigh the same, {rows:.3f}",
        error <= 0.008,
    )


def coverage(fit, repeats, bounded=True, sites=False, **more):
    """The least coverage of a coefficient, the share of runs that warn, and the usual half-width.

    That is in standard errors of sampling.
    """
    table, terms = r_table(fit.package, fit.table), fit.features.split()
    person = pl.col(fit.user) if fit.user else pl.int_range(pl.len())
    options = {
        "family": "logistic",
        "derive": f"event={fit.event}",
        "value_col": "event",
        "feature_col": [each.split("=")[0] if ":" in each else each for each in terms],
        "bounds": [each for each in terms if ":" in each] if bounded else None,
        "user_col": fit.user,
    }
    table = table.with_columns(site=person % SITES)
    plain = dpcli.regress(table, model="none", **options)
    options |= {"site_col": "site"} if sites else {"model": "user-cdp" if fit.user else "item-cdp"}
    found = figures_given("regress", table, range(repeats), **{"alpha": 1} | options | more)
    if not found:
        return None
    lo, hi = np.moveaxis([figures(each, "interval") for each in found], 2, 0)
    covered = ((lo <= figures(plain)) & (figures(plain) <= hi)).mean(axis=0).min()
    warned = np.mean([len(each.warnings) > 1 for each in found])  # one is for the seed
    return covered, warned, np.median((hi - lo) / 2 / figures(plain, "std_error"))


def _real_tables(repeats):
    for fit in FITS:
        found = [coverage(fit, repeats, *how) for how in ((), (False,), (True, True))]
        covers = "; ".join(f"{each[0]:.0%}" if each else "asks for bounds" for each in found)
        yield Row(
            f"{fit.table}, `{fit.event}`",
            "covers in ≥ 90%",
            f"{covers}. Intervals reach {found[0][2]:.1f} sampling errors",
            all(each[0] >= 0.9 for each in found if each),
        )


def unrelated(seed, family, users, rows):
    """`x` has no effect. A user's rows are nearly alike, and a linear response varies with x²."""
    random, ids = np.random.default_rng(seed), np.arange(users).repeat(rows)
    x, z, own = random.normal(size=(3, users))[:, ids] + random.normal(0, 0.1, (3, len(ids)))
    chance = 1 / (1 + np.exp(1 - z / 2))
    y = 1.0 * (random.random(users)[ids] < chance) if family == "logistic" else z + own * abs(x)
    return pl.DataFrame({"id": ids, "site": ids % SITES, "x": x, "z": z, "y": y})


def false_alarms(repeats, family, users, rows, **options):
    shared = {"value_col": "y", "feature_col": ["x", "z"], "user_col": "id", "population": True}
    shared |= {"family": family, "bounds": "-10:10"}
    found = (
        dpcli.regress(unrelated(seed, family, users, rows), seed=seed, **shared | options)
        for seed in range(repeats)
    )
    return np.mean([each.estimates[1].p_value < 0.05 for each in found])


def _tests(repeats):
    for name, rows, options in (
        ("α = 1, 1 row each", 1, {"alpha": 1}),
        ("α = 1, 10 alike rows each", 10, {"alpha": 1}),
        ("α = 20, 10 alike rows each", 10, {"alpha": 20}),
        (f"α = 4, 10 alike rows each, {SITES} sites", 10, {"alpha": 4, "site_col": "site"}),
    ):
        rates = [false_alarms(repeats, each, 5000, rows, **options) for each in FAMILIES]
        yield Row(
            f"false alarms, 5,000 users, {name}",
            "≤ 7%",
            "linear {:.1%}; logistic {:.1%}".format(*rates),
            max(rates) <= 0.07,
        )


def rows(repeats):
    yield from _flights(repeats)
    yield from _real_tables(repeats)
    yield from _tests(repeats)
