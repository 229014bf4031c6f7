"""The sparse estimators over many seeded runs, on units that are already summarised."""

import json
import tracemalloc
from dataclasses import asdict
from fractions import Fraction

import numpy as np
import pytest

from dpcli.core.budget import Budget
from dpcli.core.models import Model
from dpcli.core.queries import Report, Setting, drive
from dpcli.core.units import Entries
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import bonferroni_threshold
from dpcli.estimators.sparse.keys import key_means
from dpcli.estimators.sparse.mean import sparse_mean
from dpcli.estimators.sparse.space import Space
from dpcli.estimators.sparse.vote import sparse_vote
from dpcli.privacy.entropy import Entropy
from dpcli.privacy.parties import Parties

ENTRIES = {3: 0.6, 17: -0.6, 40: 0.6, 41: -0.6}
TRUSTS = [("user-ldp", 0), ("user-cdp", 1), ("federated", 8), ("federated", 200)]


def coins(entries, users=4000, rows=50, count=64, spread=0.0):
    random, mean = np.random.default_rng(0), np.zeros(count)
    mean[list(entries)] = list(entries.values())
    own = np.clip(mean + random.normal(0, spread, (users, count)), -1, 1)
    return 2 * random.binomial(rows, (1 + own) / 2) / rows - 1


def zipf(users, rows, count):
    weights = np.arange(1.0, count + 1) ** -1.3
    keys = np.random.default_rng(0).choice(count, users * rows, p=weights / weights.sum())
    places, times = np.unique(np.repeat(np.arange(users), rows) * count + keys, return_counts=True)
    return Entries(places // count, places % count, times / rows, (users, count))


def shares_of(data):
    return np.bincount(data.key, data.value, data.shape[1]) / data.shape[0]


def ask(estimator, data, model, sites=0, *, alpha=1, rows=50, seed=0, meddle=lambda report: report):
    units, count = data.shape
    sizes = np.full(sites, units // sites) if sites else np.ones(units, int)
    setting = Setting(Model(model), Budget(Fraction(alpha)), sizes, seed, rows)
    space = Space(np.tile([-1.0, 1.0], (count, 1)))
    if isinstance(data, Entries):
        space = Space(np.tile([0.0, 1.0], (count, 1)), long=True, counts=True)
    parties = Parties(data, sizes, setting.budget, Entropy(seed))
    return drive(estimator(Allowance.whole(setting), space), lambda q: meddle(parties.answer(q)))


def find(data, model, sites=0, sparsity=None, method="auto", **more):
    return ask(lambda *given: sparse_mean(*given, sparsity, method), data, model, sites, **more)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "sites"), TRUSTS)
def test_the_support_is_found_without_a_sparsity(model, sites):
    data = coins(ENTRIES)
    runs = [find(data, model, sites, seed=seed) for seed in range(6)]
    assert sum(run.fits.keys() == ENTRIES.keys() for run in runs) >= 5


@pytest.mark.slow
@pytest.mark.parametrize(("model", "sites", "alpha"), [("user-ldp", 0, 1), ("user-cdp", 1, 8)])
@pytest.mark.parametrize("method", ["auto", "direct"])
def test_users_who_differ_around_zero_give_an_empty_list(model, sites, alpha, method):
    data = coins({}, users=2000, count=24, spread=0.4)
    runs = [find(data, model, sites, None, method, alpha=alpha, seed=seed) for seed in range(20)]
    assert sum(not run.fits for run in runs) >= 18


def test_sampling_error_is_no_entry_however_small_the_noise():
    data = coins({5: 0.02}, count=24)
    assert list(find(data, "user-cdp", 1, alpha=1000).fits) == [5]


@pytest.mark.slow
@pytest.mark.parametrize("spread", [0, 0.2])
@pytest.mark.parametrize(("model", "sites"), TRUSTS[:2])
def test_an_entry_of_the_size_that_could_be_missed_is_found(model, sites, spread):
    nothing = coins({}, count=32, spread=spread)
    size = np.median([find(nothing, model, sites, seed=seed).missed for seed in range(3)])
    assert size < 0.7
    data = coins({9: size}, count=32, spread=spread)
    assert sum(9 in find(data, model, sites, seed=seed).fits for seed in range(8)) >= 7


@pytest.mark.slow
def test_a_large_entry_does_not_hide_a_small_one():
    data = coins({1: 0.9, 2: -0.8, 30: 0.2}, rows=100)
    runs = [find(data, "user-ldp", alpha=2, rows=100, seed=seed) for seed in range(4)]
    assert all(list(run.fits)[:3] == [1, 2, 30] for run in runs)


def test_a_mean_that_a_minority_makes_is_not_cut_off():
    data = 0.5 * (np.random.default_rng(0).random((60_000, 4)) < [0.15, 0.15, 0, 0])
    for seed in range(3):
        fits = find(data, "item-ldp", rows=1, alpha=2, seed=seed).fits
        assert [fits[index].limit for index in (0, 1)] == [None, None]
        assert fits[0].average.value == pytest.approx(0.075, abs=0.035)


@pytest.mark.slow
def test_a_curator_keeps_picking_while_the_picks_are_real():
    data = coins(dict.fromkeys(range(40), 0.6), users=20_000, rows=1, count=256)
    listed = find(data, "item-cdp", 1, rows=1).fits.keys()
    assert listed <= set(range(40))
    assert len(listed) >= 38


def test_few_users_select_first_and_many_estimate_everything():
    few, many = (coins({3: 0.6}, users=users, count=10) for users in (2000, 12_000))
    assert any("marked" in step.action for step in find(few, "user-ldp").steps)
    assert find(many, "user-ldp").steps[0].action == "estimated 10 coordinates"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "sites", "rows", "alpha"),
    [("user-ldp", 0, 20, 1), ("user-ldp", 0, 20, 8), ("item-ldp", 0, 1, 8), ("user-cdp", 1, 20, 1)],
)
def test_shares_of_keys_are_unbiased_with_true_error_bars(model, sites, rows, alpha):
    data = zipf(3000, rows, 50)
    runs = [
        ask(
            lambda allowance, space: key_means(allowance, space, space.everything),
            *(data, model, sites),
            **{"alpha": alpha, "rows": rows, "seed": seed},
        )
        for seed in range(40)
    ]
    errors = [[run.fit(at).average.error for at in range(5)] for run in runs]
    scores = np.array([(run.values - shares_of(data))[:5] for run in runs]) / errors
    assert abs(scores.mean()) < 0.25
    assert 0.75 < scores.std() < 1.25


@pytest.mark.slow
def test_thousands_of_sites_and_many_keys_need_no_array_of_both():
    data = zipf(100_000, 1, 100_000)
    tracemalloc.start()
    found = find(data, "federated", 2000, rows=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2000 * 100_000
    assert list(found.fits)[:3] == [0, 1, 2]
    assert found.fits[0].average.value == pytest.approx(shares_of(data)[0], abs=0.01)


@pytest.mark.parametrize(
    "meddle",
    [
        lambda report: Report(report.parties[:0], np.zeros((0, 1), int)),
        lambda report: Report(report.parties[::2], report.values[::2]),
        lambda report: Report(report.parties, np.ones_like(report.values)),
    ],
    ids=["nobody", "half", "all alike"],
)
@pytest.mark.parametrize(("model", "sites"), [("user-ldp", 0), ("federated", 4)])
def test_missing_and_absurd_answers_give_finite_numbers(model, sites, meddle):
    for data in (coins({3: 0.6}, users=800, count=12), zipf(800, 20, 12)):
        vote = ask(lambda *given: sparse_vote(*given, 1), data, model, sites, meddle=meddle)
        for found in (find(data, model, sites, meddle=meddle), vote):
            estimates = [asdict(fit.as_estimate("")) for fit in found.fits.values()]
            assert json.dumps([found.missed, estimates], allow_nan=False)


@pytest.mark.parametrize("sites", [1, 2, 5, 20])
def test_sums_of_laplace_noise_seldom_pass_the_threshold(sites):
    random = np.random.default_rng(0)
    sums = np.subtract(*random.gamma(sites, size=(2, 500_000))) / np.sqrt(2 * sites)
    assert 0.005 < 100 * np.mean(np.abs(sums) > bonferroni_threshold(100, 1 / sites)) < 0.033
