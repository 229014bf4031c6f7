"""The promise itself, from a table to the noise, for every way of estimating a mean."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import dpcli
from dpcli.core.mechanisms import NoisySum
from dpcli.core.queries import Report
from dpcli.privacy import mechanisms
from dpcli.privacy.parties import Parties

MODELS = ["item-ldp", "user-ldp", "item-cdp", "user-cdp", "federated"]
METHODS = ["direct", "adaptive", "two-stage", "vote"]
USERS = 3000


def table(columns=("x",)):
    random = np.random.default_rng(0)
    users = np.repeat(np.arange(USERS), 2)
    values = {name: random.normal(4, 0.02, len(users)) for name in columns}
    return pl.DataFrame({"id": users, "site": users % 3, **values})


def run(frame, model, **options):
    columns = [name for name in frame.columns if name not in ("id", "site")]
    options = {"bounds": (0, 10), "alpha": 2, "rows_per_user": 900, "seed": 1, **options}
    site = "site" if model == "federated" else None
    return dpcli.mean(
        frame, value_col=columns, model=model, user_col="id", site_col=site, **options
    )


@pytest.fixture
def transcript(monkeypatch):
    """Every query that is answered, with its report."""
    exchanges, answer = [], Parties.answer

    def recorded(self, query):
        exchanges.append((query, answer(self, query)))
        return exchanges[-1][1]

    monkeypatch.setattr(Parties, "answer", recorded)
    return exchanges


@pytest.mark.parametrize("columns", [("x",), ("x", "y")])
@pytest.mark.parametrize(("alpha", "bounds"), [("2", (0, 10)), ("4.1", None)])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", MODELS)
def test_no_party_spends_more_than_alpha(transcript, model, method, alpha, bounds, columns):
    run(table(columns), model, method=method, alpha=alpha, bounds=bounds)
    spent = np.zeros(2 * USERS, object)
    for query, _ in transcript:
        spent[query.parties] += query.mechanism.budget.alpha
    assert Fraction(alpha) / 2 < max(spent) <= Fraction(alpha)


@pytest.mark.parametrize("rows", [[np.inf], [-np.inf], [np.inf, -np.inf], [1e300] * 10_000])
@pytest.mark.parametrize("bounds", [(0, 10), None])
@pytest.mark.parametrize("model", ["user-cdp", "federated"])
def test_one_user_moves_no_sum_past_its_sensitivity(monkeypatch, transcript, model, bounds, rows):
    """The neighbour is asked the very queries that the first table led to."""
    monkeypatch.setattr(mechanisms, "discrete_laplace", lambda _, scale, size: np.zeros(size, int))
    first = table()
    run(first, model, method="adaptive", bounds=bounds)
    script, moves = list(transcript), []
    answer = Parties.answer

    def replayed(self, query):
        _, before = script[len(moves)]
        moved = np.abs(answer(self, query).values - before.values).sum()
        is_sum = isinstance(query.mechanism, NoisySum)
        moves.append(moved / query.mechanism.sensitivity if is_sum else 0)
        return Report(before.parties, before.values)

    monkeypatch.setattr(Parties, "answer", replayed)
    changed = pl.DataFrame({"id": 0, "site": 0, "x": rows}, first.schema)
    run(
        pl.concat([first.filter(pl.col("id") > 0), changed]),
        model,
        method="adaptive",
        bounds=bounds,
    )
    assert 0 < max(moves) <= 1


@pytest.mark.parametrize("model", MODELS)
def test_with_a_seed_the_order_of_rows_does_not_matter(model):
    frame = table()
    assert run(frame, model) == run(frame.sample(fraction=1, shuffle=True, seed=1), model)


@pytest.mark.parametrize("bounds", [(0, 10), None])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", MODELS)
def test_a_release_depends_on_the_noisy_reports_alone(
    monkeypatch, transcript, model, method, bounds
):
    """Quite other values, given the same reports, give the same release down to its notes."""
    first = run(table(), model, method=method, bounds=bounds)
    reports = iter([report for _, report in transcript])
    monkeypatch.setattr(Parties, "answer", lambda self, query: next(reports))
    other = table().with_columns(x=pl.col("id") * -1e6)
    assert run(other, model, method=method, bounds=bounds) == first
