"""The average of one number over the units, clipped to a window, under any trust model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.mechanisms import ExactMoments, quietest_sum
from dpcli.core.models import Model
from dpcli.core.queries import Asking, together
from dpcli.core.steps import Summary
from dpcli.core.steps.basic import onto_unit_range
from dpcli.estimators.allowance import Allowance
from dpcli.estimators.intervals import LAPLACE_95, NORMAL_95, student_95
from dpcli.estimators.levels import Levels, ask_levels

# Thresholds in this outer share of a window show how many users may lie beyond its edge.
EDGE_SHARE = 0.2


@dataclass(frozen=True)
class Average:
    value: float  # unbiased, so it may lie outside the window
    variance: float
    reach: float = NORMAL_95  # standard errors in half of a 95% interval
    # Upper confidence limits on the shares of units beyond the window's lower and upper edge.
    outside: tuple[float, float] = (1.0, 1.0)

    @property
    def margin(self) -> float:
        return self.reach * math.sqrt(self.variance)


def average(allowance: Allowance, summary: Summary, window: Bounds) -> Asking[Average]:
    """Spend all of `allowance` on the average of `summary`, one number a unit."""
    if allowance.model == Model.NONE:
        return (yield from exact_average(allowance, summary))
    if allowance.model.is_local:
        return (yield from local_average([allowance], summary, window))
    mechanism = quietest_sum(allowance.budget)
    (report,) = yield [allowance.query((*summary, onto_unit_range(window)), mechanism)]
    if not len(report.parties):
        return _unknown(window)
    units, sites = allowance.units_at(report.parties), len(report.parties)
    mean = report.values.sum(dtype=float) / mechanism.grid / units
    variance = sites * mechanism.variance / units**2 + 1 / (12 * mechanism.grid**2)
    # Laplace noise has longer tails than normal noise; a sum over many sites loses them.
    reach = NORMAL_95 + (0 if mechanism.budget.delta else (LAPLACE_95 - NORMAL_95) / sites)
    half = window.width / 2
    return Average(window.centre + half * mean, half**2 * variance, reach)


def exact_average(allowance: Allowance, summary: Summary) -> Asking[Average]:
    """Without privacy: the mean, with its ordinary sampling variance."""
    (report,) = yield [allowance.query(summary, ExactMoments())]
    mean, variance = map(float, report.values[0])
    return Average(mean, variance / allowance.units, student_95(allowance.units - 1), (0, 0))


def local_average(groups: Sequence[Allowance], summary: Summary, window: Bounds) -> Asking[Average]:
    """One average from disjoint groups of users, whose budgets may differ."""
    scaled = (*summary, onto_unit_range(window))
    asked = yield from together([ask_levels(each, scaled) for each in groups if each.units])
    answered = [levels for levels in asked if len(levels.parties)]
    if not answered:
        return _unknown(window)
    numbers = np.concatenate([levels.unbiased() for levels in answered])
    mean, users = float(numbers.mean()), len(numbers)
    noise = sum(len(levels.parties) * levels.noise_variance() for levels in answered) / users
    # Those who answered stand in for the others, which adds an error of sampling.
    among_users = min(max(float(numbers.var()) - noise, 0), max(1 - mean**2, 0))
    unasked = 1 - users / len(groups[0].setting.party_sizes)
    half = window.width / 2
    return Average(
        window.centre + half * mean,
        half**2 * (noise + unasked * among_users) / users,
        outside=_outside(max(answered, key=lambda levels: len(levels.parties))),
    )


def _outside(levels: Levels) -> tuple[float, float]:
    """A user beyond an edge always rounds to that edge's level, whatever its dither.

    So that level's share bounds theirs, most tightly where the dither seldom rounds towards it.
    """
    top = levels.mechanism.symbols - 1
    return (
        _share_at_most(levels, levels.symbols[levels.dithers > 1 - EDGE_SHARE] == 0),
        _share_at_most(levels, levels.symbols[levels.dithers < EDGE_SHARE] == top),
    )


def _share_at_most(levels: Levels, hits: np.ndarray) -> float:
    # Agresti and Coull's limit, which stays honest for few answers and for no hits.
    count = len(hits) + NORMAL_95**2
    sent = (np.count_nonzero(hits) + NORMAL_95**2 / 2) / count
    error = NORMAL_95 * math.sqrt(sent * (1 - sent) / count)
    truthful = levels.mechanism.truthful
    by_chance = (1 - truthful) / levels.mechanism.symbols
    return min(1.0, (max(sent - by_chance, 0) + error) / truthful) if len(hits) else 1.0


def _unknown(window: Bounds) -> Average:
    """Nobody answered."""
    return Average(window.centre, (window.width / 2) ** 2)
