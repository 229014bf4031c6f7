"""One peer's error on one question: tune.py PEER TABLE REPEATS, with the question on stdin.

Runs in the peers' own environment, and prints JSON.
"""

import gc
import json
import math
import sys
from statistics import fmean

import answers
import polars as pl

# OpenDP's guide "Identifier Truncation" keeps 10 rows of a user, or 1 row in each of 10 groups.
# PipelineDP's examples/restaurant_visits/run_without_frameworks.py keeps 2 rows in each of 3.
DOCUMENTED = {
    "opendp": ({"rows": 10}, {"groups": 10, "rows": 1}),
    "pipeline_dp": ({"rows": 2}, {"groups": 3, "rows": 2}),
}
# Runs of each candidate in the first round. Each round drops the worse half and doubles them.
TRIALS_OF_GROUPS, TRIALS_OF_SCALAR = 1, 4


def candidates(peer, question):
    """The caps that are tried."""
    command, by, delta = question["command"], question["by"], question["delta"]
    if by is None and command == "sum":
        return [{"amount": 1000 * each} for each in (500, 650, 800, 950)]
    if by is None and command == "count":
        return [{"rows": each} for each in (350, 400, 450, 500)]
    if command == "quantile":
        return [{"rows": each} for each in (2, 5, 10, 25, 100, 300)]
    if by is None:
        return [{"rows": each} for each in (100, 200, 300, 400)]
    noises = ["laplace", *["gaussian"] * bool(delta)]
    if by == "dest":
        noises += ["weighted"] * (peer == "pipeline_dp" and not question["declared"])
        sizes = (20, 27, 35, 45) if question["declared"] else (4, 8, 16, 32)
        shapes = [{"groups": each, "rows": 1} for each in sizes]
    elif by == "carrier":
        shapes = [{"all_rows": each} for each in (10, 20, 40, 80)]
    elif command == "count":
        shapes = [{"groups": 12, "rows": each} for each in (30, 40, 50)]
        shapes += [{"all_rows": each} for each in (250, 300, 400)]
    else:
        shapes = [{"groups": 12, "rows": each} for each in (1, 2, 4)]
        shapes += [{"all_rows": each} for each in (10, 15, 25)]
    # A cap on all rows does nothing for Gaussian noise, which gains from rows being spread out.
    return [
        shape | {"noise": noise}
        for noise in noises
        for shape in shapes
        if noise == "laplace" or "all_rows" not in shape
    ]


def usable_rows(path, question):
    by, column = question["by"], question["column"]
    rows = pl.read_parquet(path).select(
        user=question["user"],
        key=pl.lit("") if by is None else pl.col(by).cast(pl.String),
        value=pl.lit(0) if column is None else pl.col(column),
    )
    return rows.unique() if question["of"] == "users" else rows.drop_nulls()


def loss(release, question):
    """Of one release: the mean squared error of a group, or minus the number of groups."""
    found = release()
    if not question["declared"]:
        return -len(found)
    return fmean((found[key] - true) ** 2 for key, true in question["truth"].items())


def tuned(prepare, question, tried):
    """The best caps, by successive halving against the true answer."""
    field = [(caps, prepare(caps), []) for caps in tried]
    trials = TRIALS_OF_SCALAR if question["by"] is None else TRIALS_OF_GROUPS
    while len(field) > 1:
        for _, release, losses in field:
            losses += [loss(release, question) for _ in range(trials)]
        field = sorted(field, key=lambda each: fmean(each[2]))[: math.ceil(len(field) / 2)]
        trials *= 2
    return field[0][0]


def measured(prepare, question, caps, repeats):
    """On fresh runs, so that the luck that won the tuning is not counted."""
    release = prepare(caps)
    mean = fmean(loss(release, question) for _ in range(repeats))
    figure = math.sqrt(mean) if question["declared"] else -mean
    return {"caps": caps, "figure": float(f"{figure:.4g}"), "runs": repeats}


def main(peer, path, repeats):
    gc.set_threshold(10**6)  # PipelineDP makes millions of tuples, and scanning them is slow
    question = json.load(sys.stdin)
    rows = usable_rows(path, question)

    def prepare(caps):
        return getattr(answers, peer)(rows, question, caps)

    documented = DOCUMENTED[peer][question["by"] is not None]
    if question["of"] == "users":
        documented = documented | {"rows": 1}
    best = tuned(prepare, question, candidates(peer, question))
    # A release of many groups has many errors, and needs fewer runs.
    repeats = int(repeats) * (3 if question["by"] is None else 1)
    columns = {"documented": documented, "tuned": best}
    print(
        json.dumps({name: measured(prepare, question, c, repeats) for name, c in columns.items()})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
