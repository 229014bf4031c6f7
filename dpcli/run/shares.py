"""Dividing a budget among statistics. The meter checks the result, so a slip here cannot leak."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate

from dpcli.core.budget import Budget, Concentrated
from dpcli.core.spans import PartySet, deal
from dpcli.privacy.calibration import concentrated_budget
from dpcli.statistics.common import Common

# Entries are pooled if each then keeps this much of its α. Gaussian noise at one α is √2 times
# quieter than Laplace noise, so every sum gains 13% or more, and no selection loses over 25%.
LEAST_KEPT = Fraction(4, 5)
ALPHA_PARTS = 10**12


@dataclass(frozen=True)
class Share:
    fraction: Fraction  # of the weights
    budget: Budget | None  # what its estimator spends
    promised: Budget | None  # what its release says: that, or the budget that it shares with others


def divide_by(whole: Common, weights: Sequence[Fraction], may_pool: Sequence[bool]) -> list[Share]:
    """Choosing keys takes a δ of its own, so it must stay outside the pool."""
    fractions, budget = [each / sum(weights) for each in weights], whole.budget
    if budget is None or whole.model.is_local:
        return [Share(each, budget, budget) for each in fractions]
    shares = [Share(each, budget * each, budget * each) for each in fractions]
    pool = [at for at, each in enumerate(may_pool) if each]
    pooled = dict(zip(pool, _pooled(budget, [fractions[at] for at in pool]), strict=False))
    return [pooled.get(at, share) for at, share in enumerate(shares)]


def _pooled(whole: Budget, fractions: Sequence[Fraction]) -> list[Share]:
    """Shares in zero-concentrated privacy, or none if that is no quieter.

    Each α stays in proportion to its weight, and now their squares add up, to 2ρ.
    """
    if not fractions or not whole.delta:
        return []
    pool = whole * sum(fractions, Fraction(0))
    square = 2 * concentrated_budget(pool) / sum(each**2 for each in fractions)
    alpha = Fraction(math.isqrt(max(math.floor(square * ALPHA_PARTS**2), 0)), ALPHA_PARTS)
    if alpha < LEAST_KEPT * whole.alpha:
        return []
    return [Share(each, Concentrated(alpha * each, pool.delta), pool) for each in fractions]


def share_out(units: PartySet, shares: Sequence[Share], seed: int) -> list[PartySet]:
    """Under a local model each unit answers for one entry, drawn by public randomness."""
    ends = [round(len(units) * each) for each in accumulate(share.fraction for share in shares)]
    return deal(units, ends[:-1], seed)
