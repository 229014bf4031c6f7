"""The average of one number over the units, clipped to a window, under any trust model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from dpcli.core.bounds import Bounds
from dpcli.core.models import Model
from dpcli.core.moments import Moments
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.exact import exact_moments
from dpcli.estimators.primitives.intervals import NORMAL_95, student_95
from dpcli.estimators.primitives.levels import Levels, ask_levels
from dpcli.estimators.primitives.noisy_means import mean_of_sums
from dpcli.privacy.steps.basic import onto_unit_range
from dpcli.privacy.steps.step import Summary


@dataclass(frozen=True)
class Average:
    value: float  # unbiased, so it may lie outside the window
    variance: float
    reach: float = NORMAL_95  # standard errors in half of a 95% interval
    # Upper confidence limits on the shares of units beyond the window's lower and upper edge.
    outside: tuple[float, float] = (1.0, 1.0)
    at_edges: tuple[float, ...] = (0.0, 0.0)  # lower limits on the shares near or beyond them
    units: float = 1  # that it is the average of, as far as that is known

    @property
    def margin(self) -> float:
        return self.reach * math.sqrt(self.variance)


def average(allowance: Allowance, summary: Summary, window: Bounds) -> Asking[Average]:
    """Spend all of `allowance` on the average of `summary`, one number a unit."""
    if allowance.model == Model.NONE:
        return (yield from exact_averages(allowance, summary))[0]
    if allowance.model.is_local:
        return (yield from local_average([allowance], summary, window))
    scaled, mechanism = (*summary, onto_unit_range(window)), allowance.noisy_sum()
    found = yield from mean_of_sums(allowance, scaled, mechanism, rounding=1 / 12)
    if found.unanswered:
        return _unknown(window)
    mean, variance, half = found.values.item(), found.variances.item(), window.width / 2
    value, units = window.centre + half * mean, found.units.item()
    return Average(value, half**2 * variance, found.reach, units=units)


def exact_averages(allowance: Allowance, summary: Summary) -> Asking[list[Average]]:
    """Without privacy: each number's mean, with its ordinary sampling variance."""
    means, variances = yield from exact_moments(allowance, summary)
    reach, variances = student_95(allowance.units - 1), variances / allowance.units
    return [
        Average(mean, variance, reach, (0, 0))
        for mean, variance in zip(means.tolist(), variances.tolist(), strict=True)
    ]


def local_average(groups: Sequence[Allowance], summary: Summary, window: Bounds) -> Asking[Average]:
    """One average from disjoint groups of users, whose budgets may differ."""
    scaled = (*summary, onto_unit_range(window))
    asked = yield from together([ask_levels(each, scaled) for each in groups if each.units])
    answered = [levels for levels in asked if levels is not None]
    if not answered:
        return _unknown(window)
    numbers = reduce(Moments.joined, (levels.unbiased for levels in answered))
    mean, users = float(numbers.mean), numbers.size
    noise = sum(levels.unbiased.size * levels.noise_variance() for levels in answered) / users
    # Those who answered stand in for the others, which adds an error of sampling.
    among_users = min(max(float(numbers.squares) / users - noise, 0), max(1 - mean**2, 0))
    unasked = 1 - users / len(groups[0].setting.party_sizes)
    half, of_share = window.width / 2, min(mean**2, 1) * groups[0].setting.usable.error
    edges = _at_edges(max(answered, key=lambda levels: levels.unbiased.size))
    below, above = (min(share + error, 1) for share, error in edges)
    return Average(
        window.centre + half * mean,
        half**2 * ((noise + unasked * among_users) / users + of_share),
        outside=(below, above),
        at_edges=tuple(share - error for share, error in edges),
        units=len(groups[0].setting.party_sizes) * groups[0].setting.usable.share,
    )


def _at_edges(levels: Levels) -> tuple[tuple[float, float], ...]:
    """A user beyond an edge always rounds to that edge's level, whatever its dither.

    So that level's share bounds theirs, most tightly where the dither seldom rounds towards it.
    """
    return tuple(_share(levels, asked, hits) for asked, hits in levels.edges.tolist())


def _share(levels: Levels, asked: int, hits: int) -> tuple[float, float]:
    """With Agresti and Coull's margin, which stays honest for few answers and for no hits."""
    count = asked + NORMAL_95**2
    sent = (hits + NORMAL_95**2 / 2) / count
    error = NORMAL_95 * math.sqrt(sent * (1 - sent) / count)
    truthful = levels.signal
    by_chance = (1 - truthful) / levels.mechanism.symbols
    return (max(sent - by_chance, 0) / truthful, error / truthful) if asked else (0, 1)


def _unknown(window: Bounds) -> Average:
    """Nobody answered."""
    return Average(window.centre, (window.width / 2) ** 2)
