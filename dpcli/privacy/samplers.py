"""Exact samplers in whole numbers, after Canonne, Kamath and Steinke (2020), on whole arrays.

No float takes part, so the laws are exact and there are no gaps for an observer to exploit.
Scales stay below 2^50; a draw would have to be 2^13 scales out, with chance e^-8192, to overflow.
"""

from collections.abc import Callable

import numpy as np

from dpcli.core.units import Ints
from dpcli.privacy.entropy import Entropy, Flags

LARGEST_SCALE = 2**50

# Flips one coin for each of the given positions.
Coin = Callable[[Ints], Flags]


def exp_coins(entropy: Entropy, numerators: Ints, denominator: int) -> Flags:
    """True with probability exp(−numerator/denominator), for each numerator ≥ 0."""
    wholes, parts = np.divmod(numerators, denominator)
    heads = _exp_of(entropy, _fraction_coin(entropy, parts, denominator), len(parts))
    pending = np.flatnonzero(heads & (wholes > 0))
    heads[pending] = _geometric(entropy, pending.size) >= wholes[pending]
    return heads


def discrete_laplace(entropy: Entropy, scale: int, size: int) -> Ints:
    """Whole numbers with P(z) proportional to exp(−|z|/scale)."""
    if not 1 <= scale <= LARGEST_SCALE:
        raise ValueError("the noise's scale does not fit the sampler")

    def attempt(count: int) -> Ints:
        remainders = entropy.below(scale, count)
        remainders = remainders[exp_coins(entropy, remainders, scale)]
        magnitudes = remainders + scale * _geometric(entropy, remainders.size)
        negative = entropy.coins(1, 2, magnitudes.size)
        # Zero would otherwise be reached from both signs.
        return np.where(negative, -magnitudes, magnitudes)[~negative | (magnitudes > 0)]

    return _collect(attempt, size)


def discrete_gaussian(entropy: Entropy, sigma: int, size: int) -> Ints:
    """Whole numbers with P(z) proportional to exp(−z²/(2σ²)).

    A Laplace draw of scale σ is kept with probability exp(−g²/(2σ²)), where g = ||z| − σ|. With
    g = qσ + r that is exp(−q²/2)·exp(−qr/σ)·exp(−(r/σ)²/2), which never squares a large number.
    """

    def attempt(count: int) -> Ints:
        draws = discrete_laplace(entropy, sigma, count)
        wholes, parts = np.divmod(np.abs(np.abs(draws) - sigma), sigma)
        part = _fraction_coin(entropy, parts, sigma)
        kept = exp_coins(entropy, wholes**2, 2) & exp_coins(entropy, wholes * parts, sigma)
        kept &= _exp_of(
            entropy, lambda at: part(at) & part(at) & entropy.coins(1, 2, len(at)), count
        )
        return draws[kept]

    return _collect(attempt, size)


def permute_and_flip(entropy: Entropy, shortfalls: Ints, scale: int) -> Ints:
    """For each row a position, uniform among those whose exp(−shortfall/scale) coin is heads.

    The best position has shortfall 0, so there always is one. This has the law of McKenna and
    Sheldon's (2020) permute-and-flip, which takes the first head in a random order.
    """
    coins = exp_coins(entropy, shortfalls.ravel(), scale).reshape(shortfalls.shape)
    return np.array(
        [heads[entropy.below(heads.size, 1)[0]] for heads in map(np.flatnonzero, coins)]
    )


def _fraction_coin(entropy: Entropy, numerators: Ints, denominator: int) -> Coin:
    return lambda at: entropy.below(denominator, len(at)) < numerators[at]


def _exp_of(entropy: Entropy, coin: Coin, size: int) -> Flags:
    """Turn coins of probability γ into coins of probability exp(−γ).

    Flip γ/1, γ/2, γ/3, ... until one fails. That is an odd flip with probability exp(−γ).
    """
    heads = np.ones(size, bool)
    going, flip = np.arange(size), 1
    while going.size:
        going = going[entropy.coins(1, flip, going.size)] if flip > 1 else going
        going = going[coin(going)]
        flip += 1
        heads[going] = flip % 2 == 1
    return heads


def _geometric(entropy: Entropy, size: int) -> Ints:
    """Whole numbers with P(z ≥ k) = exp(−k)."""
    counts = np.zeros(size, np.int64)
    going = np.arange(size)
    while going.size:
        going = going[_exp_of(entropy, lambda at: np.ones(len(at), bool), going.size)]
        counts[going] += 1
    return counts


def _collect(attempt: Callable[[int], Ints], size: int) -> Ints:
    """The first `size` draws that a rejection sampler accepts."""
    batches: list[Ints] = [np.zeros(0, np.int64)]
    missing = size
    while missing > 0:
        # Most attempts succeed. Batches are capped so that their work arrays stay in the cache.
        batches.append(attempt(min(missing * 5 // 3 + 4, 2**17)))
        missing -= len(batches[-1])
    return np.concatenate(batches)[:size]
