"""Finding a small ball that holds most units' vectors, under any private model.

The search measures how far the units lie from a centre, moves the centre to their mean inside that
distance, and repeats while the move pays for itself. Last, it probes the tail to set the radius.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.distances import Distances, probe, survey
from dpcli.estimators.primitives.vector_averages import Ball, ball_averages, noise_of
from dpcli.privacy.steps.basic import Norm
from dpcli.privacy.steps.step import Summary

MOST_MOVES = 6
# A move is made inside the radius that holds this share of the units.
MOVE_HOLDS = 0.75
# Several small moves cost less than a large one, so a move aims at this part of its radius.
MOVE_SHRINKS_TO = 0.22
LEAST_MOVE_SHARE = 0.015
# Clipping leaves about this part of a move undone.
MOVE_SHORTFALL = 0.1
# Before the first move, the part of the squared distance that is put down to a wrong centre.
FIRST_OFFSET = 0.8
# The first survey looks for a median down to this part of the greatest distance.
SMALLEST_MEDIAN = 2.0**-11

# Under a limit on rounds, a survey takes one of each so many that are left.
ROUNDS_PER_SURVEY = 5

PROBES = 2
# A ball has a bias and a wider worst case, so it must cut the squared error to this part.
CLEAR_GAIN = 0.75
# Unless a ball was asked for, one survey may take this part of what a search may spend on trial.
AUTO_SURVEY = 0.35


@dataclass(frozen=True)
class Costs:
    """Shares of the allowance. Noise grows faster with a share of α than with a share of users."""

    power: int  # a variance grows as 1/share^power
    survey_information: float  # the least that a survey needs
    least_survey: float
    probe: float
    # The most that a search may spend while the ball shows no gain, and once it does.
    on_trial: float
    in_all: float
    rounds: Rounds  # with the mean that follows


LOCAL_COSTS = Costs(1, 24, 0.01, 0.035, 0.36, 0.6, Rounds(4, 12))
TRUSTED_COSTS = Costs(2, 400, 0.03, 0.03, 0.2, 0.45, Rounds(3, 8))


@dataclass(frozen=True)
class Search:
    """A search under way."""

    summary: Summary
    whole: Ball  # holds every unit
    rival: float  # the variance in a coordinate if the whole allowance went on a mean with no ball
    start: Allowance
    rest: Allowance
    centre: Floats
    offset: float | None = None  # the squared distance expected from the centre to the mean
    moves: int = 0

    @property
    def costs(self) -> Costs:
        return costs_of(self.start)

    @property
    def left(self) -> float:
        """The share of the allowance that is not yet spent."""
        return self.rest.units / self.start.units * self.rest.alpha / self.start.alpha

    @property
    def noise(self) -> float:
        """The squared ℓ₂ error of a mean in a ball of radius 1, from all that is left."""
        return self.whole.width * noise_of(self.rest, self.whole.width, "l2")

    @property
    def greatest(self) -> float:
        return self.whole.radius + float(np.linalg.norm(self.centre - self.whole.centre))

    def take(self, share: float) -> tuple[Allowance, "Search"]:
        """This share of the starting allowance, and the search without it."""
        taken, rest = self.rest.take(min(share / self.left, 0.5))
        return taken, replace(self, rest=rest)

    def gains(self, squared_error: float) -> bool:
        """Whether that clearly beats the error of spending what is left without a ball."""
        without = self.whole.width * self.rival / self.left**self.costs.power
        return squared_error < CLEAR_GAIN * without


def costs_of(allowance: Allowance) -> Costs:
    return LOCAL_COSTS if allowance.model.is_local else TRUSTED_COSTS


def share_for(allowance: Allowance, information: float) -> float:
    """The share of `allowance` that has this much information."""
    return (information / max(allowance.information, 1e-30)) ** (1 / costs_of(allowance).power)


def survey_share(allowance: Allowance) -> float:
    costs = costs_of(allowance)
    needed = max(costs.survey_information, 1.2 * math.sqrt(allowance.information))
    return max(share_for(allowance, needed), costs.least_survey)


def can_shrink(allowance: Allowance, eager: bool = False) -> bool:
    """Whether looking for a ball is worth its cost. Depends on public numbers alone."""
    costs = costs_of(allowance)
    affordable = survey_share(allowance) <= costs.on_trial * (1 if eager else AUTO_SURVEY)
    return affordable and allowance.rounds >= costs.rounds.least


def find_centre(search: Search) -> Asking[tuple[Search, Distances]]:
    """Move the centre for as long as that pays. Also gives the units' distances from it."""
    if search.offset is None and not search.start.model.is_local:
        # A first mean costs a curator less than a first survey.
        share = min(_share_to_shrink(search), search.costs.on_trial / 2)
        search = yield from _move(search, share, search.whole.radius)
    search, distances = yield from measure(search)
    while _can_move(search) and (share := _share_worth_moving(search, distances)):
        radius = distances.holding(MOVE_HOLDS)
        search = yield from _move(search, share, radius)
        search, distances = yield from measure(search, 1.5 * radius)
    return search, distances


def _can_move(search: Search) -> bool:
    """A move and its survey take two rounds, and must leave one for the mean."""
    return search.moves < MOST_MOVES and search.rest.rounds > 2


def find_radius(search: Search, distances: Distances) -> Asking[tuple[Search, Ball | None, float]]:
    """The ball, if there is one worth using, and the squared ℓ₂ bias that it is expected to add."""
    offset = math.inf if search.offset is None else math.sqrt(search.offset)
    for _ in range(int(min(PROBES, search.rest.rounds - 1))):
        radius, _ = distances.best_radius(search.noise, offset)
        hoped_for = min(radius, 1.5 * distances.holding(MOVE_HOLDS))
        if not search.gains(search.noise * hoped_for**2):
            return search, None, 0.0
        group, search = search.take(search.costs.probe)
        distances = yield from probe(group, distances, radius)
    radius, squared_bias = distances.best_radius(search.noise, offset)
    if not search.gains(search.noise * radius**2 + squared_bias):
        return search, None, 0.0
    return search, Ball(search.centre, radius), squared_bias


def measure(search: Search, most: float = math.inf) -> Asking[tuple[Search, Distances]]:
    """Survey the distances from the centre, whose median is at most `most`."""
    group, search = search.take(survey_share(search.start))
    if group.rounds < math.inf:
        group = group.before(group.rounds - max(group.rounds // ROUNDS_PER_SURVEY, 1))
    most = min(most, search.greatest)
    # The units cannot lie much nearer to the centre than their mean does.
    least = min(max(math.sqrt(search.offset or 0) / 3, SMALLEST_MEDIAN * most), most / 4)
    distance = (*search.summary, Ball(search.centre, 1.0).onto_unit_ball, Norm())
    return search, (yield from survey(group, distance, least, most, search.greatest))


def _move(search: Search, share: float, radius: float) -> Asking[Search]:
    group, search = search.take(share)
    found = yield from ball_averages(group, search.summary, Ball(search.centre, radius))
    step, noise = found.values - search.centre, float(found.variances.sum())
    length = float(step @ step)
    # As James and Stein would: a step that is mostly noise is taken only in part. And the mean
    # inside a ball cannot lie outside it.
    trust = min(
        max(1 - noise / (length + noise / len(step)), 0.2), radius / math.sqrt(length + noise)
    )
    offset = min(noise * max(trust, 0.5), radius**2) + MOVE_SHORTFALL**2 * trust**2 * length
    return replace(
        search, centre=search.centre + trust * step, offset=offset, moves=search.moves + 1
    )


def _share_to_shrink(search: Search) -> float:
    needed = (search.noise / MOVE_SHRINKS_TO**2) ** (1 / search.costs.power)
    return max(search.left * needed, LEAST_MOVE_SHARE)


def _share_worth_moving(search: Search, distances: Distances) -> float:
    """The share for a move that should lessen the final error the most; 0 if none would."""
    costs, radius = search.costs, distances.holding(MOVE_HOLDS)
    offset = FIRST_OFFSET if search.offset is None else min(search.offset / radius**2, 1)
    limit = costs.in_all if search.gains(search.noise * (1.5 * radius) ** 2) else costs.on_trial
    resurvey = survey_share(search.start)
    most = min(_share_to_shrink(search), limit - (1 - search.left) - resurvey)
    if most < LEAST_MOVE_SHARE:
        return 0.0
    shares = np.geomspace(LEAST_MOVE_SHARE, most, 12)
    noises = search.noise * (search.left / shares) ** costs.power
    squared_radii = 1 - offset + offset * noises / (offset + noises)
    errors = squared_radii * (search.left / (search.left - shares - resurvey)) ** costs.power
    return float(shares[np.argmin(errors)]) if errors.min() < 0.97 else 0.0
