"""The average of several numbers a unit in one round, clipped to a box or a ball."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.budget import Budget
from dpcli.core.public_random import child_seed
from dpcli.core.queries import Asking, Report, together
from dpcli.core.spans import even_cuts
from dpcli.core.threads import in_threads
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, average
from dpcli.estimators.primitives.intervals import NORMAL_95
from dpcli.estimators.primitives.levels import level_variance
from dpcli.estimators.primitives.noisy_means import mean_of_sums
from dpcli.privacy.clipping import Shape
from dpcli.privacy.mechanisms.randomised_response import RandomisedResponse
from dpcli.privacy.steps.basic import Columns, Rescale
from dpcli.privacy.steps.step import Summary
from dpcli.privacy.steps.vectors import ProjectionSigns, directions

UNIT_RANGE = Bounds(-1.0, 1.0)
# The variance among users that is expected of a column in [-1, 1]. It weighs the sampling error
# of asking each user about few columns against the noise of asking about many.
USUAL_VARIANCE = 0.1
# More signs than this gain little, and each costs a pass over the data.
MOST_SIGNS = 24
# One query covers about this many numbers, so that a million users take no more memory than a few.
QUERY_NUMBERS = 2**19


@dataclass(frozen=True)
class Averages:
    values: Floats  # unbiased for the mean of the clipped vectors
    variances: Floats
    reach: float = NORMAL_95  # standard errors in half of a 95% interval

    def each(self, bounds: Sequence[Bounds]) -> list[Average]:
        """The coordinates one by one, each mapped from [-1, 1] onto its bounds."""
        return [
            Average(ends.centre + ends.width / 2 * value, ends.width**2 / 4 * variance, self.reach)
            for ends, value, variance in zip(
                bounds, self.values.tolist(), self.variances.tolist(), strict=True
            )
        ]


@dataclass(frozen=True)
class Ball:
    centre: Floats
    radius: float

    @property
    def width(self) -> int:
        return len(self.centre)

    @property
    def onto_unit_ball(self) -> Rescale:
        return Rescale(tuple(self.centre.tolist()), (self.radius,))


def box_averages(allowance: Allowance, summary: Summary, width: int) -> Asking[Averages]:
    """Spend all of `allowance` on the average of `width` numbers, each clipped to [-1, 1]."""
    if not allowance.model.is_local:
        return (yield from summed_averages(allowance, summary, width, "box"))
    found = yield from together(
        [
            average(part, (*summary, Columns((index,))), UNIT_RANGE)
            for index, part in enumerate(column_allowances(allowance, width))
        ]
    )
    return Averages(*np.array([(each.value, each.variance) for each in found]).T)


def ball_averages(allowance: Allowance, summary: Summary, ball: Ball) -> Asking[Averages]:
    """Spend all of `allowance` on the average of vectors that are pulled into `ball`."""
    scaled = (*summary, ball.onto_unit_ball)
    if allowance.model.is_local:
        found = yield from _signed_averages(allowance, scaled, ball.width)
    else:
        found = yield from summed_averages(allowance, scaled, ball.width, "l2")
    values = ball.centre + ball.radius * found.values
    return Averages(values, ball.radius**2 * found.variances, found.reach)


def summed_averages(
    allowance: Allowance, summary: Summary, width: int, shape: Shape
) -> Asking[Averages]:
    """Where a curator or the sites add the noise: one noisy sum of vectors clipped to `shape`."""
    mechanism = allowance.noisy_sum(width, shape)
    found = yield from mean_of_sums(allowance, summary, mechanism)
    if found.unanswered:
        return _unknown(width)
    return Averages(found.values[0], found.variances[0], found.reach)


def noise_of(allowance: Allowance, width: int, shape: Shape) -> float:
    """The variance to expect in each coordinate of an average over the unit box or a unit ball."""
    units = max(allowance.units, 1)
    if not allowance.model.is_local:
        noise = allowance.noisy_sum(width, shape).variance
        return len(allowance.parties) * noise / units**2
    heard = units * allowance.setting.usable.share**2
    if shape == "box":
        return _column_plan(allowance.budget, width)[0] / heard
    mechanism, signs = _sign_mechanism(allowance.budget)
    return 1 / (width * signs * (_mean_projection(width) * mechanism.truthful) ** 2 * heard)


def column_allowances(allowance: Allowance, width: int) -> list[Allowance]:
    """A part for each column. A user answers about one column, or about several at a large α."""
    if not allowance.model.is_local:
        return allowance.divide(width)
    _, questions = _column_plan(allowance.budget, width)
    return [
        part
        for index, question in enumerate(allowance.divide_budget(questions))
        for part in question.divide(len(range(index, width, questions)))
    ]


@lru_cache(maxsize=256)
def _column_plan(budget: Budget, width: int) -> tuple[float, int]:
    """The least variance in a column, times the users, and the questions a user that give it."""

    def variance(questions: int) -> float:
        columns = np.array([len(range(index, width, questions)) for index in range(questions)])
        groups = float(columns @ columns) / width
        noise = level_variance(Budget(budget.alpha / questions))
        return groups * noise + (groups - 1) * USUAL_VARIANCE

    most = min(width, math.ceil(budget.alpha))
    counts = {round(count) for count in np.geomspace(1, most, 24)}
    return min((variance(count), count) for count in counts)


@lru_cache(maxsize=256)
def _sign_mechanism(budget: Budget) -> tuple[RandomisedResponse, int]:
    """One sign up to α of about 1.5. Beyond, several signs in one symbol carry more."""
    choices = [
        (RandomisedResponse(Budget(budget.alpha), 2**signs), signs)
        for signs in range(1, MOST_SIGNS + 1)
    ]
    return max(choices, key=lambda choice: choice[1] * choice[0].truthful ** 2)


def _mean_projection(width: int) -> float:
    """The mean size of one coordinate of a random unit vector."""
    return math.exp(math.lgamma(width / 2) - math.lgamma((width + 1) / 2)) / math.sqrt(math.pi)


def _signed_averages(allowance: Allowance, summary: Summary, width: int) -> Asking[Averages]:
    """Each user's directions, signed by its answer, point along its own vector on average."""
    mechanism, signs = _sign_mechanism(allowance.budget)
    step = ProjectionSigns(signs, child_seed(allowance.seed, "directions"))
    cuts = even_cuts(allowance.units, allowance.units * width // QUERY_NUMBERS + 1)
    batches = [allowance.parties[start:stop] for start, stop in pairwise([0, *cuts, None])]
    reports = yield [
        replace(allowance, parties=batch).query((*summary, step), mechanism) for batch in batches
    ]
    users = sum(report.answered for report in reports)
    if not users:
        return _unknown(width)
    moments = in_threads(lambda report: _moments(report, step, width), reports)
    total, pairs = reduce(np.add, moments) / users
    gain = 1 / (signs * _mean_projection(width) * allowance.signal(mechanism))
    values = gain * total
    # Two signs of one user share only its vector, so their product measures the users' own spread.
    own_squares = gain**2 * allowance.signal(mechanism) * pairs * signs / max(signs - 1, 1)
    among_users = np.maximum(own_squares - values**2, 0)
    # The squares of the directions are known, and need no estimate.
    noise = gain**2 * (signs / width + np.maximum(pairs, 0)) - np.minimum(values**2, 1 / width)
    # With a handful of users, the square that was taken off can exceed the whole.
    noise = np.where(noise > 0, noise, gain**2 * signs / width)
    asked = users / len(allowance.setting.party_sizes)
    variances = np.maximum(noise - asked * among_users, noise / 8) / users
    return Averages(values, variances + np.minimum(values**2, 1) * allowance.setting.usable.error)


def _moments(report: Report, step: ProjectionSigns, width: int) -> Floats:
    """Totals over users of their signed directions' sum, and of the products of distinct ones."""
    sums, squares = np.zeros((2, report.answered, width))
    for bit in range(step.count):
        signed = directions(step.seed, bit, report.parties, width)
        signed *= 2.0 * (report.values[:, :1] >> bit & 1) - 1
        sums += signed
        squares += signed**2
    return np.array([sums.sum(axis=0), (sums**2 - squares).sum(axis=0)])


def _unknown(width: int) -> Averages:
    """Nobody answered."""
    return Averages(np.zeros(width), np.ones(width))
