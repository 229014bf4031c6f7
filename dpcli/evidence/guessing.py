"""From an observer's success at guessing fair coins to a lower bound on the privacy loss.

Each party's coin chose between two neighbouring inputs. Under α-privacy, given all that was sent,
an observer's right guesses are dominated by a binomial count with odds e^α, whichever coins it
chooses to guess (Steinke, Nasr and Jagielski 2023). An (α, δ)-private party is no more telling
than one that also gives its coin away with chance δ (Kairouz, Oh and Viswanath 2015).
"""

import math
from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc, betaincinv, logit

from dpcli.core.units import Floats, Ints

# Thresholds tried on each side. They crowd towards the tail, where a loss shows most.
TAIL_SHARES = np.geomspace(1e-4, 1, 120)
# A rule is rated by its odds this many standard errors down, so that a lucky rare one loses.
CAUTION = 4.0


@dataclass(frozen=True)
class Trials:
    coins: Ints  # 0 or 1
    scores: Floats  # the higher, the more the observer believes in 1


@dataclass(frozen=True)
class Rule:
    """Guess 0 up to the score `low` and 1 from `high` on. In between, do not guess."""

    low: float = -math.inf
    high: float = math.inf

    def tally(self, trials: Trials) -> tuple[int, int]:
        """The right guesses, and all guesses."""
        ones = trials.scores >= self.high
        zeros = (trials.scores <= self.low) & ~ones
        right = np.count_nonzero(np.where(trials.coins, ones, zeros))
        return int(right), int(np.count_nonzero(ones | zeros))


def best_rule(trials: Trials, delta: float) -> Rule:
    """The rule that does best on these trials. Its bound must come from other ones."""
    highs = np.unique(np.quantile(trials.scores, 1 - TAIL_SHARES, method="nearest"))
    lows = np.unique(np.quantile(trials.scores, TAIL_SHARES, method="nearest"))
    highs, lows = np.append(highs, math.inf), np.append(lows, -math.inf)[:, None]
    zeros, ones = (np.sort(trials.scores[trials.coins == coin]) for coin in (0, 1))
    # (lows, highs)
    right = np.searchsorted(zeros, lows, "right") + len(ones) - np.searchsorted(ones, highs)
    wrong = np.searchsorted(ones, lows, "right") + len(zeros) - np.searchsorted(zeros, highs)
    right = np.maximum(right - delta * len(trials.coins), 0)
    guesses = right + wrong
    # Wilson's lower limit.
    spread = CAUTION * np.sqrt(right * (1 - right / np.maximum(guesses, 1)) + CAUTION**2 / 4)
    merit = np.where(lows < highs, (right + CAUTION**2 / 2 - spread) / (guesses + CAUTION**2), -1)
    low, high = np.unravel_index(np.argmax(merit), merit.shape)
    return Rule(float(lows[low, 0]), float(highs[high]))


def loss_bound(right: int, guesses: int, coins: int, delta: float, risk: float) -> float:
    """A number that exceeds the true α at this δ with chance at most `risk`."""
    wrong = guesses - right
    if delta:
        # The other coins obey α alone. They have at least these right guesses, and no more wrong.
        risk /= 2
        right -= _most_given_away(coins, delta, risk)
    if right <= wrong:
        return 0.0
    # Clopper and Pearson's limit, as log odds.
    return max(float(logit(betaincinv(right, wrong + 1, risk))), 0.0)


def _most_given_away(coins: int, delta: float, risk: float) -> int:
    return bisect_left(range(coins), True, key=lambda most: bdtrc(most, coins, delta) <= risk)
