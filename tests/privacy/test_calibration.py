"""The noise that a budget buys, against dp-accounting."""

import math
from decimal import Decimal, localcontext
from fractions import Fraction

import pytest
from dp_accounting import GaussianDpEvent
from dp_accounting.pld.privacy_loss_mechanism import (
    DiscreteGaussianPrivacyLoss,
    DiscreteLaplacePrivacyLoss,
    GaussianPrivacyLoss,
)
from dp_accounting.rdp import RdpAccountant

from dpcli.core.budget import parse_budget
from dpcli.privacy.calibration import (
    ODDS_PARTS,
    ceil_sqrt,
    gaussian_scale,
    laplace_scale,
    truthful_parts,
)
from dpcli.privacy.mechanisms.noisy_sum import NoisySum, least_noisy_sum
from dpcli.privacy.samplers import LARGEST_SCALE

ALPHAS = [0.05, 0.5, 1, 2, 8, 40]
DELTAS = [1e-2, 1e-6, 1e-12]


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("delta", DELTAS)
def test_gaussian_noise_is_enough_and_not_much_more(alpha, delta):
    sigma = gaussian_scale(parse_budget(alpha, delta), 2**30) / 2**30
    assert GaussianPrivacyLoss(sigma).get_delta_for_epsilon(alpha) <= delta
    assert GaussianPrivacyLoss(0.7 * sigma).get_delta_for_epsilon(alpha) > delta


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("delta", [1e-6, 1e-12])
def test_gaussian_noise_agrees_with_a_renyi_accountant(alpha, delta):
    sigma = gaussian_scale(parse_budget(alpha, delta), 2**30) / 2**30
    accountant = RdpAccountant([1 + 1.02**power for power in range(-150, 450)])
    spent = accountant.compose(GaussianDpEvent(sigma)).get_epsilon(delta)
    assert spent == pytest.approx(alpha, rel=0.002)


@pytest.mark.parametrize("alpha", ALPHAS)
@pytest.mark.parametrize("sensitivity", [1, 2, 30])
def test_discrete_gaussian_noise_is_enough_on_a_coarse_grid(alpha, sensitivity):
    sigma = gaussian_scale(parse_budget(alpha, 1e-6), sensitivity)
    loss = DiscreteGaussianPrivacyLoss(sigma, sensitivity, truncation_bound=15 * sigma + 30)
    assert loss.get_delta_for_epsilon(alpha) <= 1e-6


@pytest.mark.parametrize("alpha", ["0.05", "0.3", "1", "7"])
@pytest.mark.parametrize("sensitivity", [20, 1001])
def test_the_laplace_scale_is_the_least_that_is_enough(alpha, sensitivity):
    def delta(scale):
        loss = DiscreteLaplacePrivacyLoss(1 / scale, sensitivity)
        return loss.get_delta_for_epsilon(float(alpha))

    scale = laplace_scale(Fraction(alpha), sensitivity)
    assert delta(scale) < 1e-12 < delta(scale - 1)


@pytest.mark.parametrize("alpha", ["0.000001", "0.1", "1", "8", "30"])
@pytest.mark.parametrize("symbols", [2, 3, 1000])
def test_randomised_response_keeps_the_truth_as_often_as_it_may(alpha, symbols):
    def loss(parts):
        return (1 + Decimal(parts * symbols) / (ODDS_PARTS - parts)).ln()

    parts = truthful_parts(Fraction(alpha), symbols)
    with localcontext(prec=100):
        assert loss(parts) <= Decimal(alpha) < loss(parts + 1)


def test_randomised_response_still_randomises_at_the_largest_budget():
    assert truthful_parts(Fraction(10**6), 2) == ODDS_PARTS - 1


@pytest.mark.parametrize("root", [2, 3, 2**30, 10**20 + 1])
def test_roots_round_up(root):
    assert [ceil_sqrt(root**2 + step) for step in (-1, 0, 1)] == [root, root, root + 1]


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e6])
@pytest.mark.parametrize("delta", [0, 1e-300, 0.999])
@pytest.mark.parametrize("width", [1, 100_000])
@pytest.mark.parametrize("shape", ["box", "l1", "l2"])
def test_every_budget_gives_a_scale_that_the_samplers_take(alpha, delta, width, shape):
    assert 1 <= NoisySum(parse_budget(alpha, delta), width, shape).scale <= LARGEST_SCALE


def test_gaussian_noise_is_chosen_only_where_it_is_quieter():
    budget = parse_budget(1, 1e-6)
    assert least_noisy_sum(budget).budget.delta == 0
    assert least_noisy_sum(budget).variance == pytest.approx(2 * 2**2)
    assert least_noisy_sum(budget, 100).budget == budget
    assert math.sqrt(least_noisy_sum(budget, 100).variance) == pytest.approx(20 * 4.53, rel=0.01)
