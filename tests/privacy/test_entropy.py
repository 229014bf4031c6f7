import os

import numpy as np
import pytest

from dpcli.privacy.entropy import Entropy
from tests.privacy.laws import counts_fit


def fed(monkeypatch, *chunks):
    """An unseeded source to which the operating system gives these bytes, call by call."""
    queue = [bytes(chunk) for chunk in chunks]
    monkeypatch.setattr(os, "urandom", lambda size: queue.pop(0))
    return Entropy()


def test_without_a_seed_every_draw_comes_from_the_operating_system(monkeypatch):
    assert fed(monkeypatch, [7, 200, 31]).below(256, 3).tolist() == [7, 200, 31]


def test_only_a_seed_repeats():
    def draws(seed):
        return Entropy(seed).below(2**62, 4).tolist()

    assert draws(0) == draws(0) != draws(1)
    assert draws(None) != draws(None)


def test_a_draw_beyond_the_bound_is_redrawn_and_not_folded(monkeypatch):
    assert fed(monkeypatch, [0b11000000], [0b11111111], [0b10000000]).below(3, 1).tolist() == [2]


@pytest.mark.parametrize("bound", [2, 3, 129, 257])
def test_small_numbers_are_uniform(bound):
    counts = np.bincount(Entropy(1).below(bound, 50_000))
    assert counts_fit(counts, np.ones(bound))


@pytest.mark.parametrize("bound", [3 * 2**15, 3 * 2**31, 3 * 2**61, 2**63])
def test_large_numbers_are_uniform_in_their_high_and_low_bits(bound):
    draws = Entropy(2).below(bound, 30_000)
    assert counts_fit(np.bincount(draws // (bound // 16)), np.ones(16))
    assert counts_fit(np.bincount(draws % 16), np.ones(16))


def test_one_choice_needs_no_randomness(monkeypatch):
    assert fed(monkeypatch).below(1, 3).tolist() == [0, 0, 0]


@pytest.mark.parametrize("numerator", [0, 1, 255, 256, 257, 40_001, 65_535, 65_536])
def test_a_coin_is_exact_over_every_pair_of_bytes(monkeypatch, numerator):
    entropy = fed(monkeypatch, np.repeat(np.arange(256, dtype=np.uint8), 256), range(256))
    assert entropy.coins(numerator, 65_536, 65_536).sum() == numerator


@pytest.mark.parametrize(("numerator", "denominator"), [(1, 3), (1, 1000), (2**61 + 1, 2**62)])
def test_coins_land_at_their_odds(numerator, denominator):
    heads = Entropy(3).coins(numerator, denominator, 500_000)
    assert counts_fit(np.bincount(heads), [denominator - numerator, numerator])
    assert not counts_fit(np.bincount(heads), [denominator - numerator, 1.3 * numerator])
