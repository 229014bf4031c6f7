"""`adaptive` under a local model: a pilot measures where the users lie, and the rest answer there.

The pilot first locates their centre, then probes both tails. It stops as soon as it has learnt
enough, and the users that it did not need join the rest.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.mechanisms import bit_signal
from dpcli.core.queries import Asking
from dpcli.core.steps import Summary
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.averages import local_average
from dpcli.estimators.fit import Fit, excess_from_shares
from dpcli.estimators.levels import level_variance
from dpcli.estimators.locate import Location, locate
from dpcli.estimators.tails import Tail, best_edges, fit_tail
from dpcli.estimators.thresholds import Tally, ask_above

# Below this n·tanh²(α/2) there is too little to learn from.
LEAST_INFORMATION = 60
# From this α on, the error of leaving users out of the last round would outweigh the noise. The
# pilot then spends only a part of its users' budget, and they answer again with the rest.
SECOND_ANSWER_ALPHA, PILOT_BUDGET_SHARE = 3.5, 0.3
# The most that the pilot may use.
PILOT_SHARE = 0.55

# A round of locating spends this times √information.
LOCATE_COST = 0.4
LOCATE_ROUNDS = 14
LOCATE_POINTS = [0.12, 0.35, 0.65, 0.88]
# The centre is located once its 90% interval is this many logistic spreads wide.
LOCATED = 2.5

PROBE_ROUNDS = 4
PROBE_SHARE = 0.04
# A round of probes is made if it should explain this many times the variance that it costs.
PROBE_WORTH = 1.0
# The share of the expected squared bias that enters the error bar.
BIAS_WEIGHT = 0.5
# A window wider than this share of the bounds gains too little to be worth its bias.
WIDEST_WINDOW = 0.85


@dataclass
class Pilot:
    """The users set aside for finding the window, and what they have said so far."""

    summary: Summary
    unasked: Allowance
    tally: Tally
    rounds: int = 0

    def ask(self, users: int, thresholds: list[float]) -> Asking[None]:
        group, self.unasked = self.unasked.take_parties(users)
        self.tally += yield from ask_above(group, self.summary, thresholds)
        self.rounds += 1


def adaptive_local(allowance: Allowance, summary: Summary, bounds: Bounds) -> Asking[Fit]:
    reserved, others = allowance.take(_pilot_share(allowance))
    asked_twice = allowance.alpha >= SECOND_ANSWER_ALPHA
    first, second = reserved.take_budget(PILOT_BUDGET_SHARE) if asked_twice else (reserved, None)
    pilot = Pilot(summary, first, Tally.empty())
    location = yield from _locate(pilot, allowance, bounds)
    window, squared_bias = yield from _choose_window(pilot, allowance, location, bounds)

    groups = [others, replace(pilot.unasked, budget=allowance.budget)]
    asked = replace(second or first, parties=np.setdiff1d(first.parties, groups[1].parties, True))
    found = yield from local_average([*groups, asked] if asked_twice else groups, summary, window)
    found = replace(found, variance=found.variance + BIAS_WEIGHT * squared_bias)

    last = allowance.units - (0 if asked_twice else asked.units)
    whole = window == bounds
    outcome = "found no window worth using" if whole else "located the window"
    steps = (
        f"{asked.describe()} {outcome} in {pilot.rounds} round{'s' * (pilot.rounds != 1)}",
        f"{last:,} answered {'over the whole bounds' if whole else 'inside it'}",
    )
    excess = excess_from_shares(found, window, bounds)
    return Fit("adaptive", found, bounds, None if whole else window, excess, steps)


def _round_size(allowance: Allowance, pilot_alpha: float) -> int:
    """Users in one round of locating."""
    users = LOCATE_COST * math.sqrt(allowance.units) / bit_signal(pilot_alpha)
    return max(round(users), 2 * len(LOCATE_POINTS))


def _pilot_share(allowance: Allowance) -> float:
    locating = LOCATE_ROUNDS * _round_size(allowance, min(allowance.alpha, 1)) / allowance.units
    return min(locating + PROBE_ROUNDS * PROBE_SHARE, PILOT_SHARE)


def _locate(pilot: Pilot, allowance: Allowance, bounds: Bounds) -> Asking[Location]:
    users = _round_size(allowance, pilot.unasked.alpha)
    location = locate(pilot.tally, bounds)
    while (
        location.doubt > LOCATED and pilot.rounds < LOCATE_ROUNDS and pilot.unasked.units >= users
    ):
        yield from pilot.ask(users, _inside(location.predictive(LOCATE_POINTS), bounds))
        location = locate(pilot.tally, bounds)
    return location


def _inside(thresholds: np.ndarray, bounds: Bounds) -> list[float]:
    """A threshold beyond the bounds has a known answer, so it moves to just inside them."""
    margin = float(np.ptp(np.clip(thresholds, *bounds))) / 50
    return np.clip(thresholds, bounds.lo + margin, bounds.hi - margin).tolist()


def _choose_window(
    pilot: Pilot, allowance: Allowance, location: Location, bounds: Bounds
) -> Asking[tuple[Bounds, float]]:
    """The window, and the squared bias that it is expected to have."""
    centre = location.centre
    noise = level_variance(allowance.budget) / 4 / (allowance.units * (1 - PILOT_SHARE / 2))
    users = max(round(PROBE_SHARE * allowance.units), 2)
    probe_variance = 1 / (4 * users * bit_signal(pilot.unasked.alpha) ** 2)
    for probes_left in reversed(range(PROBE_ROUNDS + 1)):
        lower, upper = _tails(pilot.tally, location, bounds)
        low, high, squared_bias = best_edges(lower, upper, noise)
        window = bounds.narrowed(centre - lower.distances[low], centre + upper.distances[high])
        probes = [
            (centre + side * distance, explained)
            for side, tail, edge in ((-1, lower, low), (1, upper, high))
            for distance, explained in [
                tail.best_probe(min(edge, len(tail.distances) - 8), probe_variance)
            ]
        ]
        price = PROBE_WORTH * PROBE_SHARE * (noise * window.width**2 + squared_bias)
        thresholds = [threshold for threshold, explained in probes if explained > price]
        if not probes_left or not thresholds or pilot.unasked.units < users:
            break
        yield from pilot.ask(users, thresholds)
    if window.width > WIDEST_WINDOW * bounds.width:
        return bounds, 0.0
    return window, squared_bias


def _tails(tally: Tally, location: Location, bounds: Bounds) -> tuple[Tail, Tail]:
    centre, spread = location.centre, location.spread
    return (
        fit_tail(tally.beyond(centre, -1), spread, centre - bounds.lo),
        fit_tail(tally.beyond(centre, 1), spread, bounds.hi - centre),
    )
