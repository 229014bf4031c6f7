"""Several means inside a small ball. Each column's bounds are scaled to [-1, 1]."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.queries import Asking, together
from dpcli.estimators.primitives.allowance import Allowance
from dpcli.estimators.primitives.averages import Average, averages_of
from dpcli.estimators.primitives.ball import Ball, ball_sums, choose_ball
from dpcli.estimators.primitives.capped import tight_share
from dpcli.estimators.primitives.fit import Fit, final_step, guarded, with_steps
from dpcli.estimators.vector.direct import direct_vector
from dpcli.privacy.steps.basic import Holding, onto_unit_range
from dpcli.privacy.steps.step import Summary


def ball_mean(
    allowance: Allowance, vector: Summary, bounds: Sequence[Bounds], on_ball: bool
) -> Asking[list[Fit]]:
    """The figures come from the ball, and their intervals from `direct` beside it."""
    width = len(bounds)
    whole = Ball(np.zeros(width), 1.0 if on_ball else math.sqrt(width))
    scaled = (*vector, Holding(tuple(range(width))), onto_unit_range(*bounds))
    ball, rest = yield from choose_ball(allowance.before(1), scaled, whole)
    rest, looked = rest.until(allowance), allowance.less(rest).stage("looked for a ball")
    if not (share := tight_share(rest, whole.radius / ball.radius)):
        return with_steps((yield from direct_vector(rest, vector, bounds, on_ball)), looked)
    inside, around = rest.take(share)
    asking: list[Asking[Any]] = [
        _inside(inside, scaled, ball),
        direct_vector(around, vector, bounds, on_ball),
    ]
    tight, wide = yield from together(asking)
    steps = looked, final_step(rest, "inside and around it")
    return [
        Fit(
            "adaptive",
            guarded(mean.onto(ends), fit.average),
            ends,
            ends.narrowed(
                *(ends.centre + ends.width / 2 * (centre + ball.radius * np.array([-1, 1])))
            ),
            steps=steps,
            guarded=True,
        )
        for mean, fit, ends, centre in zip(tight, wide, bounds, ball.centre.tolist(), strict=True)
    ]


def _inside(allowance: Allowance, scaled: Summary, ball: Ball) -> Asking[list[Average]]:
    sums = yield from ball_sums(allowance, scaled, ball)
    unit = replace(
        sums, values=sums.values / ball.radius, variances=sums.variances / ball.radius**2
    )
    return averages_of(
        unit, [Bounds(each - ball.radius, each + ball.radius) for each in ball.centre.tolist()]
    )
