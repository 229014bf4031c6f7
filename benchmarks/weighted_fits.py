"""The fit that the title of `regress` or `curve` names, worked out from the table itself."""

from dataclasses import replace

import numpy as np
import polars as pl

from dpcli.core.units import Rows
from dpcli.privacy.steps.regression import Products, spline_basis
from dpcli.privacy.steps.step import summarise
from dpcli.run.engine import read, run_job
from dpcli.statistics import STATISTICS

BOUNDS = (0, 100)


def hard_table(random, users, far=0.0, place=(100, 100), both_ends=False, shape="line"):
    """Two rows a user. This share of the users has `x` and `y` at `place`, where that is given."""
    x, z = random.normal(40, 5, (2, 2 * users))
    if shape == "ties":
        x, z = (x > 45) * 100.0, z.round(-1)
    y = {"alike": 0 * x + 50, "peak": 20 + 60 * np.exp(-(((x - 40) / 3) ** 2))}.get(
        shape, 10 + 0.5 * x + 0.2 * z + random.normal(0, 2, len(x))
    )
    moved = 2 * int(np.ceil(far * users))
    for column, end in zip((x, y), place, strict=True):
        if end is not None:
            column[:moved] = end
            if both_ends:
                column[: moved // 4 * 2] = 100 - end
    table = pl.DataFrame({"id": np.arange(len(x)) // 2, "x": x, "z": z, "y": y.clip(*BOUNDS)})
    if shape == "blanks":
        return table.with_columns(z=pl.when(pl.col("id") % 3 < 2).then("z"))
    return table


def coverage(command, table, repeats, **options):
    """For each run and figure, whether the interval holds the fit under that run's own weights."""
    job, common, units = read(STATISTICS[command](**options, seed=0), table)
    rows = table.drop_nulls(job.request.columns).sort("id")
    counts = rows["id"].unique_counts().to_numpy().astype(np.int64)
    values = rows.select(job.request.columns).to_numpy().clip(*np.transpose(job.request.bounds))
    covered = []
    for seed in range(repeats):
        asked = []

        def estimate(whole, asked=asked):
            return _noting(job.estimate(whole), asked)

        release = run_job(replace(job, estimate=estimate), replace(common, seed=seed), units)
        last = [each for each in asked if Products in map(type, each.summary[-2:])][-1]
        vectors = summarise(last.summary, Rows(values, counts), np.zeros(len(counts), np.int64))
        lengths = np.linalg.norm(vectors, 1 if last.mechanism.shape == "l1" else 2, axis=1)
        roots = np.repeat(1 / np.maximum(lengths, 1) / counts, counts) ** 0.5
        truth, figures = _fit(release, values, roots, job.request.bounds)
        lo, hi = np.transpose([each.interval for each in figures])
        covered.append((lo - 1e-9 <= truth) & (truth <= hi + 1e-9))
    return np.array(covered)


def _noting(asking, asked):
    try:
        queries = next(asking)
        while True:
            asked += queries
            queries = asking.send((yield queries))
    except StopIteration as end:
        return end.value


def _fit(release, values, roots, bounds):
    def least_squares(terms):
        return np.linalg.lstsq(terms * roots[:, None], values[:, -1] * roots)[0]

    def splines(times):
        return spline_basis((times - bounds[0].centre) / (bounds[0].width / 2), release.terms)

    if release.command == "regress":
        return least_squares(np.column_stack([roots**0, values[:, :-1]])), release.estimates
    heights = splines(np.array([each.x for each in release.points]))
    return (heights @ least_squares(splines(values[:, 0]))).clip(*bounds[1]), release.points
