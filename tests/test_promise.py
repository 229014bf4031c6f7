"""The promise itself, from a table to the noise, for every statistic in the registry."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from dpcli.core.models import Model
from dpcli.core.spans import listed
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.run import engine
from dpcli.statistics import STATISTICS

USERS = 3000
MEANS = ["direct", "adaptive", "two-stage", "vote"]
# For each statistic, options that take it along each of its paths.
CALLS = {
    "mean": [
        *(
            {"value_col": columns, "method": each}
            for each in MEANS
            for columns in ("x", ["x", "y"])
        ),
        {"value_col": "x", "target": "1"},
        {"value_col": "x", "by": "key=0..4"},
        {"value_col": "x", "where": "key=1,2"},
        {"value_col": ["x", "y"], "null": 4},
        {"value_col": "x", "by": "key=0..4", "baseline": 1},
    ],
    "sparse-mean": [
        {"value_col": ["x", "y", "z"], "sparsity": 1},
        {"value_col": ["x", "y", "z"], "method": "direct"},
        {"value_col": "x", "key_col": "key", "keys": range(5)},
    ],
    "count": [{"by": "key=0..4"}, {"by": "key=0..4", "of": "users"}],
    "sum": [{"value_col": "x", "by": "key=0..4"}, {"value_col": ["x", "y"], "cap": 9}],
    "quantile": [{"value_col": "x", "by": "key=0..4", "quantile": 0.9}],
    "sd": [{"value_col": "x", "by": "key=0..4"}],
    "variance": [{"value_col": ["x", "y"], "of": "users"}],
    "ratio": [{"value_col": "x", "per": "y", "population": True}],
    "correlation": [{"value_col": ["x", "y"], "population": True}],
    "histogram": [{"value_col": "x", "bins": [0, 5, 10], "where": "y>0"}],
    "density": [{"value_col": "x", "quantile": 0.5}],
    "curve": [{"time_col": "y", "value_col": "x"}],
    "regress": [
        {"value_col": "x", "feature_col": ["y", "z"]},
        {"value_col": "x", "feature_col": ["y", "z"], "sparsity": 1, "target": "1"},
        {
            "value_col": "x",
            "feature_col": "y",
            "family": "logistic",
            "population": True,
            "rows_per_user": 3,
        },
    ],
}
CASES = [
    pytest.param(name, model, options, id=f"{name} {model} {index}")
    for name, declared in STATISTICS.items()
    for index, options in enumerate(CALLS[name])
    for model in declared.models
    if model != "none"
    and (model == "federated" or "target" not in options)
    and not (model.startswith("item") and "of" in options)
]


def table():
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(USERS), 2)
    values = {name: random.normal(4, 0.02, len(users)) for name in "xyz"}
    return pl.DataFrame({"id": users, "site": users % 3, "key": users % 5, **values})


def run(frame, name, model, relay=None, **options):
    options = {"bounds": (0, 10), "alpha": 2, "rows_per_user": 900, "seed": 1, **options}
    options["bounds"] = None if name == "count" else options["bounds"]
    site = "site" if model == "federated" else None
    statistic = STATISTICS[name](model=model, user_col="id", site_col=site, **options)
    return engine.run(statistic, frame, relay)


def overheard(frame, name, model, **options):
    """The release, and every query with its report."""
    transcript = []

    def listen(query, answer):
        transcript.append((query, answer(query)))
        return transcript[-1][1]

    return run(frame, name, model, listen, **options), transcript


@pytest.mark.slow
@pytest.mark.parametrize("bounds", [(0, 10), pytest.param(None, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("name", "model", "options"), CASES)
def test_a_release_depends_on_noisy_reports_alone_which_cost_alpha(name, model, options, bounds):
    """Quite other values, given the same reports, give the same release down to its notes."""
    options = options | {"bounds": bounds, "alpha": "4.1"}
    first, transcript = overheard(table(), name, model, **options)
    reports = iter(report for _, report in transcript)
    other = table().with_columns(x=pl.col("id") * -1e6, y=pl.col("site"), z=7, key=9)
    assert run(other, name, model, lambda *_: next(reports), **options) == first

    spent = np.zeros(2 * USERS, object)
    for query, _ in transcript:
        spent[listed(query.parties)] += query.mechanism.budget.alpha
    assert 2 < max(spent) <= Fraction("4.1")


@pytest.mark.slow
@pytest.mark.parametrize("rows", [[np.inf], [-np.inf], [np.inf, -np.inf], [1e300] * 10_000])
@pytest.mark.parametrize("bounds", [(0, 10), None])
@pytest.mark.parametrize("model", ["user-cdp", "federated"])
@pytest.mark.parametrize("neighbours", ["replace", "add-remove"])
def test_one_user_moves_no_sum_past_its_sensitivity(neighbours, model, bounds, rows):
    """The neighbour is asked the same queries. Its seed gives it the same noise, which cancels."""
    options = {"value_col": "x", "method": "adaptive", "bounds": bounds, "neighbours": neighbours}
    first, moves = table().select("id", "site", "x"), []
    _, transcript = overheard(first, "mean", model, **options)
    user = 0 if neighbours == "replace" else USERS
    changed = pl.DataFrame({"id": user, "site": 0, "x": rows}, first.schema)
    neighbour = pl.concat([first.filter(pl.col("id") != user), changed])

    def answers(frame, query):
        heard = []

        def ask_it(_, answer):
            heard.append(answer(query).values)
            raise InterruptedError

        with pytest.raises(InterruptedError):
            run(frame, "mean", model, ask_it, **options)
        return heard[0]

    for query, _ in transcript:
        if isinstance(query.mechanism, NoisySum):
            moved = np.abs(answers(first, query) - answers(neighbour, query)).sum()
            moves.append(moved / query.mechanism.sensitivity)
    assert 0 < max(moves) <= 1


@pytest.mark.parametrize("model", [model for model in Model if model != "none"])
def test_with_a_seed_the_order_of_rows_does_not_matter(model):
    shuffled = table().sample(fraction=1, shuffle=True, seed=1)
    assert run(table(), "mean", model, value_col="x") == run(shuffled, "mean", model, value_col="x")
