"""Vector means and densities against parties: errors, error bars, and answers that go missing."""

from functools import partial

import numpy as np
import pytest

from dpcli.core.bounds import Bounds
from dpcli.core.budget import parse_budget
from dpcli.core.models import Model
from dpcli.core.queries import Report, Setting, drive
from dpcli.core.units import Rows
from dpcli.estimators.density.estimate import density_series
from dpcli.estimators.density.ranged import ranged_series
from dpcli.estimators.density.shape import Curves
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.vector.mean import vector_mean
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.mechanisms.noisy_sum import NoisySum
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.parties import Parties

UNIT = Bounds(-1.0, 1.0)
MODELS = ["user-ldp", "user-cdp", "federated"]
MEANS = np.linspace(-0.5, 0.5, 8)


def coins(users, rows, means=MEANS):
    return (
        np.random.default_rng(0).binomial(rows, (1 + means) / 2, (users, len(means))) * 2 / rows - 1
    )


def play(estimator, data, model, alpha=1, seed=0, rows=100, delta=0, tamper=None):
    users = len(data.counts) if isinstance(data, Rows) else len(data)
    parties = {"user-ldp": users, "user-cdp": 1, "federated": 10}[model]
    sizes, budget = np.full(parties, users // parties), parse_budget(alpha, delta)
    answer = Parties(data, sizes, budget, Entropy(seed)).answer
    asking = estimator(Allowance.whole(Setting(Model(model), budget, sizes, seed, rows)))
    return drive(asking, lambda query: tamper(query, answer(query)) if tamper else answer(query))


def estimates(data, model, method="auto", repeats=5, on_ball=False, **options):
    def estimator(allowance):
        return vector_mean(allowance, (), [UNIT] * data.shape[1], method, on_ball)

    runs = [play(estimator, data, model, seed=seed, **options) for seed in range(repeats)]
    return [[fit.as_estimate("") for fit in fits] for fits in runs]


def errors(runs, data):
    return np.array([[each.estimate for each in run] for run in runs]) - data.mean(axis=0)


def rmse(runs, data):
    return np.sqrt((errors(runs, data) ** 2).sum(axis=1).mean())


def coverage(runs, data, field):
    ends = np.array([[getattr(each, field) for each in run] for run in runs])
    return np.mean((ends[..., 0] <= data.mean(axis=0)) & (data.mean(axis=0) <= ends[..., 1]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "options"),
    [
        ("user-ldp", "direct", {}),
        ("user-ldp", "direct", {"alpha": 8}),
        ("user-ldp", "direct", {"on_ball": True}),
        ("user-ldp", "two-stage", {"on_ball": True}),
        ("user-ldp", "adaptive", {}),
        ("user-ldp", "adaptive", {"alpha": 8}),
        ("user-cdp", "adaptive", {}),
        ("federated", "adaptive", {"delta": 1e-6}),
    ],
)
def test_error_bars_are_true_on_alike_users(model, method, options):
    data = coins(6000, 100) / (np.sqrt(8) if "on_ball" in options else 1)
    runs = estimates(data, model, method, repeats=12, **options)
    stated = np.sqrt(np.mean([sum(each.std_error**2 for each in run) for run in runs]))
    assert stated == pytest.approx(rmse(runs, data), rel=0.3)
    assert coverage(runs, data, "interval") >= 0.88


@pytest.mark.slow
def test_a_ball_beats_direct_and_keeps_improving_with_alpha():
    data = coins(10_000, 100)
    found = [
        rmse(estimates(data, "user-ldp", alpha=alpha, repeats=3), data) for alpha in (1, 2, 4, 8)
    ]
    assert found[0] < 0.085  # direct: 8/(tanh(1/2)·√10,000) = 0.17
    # By α = 8 the error is that of asking only some of the users.
    assert np.all(np.diff(np.log(found)) < [-0.2, -0.2, 0.2])


def test_users_who_differ_widely_cost_little():
    data = coins(4000, 1)
    direct = 8 / (np.tanh(0.5) * np.sqrt(4000))
    assert rmse(estimates(data, "user-ldp", repeats=10), data) < 1.7 * direct


def test_a_narrow_column_keeps_its_precision_beside_wide_ones():
    data = np.random.default_rng(0).normal(0.2, [0.002, 0.3, 0.3, 0.3], (20_000, 4))
    by_column = np.abs(errors(estimates(data, "user-ldp", repeats=2), data)).max(axis=0)
    assert by_column[0] < 0.002  # direct: 0.03


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_the_worst_case_covers_a_far_minority(model):
    data = coins(6000, 10_000)
    data[:180] = 1
    assert coverage(estimates(data, model, "adaptive"), data, "worst_case_interval") >= 0.9


def test_gaussian_noise_helps_with_many_columns():
    data = coins(1000, 1, np.zeros(200))
    laplace, gaussian = (estimates(data, "user-cdp", "direct", 1, delta=d) for d in (0, 1e-6))
    assert rmse(laplace, data) == pytest.approx(200**0.5 * 400 * 2**0.5 / 1000, rel=0.4)
    assert rmse(gaussian, data) < rmse(laplace, data) / 3


@pytest.mark.parametrize("model", MODELS)
def test_the_vote_finds_the_cell_of_alike_users(model):
    data = coins(4000, 10_000, np.array([0.3, -0.7]))
    runs = estimates(data, model, "vote", rows=10_000)
    assert np.abs(errors(runs, data)).max() < 0.04
    assert coverage(runs, data, "interval") == 1


def nobody(query, report):
    return Report(report.parties[:0], report.values[:0])


def few(query, report):
    return Report(report.parties[::7], report.values[::7])


def absurd(query, report):
    if isinstance(query.mechanism, RandomisedResponse):
        return Report(report.parties, np.full_like(report.values, query.mechanism.symbols - 1))
    assert isinstance(query.mechanism, NoisySum)
    return Report(report.parties, np.full_like(report.values, -(2**52)))


@pytest.mark.slow
@pytest.mark.parametrize("tamper", [nobody, few, absurd])
@pytest.mark.parametrize("model", ["user-ldp", "federated"])
def test_missing_or_absurd_answers_still_give_a_result(model, tamper):
    data = coins(6000, 100, MEANS[:4])
    for method in ("adaptive", "vote"):
        for each in estimates(data, model, method, 1, tamper=tamper)[0]:
            assert -1 <= each.interval[0] <= each.estimate <= each.interval[1] <= 1
            assert 0 < each.std_error < np.inf

    def density(allowance):
        series_in = partial(density_series, terms=None, smoothness=None)
        return (yield from ranged_series(allowance, Bounds(-1, 1), series_in)).series

    shape = Curves(play(density, Rows(data.reshape(-1, 1), np.full(6000, 4)), model, tamper=tamper))
    places = np.linspace(0, 1, 4097)
    assert np.trapezoid(shape.density(places), places) == pytest.approx(1)
    assert np.all(np.isfinite(shape.density_band(places[::64])))
