"""How many units lie beyond each size, out to where too few remain to be counted.

The last units that can be seen set a posterior over laws for the rest. On logarithmic scales a law
falls at a rate that stays (a power law) or grows (by 1 in an exponential tail, 2 in a normal one).
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import ONE_ROUND, Rounds
from dpcli.core.units import Floats, Ints
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import errors_to_stand_out
from dpcli.estimators.primitives.threshold_questions import (
    ask_above,
    normalised,
    weighted_quantiles,
)
from dpcli.privacy.steps.basic import Cell, OneHot
from dpcli.privacy.steps.regression import RowCells
from dpcli.privacy.steps.step import Summary, as_tuple

CELLS_PER_DOUBLING = 3
# Runs of this many cells are tested for holding somebody.
RUNS = (1, 2, 4, 8)
# Where to look for most units: each cell between a size and the usual one costs this many nats.
UNUSUAL_COST = 0.28
# The units are seen if the evidence for them, in nats, is at least this.
LEAST_EVIDENCE = 7.0
# The chance that an empty run next to the units passes for occupied. Farther out it falls by the
# cube of the distance, faster than the squared error of such a mistake grows.
NEAR_FALSE_ALARM, LEAST_FALSE_ALARM = 0.01, 1e-9
# The chance of a needless warning about units that lie at least so many cells beyond the others.
FALSE_WARNING, FAR = 0.02, 4
# A law is fitted from this many cells below the last that is seen, and followed for so many.
FITTED_BELOW, FOLLOWED = 5, 30
# Cells are read from this many below the fullest.
READ_BELOW = 8
RATES = np.geomspace(0.4, 80, 24)
# Value: prior weight.
GROWTHS = {1e-3: 0.14, 0.25: 0.2, 0.5: 0.2, 1.0: 0.2, 2.0: 0.16, 4.0: 0.1}
# Many sizes have a natural limit, so a law may also end this many cells after the last one seen.
ENDS = {0: 0.15, 1: 0.15, math.inf: 0.7}
# Where a law falls no faster than this from one cell to the next, there may also be stragglers:
# so many standard errors of the noise, along a power law that ends after so many cells.
GRADUAL, STRAGGLER_RATE = 0.03, 1.2
STRAGGLERS = {(3.0, 8): 0.2, (6.0, 5): 0.1, (2.5, 12): 0.15, (14.0, 4): 0.15, (10.0, 30): 0.03}
# Laws this much less likely than the best are dropped.
NEGLIGIBLE = 1e-4
# No law is exact: a cell may miss it by this share.
MISFIT = 0.12
# Under a local model the law is share/(1 + (size/median)^steepness). Value: prior weight.
HOLDING_SHARES = {1.0: 0.4, 0.8: 0.15, 0.55: 0.15, 0.35: 0.1, 0.2: 0.1, 0.1: 0.06, 0.04: 0.04}
STEEPNESS = {1.1: 0.04, 1.5: 0.16, 2.2: 0.3, 3.5: 0.25, 6.0: 0.15, 15.0: 0.1}
# A steep bulk may have this share of its units in a long tail, of that steepness.
LONG_SHARES, LONG_STEEPNESS = {0.0: 0.5, 0.4: 0.5}, 1.8
# Each round asks where this share of the units that hold anything is expected beyond.
ASKED_BEYOND = (0.5, 0.5, 0.5, 0.5, 0.3, 0.2, 0.12, 0.08)
# One more round asks at the median for each so many doublings that the sizes span.
DOUBLINGS_PER_ROUND = 40
LOCAL_ROUNDS = Rounds(2, 4)
# The share of the users that one round would miss, times the root of all rounds' information.
LOCAL_UNSEEN = 2.0
# The units are not seen while their median is in doubt by more than this factor.
MEDIAN_DOUBT = 12


class Sizes(NamedTuple):
    """The sizes that a unit's vector may have, and the one to expect."""

    least: float
    usual: float
    most: float
    per_doubling: float = CELLS_PER_DOUBLING  # cells; fewer and fuller ones need less budget

    @property
    def grid(self) -> Floats:
        cells = math.ceil(self.per_doubling * math.log2(self.most / self.least))
        return self.at(np.arange(cells + 1))

    def at(self, cells: Ints) -> Floats:
        return self.least * 2.0 ** (cells / self.per_doubling)


@dataclass(frozen=True)
class EachRow:
    """In place of one number a unit: its rows, less `centre`, which share its weight. Not local."""

    column: int
    centre: float = 0.0


@dataclass(frozen=True)
class Tails:
    sizes: Floats  # ascending
    beyond: Floats  # (laws, sizes): the units that are larger
    weights: Floats  # (laws,)
    units: float  # that hold anything
    any_seen: bool  # whether the units stood out of the noise
    unseen: float  # about this many could lie anywhere beyond, and not show
    suspect: bool = False  # there are signs of others far beyond

    @property
    def seen(self) -> bool:
        return self.any_seen and not self.suspect

    @cached_property
    def last_seen(self) -> float:
        """The size beyond which units are too few to count well."""
        return self.passed_by(self.unseen / 2)

    def passed_by(self, units: float) -> float:
        """The largest size that more than so many units are expected to pass."""
        return float(self.sizes[max(int(np.sum(self._expected > units)) - 1, 0)])

    @property
    def thins_out(self) -> bool:
        """Whether the units grow scarce by degrees, and do not stop at a wall."""
        return bool(np.any((self._expected > self.unseen / 3) & (self._expected < 4 * self.unseen)))

    @cached_property
    def _expected(self) -> Floats:
        return self.weights @ self.beyond


def tails_rounds(allowance: Allowance, sizes: Sizes) -> Rounds:
    return (
        LOCAL_ROUNDS.plus(Rounds(0, _more_turns(sizes))) if allowance.model.is_local else ONE_ROUND
    )


def _more_turns(sizes: Sizes) -> int:
    return int(math.log2(sizes.most / sizes.least) / DOUBLINGS_PER_ROUND)


def measure_tails(allowance: Allowance, size: Summary, sizes: Sizes) -> Asking[Tails]:
    """Spend `allowance` on `size`, one number a unit, which is 0 for a unit that holds nothing."""
    if allowance.model.is_local:
        return (yield from _ask_users(allowance, size, sizes))
    counts, noise, sites = yield from _count(allowance, size, np.append(0, sizes.grid))
    return _read(counts[1:], noise, sites, sizes)


def measure_sides(
    allowance: Allowance, number: Summary | EachRow, sizes: Sizes
) -> Asking[list[Tails]]:
    """The tails of the units below 0, and of those above. Not local."""
    grid = sizes.grid
    edges = np.concatenate([-grid[::-1], [-grid[0] / 2, 0], grid])
    counts, noise, sites = yield from _count(allowance, number, edges)
    below, above = counts[len(grid) :: -1], counts[len(grid) + 2 :]
    return [_read(side, noise, sites, sizes) for side in (below, above)]


def _count(
    allowance: Allowance, number: Summary | EachRow, edges: Floats
) -> Asking[tuple[Floats, float, int]]:
    """The noisy count in each cell, its standard error, and the sites that answered."""
    mechanism = allowance.noisy_sum(len(edges) + 1, "l1", for_mean=False)
    if isinstance(number, EachRow):  # that step's cells hold their lower edge
        above = np.nextafter(number.centre + edges, np.inf)
        cells: Summary = (RowCells(number.column, as_tuple(above)),)
    else:
        cells = (*number, Cell(as_tuple(edges)), OneHot(len(edges) + 1))
    (report,) = yield [allowance.query(cells, mechanism)]
    sites = max(len(report.parties), 1)
    counts = mechanism.pooled(report.values)
    return counts, math.sqrt(sites * mechanism.variance), sites


def _read(counts: Floats, noise: float, sites: int, sizes: Sizes) -> Tails:
    """Cell k of `counts` ends at the k-th size, and the last has no end."""
    usual = sizes.per_doubling * math.log2(sizes.usual / sizes.least)
    distances = np.abs(np.arange(len(counts)) - usual)
    scores = _run_scores(counts / noise)
    first, last, seen = _occupied(scores, sites, UNUSUAL_COST * distances, sizes.per_doubling)
    unseen = noise * errors_to_stand_out(sites, FALSE_WARNING / len(counts))
    # A run that is too doubtful to move the cap so far may still be reason for a warning.
    far = scores[:, last + FAR :]
    suspect = any((far > _needed(sites, FALSE_WARNING / max(far.shape[1], 1))[:, None]).ravel())
    return Tails(*_fitted(counts, noise, sizes, first, last), seen, unseen, suspect)


def _run_scores(errors: Floats) -> Floats:
    """(runs, cells): the total of the run that starts at each cell, in its standard errors."""
    running = np.append(0, np.cumsum(np.append(errors, np.zeros(max(RUNS)))))
    starts = np.arange(len(errors))
    return np.array([(running[starts + run] - running[starts]) / math.sqrt(run) for run in RUNS])


def _needed(sites: int, chance: float) -> Floats:
    """For each run. Long ones need more, or they would reach from empty cells to a stray one."""
    return np.array([errors_to_stand_out(sites * run, chance / 2**run) for run in RUNS])


def _occupied(
    scores: Floats, sites: int, penalties: Floats, per_doubling: float
) -> tuple[int, int, bool]:
    """The first cell worth reading, the last one that stands out, and if any does."""
    # About minus the log of the chance that noise goes so far, which has a Laplace tail at last.
    heights, draws = np.maximum(scores, 0), np.array(RUNS)[:, None] * sites
    evidence = np.minimum(heights**2 / 2, math.sqrt(2) * heights * draws**0.25) - penalties
    run, bulk = np.unravel_index(np.argmax(evidence), evidence.shape)
    last = peak = int(bulk + np.argmax(scores[0, bulk : bulk + RUNS[run]]))
    for start in range(peak + 1, scores.shape[1]):
        if start <= last:
            continue
        chance = NEAR_FALSE_ALARM * 8 ** ((last - start) / per_doubling)
        passed = scores[:, start] > _needed(sites, max(chance, LEAST_FALSE_ALARM))
        if passed.any():
            last = start + int(np.argmax(scores[0, start : start + RUNS[np.argmax(passed)]]))
    return max(peak - READ_BELOW, 0), last, evidence[run, bulk] >= LEAST_EVIDENCE


def _fitted(
    counts: Floats, noise: float, sizes: Sizes, first: int, last: int
) -> tuple[Floats, Floats, Floats, float]:
    """The counts as they are up to the last units, and from there on each law."""
    start = last
    while start > max(last - FITTED_BELOW, first) and counts[start - 1] > counts[start] - 2 * noise:
        start -= 1
    start += int(np.argmax(counts[start : last + 1]))
    found = np.append(counts, np.zeros(FOLLOWED))[start : start + FOLLOWED]
    left, stragglers, prior = _laws(last - start, sizes.per_doubling)
    shares, fixed = -np.diff(left), -np.diff(noise * stragglers)
    # Each law's number of units is fitted twice, the second time with the errors that follow.
    variances = np.full(shares.shape, noise**2 + 1)
    for _ in range(2):
        weighted = shares / variances
        units = np.maximum((weighted * (found - fixed)).sum(1) / (weighted * shares).sum(1), 1)
        expected = units[:, None] * shares + fixed
        variances = noise**2 + expected + (MISFIT * expected) ** 2 + 1e-3
    misfit = np.sqrt(1 + 3 * (found - expected) ** 2 / variances) + np.log(variances) / 2
    weights = normalised(np.log(prior) - misfit.sum(axis=1))
    kept = weights > NEGLIGIBLE * weights.max()
    tail = (units[:, None] * left + noise * stragglers)[kept, last - start + 1 :]
    seen = np.maximum.accumulate(np.append(0, np.cumsum(counts[first : last + 1][::-1])))[::-1]
    beyond = np.hstack([seen[1:-1] + tail[:, :1], tail])
    edges = sizes.at(first + np.arange(beyond.shape[1]))
    weights = weights[kept] / weights[kept].sum()
    return edges, beyond, weights, max(float(seen[0] + weights @ tail[:, 0]), 1)


@cache
def _laws(last: int, per_doubling: float) -> tuple[Floats, Floats, Floats]:
    """At each edge, the share of a law's units beyond and its stragglers; and its weight."""
    edges = np.arange(FOLLOWED + 1)
    steps = edges * math.log(2) / per_doubling
    laws = []
    for rate, (growth, of_growth) in product(RATES, GROWTHS.items()):
        left = np.exp(-np.minimum(rate * np.expm1(growth * steps) / growth, 700))
        laws += [
            (left * (edges <= last + end), 0 * left, of_growth * of_end)
            for end, of_end in ENDS.items()
        ]
        if left[last + 1] >= GRADUAL * left[last]:
            thin = np.exp(-np.maximum(steps - steps[last], 0) * STRAGGLER_RATE)
            laws += [
                (
                    left,
                    many * np.maximum(thin - thin[min(last + cells, FOLLOWED)], 0),
                    of_growth * weight,
                )
                for (many, cells), weight in STRAGGLERS.items()
            ]
    left, stragglers, prior = map(np.array, zip(*laws, strict=True))
    return left, stragglers, prior


def _ask_users(allowance: Allowance, size: Summary, sizes: Sizes) -> Asking[Tails]:
    """A noisy bisection, whose first round asks who holds anything."""
    grid, users = sizes.grid, len(allowance.setting.party_sizes)
    axes = (
        list(HOLDING_SHARES),
        list(STEEPNESS),
        list(LONG_SHARES),
        grid * 2 ** (-0.5 / CELLS_PER_DOUBLING),
    )
    share, steepness, long, median = (each.ravel() for each in np.meshgrid(*axes, indexing="ij"))
    unusual = 1 / (1 + (np.log2(grid / sizes.usual) / 5) ** 2) ** 2
    priors = np.ix_(
        *([*each.values()] for each in (HOLDING_SHARES, STEEPNESS, LONG_SHARES)), unusual
    )
    log_weights = np.log(math.prod(priors)).ravel()

    def above(thresholds: Floats) -> Floats:
        ratios = np.clip(thresholds / median[:, None], 1e-12, 1e12)
        bulk, tail = 1 / (1 + ratios ** steepness[:, None]), 1 / (1 + ratios**LONG_STEEPNESS)
        return share[:, None] * (bulk + long[:, None] * (tail - bulk))

    def place(beyond: float) -> Floats:
        of_long = np.maximum(long / beyond - 1, 0) ** (1 / LONG_STEEPNESS)
        return median * np.maximum((1 / beyond - 1) ** (1 / steepness), of_long)

    turns = (0, *[0.5] * _more_turns(sizes), *ASKED_BEYOND)
    rounds = np.array_split(turns, allowance.turns(len(turns))[0])
    weights = normalised(log_weights)
    for group, shares in zip(allowance.divide(len(rounds)), rounds, strict=True):
        likely = weights > NEGLIGIBLE * weights.max()
        # Several questions in one round spread over the places that are still in doubt.
        thresholds = [
            weighted_quantiles(place(wanted)[likely], weights[likely], [(at + 0.5) / len(shares)])[
                0
            ]
            if wanted
            else 0.0
            for at, wanted in enumerate(shares)
        ]
        counts = yield from ask_above(group, size, thresholds)
        log_weights = log_weights + counts.log_likelihood(above(counts.thresholds))
        weights = normalised(log_weights)
    lo, hi = weighted_quantiles(median, weights, [0.05, 0.95])
    kept = weights > NEGLIGIBLE * weights.max()
    grid = Sizes(sizes.least, sizes.usual, hi * 2 ** (FOLLOWED / CELLS_PER_DOUBLING / 2)).grid
    share, steepness, long, median, weights = (
        each[kept] for each in (share, steepness, long, median, weights)
    )
    beyond, unseen = (
        users * above(grid),
        LOCAL_UNSEEN * users / math.sqrt(max(allowance.information, 1)),
    )
    units = users * float(weights @ share)
    return Tails(grid, beyond, weights / weights.sum(), units, hi <= MEDIAN_DOUBT * lo, unseen)
