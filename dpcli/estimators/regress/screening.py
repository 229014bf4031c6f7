"""Which features go with the residuals: from sums over the sites, or from each site's vote."""

import math

import numpy as np

from dpcli.core.budget import Budget
from dpcli.core.queries import Asking
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.selection import top_k
from dpcli.estimators.primitives.sums import Shape, noisy_sum, site_sums, sum_error
from dpcli.privacy.mechanisms.select_largest import SelectLargest
from dpcli.privacy.steps.basic import Rescale
from dpcli.privacy.steps.step import Summary

# A feature's votes are clearly more than chance at this many standard deviations.
CLEAR_VOTES = 3.5
# What clipping to [-1, 1] leaves of a normal number's leaning.
KEPT_BY_CLIPPING = 0.7


def least_visible(allowance: Allowance, features: int, count: int) -> float:
    """The least mean leaning that a screening with all of `allowance` would find."""
    return min(_by_sums(allowance, features), _by_votes(allowance, features, count))


def screen(
    allowance: Allowance,
    leanings: Summary,
    features: int,
    count: int,
    least: int,
    target: int | None,
) -> Asking[list[int]]:
    """From `least` to `count` features, as many as clearly lean; then the target's own."""
    if _by_votes(allowance, features, count) < _by_sums(allowance, features):
        strengths, own = yield from _votes(allowance, leanings, features, count, target)
    else:
        strengths, own = yield from _sums(allowance, leanings, features, count, target)
    return [*top_k(strengths, int(np.clip(np.sum(strengths > 1), least, count))).tolist(), *own]


def _by_sums(allowance: Allowance, features: int) -> float:
    noise, _, _ = quieter_ball(allowance, features)
    return noise * (math.sqrt(2 * math.log(features)) + 1)


def _by_votes(allowance: Allowance, features: int, count: int) -> float:
    sizes = allowance.setting.party_sizes[allowance.sites].astype(float)
    # A site picks a feature e times as often for each `scale` of its mean leaning.
    scale = 4 * count / allowance.alpha / float(np.average(sizes, weights=sizes))
    voters = float(sizes.sum() ** 2 / np.sum(sizes**2))
    return scale * (max(math.log(features / voters), 1) + 2) / KEPT_BY_CLIPPING


def quieter_ball(allowance: Allowance, width: int) -> tuple[float, Shape, float]:
    """For numbers with a mean square of 1: the noise in each one's mean, a shape and its radius."""
    # The mechanism clips the few vectors that are more even than normal numbers would be.
    balls: dict[Shape, float] = {"l1": 0.8 * width, "l2": math.sqrt(width)}
    return min(
        (sum_error(allowance, width, shape) * radius / allowance.units, shape, radius)
        for shape, radius in balls.items()
    )


def _votes(
    allowance: Allowance, leanings: Summary, features: int, count: int, target: int | None
) -> Asking[tuple[Floats, list[int]]]:
    """Each feature's strength, which is above 1 where it is clear, and the target's picks."""
    mechanism = SelectLargest(Budget(allowance.budget.alpha), features, count)
    (report,) = yield [allowance.query(leanings, mechanism)]
    votes = np.zeros(features)
    if not len(report.parties):
        return votes, []
    sizes, chance = allowance.setting.party_sizes[report.parties].astype(float), count / features
    # Earlier picks count for a little more, which settles ties.
    np.add.at(votes, report.values, sizes[:, None] * (1 - np.arange(count) / (10 * count)))
    by_chance = chance * sizes.sum() + CLEAR_VOTES * math.sqrt(chance * np.sum(sizes**2))
    own = report.values[report.parties == target].ravel().tolist()
    return votes / min(by_chance, sizes.sum() / 2), own


def _sums(
    allowance: Allowance, leanings: Summary, features: int, count: int, target: int | None
) -> Asking[tuple[Floats, list[int]]]:
    """Each feature's strength, which is above 1 where it is clear, and the target's clear ones."""
    _, shape, radius = quieter_ball(allowance, features)
    summary, clear = (*leanings, Rescale((0.0,), (float(radius),))), 2 * math.log(features)
    if target is None:
        total = yield from noisy_sum(allowance, summary, features, shape)
        return total.values**2 / total.variances / clear, []
    found = yield from site_sums(allowance, summary, features, shape)
    errors = found.values / np.sqrt(found.variances)
    # Sites unlike the target may lean the other way, so squares count beside the plain sum.
    weights = (found.counts / np.sqrt(found.variances))[:, 0]
    by_sum = (weights @ errors) ** 2 / (weights @ weights)
    by_squares = weights**2 @ (errors**2 - 1) / math.sqrt(np.sum(weights**4))
    own = errors[np.searchsorted(allowance.sites, target)] ** 2
    standing_out = top_k(own, min(int(np.sum(own > clear)), count))
    return (by_sum + by_squares) / clear, standing_out.tolist()
