"""A small ball that holds most units' vectors: move to their mean, measure, and repeat."""

import math
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking
from dpcli.core.rounds import Rounds
from dpcli.core.units import Floats
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.clip import choose_cap
from dpcli.estimators.primitives.sums import Sums, noisy_sum, sum_error
from dpcli.privacy.steps.basic import Norm, Rescale
from dpcli.privacy.steps.step import Summary, as_tuple

BALL_ROUNDS = Rounds(2, 9)
# A move aims to miss the mean by this part of the radius, with at most this share of what is left.
MOVE_ERROR, DEAREST_MOVE, CHEAPEST_MOVE = 0.25, 0.25, 0.02
# The information with which a radius is measured: local, and otherwise.
LOCAL_SURVEY, TRUSTED_SURVEY = 50, 800
# The share of the units that a radius leaves out: local, and otherwise.
LOCAL_OUTSIDE, TRUSTED_OUTSIDE = 0.15, 0.05
# Moves go on while each leaves at most this part of the radius, and this share is left to spend.
SHRINKING, LEAST_LEFT = 0.7, 0.55


@dataclass(frozen=True)
class Ball:
    centre: Floats
    radius: float

    @property
    def width(self) -> int:
        return len(self.centre)


def ball_sums(allowance: Allowance, vector: Summary, ball: Ball) -> Asking[Sums]:
    """Counted sums of the vectors' distances from the centre, each pulled into the ball."""
    centred = (*vector, Rescale(as_tuple(ball.centre), (1.0,)))
    return noisy_sum(allowance, centred, ball.width, "l2", ball.radius, counted=True)


def can_shrink(allowance: Allowance, width: int) -> bool:
    """Whether there is enough for a move and a radius. Depends on public numbers alone."""
    cost = _move_share(allowance, width) / 3 + _survey_share(allowance)
    return cost <= _dearest(allowance) and allowance.rounds > BALL_ROUNDS.least


def choose_ball(
    allowance: Allowance, vector: Summary, whole: Ball
) -> Asking[tuple[Ball, Allowance]]:
    """`whole` holds every vector. It may use all of the allowance's rounds."""
    ball, rest, local = whole, allowance, allowance.model.is_local
    while True:
        move, rest = rest.take(
            min(max(_move_share(rest, whole.width), CHEAPEST_MOVE), _dearest(rest))
        )
        step, variances, _ = (yield from ball_sums(move, vector, ball)).means(ball.radius)
        # As James and Stein would: a step that is mostly noise is taken only in part.
        length = float(step @ step) + 1e-300
        trust = min(max(1 - variances.sum() / length, 0.2), ball.radius / math.sqrt(length))
        centre = ball.centre + trust * step
        survey, rest = rest.take(max(_survey_share(rest), CHEAPEST_MOVE))
        if survey.rounds < math.inf:
            survey = survey.before(survey.rounds - min(survey.rounds, 2))
        distance = (*vector, Rescale(as_tuple(centre), (1.0,)), Norm())
        sizes = Bounds(ball.radius / 16, 2 * ball.radius)
        outside = LOCAL_OUTSIDE if local else TRUSTED_OUTSIDE
        radius = (
            yield from choose_cap(survey, distance, outside * survey.listed, sizes)
        ) or ball.radius
        before, ball = ball, Ball(centre, radius)
        left = rest.units / max(allowance.units, 1) * rest.alpha / allowance.alpha
        if (
            radius > SHRINKING * before.radius
            or left < LEAST_LEFT
            or rest.rounds < BALL_ROUNDS.least
        ):
            return (ball if radius < before.radius else before), rest


def _dearest(allowance: Allowance) -> float:
    """A share of α costs about twice the error that the same share of the users does."""
    return DEAREST_MOVE if allowance.model.is_local else DEAREST_MOVE / 2


def _move_share(allowance: Allowance, width: int) -> float:
    error = np.sqrt(width) * sum_error(allowance, width, "l2") / max(allowance.listed, 1)
    return float(error / MOVE_ERROR) ** (2 if allowance.model.is_local else 1)


def _survey_share(allowance: Allowance) -> float:
    information = max(allowance.information, 1e-9)
    if allowance.model.is_local:
        return LOCAL_SURVEY / information
    return math.sqrt(TRUSTED_SURVEY / information)
