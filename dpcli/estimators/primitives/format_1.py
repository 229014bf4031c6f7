"""The search for a range as studies of format 1 asked it. It follows the bulk, and not the tail.

Such a study may have spent all that its parties had, so it can only end as it began. Nothing here
may change, and only a setting with `format_1` comes here.
"""

import math

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.quantiles import quantile_cell, rank_error
from dpcli.estimators.primitives.shared_value import mostly_at
from dpcli.estimators.primitives.threshold_questions import (
    ThresholdCounts,
    ask_above,
    normalised,
    weighted_quantiles,
)
from dpcli.privacy.steps.basic import Cell, Norm
from dpcli.privacy.steps.step import Summary

EXPONENTS = np.arange(-30, 64)
POWERS = tuple((2.0**EXPONENTS).tolist())

# Local search: below this n·tanh²(α/2) it goes astray too often.
LEAST_INFORMATION = 120
ROUNDS = 11
# The search spends this times √information, within these shares of the users.
LOCAL_COST, LOCAL_SHARES = 3.5, (0.05, 0.4)
# It spends at least this much information, or it would go astray too often.
LEAST_LOCAL_COST = 52
# Doublings from the users' median size to the end of the range.
LOCAL_MARGIN = 4
# A weak prior for the exponent: most columns hold numbers between 1/16 and a few thousand.
# Those that are mostly 0 tend to hold small counts. One centre for each of NON_ZERO_SHARES.
USUAL_EXPONENTS, EXPONENT_SPREAD = np.array([3, 2, 0, 0, 0, 0]), 5
# The share of users above 2^e is modelled as s/(1 + 2^(steepness·(e − m))), where s is the share
# that is not 0 and m the exponent of their median.
STEEPNESS = np.array([0.7, 1.5, 4.0])
NON_ZERO_SHARES = np.array([1, 0.55, 0.3, 0.14, 0.06, 0.02])
NON_ZERO_PRIOR = np.array([0.85, 0.05, 0.04, 0.03, 0.02, 0.01])

# Central and federated search: the least and most of the budget, and the most units left outside.
TRUSTED_SHARES = (0.1, 0.4)
MOST_OUTSIDE = 0.3
# Where nearly all units are 0 the quantile is 0 too. The others are then taken to be small counts.
RARE_EVENTS_REACH = 1.0

# The edges of the histogram by which `regress`, `curve` and `mean --target` searched.
FOURS = 4.0 ** np.arange(-15, 33)
MAGNITUDES = np.concatenate([-FOURS[::-1], FOURS])


def can_search(allowance: Allowance) -> bool:
    """Whether there is enough to search with. Depends on public numbers alone."""
    if allowance.model.is_local:
        return allowance.information >= LEAST_INFORMATION
    return rank_error(allowance, len(POWERS)) / TRUSTED_SHARES[1] <= MOST_OUTSIDE


def search_reach(allowance: Allowance, number: Summary) -> Asking[tuple[float, float, Allowance]]:
    """Half of a range around 0, half of the part that holds most units, and what is left."""
    size = number if number[-1:] == (Norm(),) else (*number, Norm())
    if allowance.model.is_local:
        cost = max(LOCAL_COST * math.sqrt(allowance.information), LEAST_LOCAL_COST)
        share = float(np.clip(cost / allowance.information, *LOCAL_SHARES))
        search, rest = allowance.take(share)
        reach = yield from _local_reach(search, size)
    else:
        needed = rank_error(allowance, len(POWERS)) / MOST_OUTSIDE
        share = float(np.clip(3 * needed, *TRUSTED_SHARES))
        search, rest = allowance.take(share)
        reach = yield from _trusted_reach(search, size)
        if reach < RARE_EVENTS_REACH:
            check, rest = rest.take(share / 4)
            mostly_zero = yield from mostly_at(check, size, 0, 1)
            reach = RARE_EVENTS_REACH if mostly_zero else reach
    return reach, reach * 1.5 / 2**LOCAL_MARGIN, rest


def occupied_magnitudes(shares: Floats) -> Bounds | None:
    """The cells that stood out and one more on each side, unless only that of 0 did."""
    cells, edges = np.flatnonzero(shares), np.pad(MAGNITUDES, 2, mode="edge")
    if set(cells) <= {len(FOURS)}:
        return None
    return Bounds(float(edges[cells[0]]), float(edges[cells[-1] + 3]))


def _trusted_reach(allowance: Allowance, size: Summary) -> Asking[float]:
    # Overshooting the last unit would pick any of the huge powers, so the quantile stays short.
    outside = min(1.6 * rank_error(allowance, len(POWERS)), MOST_OUTSIDE)
    cell = yield from quantile_cell(allowance, (*size, Cell(POWERS[:-1])), len(POWERS), 1 - outside)
    # The more units the quantile leaves out, the farther a long tail may go beyond it.
    return POWERS[cell] * (4 if outside < 0.1 else 8)


def _local_reach(allowance: Allowance, size: Summary) -> Asking[float]:
    """A noisy bisection: ask where the posterior of the median's exponent is split in half."""
    medians = np.arange(EXPONENTS[0], EXPONENTS[-1], 0.25)
    unusual = (medians - USUAL_EXPONENTS[:, None]) / EXPONENT_SPREAD
    log_prior = (np.log(NON_ZERO_PRIOR)[:, None] - np.log1p(unusual**2))[:, None, :]
    # The first round asks who is not 0, or a column of rare events would pass for a tiny one.
    exponent, counts = EXPONENTS[0] - 10, ThresholdCounts.empty()
    for group in allowance.divide(ROUNDS):
        counts += yield from ask_above(group, size, [2.0**exponent])
        gaps = np.log2(counts.thresholds) - medians[:, None]  # (medians, thresholds)
        above = 1 / (1 + 2 ** (STEEPNESS[:, None, None] * gaps))
        fits = counts.log_likelihood(np.multiply.outer(NON_ZERO_SHARES, above))
        weights = normalised(log_prior + fits)  # (non-zero shares, steepness, medians)
        exponent, likely_above = weighted_quantiles(medians, weights.sum((0, 1)), [0.5, 0.7])
    if weights[NON_ZERO_SHARES < 0.5].sum() < 0.5:
        # A window will narrow the range again, so a wide margin is cheap.
        return 2.0 ** math.ceil(likely_above + LOCAL_MARGIN)
    too_rare_to_see = weights[NON_ZERO_SHARES < 0.2].sum() > 0.5
    return max(2.0 ** math.ceil(exponent + 2), RARE_EVENTS_REACH * too_rare_to_see)
