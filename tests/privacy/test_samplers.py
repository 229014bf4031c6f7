"""Each sampler against its law, as scipy and dp-accounting state it."""

import itertools
import math

import numpy as np
import pytest
from dp_accounting.pld.privacy_loss_mechanism import (
    DiscreteGaussianPrivacyLoss,
    DiscreteLaplacePrivacyLoss,
)
from scipy import stats

from dpcli.privacy.entropy import Entropy
from dpcli.privacy.samplers import (
    LARGEST_SCALE,
    discrete_gaussian,
    discrete_laplace,
    exp_coins,
    permute_and_flip,
)
from tests.privacy.laws import counts_fit, draws_fit

DRAWS = 40_000
OFF = (0.7, 1.3)


def laplace_cdf(scale):
    if scale > 1000:
        return stats.laplace(scale=scale).cdf
    return DiscreteLaplacePrivacyLoss(1 / scale).noise_cdf


def gaussian_cdf(sigma):
    if sigma > 1000:
        return stats.norm(scale=sigma).cdf
    return DiscreteGaussianPrivacyLoss(sigma).noise_cdf


@pytest.mark.parametrize("scale", [1, 2, 7, 100, 2**31 + 1, LARGEST_SCALE])
@pytest.mark.parametrize(
    ("sample", "cdf", "reach"),
    [(discrete_laplace, laplace_cdf, 6), (discrete_gaussian, gaussian_cdf, 3)],
)
def test_noise_has_its_law_and_no_other_scale(sample, cdf, reach, scale):
    draws = sample(Entropy(scale), scale, DRAWS)
    edges = np.unique(np.rint(np.linspace(-reach * scale, reach * scale - 1, 40)))
    assert draws.shape == (DRAWS,)
    assert draws_fit(draws, cdf(scale), edges)
    for factor in OFF:
        assert not draws_fit(draws, cdf(factor * scale), edges)


@pytest.mark.parametrize("sample", [discrete_laplace, discrete_gaussian])
def test_wide_noise_leaves_no_gaps_in_its_low_bits(sample):
    assert counts_fit(np.bincount(sample(Entropy(1), LARGEST_SCALE, DRAWS) % 64), np.ones(64))


@pytest.mark.parametrize("sample", [discrete_laplace, discrete_gaussian])
def test_neighbouring_draws_are_independent(sample):
    first, second = np.sign(sample(Entropy(2), 2, DRAWS)).reshape(-1, 2).T
    assert stats.chi2_contingency(stats.contingency.crosstab(first, second).count).pvalue > 1e-4


@pytest.mark.parametrize("sample", [discrete_laplace, discrete_gaussian])
@pytest.mark.parametrize("scale", [0, -1, LARGEST_SCALE + 1])
def test_a_scale_that_does_not_fit_is_refused(sample, scale):
    with pytest.raises(ValueError, match="scale"):
        sample(Entropy(0), scale, 1)


@pytest.mark.parametrize(("numerator", "denominator"), [(1, 3), (5, 5), (7, 2), (3 << 48, 1 << 49)])
def test_exponential_coins_land_at_their_odds(numerator, denominator):
    counts = np.bincount(exp_coins(Entropy(3), np.full(DRAWS, numerator), denominator))

    def odds(factor):
        chance = math.exp(-numerator / (factor * denominator))
        return [1 - chance, chance]

    assert counts_fit(counts, odds(1))
    assert not any(counts_fit(counts, odds(factor)) for factor in OFF)


def test_exponential_coins_at_the_extremes():
    heads = exp_coins(Entropy(4), np.tile([0, 2**62], 1000), 3)
    assert heads.tolist() == [True, False] * 1000


def first_head_law(shortfalls, scale):
    """The published algorithm, over every order: the first position whose coin comes up heads."""
    law = np.zeros(len(shortfalls))
    for order in itertools.permutations(range(len(shortfalls))):
        reached = 1.0
        for position in order:
            heads = math.exp(-shortfalls[position] / scale)
            law[position] += reached * heads
            reached *= 1 - heads
    return law


def test_permute_and_flip_has_the_published_law_and_no_other_scale():
    entropy, shortfalls = Entropy(5), np.array([15, 0, 8, 20])
    counts = np.bincount(permute_and_flip(entropy, np.tile(shortfalls, (2500, 1)), 10))
    assert counts_fit(counts, first_head_law(shortfalls, 10))
    assert not any(counts_fit(counts, first_head_law(shortfalls, 10 * factor)) for factor in OFF)
