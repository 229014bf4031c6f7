"""`adaptive` under a local model: a pilot measures where the users lie, and the rest answer there.

The pilot first locates their centre, then probes both tails. It stops as soon as it has learnt
enough, and the users that it did not need join the rest.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.notes import Stage
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import local_average
from dpcli.estimators.primitives.fit import Fit, excess_from_shares
from dpcli.estimators.primitives.levels import level_variance
from dpcli.estimators.primitives.locate import Location, locate
from dpcli.estimators.primitives.shared_value import mostly_at, usual_value_near
from dpcli.estimators.primitives.threshold_questions import ThresholdCounts, ask_above
from dpcli.estimators.scalar.tails import Prices, Proposal, propose
from dpcli.privacy.mechanisms.randomised_response import bit_signal
from dpcli.privacy.steps.step import Summary

# Below this n·tanh²(α/2) there is too little to learn from.
LEAST_INFORMATION = 60
# From this α on, the error of leaving users out of the last round would outweigh the noise. The
# pilot then spends only a part of its users' budget, and they answer again with the rest.
SECOND_ANSWER_ALPHA, PILOT_ALPHA = 5.5, 1.2
# The most that the pilot may use.
PILOT_SHARE = 0.7

# A round of locating spends this times √information.
LOCATE_COST = 0.7
# A round has a threshold for each so much information, within these limits: more thresholds
# narrow the search faster, but only if each gets a clear answer.
INFORMATION_PER_THRESHOLD, THRESHOLDS = 7, (2, 4)
# The usual number of rounds, by their thresholds.
USUAL_ROUNDS, MOST_ROUNDS = {2: 8, 3: 7, 4: 7}, 14
# A range search has done the work of the first rounds.
ROUNDS_AFTER_SEARCH = 6
# Locating stops sooner once the spread is clearly above this share of the bounds.
LEAST_ROUNDS, WIDE_SPREAD = 5, 0.13
# Locating goes on past the usual rounds while the centre is in doubt by this many spreads.
LOCATED = 4.0
# Under a limit on rounds, locating spends the users of so many usual ones in at most so many, with
# up to so many thresholds in each. Of each so many rounds, one is left for probes.
BRIEF_COST, BRIEF_ROUNDS, MOST_THRESHOLDS, ROUNDS_PER_PROBE = 10, 7, 12, 4

PROBE_ROUNDS, PROBE_SHARE = 3, 0.06
# A round of probes is made if it should explain this many times the variance that it costs.
PROBE_WORTH = 0.5
# From this α on, locating alone shows clearly enough that no window is worth using.
CLEAR_ALPHA = 3
# An answer's variance at α = 1, as a share of that of a bare randomised bit.
BIT_NOISE = 0.86
# At a large α the last round is far finer than the pilot's bits, so a tail that the pilot cannot
# see would dominate the error. The window is widened by the ratio of their variances to this power.
MARGIN_POWER = 0.2
# A window wider than this share of the bounds gains too little to be worth its bias.
WIDEST_WINDOW = 0.7
# The pilot's own idea of the mean rests on a model, so its variance is taken this many times over.
PILOT_DISTRUST = 2.0
# The share of the expected squared bias that enters the error bar.
BIAS_WEIGHT = 0.5
# The interval allows for a cut on a side of the estimate that has over this share of the window:
SHORT_SIDE = 0.46
# this many margins, times the share by which it is longer.
CUT_PER_SHARE = 6.0


@dataclass
class Pilot:
    """The users set aside for finding the window, and what they have said so far."""

    summary: Summary
    unasked: Allowance
    counts: ThresholdCounts
    rounds: int = 0

    def next_group(self, users: int) -> Allowance:
        group, self.unasked = self.unasked.take_parties(users)
        self.rounds += 1
        return group

    def ask(self, users: int, thresholds: list[float]) -> Asking[None]:
        self.counts += yield from ask_above(self.next_group(users), self.summary, thresholds)


def adaptive_local(
    allowance: Allowance, summary: Summary, bounds: Bounds, likely: Bounds | None = None
) -> Asking[Fit]:
    reserved, others = allowance.take(_pilot_share(allowance))
    asked_twice = allowance.alpha >= SECOND_ANSWER_ALPHA
    first, second = reserved, None
    if asked_twice:
        first, second = reserved.take_budget(PILOT_ALPHA / allowance.alpha)
    pilot = Pilot(summary, first, ThresholdCounts.empty())
    locating = _locate_briefly if allowance.rounds < MOST_ROUNDS + PROBE_ROUNDS + 2 else _locate
    location, tied = yield from locating(pilot, allowance, bounds, likely)
    locating_share = 1 - (others.units + pilot.unasked.units) / allowance.units
    if tied is None:
        tied = yield from _mostly_one_value(pilot, allowance, location, bounds)
    proposal = None if tied else (yield from _probe(pilot, allowance, location, bounds))
    window = None if proposal is None else proposal.window

    groups = [others, replace(pilot.unasked, budget=allowance.budget)]
    asked = (second or first).without(pilot.unasked)
    groups += [asked] if asked_twice else []
    found = yield from local_average(groups, summary, window or bounds)

    outcome = "located the window" if window else "found no window worth using"
    where = "inside it" if window else "over the whole bounds"
    steps = (
        asked.stage(f"{outcome} in {pilot.rounds} round{'s' * (pilot.rounds != 1)}"),
        Stage(f"answered {where}", sum(group.units for group in groups)),
    )
    excess = excess_from_shares(found, window or bounds, bounds)
    fit = Fit("adaptive", found, bounds, window, excess, steps)
    return fit if proposal is None else with_cut(_with_pilot(fit, proposal, locating_share))


def _round_size(allowance: Allowance, pilot_alpha: float) -> int:
    """Users in one round of locating."""
    signal = bit_signal(pilot_alpha) * allowance.setting.usable.share
    users = LOCATE_COST * math.sqrt(allowance.units) / signal
    return max(round(users), 2 * max(THRESHOLDS))


def _pilot_share(allowance: Allowance) -> float:
    locating = MOST_ROUNDS * _round_size(allowance, min(allowance.alpha, 1)) / allowance.units
    return min(locating + PROBE_ROUNDS * PROBE_SHARE, PILOT_SHARE)


def _locate(
    pilot: Pilot, allowance: Allowance, bounds: Bounds, likely: Bounds | None
) -> Asking[tuple[Location, None]]:
    users = _round_size(allowance, pilot.unasked.alpha)
    information = users * pilot.unasked.bit_signal**2
    count = int(np.clip(round(information / INFORMATION_PER_THRESHOLD), *THRESHOLDS))
    usual = USUAL_ROUNDS[count] if likely is None else ROUNDS_AFTER_SEARCH
    location = locate(pilot.counts, bounds, likely)
    # One more group is kept for the question that may follow.
    while pilot.rounds < MOST_ROUNDS and pilot.unasked.units >= 2 * users:
        yield from pilot.ask(users, location.questions(count, bounds))
        location = locate(pilot.counts, bounds, likely)
        located = pilot.rounds >= usual and location.doubt < LOCATED
        wide = pilot.rounds >= LEAST_ROUNDS and location.least_spread > WIDE_SPREAD * bounds.width
        if located or wide:
            break
    return location, None


def _locate_briefly(
    pilot: Pilot, allowance: Allowance, bounds: Bounds, likely: Bounds | None
) -> Asking[tuple[Location, bool]]:
    """The usual users in fewer rounds. The last also asks whether most share one value."""
    spare = int(allowance.rounds) - 1
    rounds = min(spare - min(spare // ROUNDS_PER_PROBE, PROBE_ROUNDS), BRIEF_ROUNDS)
    usual = _round_size(allowance, pilot.unasked.alpha)
    users = min(BRIEF_COST * usual, pilot.unasked.units - usual) // rounds
    information = users * pilot.unasked.bit_signal**2
    count = int(np.clip(round(information / INFORMATION_PER_THRESHOLD), 3, MOST_THRESHOLDS))
    location = locate(pilot.counts, bounds, likely)
    for _ in range(rounds - 1):
        yield from pilot.ask(users, location.questions(count, bounds))
        location = locate(pilot.counts, bounds, likely)
    check, pilot.unasked = pilot.unasked.take_parties(usual)
    value = usual_value_near(location.centre, math.inf, bounds) or 0.0
    last: list[Asking[Any]] = [
        pilot.ask(users, location.questions(count, bounds)),
        mostly_at(check, pilot.summary, value, bounds.width),
    ]
    _, tied = yield from together(last)
    location = locate(pilot.counts, bounds, likely)
    lo, hi = location.predictive([0.1, 0.9])
    return location, tied and abs(value - location.centre) <= hi - lo


def _mostly_one_value(
    pilot: Pilot, allowance: Allowance, location: Location, bounds: Bounds
) -> Asking[bool]:
    lo, hi = location.predictive([0.1, 0.9])
    value = usual_value_near(location.centre, hi - lo, bounds)
    if value is None:
        return False
    group = pilot.next_group(_round_size(allowance, pilot.unasked.alpha))
    return (yield from mostly_at(group, pilot.summary, value, bounds.width))


def _probe(
    pilot: Pilot, allowance: Allowance, location: Location, bounds: Bounds
) -> Asking[Proposal | None]:
    """The window to use, if any is worth it."""
    users = max(round(PROBE_SHARE * allowance.units), 2)
    bit_variance = 1 / bit_signal(allowance.alpha) ** 2
    prices = Prices(
        window=BIT_NOISE / allowance.bit_signal**2 / (4 * allowance.units * (1 - PILOT_SHARE / 2)),
        probe=1 / (4 * users * pilot.unasked.bit_signal**2),
        margin=max(BIT_NOISE * bit_variance / level_variance(allowance.budget), 1) ** MARGIN_POWER,
    )
    proposal = propose(pilot.counts, location, bounds, prices)
    clear = allowance.alpha >= CLEAR_ALPHA or 2 * location.least_spread > WIDE_SPREAD * bounds.width
    for turn in range(PROBE_ROUNDS):
        risk = prices.window * (proposal.window.width / prices.margin) ** 2 + proposal.squared_bias
        worth = PROBE_WORTH * PROBE_SHARE * risk
        thresholds = [at for at, explained in proposal.probes.items() if explained > worth]
        wide = proposal.window.width >= WIDEST_WINDOW * bounds.width
        settled = wide and (turn > 0 or clear)
        if settled or not thresholds or pilot.unasked.units < users or allowance.rounds < 2:
            break
        yield from pilot.ask(users, thresholds)
        proposal = propose(pilot.counts, location, bounds, prices)
    return None if proposal.window.width >= WIDEST_WINDOW * bounds.width else proposal


def _with_pilot(fit: Fit, proposal: Proposal, most_weight: float) -> Fit:
    """Combine by inverse variance. The cap keeps a wrong model's bias below the noise at any n."""
    last = fit.average
    distrusted = PILOT_DISTRUST * proposal.mean_variance
    weight = min(last.variance / (last.variance + distrusted), most_weight)
    variance = (1 - weight) ** 2 * last.variance + weight**2 * proposal.mean_variance
    shift = weight * (proposal.mean - last.value)
    both = replace(
        last, value=last.value + shift, variance=variance + BIAS_WEIGHT * proposal.squared_bias
    )
    # The worst case rests on the last round alone, which needs no model.
    lost = last.margin - both.margin
    excess = (min(fit.excess[0] - shift - lost, 0), max(fit.excess[1] - shift + lost, 0))
    return replace(fit, average=both, excess=excess)


def with_cut(fit: Fit) -> Fit:
    """Widen the interval towards a long tail.

    An edge lies where its bias is about as large as the noise, if the tail is no longer than it
    looked. Real tails are, and most where they made the window lopsided.
    """
    assert fit.window
    window, value = fit.window, fit.window.clip(fit.average.value)
    below, above = (
        CUT_PER_SHARE
        * max(abs(edge - value) / window.width - SHORT_SIDE, 0)
        * math.sqrt(min(abs(end - edge) / window.width, 1))
        * fit.average.margin
        for edge, end in zip(window, fit.bounds, strict=True)
    )
    return replace(fit, cut=(below, above))
