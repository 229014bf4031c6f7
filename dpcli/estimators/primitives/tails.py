"""How many units lie beyond each size, out to where too few remain to be counted.

The last units that can be seen set a posterior over laws for the rest. On logarithmic scales a law
falls at a rate that stays (a power law) or grows (by 1 in an exponential tail, 2 in a normal one).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.estimators.primitives.threshold_questions import (
    ThresholdCounts,
    ask_above,
    normalised,
    weighted_quantiles,
)
from dpcli.privacy.steps.basic import Cell, OneHot
from dpcli.privacy.steps.step import Summary

CELLS_PER_DOUBLING = 3
# Runs of this many cells are tested for holding somebody.
RUNS = (1, 2, 4, 8)
# Where to look for most units: sizes grow unlikely by this power of their distance from the usual.
USUAL_POWER = 1.2
# The units are seen if the evidence for them, in nats, is at least this.
LEAST_EVIDENCE = 7.0
# The chance that an empty run next to the units passes for occupied. Farther out it falls by the
# cube of the distance, faster than the squared error of such a mistake grows.
NEAR_FALSE_ALARM, LEAST_FALSE_ALARM = 0.01, 1e-9
# A law is fitted from this many cells below the last run that is seen, and followed for so many.
FITTED_BELOW, FOLLOWED = 5, 30
RATES = np.geomspace(0.4, 80, 24)
# Value: prior weight.
GROWTHS = {1e-3: 0.14, 0.25: 0.2, 0.5: 0.2, 1.0: 0.2, 2.0: 0.16, 4.0: 0.1}
# No law is exact: a cell may miss it by this share.
MISFIT = 0.12
# Under a local model the law is share/(1 + (size/median)^steepness). Value: prior weight.
HOLDING_SHARES = {1.0: 0.4, 0.8: 0.15, 0.55: 0.15, 0.35: 0.1, 0.2: 0.1, 0.1: 0.06, 0.04: 0.04}
STEEPNESS = {1.5: 0.2, 2.2: 0.3, 3.5: 0.25, 6.0: 0.15, 15.0: 0.1}
# Each round asks where this share of the units that hold anything is expected beyond.
ASKED_BEYOND = (0.5, 0.5, 0.5, 0.5, 0.4, 0.25, 0.2, 0.12)
# The units are not seen while their median is in doubt by more than this factor.
MEDIAN_DOUBT = 12


class Sizes(NamedTuple):
    """The sizes that a unit's vector may have, and the one to expect."""

    least: float
    usual: float
    most: float

    @property
    def grid(self) -> Floats:
        cells = math.ceil(CELLS_PER_DOUBLING * math.log2(self.most / self.least))
        return self.least * 2.0 ** (np.arange(cells + 1) / CELLS_PER_DOUBLING)


@dataclass(frozen=True)
class Tails:
    sizes: Floats  # ascending
    beyond: Floats  # (laws, sizes): the units that are larger
    weights: Floats  # (laws,)
    units: float  # that hold anything
    seen: bool  # whether the units stood out of the noise at all
    unseen: float  # about this many could lie anywhere beyond, and not show


def measure_tails(allowance: Allowance, size: Summary, sizes: Sizes) -> Asking[Tails]:
    """Spend `allowance` on `size`, one number a unit, which is 0 for a unit that holds nothing."""
    if allowance.model.is_local:
        return (yield from _ask_users(allowance, size, sizes))
    grid = sizes.grid
    mechanism = allowance.noisy_sum(len(grid) + 2, "l1", for_mean=False)
    (report,) = yield [
        allowance.query((*size, Cell((0.0, *grid.tolist())), OneHot(len(grid) + 2)), mechanism)
    ]
    # Cell k ends at grid[k], and the last has no end.
    counts, sites = mechanism.read(report.values)[0].sum(axis=0)[1:], max(len(report.parties), 1)
    noise = math.sqrt(sites * mechanism.variance)
    distances = np.abs(np.log(np.append(grid, grid[-1]) / sizes.usual))
    first, last, seen = _occupied(counts / noise, sites, USUAL_POWER * distances)
    unseen = noise * errors_to_stand_out(sites, LEAST_FALSE_ALARM)
    return Tails(*_fitted(counts, noise, sizes.least, first, last), seen, unseen)


def _occupied(errors: Floats, sites: int, penalties: Floats) -> tuple[int, int, bool]:
    """The first cell worth reading, the start of the last run that stands out, and if any does."""
    running = np.append(0, np.cumsum(np.append(errors, np.zeros(max(RUNS)))))
    starts = np.arange(len(errors))
    scores = np.array([(running[starts + run] - running[starts]) / math.sqrt(run) for run in RUNS])
    # About minus the log of the chance that noise goes so far, which has a Laplace tail at last.
    draws = np.array(RUNS)[:, None] * sites
    evidence = np.minimum(
        np.maximum(scores, 0) ** 2 / 2, math.sqrt(2) * np.abs(scores) * draws**0.25
    )
    run, bulk = np.unravel_index(np.argmax(evidence - penalties), evidence.shape)
    last = peak = int(bulk + np.argmax(errors[bulk : bulk + RUNS[run]]))
    for start in range(peak + 1, len(errors)):
        chance = max(
            NEAR_FALSE_ALARM * 8 ** ((last - start) / CELLS_PER_DOUBLING), LEAST_FALSE_ALARM
        )
        # A long run must not reach from empty cells to a stray one far beyond.
        needed = [errors_to_stand_out(sites * run, chance / 2**run) for run in RUNS]
        last = start if any(scores[:, start] > needed) else last
    return max(peak - FOLLOWED, 0), last, (evidence - penalties)[run, bulk] >= LEAST_EVIDENCE


def _fitted(
    counts: Floats, noise: float, least: float, first: int, last: int
) -> tuple[Floats, Floats, Floats, float]:
    """The counts as they are up to the last units, and from there on each law."""
    start = max(last - FITTED_BELOW, first)
    start += int(np.argmax(counts[start : last + 1]))
    found = np.append(counts, np.zeros(FOLLOWED))[start : start + FOLLOWED]
    rate, growth = (each.reshape(-1, 1) for each in np.meshgrid(RATES, list(GROWTHS)))
    steps = np.arange(FOLLOWED + 1) * math.log(2) / CELLS_PER_DOUBLING
    left = np.exp(-np.minimum(rate * np.expm1(growth * steps) / growth, 700))
    shares = -np.diff(left)
    # Each law's number of units is fitted twice, the second time with the errors that follow.
    variances = np.full(shares.shape, noise**2 + 1)
    for _ in range(2):
        units = np.maximum((shares * found / variances).sum(1) / (shares**2 / variances).sum(1), 1)
        expected = units[:, None] * shares
        variances = noise**2 + expected + (MISFIT * expected) ** 2 + 1e-3
    misfit = np.sqrt(1 + 3 * (found - expected) ** 2 / variances) + np.log(variances) / 2
    weights = normalised(np.log(np.repeat(list(GROWTHS.values()), len(RATES))) - misfit.sum(axis=1))
    below = np.cumsum(counts[first:start][::-1])
    below = np.maximum.accumulate(np.append(0, below))[::-1]  # from the lower edge of `first`
    beyond = np.hstack([below[:-1] + units[:, None], units[:, None] * left])[:, 1:]
    sizes = least * 2.0 ** ((first + np.arange(beyond.shape[1])) / CELLS_PER_DOUBLING)
    return sizes, beyond, weights, float(below[0] + weights @ units)


def _ask_users(allowance: Allowance, size: Summary, sizes: Sizes) -> Asking[Tails]:
    """A noisy bisection, whose first round asks who holds anything."""
    grid, users = sizes.grid, len(allowance.setting.party_sizes)
    axes = (list(HOLDING_SHARES), list(STEEPNESS), grid * 2 ** (-0.5 / CELLS_PER_DOUBLING))
    share, steepness, median = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
    unusual = 1 / (1 + (np.log2(grid / sizes.usual) / 5) ** 2) ** 2
    priors = np.ix_(list(HOLDING_SHARES.values()), list(STEEPNESS.values()), unusual)
    log_prior = np.log(math.prod(priors)).ravel()

    def above(thresholds: Floats) -> Floats:
        ratios = np.clip(thresholds / median[:, None], 1e-12, 1e12)
        return share[:, None] / (1 + ratios ** steepness[:, None])

    counts, threshold = ThresholdCounts.empty(), 0.0
    for group, wanted in zip(
        allowance.divide(len(ASKED_BEYOND) + 1), (*ASKED_BEYOND, 0.5), strict=True
    ):
        counts += yield from ask_above(group, size, [threshold])
        weights = normalised(log_prior + counts.log_likelihood(above(counts.thresholds)))
        (threshold,) = weighted_quantiles(
            median * (1 / wanted - 1) ** (1 / steepness), weights, [0.5]
        )
    lo, hi = weighted_quantiles(median, weights, [0.05, 0.95])
    kept = weights > 1e-4 * weights.max()
    grid = Sizes(sizes.least, sizes.usual, hi * 2 ** (FOLLOWED / CELLS_PER_DOUBLING / 2)).grid
    beyond, unseen = users * above(grid)[kept], users / math.sqrt(max(allowance.information, 1))
    units = users * float(weights @ share)
    return Tails(
        grid, beyond, weights[kept] / weights[kept].sum(), units, hi <= MEDIAN_DOUBT * lo, unseen
    )
