import math

import numpy as np
import pytest
from scipy import special, stats

from dpcli.evidence.guessing import Rule, Trials, best_rule, loss_bound


@pytest.mark.parametrize(("right", "guesses"), [(50, 50), (80, 100), (731_000, 1_000_000)])
@pytest.mark.parametrize("risk", [0.05, 1e-5])
def test_the_bound_is_clopper_and_pearsons(right, guesses, risk):
    expected = special.logit(stats.beta.ppf(risk, right, guesses - right + 1))
    assert loss_bound(right, guesses, guesses, 0, risk) == pytest.approx(expected, abs=1e-6)


def test_coins_that_delta_may_give_away_do_not_count():
    given_away = int(stats.binom.isf(0.005, 10_000, 0.01))
    expected = loss_bound(900 - given_away, 1000 - given_away, 10_000, 0, 0.005)
    assert loss_bound(900, 1000, 10_000, 0.01, 0.01) == expected
    assert loss_bound(100, 100, 10_000, 0.01, 0.01) == 0


@pytest.mark.parametrize(("right", "guesses"), [(0, 0), (0, 10), (51, 100)])
def test_luck_shows_no_loss(right, guesses):
    assert loss_bound(right, guesses, 100, 0, 0.05) == 0


def test_a_rule_counts_only_the_guesses_that_it_makes():
    trials = Trials(np.array([0, 1, 1, 0, 1]), np.array([-2.0, -1, 0, 1, 3]))
    assert Rule(-1, 3).tally(trials) == (2, 3)


def test_a_true_claim_is_accused_no_more_often_than_the_risk():
    random = np.random.default_rng(0)

    def trials():
        coins = random.integers(2, size=2000)
        sent = coins + random.laplace(size=2000)
        return Trials(coins, sent)

    bounds = [loss_bound(*best_rule(trials(), 0).tally(trials()), 2000, 0, 0.1) for _ in range(150)]
    assert np.mean(np.array(bounds) > 1) <= 0.1 + 2 * math.sqrt(0.09 / 150)
    assert np.median(bounds) > 0.8


@pytest.mark.parametrize("answered", [0.05, 1])
def test_the_most_telling_party_with_a_delta_is_accused_no_more_often_than_the_risk(answered):
    """It gives its coin away with chance δ, and is otherwise right with odds e, or silent."""
    random, coins, delta = np.random.default_rng(0), 100_000, 0.01
    given = random.binomial(coins, delta, 300)
    guessed = random.binomial(coins - given, answered)
    right = random.binomial(guessed, special.expit(1))
    counts = zip(given + right, given + guessed, strict=True)
    bounds = np.array([loss_bound(*each, coins, delta, 0.1) for each in counts])
    assert np.mean(bounds > 1) <= 0.1
    assert np.median(bounds) > 0.9
